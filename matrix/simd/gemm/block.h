// One thread's part of the built-in product.
#pragma once

#include "matrix/simd/gemm/method.h"

// c = alpha * the sum of the products + beta * c, and then perhaps some steps.
typedef struct {
  const method *how;
  int products;
  const cmx_view *factors;  // a and b of each product, which are not complex
  double alpha, beta;
  const cmx_fused_task *epilogue;  // or NULL
  bool b_in_place;                 // its rows serve as lines, so only a ragged edge is packed
  cmx_taps taps;                   // of the only product; a block lies within one group
} sum_of_products;

typedef struct {
  real *a;  // kPackedStep for each of the block's rows, for each product
  real *b;  // kStripReals, unless b is laid out already; for a convolution, kPatchReals
  real *spare;
} packing_space;

enum { kStripReals = kSlabWords * kMaxTileCols, kPatchReals = 8 * kMaxSlabTerms };

// `c` is `real` or int32, and stands for that block of the whole result. The block begins at a
// panel. Each element is summed in the same order, whichever block it is in.
void CMX_SIMD(sum_block)(const sum_of_products *s, const cmx_view *c, cmx_block block,
                         const packing_space *space);
