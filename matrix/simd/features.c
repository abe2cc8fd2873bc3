// Windowed frames of audio, and weighted sums over bands of each row.
#include "base/task/features.h"

#include "base/parallel.h"
#include "matrix/simd/number.h"

// ---- Frames ----

// Copies the whole vectors of a frame that lie within contiguous samples, and returns how many
// samples it copied.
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
    // Go backwards, because pre-emphasis needs the previous sample unmodified.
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
//
// A dot product leaves a vector of partial sums, and kLanes such vectors are reduced together. They
// come from one band of several rows or, where rows are few, from several bands of one row. Both
// forms add in the same order, so a result does not depend on the number of rows.

// One round of a transposition, with an addition that halves the number of vectors.
#define ADD_RUNS(tile, distance)                           \
  UNROLLED for (int i = 0; i < (distance); i++)(tile)[i] = \
      ADD_LANE_PAIRS((tile)[i], (tile)[i + (distance)], distance);

// Lane i of the result is the sum of the lanes of tile[i].
CMX_INLINE vec lane_sums(vec tile[kLanes]) {
#if LANES > 8
  ADD_RUNS(tile, 8)
#endif
#if LANES > 4
  ADD_RUNS(tile, 4)
#endif
#if LANES > 2
  ADD_RUNS(tile, 2)
#endif
  ADD_RUNS(tile, 1)
  return tile[0];
}

// sums[i] = the partial sums of band j in row `first + i`.
CMX_INLINE void partial_sums(vec *sums, const cmx_bands_task *task, int64_t first, int rows,
                             int64_t j) {
  const cmx_band band = cmx_band_at(task, j);
  const int64_t step = task->in.row_step;
  const real *in = (const real *)task->in.data + first * step + band.first,
             *weights = (const real *)task->weights.data + j * task->weights.row_step;
  UNROLLED for (int r = 0; r < rows; r++) sums[r] = (vec){0};
  FOR_EACH_VECTOR(0, band.count, {
    const vec w = vec_load(weights + i, count, 0);
    const real *x = in + i;
    UNROLLED for (int r = 0; r < rows; r++) {
      if (r > 0) x += step;
      __asm__("" : "+r"(x));  // otherwise gcc keeps a pointer for each row, and spills them
      sums[r] = vec_multiply_add(vec_load(x, count, 0), w, sums[r]);
    }
  });
}

CMX_INLINE void store_bands(const cmx_bands_task *task, int64_t row, int64_t j, vec sums) {
  vec_store((real *)task->out.data + row * task->out.row_step + j,
            cmx_min(kLanes, task->out.cols - j),
            task->takes_log ? vec_log(larger(sums, vec_splat(FLT_EPSILON))) : sums);
}

CMX_INLINE void sum_one_row(const cmx_bands_task *task, int64_t row) {
  for (int64_t j = 0; j < task->out.cols; j += kLanes) {
    vec tile[kLanes];
    UNROLLED for (int b = 0; b < kLanes; b++) {
      partial_sums(&tile[b], task, row, 1, cmx_min(j + b, task->out.cols - 1));
    }
    store_bands(task, row, j, lane_sums(tile));
  }
}

// Takes kLanes rows, which share each band's weights and loop.
CMX_INLINE void sum_many_rows(const cmx_bands_task *task, int64_t first) {
  vec bands[kLanes] = {0};
  for (int64_t j = 0; j < task->out.cols; j += kLanes) {
    for (int64_t b = 0; b < cmx_min(kLanes, task->out.cols - j); b++) {
      vec tile[kLanes];
      partial_sums(tile, task, first, kLanes, j + b);
      bands[b] = lane_sums(tile);
    }
    vec_transpose(bands);
    for (int r = 0; r < kLanes; r++) store_bands(task, first + r, j, bands[r]);
  }
}

static void sum_bands(void *context, int64_t first_group, int64_t last_group) {
  const cmx_bands_task task = *(const cmx_bands_task *)context;
  const int64_t end = cmx_min(last_group * kLanes, task.out.rows);
  int64_t row = first_group * kLanes;
  for (; row + kLanes <= end; row += kLanes) sum_many_rows(&task, row);
  for (; row < end; row++) sum_one_row(&task, row);
}

CuStatus CMX_SIMD(bands)(const cmx_bands_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->out.rows, kLanes), 16 * task->out.rows * task->out.cols,
                   sum_bands, (void *)task);
  return kCuOk;
}
