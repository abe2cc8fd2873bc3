// The main function that cu-compute-fbank-feats and cu-compute-mfcc-feats share.
#pragma once

#include "cumatrix/features.h"

int compute_feats_main(const char *name, const char *usage, CuFeatureKind kind, int argc,
                       char **argv);
