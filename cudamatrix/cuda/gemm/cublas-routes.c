// Plans that give cuBLAS copies of the operands, in the layouts in which it is fast. The copies are
// padded with zeros to whole 16-byte vectors.
#include "cudamatrix/cuda/gemm/gemm.h"

static bool is_transposed(const cmx_view *v) { return cmx_blas_layout_of(v).transposed; }
static cmx_view transposed_if(bool yes, cmx_view v) { return yes ? cmx_view_transposed(v) : v; }

static void repack(cmx_route *route, cmx_view to, cmx_view from) {
  if (cmx_route_runs(route)) cmx_route_launched(route, cmx_cuda_repack(route->target, &to, &from));
}

// The planner has only to choose between cuBLAS and cuBLASLt for the copies.
static void multiply(cmx_route *route, const cmx_gemm_task *task) {
  if (!cmx_route_runs(route)) return;
  const cmx_fused_task alone = cmx_fused_alone(task);
  cmx_gemm_shape shape;
  cmx_find_gemm_shape(&shape, route->target, &alone, task);
  shape.excluded = ~(1U << kCmxByCublasLt);
  route->status = cmx_cublas_gemm(route->queue, route->target, task,
                                  cmx_plan_gemm(&shape).kernel == kCmxByCublasLt);
}

// ---- Half, bfloat16 and TF32 need only alignment. Half mode converts on the way. ----

static cmx_view aligned_copy(cmx_route *route, const cmx_view *v, int64_t rows, int64_t cols,
                             CuDtype t, bool transposes) {
  const bool transposed = is_transposed(v);
  cmx_view copy = *v;
  if (!transposes || v->rows != rows || v->cols != cols) {
    copy = cmx_route_scratch(route, rows, cols, t, transposed);
    repack(route, transposed_if(transposed, copy), transposed_if(transposed, *v));
  }
  if (!transposes) return copy;
  const cmx_view transposed_copy = cmx_route_scratch(route, rows, cols, t, !transposed);
  cmx_route_copy(route, transposed_copy, copy);
  return transposed_copy;
}

void cmx_route_aligned(cmx_route *route, const cmx_gemm_shape *shape, const cmx_gemm_plan *plan,
                       const cmx_gemm_task *task) {
  const cmx_view *c = &task->out;
  const CuDtype t = task->mode == kCuMathHalf ? kCuHalf : task->a.dtype;
  const int64_t vector = 16 / cmx_dtype_size(t),
                m = cmx_round_up(c->rows, is_transposed(&task->a) ? vector : 1),
                n = cmx_round_up(c->cols, vector), k = cmx_round_up(task->a.cols, vector);
  cmx_gemm_task packed = *task;
  if (t != task->a.dtype) packed.mode = kCuMathFull;
  if (plan->repacks_a)
    packed.a = aligned_copy(route, &task->a, m, k, t, cmx_tf32_transposes_a(shape));
  if (plan->repacks_b)
    packed.b = aligned_copy(route, &task->b, k, n, t, cmx_tf32_transposes_b(shape));
  if (plan->repacks_c) packed.out = cmx_route_scratch(route, m, n, c->dtype, false);
  if (plan->repacks_c && task->beta != 0) repack(route, packed.out, *c);
  multiply(route, &packed);
  if (plan->repacks_c) repack(route, *c, packed.out);
}

// ---- int8. A complex row becomes two real rows, so one real product gives all four sums. ----

static cmx_view k_major_copy(cmx_route *route, cmx_view v, int64_t rows, int64_t k) {
  const cmx_view copy = cmx_route_scratch(route, rows, k, kCuInt8, false);
  if (!is_transposed(&v)) {
    repack(route, copy, v);
  } else if (cmx_route_runs(route)) {
    const int64_t size = cmx_dtype_size(v.dtype);
    cmx_view bytes = cmx_view_tight(v.data, v.cols, v.rows * size, kCuInt8, v.device);
    bytes.row_step = v.col_step * size;
    cmx_route_launched(route, cmx_cuda_transpose_bytes(route->target, &copy, &bytes));
  }
  return copy;
}

// A K that could overflow the sums is split. cuBLAS has no split-K for int8, so if the result has
// few tiles, the parts are made short enough for their batch to fill the GPU.
static int64_t split_k_length(const cmx_route *route, int64_t m, int64_t n, int64_t k) {
  enum { kTile = 128, kMinK = 4096 };
  if (k <= kCmxMaxInt8K) return k;
  const int64_t tiles = cmx_ceil_div(m, kTile) * cmx_ceil_div(n, kTile);
  return cmx_clamp(cmx_round_up(k * tiles / route->target->gpu->processors, kTile), kMinK,
                   kCmxMaxInt8K);
}

// Multiplies `count` parts of K, each `length` long, from `first` on. Both operands are K-major.
static void multiply_parts(cmx_route *route, cmx_view sums, const cmx_view *a, const cmx_view *b,
                           int64_t first, int64_t length, int64_t count) {
  const cmx_batch parts = {
      count, {.step = a->rows * sums.row_step}, {.step = length}, {.step = length}};
  cmx_gemm_task task =
      cmx_product_of(sums, 1, cmx_view_block(a, (cmx_block){0, a->rows, first, length}),
                     cmx_view_transposed(cmx_view_block(b, (cmx_block){0, b->rows, first, length})),
                     0, kCuMathFull);
  if (count > 1) task.batch = &parts;
  multiply(route, &task);
}

void cmx_route_int8(cmx_route *route, const cmx_gemm_plan *plan, const cmx_gemm_task *task) {
  // Long rows that must be copied anyway are padded to whole cache lines.
  const bool pads_lines = task->a.cols % 16 != 0 && task->a.cols > 2048;
  const int64_t parts = cmx_dtype_size(task->a.dtype), cols = parts * task->out.cols;
  const int64_t m = parts * task->out.rows, k = cmx_round_up(task->a.cols, pads_lines ? 128 : 16),
                n = cmx_round_up(cols, pads_lines && cols % 4 != 0 ? 32 : 4);
  cmx_view a = task->a, b = cmx_view_transposed(task->b);
  a.flags = b.flags = 0;  // conjugation is applied to the sums
  if (plan->repacks_a) a = k_major_copy(route, a, m, k);
  if (plan->repacks_b) b = k_major_copy(route, b, n, k);
  if (!plan->repacks_c) {
    multiply_parts(route, task->out, &a, &b, 0, k, 1);
    return;
  }
  const int64_t length = split_k_length(route, m, n, k), whole = k / length,
                split_k = cmx_ceil_div(k, length);
  const cmx_view sums = cmx_route_scratch(route, split_k * m, n, kCuInt32, false);
  multiply_parts(route, cmx_view_block(&sums, (cmx_block){0, m, 0, n}), &a, &b, 0, length, whole);
  if (split_k > whole) {
    multiply_parts(route, cmx_view_block(&sums, (cmx_block){whole * m, m, 0, n}), &a, &b,
                   whole * length, k % length, 1);
  }
  if (cmx_route_runs(route))
    cmx_route_launched(route, cmx_cuda_add_integer_sums(route->target, task, &sums, split_k));
}

// ---- Weights, on a GPU that is too old for the fused kernels ----

static cmx_view in_float(cmx_route *route, const cmx_view *v, bool with_values) {
  if (v->dtype == kCuFloat) return *v;
  const cmx_view wide = cmx_route_scratch(route, v->rows, v->cols, kCuFloat, false);
  if (with_values) cmx_route_copy(route, wide, *v);
  return wide;
}

void cmx_route_widened(cmx_route *route, const cmx_gemm_task *task) {
  const cmx_weights_task reading = {
      .to = cmx_route_scratch(route, task->b.cols, task->b.rows, kCuFloat, false),
      .from = cmx_view_transposed(task->b)};
  if (cmx_route_runs(route)) cmx_route_launched(route, cmx_cuda_weights(route->target, &reading));
  cmx_gemm_task wide = *task;
  wide.a = in_float(route, &task->a, true);
  wide.b = cmx_view_transposed(reading.to);
  wide.out = in_float(route, &task->out, task->beta != 0);
  multiply(route, &wide);
  if (task->out.dtype != kCuFloat) cmx_route_copy(route, task->out, wide.out);
}
