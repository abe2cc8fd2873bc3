// The references for convolution and attention, which their tests and speed tests share. Each call
// computes one row of the result. Operands are double matrices on the host.
#pragma once

#include "cumatrix/cumatrix.h"

// Every option must be set.
void reference_convolution(double *y, int64_t row, CuMatrix x, CuMatrix filters,
                           const CuConv1dOptions *o);

// `keys` and `values` are those of the query's sequence, and `position` is the query's index among
// them. `bias` is empty, or has the query's row for each head. Matrices in the options are ignored.
void reference_attention(double *out, const double *query, int64_t position, CuMatrix keys,
                         CuMatrix values, CuMatrix bias, const CuAttentionOptions *o);

static inline double *row_in(CuMatrix m, int64_t row) { return (double *)m.data + row * m.stride; }

// Returns a copy in double on the host, which the caller frees.
CuMatrix copy_in_doubles(CuMatrix m);
