// out[i] = alpha * sum(a[i, k] * b[i, k]) + beta * out[i], once b has been transposed.
//
// If both operands are contiguous in k, each output is a dot product. Otherwise a vector holds
// neighbouring outputs, and an operand that is contiguous in k is turned over tile by tile in
// registers. Either way each cache line is fetched once.
#include <stdlib.h>

#include "base/parallel.h"
#include "matrix/simd/simd.h"

enum {
  kPanel = 256,  // outputs worked on together
  kDepth = 64,   // terms added in `real` before their sum moves to double
  kEnoughItems = 32,
  kShortestSegment = 1 << 12,
};

typedef struct {
  const cmx_task *task;
  cmx_view a, b;  // if only one is contiguous in k, it is a
  int64_t panels, segments, segment_length;
  double *partials;  // [segment][output], if there are several segments
} plan;

// tile[k] holds the terms k of `outputs` outputs.
CMX_INLINE void load_terms(vec tile[kLanes], const cmx_view *v, bool along_k, int64_t output,
                           int64_t outputs, int64_t k, int64_t terms) {
  real *corner = (real *)v->data + output * v->row_step + k * v->col_step;
  const span first = {(char *)corner, 1, kRealType};
  if (along_k) {
    span_load_tile(tile, first, v->row_step, outputs, terms);
    vec_transpose(tile);
  } else {
    span_load_tile(tile, first, v->col_step, terms, outputs);
  }
}

CMX_INLINE vec tile_products(const plan *p, bool a_along_k, int64_t output, int64_t outputs,
                             int64_t k, int64_t terms) {
  vec a[kLanes], b[kLanes];
  load_terms(a, &p->a, a_along_k, output, outputs, k, terms);
  load_terms(b, &p->b, false, output, outputs, k, terms);
  vec sums[2] = {vec_splat(0), vec_splat(0)};
  UNROLLED for (int i = 0; i < kLanes; i++) sums[i % 2] += a[i] * b[i];
  return sums[0] + sums[1];
}

CMX_INLINE void add_tiles(const plan *p, bool a_along_k, int64_t first, int64_t outputs,
                          int64_t start, int64_t end, double *sums) {
  typedef double wide_vec __attribute__((vector_size(kLanes * sizeof(double))));
  for (int64_t k = start; k < end; k += kDepth) {
    const int64_t stop = cmx_min(k + kDepth, end);
    for (int64_t at = 0; at < outputs; at += kLanes) {
      const int64_t lanes = cmx_min(kLanes, outputs - at);
      vec sum = vec_splat(0);
      FOR_EACH_VECTOR(k, stop, {
        sum += lanes == kLanes ? tile_products(p, a_along_k, first + at, kLanes, i, count)
                               : tile_products(p, a_along_k, first + at, lanes, i, count);
      });
      wide_vec total = {0};
      if (k > start) memcpy(&total, sums + at, sizeof total);
      total += __builtin_convertvector(sum, wide_vec);
      memcpy(sums + at, &total, sizeof total);
    }
  }
}

static void add_panel(const plan *p, int64_t first, int64_t outputs, int64_t start, int64_t end,
                      double sums[kPanel]) {
  if (p->b.col_step == 1) {
    for (int64_t i = 0; i < outputs; i++) {
      const span a = span_of_row(&p->a, first + i, start), b = span_of_row(&p->b, first + i, start);
      sums[i] = CMX_SIMD(reduce_run)(kCmxReduceDot, &a, &b, end - start, 1);
    }
  } else if (p->a.col_step == 1) {
    add_tiles(p, true, first, outputs, start, end, sums);
  } else {
    add_tiles(p, false, first, outputs, start, end, sums);
  }
}

static void store_outputs(const cmx_task *task, int64_t first, int64_t outputs,
                          const double *sums) {
  const double alpha = task->alpha, beta = task->beta;
  const int64_t step = task->out.col_step;
  real *out = (real *)task->out.data + first * step;
  for (int64_t i = 0; i < outputs; i++) {
    out[i * step] = (real)(alpha * sums[i] + (beta == 0 ? 0 : beta * out[i * step]));
  }
}

static void run_items(void *context, int64_t first_item, int64_t last_item) {
  const plan *p = context;
  double sums[kPanel];
  for (int64_t item = first_item; item < last_item; item++) {
    const int64_t segment = item / p->panels, first = item % p->panels * kPanel;
    const int64_t outputs = cmx_min(kPanel, p->a.rows - first);
    const int64_t start = segment * p->segment_length;
    add_panel(p, first, outputs, start, cmx_min(start + p->segment_length, p->a.cols), sums);
    if (p->segments == 1) {
      store_outputs(p->task, first, outputs, sums);
    } else {
      memcpy(p->partials + segment * p->a.rows + first, sums, (size_t)outputs * sizeof(double));
    }
  }
}

// Few outputs with long sums: threads share the sums too.
static CuStatus run_in_segments(plan *p, int64_t cost) {
  const int64_t n = p->a.rows, k = p->a.cols;
  p->segment_length = cmx_round_up(cmx_ceil_div(k * p->panels, kEnoughItems), kShortestSegment);
  p->segments = cmx_ceil_div(k, p->segment_length);
  p->partials = calloc((size_t)(p->segments * n), sizeof(double));
  if (p->partials == NULL) return cmx_no_workspace();
  cmx_parallel_for(p->panels * p->segments, cost, run_items, p);
  for (int64_t segment = 1; segment < p->segments; segment++) {
    for (int64_t i = 0; i < n; i++) p->partials[i] += p->partials[segment * n + i];
  }
  if (p->segments > 1) store_outputs(p->task, 0, n, p->partials);
  free(p->partials);
  return kCuOk;
}

CuStatus CMX_SIMD(diag_product)(const cmx_task *task) {
  const cmx_view b = cmx_view_transposed(task->b);
  const bool swap = task->a.col_step != 1;
  plan p = {task, swap ? b : task->a, swap ? task->a : b, cmx_ceil_div(b.rows, kPanel), 1, b.cols,
            NULL};
  const int64_t cost = 2 * b.rows * b.cols;
  if (p.panels < kEnoughItems && b.cols > kShortestSegment) return run_in_segments(&p, cost);
  cmx_parallel_for(p.panels, cost, run_items, &p);
  return kCuOk;
}
