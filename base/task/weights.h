// The formats of a CuWeights, and how prepacked weights are stored.
//
// A view of weights has one row for each output, the flag kCmxPrepacked, and the dtype of its
// format. On a GPU its strides are real, though a float may be stored as two halves. On the host
// the strides only describe the extent of the memory. There the outputs are grouped in panels of
// kCmxPanel, and a panel is a sequence of cache lines, each with the next few K positions of all
// its outputs. This one layout serves every instruction set. One float scale for each output
// follows the weights. int8 rows on the host are stored rotated: see matrix/simd/gemm/hadamard.h.
#pragma once

#include <float.h>

#include "base/task/index.h"
#include "cumatrix/weights.h"

enum { kCmxCacheLine = 64, kCmxPanel = 16 };

// ---- Formats ----

// How the scale of a row is chosen from the row's largest absolute value.
typedef enum {
  kCmxScaleNone,        // always 1
  kCmxScalePowerOfTwo,  // 1, unless the row is near either end of half's range
  kCmxScaleAbsMax,      // maps that value to INT8_MAX; a row that is not finite gets NaN
} cmx_weight_scaling;

// The x86 instructions multiply an unsigned byte by a signed one, so int8 is stored unsigned.
enum { kCmxInt8Offset = 128 };

typedef struct {
  const char *name;
  CuDtype dtype;
  int bytes;
  // On the host, this many consecutive K positions of one output are adjacent, as the dot-product
  // instructions need. Half has no such instruction.
  int k_interleave;
  int zero_point;  // the stored value that means 0
  cmx_weight_scaling scaling;
} cmx_weight_format;

// X(CuWeightFormat, then the fields of cmx_weight_format).
// clang-format off
#define CMX_WEIGHT_FORMATS(X)                                                                \
  X(kCuWeightsFloat,    "float",    kCuFloat,    4, 1, 0,              kCmxScaleNone)        \
  X(kCuWeightsHalf,     "half",     kCuHalf,     2, 1, 0,              kCmxScalePowerOfTwo)  \
  X(kCuWeightsBFloat16, "bfloat16", kCuBFloat16, 2, 2, 0,              kCmxScaleNone)        \
  X(kCuWeightsInt8,     "int8",     kCuInt8,     1, 4, kCmxInt8Offset, kCmxScaleAbsMax)
// clang-format on

// Returns the format of weights whose view has type t. It uses no array, which a GPU kernel would
// have to keep in local memory.
CMX_CONSTEXPR cmx_weight_format cmx_weight_format_of(CuDtype t) {
  cmx_weight_format format = {"none", t, 0, 1, 0, kCmxScaleNone};
#define CMX_MATCH(id, name, dtype, ...)                       \
  if (t == (dtype)) {                                         \
    const cmx_weight_format row = {name, dtype, __VA_ARGS__}; \
    format = row;                                             \
  }
  CMX_WEIGHT_FORMATS(CMX_MATCH)
#undef CMX_MATCH
  return format;
}

// Returns the type of a format's views, or -1 if f is not a format.
CMX_CONSTEXPR CuDtype cmx_dtype_of_weights(CuWeightFormat f) {
#define CMX_MATCH(id, name, dtype, ...) f == (id) ? (int)(dtype):
  return CMX_WEIGHT_FORMATS(CMX_MATCH)(-1);
#undef CMX_MATCH
}

// A subnormal scale has few bits, so it is rounded up; otherwise the largest value might not fit in
// a byte.
CMX_SHARED float cmx_int8_scale(float rounded) {
  return rounded < FLT_MIN ? rounded + 0x1p-149F : rounded;
}

// Returns the scale of a row of weights of type t. `absmax` is the row's largest absolute value.
// Values that are not finite are left out of it, except with kCmxScaleAbsMax.
CMX_SHARED float cmx_weight_row_scale(double absmax, CuDtype t) {
  const cmx_weight_scaling scaling = cmx_weight_format_of(t).scaling;
  if (!(absmax <= FLT_MAX)) return NAN;
  if (absmax == 0) return 1;
  if (scaling == kCmxScaleAbsMax) return cmx_int8_scale((float)(absmax / INT8_MAX));
  if (scaling == kCmxScaleNone || (absmax >= 0x1p-6 && absmax <= 65504)) return 1;
  return (float)cmx_power_of_two(ilogb(fmax(absmax, (double)FLT_MIN)));
}

// ---- Layout ----

CMX_SHARED bool cmx_view_is_prepacked(const cmx_view *v) { return v->flags & kCmxPrepacked; }

// A row is padded to a multiple of 16 bytes, or on a GPU to whole 32-byte sectors of halves, and
// the rows are padded to whole panels. On the host, panels are never a multiple of 4096 bytes
// apart, because they would compete for the same cache sets.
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

// Returns which row of the weights is unpacked into a row of the result.
CMX_SHARED_INLINE cmx_entry cmx_row_to_unpack(const cmx_indexes *indexes, int64_t row) {
  const cmx_entry same = {row, row + 1, kCmxIndexValid};
  return indexes->data != NULL ? cmx_entry_at(indexes, row) : same;
}

// Returns the address of a weight on the host.
CMX_INLINE char *cmx_weight_at(const cmx_view *w, int64_t row, int64_t col) {
  const cmx_weight_format f = cmx_weight_format_of(w->dtype);
  const int64_t in_panel = row % kCmxPanel, in_group = col & (f.k_interleave - 1);
  return w->data + ((row - in_panel) * w->row_step + (col - in_group) * kCmxPanel +
                    in_panel * f.k_interleave + in_group) *
                       f.bytes;
}
