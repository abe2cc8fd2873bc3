// Direct convolution for groups that are too small for the GEMM's tiles, including depthwise
// convolution. Each lane computes one output channel. The inputs of a band of frames are gathered
// once into a window, over which several taps then slide.
#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/simd/gemm/hadamard.h"

#if CMX_REAL_BITS == 32
// kFrames sums are held in registers. A window is up to kMaxReach frames longer than its band.
enum { kFrames = 12, kBandFrames = 4 * kFrames, kMaxReach = 32 };

// Returns the unscaled weights at position k, for one vector of outputs.
CMX_INLINE vec weights_at(const cmx_view *w, int64_t col, int64_t k) {
  if (w->dtype == kCuHalf) {
    half_width_vec halves;
    memcpy(&halves, cmx_weight_at(w, col, k), sizeof halves);
    return widen_halves(halves);
  }
  const cmx_weight_format f = cmx_weight_format_of(w->dtype);
  const int64_t in_word = k & (f.k_interleave - 1);
  const vec_bits words =
      (vec_bits)vec_load((const real *)cmx_weight_at(w, col, k - in_word), kLanes, 0) >>
      (8 * in_word * f.bytes);
  if (f.bytes == 1) return __builtin_convertvector((vec_int)(words & 0xff) - f.zero_point, vec);
  return (vec)(f.bytes == 4 ? words : words << 16);
}

// The first channel of x that each lane reads.
typedef struct {
  int64_t first[kLanes], count;
  bool are_neighbours, are_the_same;
} lanes;

CMX_INLINE vec inputs_at(span row, const lanes *l, int64_t channel) {
  if (l->are_neighbours) return span_load(row, l->first[0], l->count, 0);
  vec v = vec_splat(span_element(row, l->first[0] + channel));
  for (int i = 1; i < l->count && !l->are_the_same; i++)
    v[i] = span_element(row, l->first[i] + channel);
  return v;
}

// Taps that are `period` apart read the same frames of x, shifted by `shift` output frames.
typedef struct {
  int64_t period, shift;
} tap_phases;

static tap_phases phases_of(cmx_taps taps) {
  const int64_t common = cmx_gcd(taps.stride, taps.dilation);
  return (tap_phases){taps.stride / common, taps.dilation / common};
}

// Gathers what one tap reads for `count` output frames, from row `top` of the result on.
CMX_INLINE void fill_window(vec *window, int64_t count, const cmx_gemm_task *t, const lanes *l,
                            int64_t top, int64_t tap, int64_t channel, CuDtype type) {
  const cmx_taps taps = t->taps;
  const int64_t step = t->a.row_step;
  const span x = {cmx_view_at(&t->a, top / taps.output_frames * taps.input_frames, 0), 1, type};
  int64_t row = top % taps.output_frames * taps.stride + tap * taps.dilation - taps.pad;
  for (int64_t i = 0; i < count; i++, row += taps.stride) {
    window[i] = row >= 0 && row < taps.input_frames
                    ? inputs_at(span_moved(x, row * step), l, channel)
                    : vec_splat(0);
  }
}

static void slide_taps(vec *sums, int64_t frames, const vec *window, const vec *weights,
                       int64_t taps, int64_t shift) {
  for (int64_t top = 0; top < frames; top += kFrames) {
    vec held[kFrames];
    UNROLLED for (int r = 0; r < kFrames; r++) held[r] = sums[top + r];
    for (int64_t i = 0; i < taps; i++) {
      UNROLLED for (int r = 0; r < kFrames; r++) held[r] +=
          weights[i] * window[i * shift + top + r];
    }
    UNROLLED for (int r = 0; r < kFrames; r++) sums[top + r] = held[r];
  }
}

// Adds the terms of one input channel of each group.
static void add_channel(vec *sums, const cmx_gemm_task *t, const lanes *l, cmx_block tile,
                        int64_t channel) {
  const cmx_view w = cmx_view_transposed(t->b);
  const tap_phases p = phases_of(t->taps);
  const int64_t taps = t->taps.count, channels = w.cols / taps,
                frames = cmx_round_up(tile.rows, kFrames);
  const vec scales = vec_load(cmx_weights_scales(&w) + tile.col, kLanes, 0);
  vec window[kBandFrames + kMaxReach], weights[1 + kMaxReach];
  for (int64_t phase = 0; phase < cmx_min(p.period, taps); phase++) {
    for (int64_t tap = phase; tap < taps;) {
      const int64_t first = tap;
      int64_t count = 0;
      for (; tap < taps && count * p.shift <= kMaxReach; tap += p.period)
        weights[count++] = scales * weights_at(&w, tile.col, tap * channels + channel);
      const int64_t length = frames + (count - 1) * p.shift;
      t->a.dtype == kCuFloat
          ? fill_window(window, length, t, l, tile.row, first, channel, kCuFloat)
          : fill_window(window, length, t, l, tile.row, first, channel, t->a.dtype);
      slide_taps(sums, frames, window, weights, count, p.shift);
    }
  }
}

static void convolve_tile(const cmx_gemm_task *t, const lanes *l, cmx_block tile) {
  vec sums[kBandFrames] = {0};
  for (int64_t channel = 0; channel * t->taps.count < t->b.rows; channel++)
    add_channel(sums, t, l, tile, channel);
  const real alpha = (real)t->alpha, beta = (real)t->beta;
  const cmx_view out = t->out;
  for (int64_t r = 0; r < tile.rows; r++) {
    const span y = span_of_row(&out, tile.row + r, tile.col);
    const vec kept = beta != 0 ? beta * span_load(y, 0, tile.cols, 0) : vec_splat(0);
    span_store(y, 0, tile.cols, alpha * sums[r] + kept);
  }
}

static int64_t bands_in_a_sequence(const cmx_gemm_task *t) {
  return cmx_ceil_div(t->taps.output_frames, kBandFrames);
}

static void convolve_bands(void *context, int64_t first, int64_t last) {
  const cmx_gemm_task *t = context;
  const int64_t inputs = t->a.cols / t->taps.groups, outputs = t->out.cols / t->taps.groups;
  const int64_t frames = t->taps.output_frames, bands = bands_in_a_sequence(t);
  for (int64_t band = first; band < last; band++) {
    const int64_t top = band / bands * frames + band % bands * kBandFrames,
                  end = cmx_min(top + kBandFrames, (band / bands + 1) * frames);
    for (int64_t col = 0; col < t->out.cols; col += kLanes) {
      lanes l = {.count = cmx_min(kLanes, t->out.cols - col),
                 .are_neighbours = inputs == 1 && outputs == 1};
      for (int i = 0; i < l.count; i++)
        l.first[i] = outputs == 1 ? (col + i) * inputs : (col + i) / outputs * inputs;
      l.are_the_same = l.first[l.count - 1] == l.first[0];
      convolve_tile(t, &l, (cmx_block){top, end - top, col, l.count});
    }
  }
}

static CuStatus convolve(const cmx_gemm_task *task) {
  const double cost = (double)task->out.rows * (double)task->out.cols * (double)task->b.rows;
  cmx_parallel_for(task->taps.sequences * bands_in_a_sequence(task), (int64_t)fmin(cost, 0x1p60),
                   convolve_bands, (void *)task);
  return kCuOk;
}

// Both have the same row_step.
static void unrotate_weights(const cmx_view *floats, const cmx_view *w) {
  const int64_t length = rotated_length(w->cols), rows = cmx_round_up(w->rows, kCmxPanel);
  for (int64_t row = 0; row < rows; row += kCmxPanel) {
    real *panel = (real *)cmx_weight_at(floats, row, 0);
    for (int64_t i = 0; i < length * kCmxPanel; i += kLanes)
      vec_store(panel + i, kLanes, weights_at(w, row + i % kCmxPanel, i / kCmxPanel));
    CMX_SIMD(unrotate)(panel, length, kCmxPanel);
  }
  memcpy(cmx_weights_scales(floats), cmx_weights_scales(w), (size_t)rows * sizeof(real));
}

// This kernel does not quantise x, so it needs rotated weights as they were.
CuStatus CMX_SIMD(convolve_small_groups)(const cmx_gemm_task *task) {
  if (!is_rotated(&task->b)) return convolve(task);
  const cmx_view w = cmx_view_transposed(task->b);
  cmx_view floats = w;
  floats.dtype = kCuFloat;
  const int64_t bytes = cmx_weights_bytes(&floats);
  void *allocation = cmx_host_allocate(bytes, false, &floats.data);
  if (allocation == NULL) return cmx_no_workspace();
  unrotate_weights(&floats, &w);
  cmx_gemm_task with_floats = *task;
  with_floats.b = cmx_view_transposed(floats);
  convolve(&with_floats);
  cmx_host_release(allocation, bytes);
  return kCuOk;
}
#else
CuStatus CMX_SIMD(convolve_small_groups)(CMX_UNUSED const cmx_gemm_task *task) {
  __builtin_unreachable();  // there are no double weights
}
#endif
