// A table's entry as a token stream, which lasts for one call of the user's function.
#pragma once

#include "cumatrix/table.h"
#include "util/object.h"

CuStatus cmx_lend_input(cmx_input *input, CuEntryReader read, void *object);
CuStatus cmx_lend_output(cmx_output *output, CuFileFlags flags, CuEntryWriter write,
                         const void *object);
