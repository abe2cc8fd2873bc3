// Direct convolution for groups that are too small for the GEMM's tiles, including depthwise
// convolution. Each lane computes one output channel, and a few frames share each vector of
// weights.
#include "base/parallel.h"
#include "base/task/weights.h"
#include "matrix/simd/simd.h"

#if CMX_REAL_BITS == 32
enum { kFrames = 6 };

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

CMX_INLINE void convolve_tile(const cmx_gemm_task *t, const lanes *l, cmx_block tile,
                              CuDtype type) {
  const cmx_view w = cmx_view_transposed(t->b);
  const cmx_taps taps = t->taps;
  const int64_t channels = w.cols / taps.count, rows = taps.input_frames, step = t->a.row_step,
                top = tile.row % taps.output_frames;
  const span x = {cmx_view_at(&t->a, tile.row / taps.output_frames * rows, 0), 1, type};
  const vec scales = vec_load(cmx_weights_scales(&w) + tile.col, kLanes, 0);
  vec sums[kFrames] = {0};
  for (int64_t tap = 0; tap < taps.count; tap++) {
    for (int64_t c = 0; c < channels; c++) {
      const vec weights = scales * weights_at(&w, tile.col, tap * channels + c);
      UNROLLED for (int r = 0; r < kFrames; r++) {
        const int64_t row = (top + r) * taps.stride + tap * taps.dilation - taps.pad;
        if (row >= 0 && row < rows) sums[r] += weights * inputs_at(span_moved(x, row * step), l, c);
      }
    }
  }
  UNROLLED for (int r = 0; r < kFrames; r++) {
    if (r >= tile.rows) break;
    const span y = {cmx_view_at(&t->out, tile.row + r, tile.col), 1,
                    type == kCuFloat ? kCuFloat : t->out.dtype};
    const vec kept = t->beta != 0 ? (real)t->beta * span_load(y, 0, tile.cols, 0) : vec_splat(0);
    span_store(y, 0, tile.cols, (real)t->alpha * sums[r] + kept);
  }
}

enum { kBandFrames = 8 * kFrames };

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
      for (int64_t row = top; row < end; row += kFrames) {
        const cmx_block tile = {row, cmx_min(kFrames, end - row), col, l.count};
        t->a.dtype == kCuFloat ? convolve_tile(t, &l, tile, kCuFloat)
                               : convolve_tile(t, &l, tile, t->a.dtype);
      }
    }
  }
}

CuStatus CMX_SIMD(convolve_small_groups)(const cmx_gemm_task *task) {
  const double cost = (double)task->out.rows * (double)task->out.cols * (double)task->b.rows;
  cmx_parallel_for(task->taps.sequences * bands_in_a_sequence(task), (int64_t)fmin(cost, 0x1p60),
                   convolve_bands, (void *)task);
  return kCuOk;
}
#else
CuStatus CMX_SIMD(convolve_small_groups)(CMX_UNUSED const cmx_gemm_task *task) {
  __builtin_unreachable();  // there are no double weights
}
#endif
