// Converts a matrix to prepacked weights, and back. Both directions go through short rows of floats
// on the stack.
#include "base/parallel.h"
#include "matrix/cpu.h"
#include "matrix/simd/gemm/hadamard.h"

#if CMX_REAL_BITS == 32
enum { kPiece = kMaxRotation };  // K positions

// ---- Packing ----

typedef struct {
  const cmx_view *w;
  cmx_view m;  // the panel's rows
  int64_t first_row;
  _Alignas(vec) real gains[kCmxPanel], absmax[kCmxPanel], tile[kCmxPanel][kPiece];
} panel;

static real finite_absmax(const real *values, int64_t length) {
  vec absmax = {0};
  FOR_EACH_VECTOR(0, length, {
    const vec x = vec_abs(vec_load(values + i, count, 0));
    absmax = max_abs(absmax, (vec)((vec_bits)x & (vec_bits)(x <= FLT_MAX)));
  });
  return largest_lane(absmax);
}

// Loads the piece that starts at K position k into the tile, padded with zeros, and returns its
// length.
static int64_t load_piece(panel *p, int64_t k) {
  const int64_t length = cmx_min(kPiece, p->m.cols - k);
  const cmx_view from = cmx_view_block(&p->m, (cmx_block){0, p->m.rows, k, length});
  cmx_view to = cmx_view_tight(p->tile, from.rows, length, kCuFloat, kCuHost);
  to.row_step = kPiece;
  for (int64_t row = 0; row < from.rows; row++)
    memset(&p->tile[row][length], 0, (size_t)(-length & (kCmxPanel - 1)) * sizeof(real));
  cmx_copy_block(&to, &from);
  return length;
}

static void find_absmax(panel *p) {
  memset(p->absmax, 0, sizeof p->absmax);
  for (int64_t k = 0; k < p->m.cols; k += kPiece) {
    const int64_t length = load_piece(p, k);
    for (int64_t row = 0; row < p->m.rows; row++) {
      real *values = p->tile[row];
      const real absmax = is_rotated(p->w)
                              ? CMX_SIMD(rotate)(values, values, length, p->gains[row], 0)
                              : finite_absmax(values, length);
      if (absmax > p->absmax[row] || isnan(absmax)) p->absmax[row] = absmax;
    }
  }
}

static void choose_scales(panel *p, real *scales) {
  for (int row = 0; row < kCmxPanel; row++) p->gains[row] = 1, p->absmax[row] = 0;
  if (cmx_weight_format_of(p->w->dtype).scaling != kCmxScaleNone) find_absmax(p);
  bool has_gains = false;
  for (int64_t row = 0; row < p->m.rows && is_rotated(p->w); row++) {
    p->gains[row] = gain_for(p->absmax[row]);
    has_gains |= p->gains[row] != 1;
  }
  if (has_gains) find_absmax(p);
  for (int row = 0; row < kCmxPanel; row++) {
    // A rotated row can exceed the range of float, though its scale cannot.
    const real shrink = fminf(p->gains[row], 1);
    scales[row] =
        cmx_weight_row_scale((double)p->absmax[row] * shrink / p->gains[row], p->w->dtype) / shrink;
  }
}

// Returns the words that hold k_interleave K positions. Each lane is one output.
CMX_INLINE vec words_of(CuDtype t, const vec *weights, vec divisors) {
  if (t == kCuFloat) return weights[0];
  if (t == kCuBFloat16) return (vec)(bfloat16_bits(weights[0]) | bfloat16_bits(weights[1]) << 16);
  const vec factors = (1 - 0x1p-20F) / divisors;  // no rounding mode takes a weight past 127
  vec_bits words = {0};
  UNROLLED for (int i = 0; i < 4; i++) {
    words |= ((round_product(weights[i], factors) + kCmxInt8Offset) & 0xff) << 8 * i;
  }
  return (vec)words;
}

// Writes the tile as the K positions from k to `end`.
CMX_INLINE void store_piece(CuDtype t, const panel *p, int64_t k, int64_t end) {
  const cmx_weight_format f = cmx_weight_format_of(t);
  for (int64_t row = 0; row < kCmxPanel; row += kLanes) {
    const vec divisors = vec_load(cmx_weights_scales(p->w) + p->first_row + row, kLanes, 0) *
                         vec_load(p->gains + row, kLanes, 0);
    char *to = cmx_weight_at(p->w, p->first_row + row, k);
    for (int64_t col = 0; col < end - k; col += kLanes) {
      vec weights[kLanes];
      UNROLLED for (int i = 0; i < kLanes; i++) weights[i] =
          vec_load(&p->tile[row + i][col], kLanes, 0);
      vec_transpose(weights);
      UNROLLED for (int i = 0; i < kLanes; i += f.k_interleave) {
        if (col + i >= end - k) break;
        char *line = to + (col + i) * kCmxPanel * f.bytes;
        if (t == kCuHalf) {
          span_store((span){line, 1, t}, 0, kLanes, weights[i] / divisors);
        } else {
          vec_store((real *)line, kLanes, words_of(t, weights + i, divisors));
        }
      }
    }
  }
}

// The kernels also multiply the padding of a row, up to a multiple of 16 bytes, and of a panel.
static void pack_panel(panel *p) {
  const int64_t unit = 16 / cmx_dtype_size(p->w->dtype);
  memset(p->tile[p->m.rows], 0, (size_t)(kCmxPanel - p->m.rows) * sizeof p->tile[0]);
  choose_scales(p, cmx_weights_scales(p->w) + p->first_row);
  for (int64_t k = 0; k < p->m.cols; k += kPiece) {
    const int64_t length = load_piece(p, k), end = k + cmx_round_up(length, unit);
    for (int64_t row = 0; row < p->m.rows && is_rotated(p->w); row++)
      CMX_SIMD(rotate)(p->tile[row], p->tile[row], length, p->gains[row], 0);
#define STORE(id, name, type, ...) \
  if (p->w->dtype == (type)) store_piece(type, p, k, end);
    CMX_WEIGHT_FORMATS(STORE)
  }
}

static void pack_panels(void *context, int64_t first, int64_t end) {
  const cmx_weights_task *task = context;
  const cmx_view *m = &task->from;
  panel p;
  p.w = &task->to;
  for (p.first_row = first * kCmxPanel; p.first_row < end * kCmxPanel; p.first_row += kCmxPanel) {
    p.m = cmx_view_block(
        m, (cmx_block){p.first_row, cmx_min(kCmxPanel, m->rows - p.first_row), 0, m->cols});
    pack_panel(&p);
  }
}

// ---- Unpacking ----

// Loads the stored values of one row, without its scale. `length` is rounded up to whole words.
CMX_INLINE void load_weights(CuDtype t, real *to, const char *from, int64_t length) {
  const cmx_weight_format f = cmx_weight_format_of(t);
  const int64_t run = (int64_t)f.k_interleave * f.bytes,
                runs = cmx_ceil_div(length, f.k_interleave);
  _Alignas(vec) uint8_t stored[kPiece * sizeof(real)];
  for (int64_t i = 0; i < runs; i++) {
    uint32_t word = 0;
    memcpy(&word, from + i * run * kCmxPanel, (size_t)run);
    word ^= 0x01010101U * f.zero_point;
    memcpy(stored + i * run, &word, (size_t)run);
  }
  FOR_EACH_VECTOR(0, length,
                  vec_store(to + i, kLanes, span_load((span){(char *)stored, 1, t}, i, count, 0)););
}

static void unpack_row(const cmx_view *m, int64_t m_row, const cmx_view *w, int64_t row) {
  const real scale = cmx_weights_scales(w)[row];
  _Alignas(vec) real values[kPiece];
  for (int64_t k = 0; k < w->cols; k += kPiece) {
    const int64_t length = cmx_min(kPiece, w->cols - k),
                  stored = is_rotated(w) ? rotated_length(length) : length;
#define LOAD(id, name, type, ...) \
  if (w->dtype == (type)) load_weights(type, values, cmx_weight_at(w, row, k), stored);
    CMX_WEIGHT_FORMATS(LOAD)
    if (is_rotated(w)) CMX_SIMD(unrotate)(values, stored, 1);
    for (int64_t i = 0; i < length; i += kLanes)
      vec_store(values + i, kLanes, scale * vec_load(values + i, kLanes, 0));
    const cmx_view to = cmx_view_block(m, (cmx_block){m_row, 1, k, length}),
                   from = cmx_view_tight(values, 1, length, kCuFloat, kCuHost);
    cmx_copy_block(&to, &from);
  }
}

static void unpack_panels(void *context, int64_t first, int64_t end) {
  const cmx_weights_task *task = context;
  const cmx_view *m = &task->to;
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  for (int64_t row = first * kCmxPanel; row < cmx_min(end * kCmxPanel, m->rows); row++) {
    const cmx_entry e = cmx_row_to_unpack(&indexes, row);
    if (e.validity == kCmxIndexValid) unpack_row(m, row, &task->from, e.first);
    if (e.validity == kCmxIndexEmpty)
      memset(cmx_view_at(m, row, 0), 0, (size_t)(m->cols * cmx_dtype_size(m->dtype)));
  }
}

// A thread takes whole panels, because the rows of a panel share cache lines.
CuStatus CMX_SIMD(weights)(const cmx_weights_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->to.rows, kCmxPanel), 4 * task->to.rows * task->to.cols,
                   task->stores ? pack_panels : unpack_panels, (void *)task);
  return kCuOk;
}
#else
CuStatus CMX_SIMD(weights)(CMX_UNUSED const cmx_weights_task *task) {
  __builtin_unreachable();  // there are no double weights
}
#endif
