// Convolution and attention by their definitions, a row of the result at a time, for their tests
// and their speed tests. Operands are double matrices on the host.
#pragma once

#include "cumatrix/cumatrix.h"

// Every option must be set.
void define_convolution(double *y, int64_t row, CuMatrix x, CuMatrix filters,
                        const CuConv1dOptions *o);

// `keys` and `values` are those of the query's sequence, and `own` is its place among them. `bias`
// is empty, or has the query's row for each head. The options' own matrices are ignored.
void define_attention(double *out, const double *query, int64_t own, CuMatrix keys, CuMatrix values,
                      CuMatrix bias, const CuAttentionOptions *o);

static inline double *row_in(CuMatrix m, int64_t row) { return (double *)m.data + row * m.stride; }

// The caller frees it.
CuMatrix copy_in_doubles(CuMatrix m);
