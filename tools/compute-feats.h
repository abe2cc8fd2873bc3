// The body of the two programs that turn a table of audio into one of features.
#pragma once

#include "cumatrix/features.h"

int compute_feats_main(const char *name, const char *usage, CuFeatureKind kind, int argc,
                       char **argv);
