// Converts a matrix to prepacked weights, and back.
#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/cpu.h"
#include "matrix/simd/gemm/hadamard.h"

#if CMX_REAL_BITS == 32

// ---- Packing ----

// The rows of one panel as floats, padded with zeros. Dividing by `divisors` scales them.
typedef struct {
  real *values;
  int64_t step;
  real divisors[kCmxPanel];
} panel;

static real finite_absmax(const real *values, int64_t length) {
  vec absmax = {0};
  for (int64_t i = 0; i < length; i += kLanes) {
    const vec x = vec_abs(vec_load(values + i, kLanes, 0));
    absmax = max_abs(absmax, (vec)((vec_bits)x & (vec_bits)(x <= FLT_MAX)));
  }
  return largest_lane(absmax);
}

static void load_row(real *to, const cmx_view *m, int64_t row) {
  const cmx_view values = cmx_view_tight(to, 1, m->cols, kCuFloat, kCuHost),
                 from = cmx_view_block(m, (cmx_block){row, 1, 0, m->cols});
  memset(to + rotated_length(m->cols) - kMinRotation, 0, kMinRotation * sizeof(real));
  cmx_copy_block(&values, &from);
  enum { kMaxAhead = 4096 };  // the start of the next row arrives while this one is processed
  const int64_t size = cmx_dtype_size(m->dtype);
  for (int64_t at = 0; at < cmx_min(m->cols * size, kMaxAhead); at += kCmxCacheLine)
    prefetch_outer((uintptr_t)from.data + (uintptr_t)(m->row_step * size + at));
}

// Returns the row's scale, and sets the gain with which it was loaded.
static real load_rotated_row(real *to, const cmx_view *m, int64_t row, real *gain) {
  const bool native = span_is_native(span_of_row(m, row, 0));
  const real *from = native ? (const real *)cmx_view_at(m, row, 0) : to;
  if (!native) load_row(to, m, row);
  real absmax =
      CMX_SIMD(rotate)(to, from, m->cols, 1, native && row + 1 < m->rows ? m->row_step : 0);
  *gain = gain_for(absmax);
  if (*gain != 1) {
    load_row(to, m, row);
    absmax = CMX_SIMD(rotate)(to, to, m->cols, *gain, 0);
  }
  // A rotated row can exceed the range of float, though its scale cannot.
  return *gain < 1 ? cmx_weight_row_scale(absmax, kCuInt8) / *gain
                   : cmx_weight_row_scale((double)absmax / *gain, kCuInt8);
}

static void load_panel(panel *p, const cmx_view *w, const cmx_view *m, int64_t first) {
  const bool is_scaled = cmx_weight_format_of(w->dtype).scaling != kCmxScaleNone;
  for (int64_t row = first; row < first + kCmxPanel; row++) {
    real *values = p->values + (row - first) * p->step, scale = 1, gain = 1;
    if (row >= m->rows) {
      memset(values, 0, (size_t)p->step * sizeof(real));
    } else if (is_rotated(w)) {
      scale = load_rotated_row(values, m, row, &gain);
    } else {
      load_row(values, m, row);
      if (is_scaled) scale = cmx_weight_row_scale(finite_absmax(values, m->cols), w->dtype);
    }
    cmx_weights_scales(w)[row] = scale;
    p->divisors[row - first] = scale * gain;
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

// The kernels also multiply the padding of a row, up to a multiple of 16 bytes.
CMX_INLINE void store_panel(CuDtype t, const panel *p, const cmx_view *w, int64_t first) {
  const cmx_weight_format f = cmx_weight_format_of(t);
  const int64_t end = cmx_round_up(w->cols, 16 / cmx_dtype_size(t)), step = p->step;
  for (int64_t row = 0; row < kCmxPanel; row += kLanes) {
    const vec divisors = vec_load(p->divisors + row, kLanes, 0);
    const real *from = p->values + row * step;
    char *to = cmx_weight_at(w, first + row, 0);
    for (int64_t k = 0; k < end; k += kLanes) {
      vec weights[kLanes];
      UNROLLED for (int i = 0; i < kLanes; i++) weights[i] =
          vec_load(from + i * step + k, kLanes, 0);
      vec_transpose(weights);
      UNROLLED for (int i = 0; i < kLanes; i += f.k_interleave) {
        if (k + i >= end) break;
        char *line = to + (k + i) * kCmxPanel * f.bytes;
        if (t == kCuHalf) {
          span_store((span){line, 1, t}, 0, kLanes, weights[i] / divisors);
        } else {
          vec_store((real *)line, kLanes, words_of(t, weights + i, divisors));
        }
      }
    }
  }
}

typedef struct {
  const cmx_weights_task *task;
  atomic_bool lacks_memory;
} packing;

// Linux zeroes each new page. Prefaulting this little at a time leaves the pages in the cache until
// they are written.
enum { kPrefaultBytes = 256 << 10 };

static void pack_panels(void *context, int64_t first, int64_t end) {
  packing *job = context;
  const cmx_view *w = &job->task->to, *m = &job->task->from;
  panel p = {.step = rotated_length(m->cols) | kMinRotation};  // avoids cache-set conflicts
  const int64_t bytes = kCmxPanel * p.step * (int64_t)sizeof(real);
  char *memory = NULL;
  void *allocation = cmx_host_allocate(bytes, false, &memory);
  if (allocation == NULL) {
    job->lacks_memory = true;
    return;
  }
  p.values = (real *)memory;
  const int64_t panel_bytes = cmx_weight_at(w, kCmxPanel, 0) - w->data,
                prefault_panels = cmx_ceil_div(kPrefaultBytes, cmx_max(panel_bytes, 1));
  for (int64_t i = first; i < end; i++) {
    const int64_t row = i * kCmxPanel;
    if ((i - first) % prefault_panels == 0)
      cmx_host_prefault(cmx_weight_at(w, row, 0), cmx_min(prefault_panels, end - i) * panel_bytes);
    load_panel(&p, w, m, row);
#define STORE(id, name, type, ...) \
  if (w->dtype == (type)) store_panel(type, &p, w, row);
    CMX_WEIGHT_FORMATS(STORE)
  }
  cmx_host_release(allocation, bytes);
}

// ---- Unpacking ----

enum { kPiece = kMaxRotation };  // K positions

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
  const int64_t panels = cmx_ceil_div(task->to.rows, kCmxPanel),
                cost = 4 * task->to.rows * task->to.cols;
  packing job = {.task = task};
  task->stores ? cmx_parallel_for(panels, cost, pack_panels, &job)
               : cmx_parallel_for(panels, cost, unpack_panels, (void *)task);
  return job.lacks_memory ? cmx_no_workspace() : kCuOk;
}
#else
CuStatus CMX_SIMD(weights)(CMX_UNUSED const cmx_weights_task *task) {
  __builtin_unreachable();  // there are no double weights
}
#endif
