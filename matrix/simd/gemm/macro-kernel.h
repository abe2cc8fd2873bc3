// The macro-kernel of the built-in GEMM, which computes one block of the result on one thread.
#pragma once

#include "matrix/simd/gemm/micro-kernels.h"

// C = alpha * (the sum of the products) + beta * C, followed by an optional epilogue.
typedef struct {
  const micro_kernel *kernel;
  int products;
  const cmx_view *operands;  // A and B of each product; neither is complex
  double alpha, beta;
  const cmx_fused_task *epilogue;  // or NULL
  bool b_in_place;                 // B is read without packing, except for a partial panel
  cmx_taps taps;                   // of the only product; a block lies within one group
} sum_of_products;

typedef struct {
  real *a;  // kPackedStride for each row of the block, for each product
  real *b;  // kMicroPanelReals, or with prepacked B none, or kPatchReals for a convolution
  real *scratch;
} pack_buffers;

enum { kMicroPanelReals = kKcWords * kMaxNr, kPatchReals = 8 * kMaxKc };

// `c` holds `block` of the whole result, and its type is `real` or int32. The block must start at a
// panel boundary. Each element is summed in the same order, whichever block it is in.
void CMX_SIMD(macro_kernel)(const sum_of_products *s, const cmx_view *c, cmx_block block,
                            const pack_buffers *space);
