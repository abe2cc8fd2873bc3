// FFTs of rows. A group of rows is transposed so that each row has a SIMD lane. A single row or a
// very long one is transformed alone, and then all but the first passes still fill their vectors.
#include <stdatomic.h>

#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/simd/fft-passes.h"

enum { kMaxPointsInLanes = 1 << 13 };

typedef struct {
  const cmx_fft_task *task;
  fft_plan plan;
  planes half_roots;  // for the split step: see base/task/fft.h
  int64_t width, groups;
  real *buffers;
  _Atomic int64_t next_group;
} job;

// The odd number of extra cache lines keeps planes of power-of-two length out of the same cache
// sets.
static int64_t plane_size(int64_t points) { return cmx_round_up(points, 64) + 5 * 16; }

static planes take_planes(real **memory, int64_t points) {
  const planes p = {*memory, *memory + plane_size(points)};
  *memory += 2 * plane_size(points);
  return p;
}

// ---- Between rows and lanes ----

// Returns the lanes that hold real number c of each row.
CMX_INLINE real *lanes_of(planes p, int64_t c, int64_t width) {
  return (c % 2 ? p.im : p.re) + c / 2 * width;
}

static void load_rows(planes to, int64_t width, const cmx_view *rows) {
  const real *from = (const real *)rows->data;
  const int64_t step = rows->row_step, height = rows->rows, cols = rows->cols;
  if (width == 1) {
    for (int64_t c = 0; c < cols; c++) *lanes_of(to, c, 1) = from[c * rows->col_step];
    return;
  }
  FOR_EACH_VECTOR(0, cols, {
    vec tile[kLanes];
    UNROLLED for (int r = 0; r < kLanes; r++) {
      tile[r] = r < height ? vec_load(from + r * step + i, count, 0) : vec_splat(0);
      prefetch_outer((uintptr_t)from + (uintptr_t)((kLanes + r) * step + i) * sizeof(real));
    }
    vec_transpose(tile);
    UNROLLED for (int c = 0; c < kLanes; c++) {
      if (c < count) vec_store(lanes_of(to, c, kLanes) + i / 2 * kLanes, kLanes, tile[c]);
    }
  });
}

// With `powers`, column c is vector c of the real plane.
CMX_INLINE void store_rows(const cmx_view *rows, planes from, int64_t width, bool powers) {
  real *to = (real *)rows->data;
  const int64_t step = rows->row_step, height = rows->rows, cols = rows->cols;
  if (width == 1) {
    for (int64_t c = 0; c < cols; c++)
      to[c * rows->col_step] = powers ? from.re[c] : *lanes_of(from, c, 1);
    return;
  }
  FOR_EACH_VECTOR(0, cols, {
    vec tile[kLanes];
    UNROLLED for (int c = 0; c < kLanes; c++) {
      const real *lanes =
          powers ? from.re + (i + c) * kLanes : lanes_of(from, c, kLanes) + i / 2 * kLanes;
      tile[c] = c < count ? vec_load(lanes, kLanes, 0) : vec_splat(0);
    }
    vec_transpose(tile);
    UNROLLED for (int r = 0; r < kLanes; r++) {
      if (r < height) vec_store(to + r * step + i, count, tile[r]);
    }
  });
}

// ---- The split step of a real FFT, in place ----
//
// Powers go in the real plane, which has room for one more point.

CMX_INLINE void put_point(planes z, int64_t k, int64_t width, cvec x, bool powers) {
  powers ? vec_store(z.re + k * width, width, x.re * x.re + x.im * x.im)
         : store_points(z, k * width, width, x);
}

CMX_INLINE void split_real_as(const job *j, planes z, int64_t width, bool powers) {
  const int64_t n = j->plan.n;
  const real sign = j->task->forward ? -1 : 1, scale = j->task->forward ? 0.5F : 1;
  const cvec ends = load_points(z, 0, width);
  const vec first = ends.re + ends.im, last = ends.re - ends.im, zero = vec_splat(0);
  put_point(z, 0, width, (cvec){first, powers ? zero : last}, powers);
  if (powers) put_point(z, n, width, (cvec){last, zero}, powers);
  for (int64_t k = 1; 2 * k <= n; k++) {
    const cvec a = load_points(z, k * width, width),
               mirror = load_points(z, (n - k) * width, width);
    const cvec b = {mirror.re, -mirror.im}, sum = {scale * (a.re + b.re), scale * (a.im + b.im)};
    const cvec r = {vec_splat(scale * j->half_roots.im[k]),
                    vec_splat(sign * scale * j->half_roots.re[k])};
    const cvec twiddled = times(r, minus(a, b));
    put_point(z, k, width, plus(sum, twiddled), powers);
    put_point(z, n - k, width, (cvec){sum.re - twiddled.re, twiddled.im - sum.im}, powers);
  }
}

static void split_real(const job *j, planes z) {
  const bool powers = j->task->form == kCmxPowerFft;
  if (j->task->form == kCmxComplexFft) return;
  if (j->width == 1) {
    split_real_as(j, z, 1, powers);
  } else {
    powers ? split_real_as(j, z, kLanes, true) : split_real_as(j, z, kLanes, false);
  }
}

// ---- Groups ----

static void transform_group(const job *j, int64_t row, planes data, planes spare) {
  const cmx_fft_task *t = j->task;
  const int64_t rows = cmx_min(j->width, t->in.rows - row);
  const cmx_view in = cmx_view_block(&t->in, (cmx_block){row, rows, 0, t->in.cols}),
                 out = cmx_view_block(&t->out, (cmx_block){row, rows, 0, t->out.cols});
  load_rows(data, j->width, &in);
  if (!t->forward) split_real(j, data), data = exchanged(data);
  CMX_SIMD(fft_forward)(&j->plan, j->width, &data, &spare);
  t->forward ? split_real(j, data) : (void)(data = exchanged(data));
  t->form == kCmxPowerFft ? store_rows(&out, data, j->width, true)
                          : store_rows(&out, data, j->width, false);
}

static int64_t buffer_points(const job *j) { return (j->plan.padded + 1) * j->width; }

static void work(void *context, int64_t worker, CMX_UNUSED int64_t last_worker) {
  job *j = context;
  real *memory = j->buffers + worker * 4 * plane_size(buffer_points(j));
  const planes data = take_planes(&memory, buffer_points(j)),
               spare = take_planes(&memory, buffer_points(j));
  for (int64_t g = j->next_group++; g < j->groups; g = j->next_group++)
    transform_group(j, g * j->width, data, spare);
}

CuStatus CMX_SIMD(fft)(const cmx_fft_task *task) {
  const int64_t n = task->in.cols / 2, padded = CMX_SIMD(fft_padded_length)(n);
  // The two layouts may round differently, and a frame must give the same bits online as in a
  // batch.
  const bool is_alone = task->in.rows == 1 && task->form != kCmxPowerFft;
  const int64_t width = is_alone || padded > kMaxPointsInLanes ? 1 : kLanes;
  job j = {
      task, {n, .padded = padded}, .width = width, .groups = cmx_ceil_div(task->in.rows, width)};
  const int64_t cost = 8 * task->in.rows * padded,
                workers = cmx_min(cmx_parallel_threads(cost), j.groups);
  const int64_t convolved = padded > n ? padded : 0;
  const int64_t reals =
      2 * (plane_size(padded) + plane_size(n / 2 + 1) + 2 * plane_size(convolved)) +
      4 * workers * plane_size(buffer_points(&j));
  char *aligned = NULL;
  void *allocation = cmx_host_allocate(reals * (int64_t)sizeof(real), false, &aligned);
  if (allocation == NULL) return cmx_no_workspace();
  real *memory = (real *)aligned;
  j.plan.roots = take_planes(&memory, padded);
  j.plan.chirp = take_planes(&memory, convolved);
  j.plan.filter = take_planes(&memory, convolved);
  j.half_roots = take_planes(&memory, n / 2 + 1);
  j.buffers = memory;
  CMX_SIMD(fft_prepare)(&j.plan, take_planes(&memory, padded));
  if (task->form != kCmxComplexFft) CMX_SIMD(fft_roots)(j.half_roots, n / 2 + 1, 2 * n);
  cmx_parallel_for(workers, cost, work, &j);
  cmx_host_release(allocation, reals * (int64_t)sizeof(real));
  return kCuOk;
}
