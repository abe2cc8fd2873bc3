// How a CuWeights lies in memory, and how a value becomes a weight.
//
// A view of weights has a row for each output and the flag kCmxPrepacked. On a GPU its steps are
// true, though floats may be split (cudamatrix/cuda/gemm/fused-gemm.h). On the host they only span
// the memory: there the outputs go in panels of kCmxPanel, and a panel is a run of cache lines that
// each hold the next terms of all its outputs, so one layout serves every instruction set. A float
// scale for each output follows the weights.
#pragma once

#include <float.h>

#include "base/task/primitives.h"

enum { kCmxLine = 64, kCmxPanel = 16 };

// The x86 instructions multiply an unsigned byte by a signed one, so int8 weights are kept
// unsigned.
enum { kCmxInt8Offset = 128 };

CMX_SHARED bool cmx_view_is_prepacked(const cmx_view *v) { return v->flags & kCmxPrepacked; }

// Rows are padded to whole 16-byte packs, or on a GPU to whole sectors of halves, and their number
// to whole panels. Panels that were a multiple of 4096 bytes apart would compete for the same sets
// of a CPU's cache.
static inline int64_t cmx_weights_row_step(const cmx_view *w) {
  if (w->device != kCuHost) return cmx_round_up(w->cols, 16);
  const int64_t pack = 16 / cmx_dtype_size(w->dtype), packs = cmx_ceil_div(w->cols, pack);
  return (packs + (packs % 16 == 0)) * pack;
}

CMX_SHARED int64_t cmx_weights_bytes_before_scales(const cmx_view *w) {
  return cmx_round_up(w->rows, kCmxPanel) * w->row_step * cmx_dtype_size(w->dtype);
}

static inline int64_t cmx_weights_bytes(const cmx_view *w) {
  return cmx_weights_bytes_before_scales(w) + cmx_round_up(w->rows, kCmxPanel) * 4;
}

CMX_SHARED float *cmx_weights_scales(const cmx_view *w) {
  return (float *)(w->data + cmx_weights_bytes_before_scales(w));
}

// In a line, an output's terms are neighbours, as the dot-product instructions want them. Half has
// no such instruction, and is widened a term at a time.
CMX_INLINE char *cmx_weight_at(const cmx_view *w, int64_t row, int64_t col) {
  if (w->device != kCuHost) return cmx_view_at(w, row, col);
  const int64_t size = cmx_dtype_size(w->dtype), terms = w->dtype == kCuHalf ? 1 : 4 / size;
  const int64_t within = row % kCmxPanel, term = col & (terms - 1);
  return w->data +
         ((row - within) * w->row_step + (col - term) * kCmxPanel + within * terms + term) * size;
}

// A subnormal scale has few bits, so it is rounded up, or the peak might not fit in a byte.
CMX_SHARED float cmx_int8_scale(float rounded) {
  return rounded < FLT_MIN ? rounded + 0x1p-149F : rounded;
}

// What a row's weights are multiplied by, given the largest of their sizes that is finite. For int8
// any that is not counts too, and makes the scale NaN. A half row keeps its values unless they are
// near the ends of half's range.
CMX_SHARED float cmx_scale_of_peak(double peak, CuDtype t) {
  if (!(peak <= FLT_MAX)) return NAN;
  if (peak == 0) return 1;
  if (t == kCuInt8) return cmx_int8_scale((float)(peak / INT8_MAX));
  if (t != kCuHalf || (peak >= 0x1p-6 && peak <= 65504)) return 1;
  return (float)cmx_power_of_two(ilogb(fmax(peak, (double)FLT_MIN)));
}
