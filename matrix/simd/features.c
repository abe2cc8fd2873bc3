// Windowed frames of audio, and weighted sums over bands of each row.
#include "base/features.h"

#include "base/parallel.h"
#include "matrix/simd/number.h"

// ---- Frames ----

// The frame's vectors that lie within contiguous samples. Returns how many samples that was.
static int64_t copy_inner_samples(real *to, const cmx_frames_task *task, int64_t frame) {
  typedef int16_t shorts __attribute__((vector_size(2 * kLanes)));
  const int64_t first = task->first + frame * task->shift;
  if (first < 0 || task->samples.col_step != 1) return 0;
  const int64_t n = cmx_clamp(task->samples.cols - first, 0, task->window.cols) / kLanes * kLanes;
  const char *from = cmx_view_at(&task->samples, 0, first);
  if (task->samples.dtype != kCuInt16) memcpy(to, from, (size_t)n * sizeof(real));
  for (int64_t i = 0; i < n && task->samples.dtype == kCuInt16; i += kLanes) {
    shorts s;
    memcpy(&s, (const int16_t *)from + i, sizeof s);
    vec_store(to + i, kLanes, __builtin_convertvector(__builtin_convertvector(s, vec_int), vec));
  }
  return n;
}

static void load_frame(real *to, const cmx_frames_task *task, int64_t frame) {
  const int64_t done = copy_inner_samples(to, task, frame);
  if (cmx_view_is_present(&task->noise)) {
    const real *noise = (const real *)cmx_view_at(&task->noise, frame, 0);
    FOR_EACH_VECTOR(0, done,
                    vec_update(to + i, count, task->dither * vec_load(noise + i, count, 0), 1););
  }
  for (int64_t i = done; i < task->window.cols; i++) to[i] = cmx_frame_sample(task, frame, i);
}

static void make_frames(void *context, int64_t first, int64_t last) {
  const cmx_frames_task *task = context;
  const real *window = (const real *)task->window.data, preemphasis = task->preemphasis;
  const int64_t n = task->window.cols;
  const bool raw = task->raw_energy;
  for (int64_t frame = first; frame < last; frame++) {
    real *x = (real *)cmx_view_at(&task->out, frame, 0);
    load_frame(x, task, frame);
    vec sums = {0}, squares = {0};
    if (task->removes_mean) FOR_EACH_VECTOR(0, n, sums += vec_load(x + i, count, 0););
    const real mean = vec_lane_sum(sums) / (real)n;
    // From the end, since each sample needs the one before as it was.
    for (int64_t end = n; end > 1; end -= kLanes) {
      const int64_t i = cmx_max(1, end - kLanes), count = end - i;
      const vec now = vec_load(x + i, count, mean) - mean,
                before = vec_load(x + i - 1, count, mean) - mean,
                y = (now - preemphasis * before) * vec_load(window + i, count, 0);
      squares += raw ? now * now : y * y;
      vec_store(x + i, count, y);
    }
    const real start = x[0] - mean;
    x[0] = (start - preemphasis * start) * window[0];
    cmx_store_log_energy(task, frame,
                         (float)(vec_lane_sum(squares) + (raw ? start * start : x[0] * x[0])));
    memset(x + n, 0, (size_t)(task->out.cols - n) * sizeof(real));
  }
}

CuStatus CMX_SIMD(frames)(const cmx_frames_task *task) {
  cmx_parallel_for(task->out.rows, 3 * task->out.rows * task->out.cols, make_frames, (void *)task);
  return kCuOk;
}

// ---- Bands ----

CMX_INLINE vec partial_sums(const cmx_bands_task *task, const real *row, int64_t j) {
  const cmx_band band = cmx_band_at(task, j);
  const real *weights = (const real *)task->weights.data + j * task->weights.row_step;
  vec sums = {0};
  FOR_EACH_VECTOR(
      0, band.count,
      sums += vec_load(row + band.first + i, count, 0) * vec_load(weights + i, count, 0););
  return sums;
}

// A transposition adds up the lanes of a vector's worth of bands at once.
static void sum_bands(void *context, int64_t first, int64_t last) {
  const cmx_bands_task task = *(const cmx_bands_task *)context;
  for (int64_t r = first; r < last; r++) {
    const real *row = (const real *)cmx_view_at(&task.in, r, 0);
    real *out = (real *)cmx_view_at(&task.out, r, 0);
    for (int64_t j = 0; j < task.out.cols; j += kLanes) {
      const int64_t bands = cmx_min(kLanes, task.out.cols - j);
      vec tile[kLanes], total = {0};
      UNROLLED for (int b = 0; b < kLanes; b++) tile[b] =
          b < bands ? partial_sums(&task, row, j + b) : total;
      vec_transpose(tile);
      UNROLLED for (int b = 0; b < kLanes; b++) total += tile[b];
      vec_store(out + j, bands,
                task.takes_log ? vec_log(larger(total, vec_splat(FLT_EPSILON))) : total);
    }
  }
}

CuStatus CMX_SIMD(bands)(const cmx_bands_task *task) {
  cmx_parallel_for(task->out.rows, 16 * task->out.rows * task->out.cols, sum_bands, (void *)task);
  return kCuOk;
}
