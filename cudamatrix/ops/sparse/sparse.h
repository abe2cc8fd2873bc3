// The functions that building, using and reading sparse matrices share.
#pragma once

#include "cudamatrix/ops/compose.h"

// Checks that the three vectors have not been freed, and that they match the shape.
CuStatus cmx_check_sparse(const CuSparseMatrix *z, const char *name);

// Replaces the contents of a checked *z by a copy of y, whose entries are known to be in order.
CuStatus cmx_assign_sparse(CuSparseMatrix *z, const CuSparseMatrix *y);

// Builds the transpose in temporaries on z's device.
CuStatus cmx_transpose_sparse(const CuSparseMatrix *z, CuSparseMatrix *transposed);
