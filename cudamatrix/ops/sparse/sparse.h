// What the files about sparse matrices share.
#pragma once

#include "cudamatrix/ops/compose.h"

// Whether the three vectors are live and fit the shape.
CuStatus cmx_check_sparse(const CuSparseMatrix *z, const char *name);

// Replaces the contents of a checked *z by a copy of y, whose entries are known to be in order.
CuStatus cmx_assign_sparse(CuSparseMatrix *z, const CuSparseMatrix *y);

// The transpose, in temporaries where z is.
CuStatus cmx_transpose_sparse(const CuSparseMatrix *z, CuSparseMatrix *transposed);
