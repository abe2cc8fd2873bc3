// FFTs of rows. A group of rows is transposed so that each row has a SIMD lane. A few rows, or
// very long ones, are each transformed alone, with neighbouring points in the lanes.
#include <stdatomic.h>

#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/simd/fft/passes.h"

enum { kMaxPointsInLanes = 1 << 13 };

typedef struct {
  const cmx_fft_task *task;
  const fft_plan *plan;
  int64_t width, groups;
  real *buffers;
  _Atomic int64_t next_group;
} job;

// ---- Between rows and lanes ----

// Returns the lanes that hold real number c of each row.
CMX_INLINE real *lanes_of(planes p, int64_t c, int64_t width) {
  return (c % 2 ? p.im : p.re) + c / 2 * width;
}

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define IN_TURN(lane, first) ((lane) % 2 * LANES + (lane) / 2 + (first))
#define REVERSED(lane, unused) (LANES - 1 - (lane))

// Returns how many of a single row's columns can move as pairs of whole vectors.
static int64_t paired_cols(const cmx_view *row) {
  return row->col_step == 1 ? row->cols - row->cols % (2 * (int64_t)kLanes) : 0;
}

static void load_row(planes to, const cmx_view *row) {
  const real *from = (const real *)row->data;
  const int64_t paired = paired_cols(row);
  for (int64_t c = 0; c < paired; c += 2 * (int64_t)kLanes) {
    const vec a = vec_load(from + c, kLanes, 0), b = vec_load(from + c + kLanes, kLanes, 0);
    store_points(to, c / 2, kLanes,
                 (cvec){VEC_SHUFFLE(a, b, EVERY_OTHER, 0), VEC_SHUFFLE(a, b, EVERY_OTHER, 1)});
  }
  for (int64_t c = paired; c < row->cols; c++) *lanes_of(to, c, 1) = from[c * row->col_step];
}

static void store_row(const cmx_view *row, planes from, bool powers) {
  real *to = (real *)row->data;
  if (powers) {
    const span target = span_of_row(row, 0, 0);
    FOR_EACH_VECTOR(0, row->cols, span_store(target, i, count, vec_load(from.re + i, count, 0)););
    return;
  }
  const int64_t paired = paired_cols(row);
  for (int64_t c = 0; c < paired; c += 2 * (int64_t)kLanes) {
    const cvec z = load_points(from, c / 2, kLanes);
    vec_store(to + c, kLanes, VEC_SHUFFLE(z.re, z.im, IN_TURN, 0));
    vec_store(to + c + kLanes, kLanes, VEC_SHUFFLE(z.re, z.im, IN_TURN, LANES / 2));
  }
  for (int64_t c = paired; c < row->cols; c++) to[c * row->col_step] = *lanes_of(from, c, 1);
}

static void load_rows(planes to, int64_t width, const cmx_view *rows) {
  const real *from = (const real *)rows->data;
  const int64_t step = rows->row_step, height = rows->rows, cols = rows->cols;
  if (width == 1) {
    load_row(to, rows);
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
    store_row(rows, from, powers);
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

CMX_INLINE void put_points(planes z, int64_t at, int64_t count, cvec x, bool powers) {
  powers ? vec_store(z.re + at, count, vec_multiply_add(x.re, x.re, x.im * x.im))
         : store_points(z, at, count, x);
}

CMX_INLINE cvec reversed(cvec z) {
  return (cvec){VEC_SHUFFLE(z.re, z.re, REVERSED, 0), VEC_SHUFFLE(z.im, z.im, REVERSED, 0)};
}

// Replaces the points k and n - k, given the root of k.
CMX_INLINE void split_pair(cvec *point, cvec *mirror, cvec root, bool forward) {
  const real sign = forward ? -1 : 1, scale = forward ? 0.5F : 1;
  const cvec a = *point, b = {mirror->re, -mirror->im},
             sum = {scale * (a.re + b.re), scale * (a.im + b.im)};
  const cvec twiddled = times((cvec){scale * root.im, sign * scale * root.re}, minus(a, b));
  *point = plus(sum, twiddled);
  *mirror = (cvec){sum.re - twiddled.re, twiddled.im - sum.im};
}

CMX_INLINE void split_real_as(const job *j, planes z, int64_t width, bool powers) {
  const int64_t n = j->plan->n;
  const planes roots = j->plan->half_roots;
  const bool forward = j->task->forward;
  const cvec ends = load_points(z, 0, width);
  const vec first = ends.re + ends.im, last = ends.re - ends.im, zero = vec_splat(0);
  int64_t k = 1;
  for (; width == 1 && 2 * (k + kLanes - 1) <= n; k += kLanes) {
    const int64_t opposite = n - k - (kLanes - 1);
    cvec points = load_points(z, k, kLanes), mirrors = reversed(load_points(z, opposite, kLanes));
    split_pair(&points, &mirrors, load_points(roots, k, kLanes), forward);
    put_points(z, k, kLanes, points, powers);
    put_points(z, opposite, kLanes, reversed(mirrors), powers);
  }
  for (; 2 * k <= n; k++) {
    cvec point = load_points(z, k * width, width), mirror = load_points(z, (n - k) * width, width);
    split_pair(&point, &mirror, splat_point(roots, k), forward);
    put_points(z, k * width, width, point, powers);
    put_points(z, (n - k) * width, width, mirror, powers);
  }
  put_points(z, 0, width, (cvec){first, powers ? zero : last}, powers);
  if (powers) put_points(z, n * width, width, (cvec){last, zero}, powers);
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
  CMX_SIMD(fft_forward)(j->plan, j->width, &data, &spare);
  t->forward ? split_real(j, data) : (void)(data = exchanged(data));
  t->form == kCmxPowerFft ? store_rows(&out, data, j->width, true)
                          : store_rows(&out, data, j->width, false);
}

static int64_t buffer_points(const job *j) { return (j->plan->padded + 1) * j->width; }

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
  const bool are_few = task->in.rows == 1 || (task->in.rows <= kLanes / 4 && n >= 4 * kLanes);
  const int64_t width = are_few || padded > kMaxPointsInLanes ? 1 : kLanes;
  const fft_plan *plan = CMX_SIMD(fft_acquire_plan)(n, width == 1, task->form != kCmxComplexFft);
  if (plan == NULL) return cmx_no_workspace();
  job j = {task, plan, .width = width, .groups = cmx_ceil_div(task->in.rows, width)};
  const int64_t cost = 8 * task->in.rows * padded,
                workers = cmx_min(cmx_parallel_threads(cost), j.groups);
  const int64_t bytes = 4 * workers * plane_size(buffer_points(&j)) * (int64_t)sizeof(real);
  char *aligned = NULL;
  void *allocation = cmx_host_allocate(bytes, false, &aligned);
  if (allocation != NULL) {
    j.buffers = (real *)aligned;
    cmx_parallel_for(workers, cost, work, &j);
    cmx_host_release(allocation, bytes);
  }
  CMX_SIMD(fft_release_plan)(plan);
  return allocation != NULL ? kCuOk : cmx_no_workspace();
}
