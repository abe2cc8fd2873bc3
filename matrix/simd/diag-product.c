// Computes out[i] = alpha * sum(a[i, k] * b[i, k]) + beta * out[i], where b has been transposed.
//
// A vector holds adjacent outputs. An operand that is contiguous in k is transposed tile by tile in
// registers, so each cache line is fetched once. Long sums that are contiguous in both operands are
// plain dot products.

#include "base/allocate.h"
#include "base/parallel.h"
#include "matrix/simd/simd.h"

enum {
  kPanel = 256,    // outputs worked on together
  kFloatRun = 64,  // products that are summed in `real` before the sum moves to double
  kEnoughItems = 32,
  kMinSegment = 1 << 12,
};

// One double for each lane of a vector.
typedef double lane_sums __attribute__((vector_size(kLanes * sizeof(double))));

// Element (i, k) is at data[i * step + k] if `along_k`, else at data[k * step + i].
typedef struct {
  real *data;
  int64_t step;
  bool along_k;
} operand;

typedef struct {
  const cmx_diag_product_task *task;
  operand a, b;  // if only one is contiguous in k, it is a; b has no data if it is all ones
  int64_t outputs, depth;
  int64_t panels, segments, segment_length;
  double *partials;  // [segment][output], if there are several segments
} plan;

CMX_INLINE span span_at(operand f, bool along_k, int64_t i, int64_t k) {
  return (span){(char *)(f.data + (along_k ? i * f.step + k : k * f.step + i)), 1, kRealType};
}

// Loads from a line and moves to the next. The empty assembly stops the compiler from keeping a
// pointer for each line of a tile, which would spill.
CMX_INLINE vec load_and_advance(span *line, int64_t step, int64_t count) {
  const vec v = span_load(*line, 0, count, 0);
  *line = span_moved(*line, step);
  __asm__("" : "+r"(line->data));
  return v;
}

CMX_INLINE vec sum_of_rows(const vec tile[kLanes]) {
  vec sums[2] = {tile[0], tile[1]};
  UNROLLED for (int row = 2; row < kLanes; row++) sums[row % 2] += tile[row];
  return sums[0] + sums[1];
}

// The sums over [start, end) for one vector of outputs, where b is contiguous in i.
CMX_INLINE vec add_across(const plan *p, bool a_along_k, int64_t first, int64_t outputs,
                          int64_t start, int64_t end) {
  vec sum = vec_splat(0);
  FOR_EACH_VECTOR(start, end, {
    vec tile[kLanes];
    span a = span_at(p->a, a_along_k, first, i), b = span_at(p->b, false, first, i);
    UNROLLED for (int line = 0; line < kLanes; line++) {
      tile[line] = line < (a_along_k ? outputs : count)
                       ? load_and_advance(&a, p->a.step, a_along_k ? count : outputs)
                       : vec_splat(0);
    }
    if (a_along_k) vec_transpose(tile);
    UNROLLED for (int k = 0; k < kLanes; k++) {
      if (k < count) tile[k] *= load_and_advance(&b, p->b.step, outputs);
    }
    sum += sum_of_rows(tile);
  });
  return sum;
}

// The same where both are contiguous in k.
CMX_INLINE vec add_along(const plan *p, int64_t first, int64_t outputs, int64_t start,
                         int64_t end) {
  vec tile[kLanes];
  UNROLLED for (int row = 0; row < kLanes; row++) tile[row] = vec_splat(0);
  FOR_EACH_VECTOR(start, end, {
    span a = span_at(p->a, true, first, i),
         b = p->b.data != NULL ? span_at(p->b, true, first, i) : a;
    UNROLLED for (int row = 0; row < kLanes; row++) {
      if (row >= outputs) continue;
      const vec terms = load_and_advance(&a, p->a.step, count);
      tile[row] += p->b.data == NULL ? terms : terms * load_and_advance(&b, p->b.step, count);
    }
  });
  vec_transpose(tile);
  return sum_of_rows(tile);
}

CMX_INLINE vec add_products(const plan *p, int64_t first, int64_t outputs, int64_t start,
                            int64_t end) {
  if (p->b.along_k) return add_along(p, first, outputs, start, end);
  return p->a.along_k ? add_across(p, true, first, outputs, start, end)
                      : add_across(p, false, first, outputs, start, end);
}

static void add_panel(const plan *p, int64_t first, int64_t outputs, int64_t start, int64_t end,
                      lane_sums sums[kPanel / kLanes]) {
  if (p->b.along_k && end - start > 2 * kFloatRun) {
    for (int64_t i = 0; i < outputs; i++) {
      reduce_operands row = {.a = span_at(p->a, true, first + i, start)};
      if (p->b.data != NULL) row.b = span_at(p->b, true, first + i, start);
      sums[i / kLanes][i % kLanes] = CMX_SIMD(reduce_run)(
          p->b.data != NULL ? kCmxReduceDot : kCmxReduceSum, &row, end - start);
    }
    return;
  }
  for (int64_t k = start; k < end; k += kFloatRun) {
    FOR_EACH_VECTOR(0, outputs, {
      const vec sum = add_products(p, first + i, count, k, cmx_min(k + kFloatRun, end));
      lane_sums total = __builtin_convertvector(sum, lane_sums);
      if (k > start) total += sums[i / kLanes];
      sums[i / kLanes] = total;
    });
  }
}

CMX_INLINE void store_outputs(const cmx_diag_product_task *task, int64_t first, int64_t outputs,
                              const double *sums) {
  const double alpha = task->alpha, beta = task->beta;
  const int64_t step = task->out.col_step;
  real *out = (real *)task->out.data + first * step;
  int64_t i = 0;
  for (; step == 1 && i + kLanes <= outputs; i += kLanes) {
    lane_sums result;
    memcpy(&result, sums + i, sizeof result);
    result *= alpha;
    if (beta != 0)
      result += beta * __builtin_convertvector(vec_load(out + i, kLanes, 0), lane_sums);
    vec_store(out + i, kLanes, __builtin_convertvector(result, vec));
  }
  for (; i < outputs; i++) {
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): no sum is empty
    out[i * step] = (real)(beta == 0 ? alpha * sums[i] : alpha * sums[i] + beta * out[i * step]);
  }
}

static void run_items(void *context, int64_t first_item, int64_t last_item) {
  const plan *p = context;
  lane_sums sums[kPanel / kLanes];
  for (int64_t item = first_item; item < last_item; item++) {
    const int64_t segment = item < p->panels ? 0 : item / p->panels;
    const int64_t first = (item - segment * p->panels) * kPanel,
                  outputs = cmx_min(kPanel, p->outputs - first);
    const int64_t start = segment * p->segment_length;
    add_panel(p, first, outputs, start, cmx_min(start + p->segment_length, p->depth), sums);
    if (p->segments == 1) {
      store_outputs(p->task, first, outputs, (const double *)sums);
    } else {
      memcpy(p->partials + segment * p->outputs + first, sums, (size_t)outputs * sizeof(double));
    }
  }
}

// With few outputs and a long K, the threads also divide K among them (split-K).
static CuStatus run_in_segments(plan *p, int64_t cost) {
  const int64_t n = p->outputs;
  p->segment_length = cmx_round_up(cmx_ceil_div(p->depth * p->panels, kEnoughItems), kMinSegment);
  p->segments = cmx_ceil_div(p->depth, p->segment_length);
  p->partials = cmx_calloc((size_t)(p->segments * n), sizeof(double));
  if (p->partials == NULL) return cmx_no_workspace();
  cmx_parallel_for(p->panels * p->segments, cost, run_items, p);
  for (int64_t segment = 1; segment < p->segments; segment++) {
    for (int64_t i = 0; i < n; i++) p->partials[i] += p->partials[segment * n + i];
  }
  if (p->segments > 1) store_outputs(p->task, 0, n, p->partials);
  free(p->partials);
  return kCuOk;
}

// One of a matrix's two strides is always 1.
CMX_INLINE operand operand_of(char *data, int64_t i_step, int64_t k_step) {
  return (operand){(real *)data, i_step * k_step, k_step == 1};
}

CuStatus CMX_SIMD(diag_product)(const cmx_diag_product_task *task) {
  const operand a = operand_of(task->a.data, task->a.row_step, task->a.col_step);
  const operand b = cmx_view_is_present(&task->b)
                        ? operand_of(task->b.data, task->b.col_step, task->b.row_step)
                        : (operand){NULL, 0, true};
  const int64_t n = task->a.rows, k = task->a.cols;
  plan p = {task, a.along_k ? a : b, a.along_k ? b : a, n, k, cmx_ceil_div(n, kPanel), 1, k, NULL};
  if (p.panels < kEnoughItems && k > kMinSegment) return run_in_segments(&p, 2 * n * k);
  cmx_parallel_for(p.panels, 2 * n * k, run_items, &p);
  return kCuOk;
}
