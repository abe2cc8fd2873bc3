// The ways to a product through scratch memory. Sizes are padded with zeros to whole 16-byte packs.
#include "cudamatrix/cuda/gemm/gemm.h"

// ---- Steps ----

static bool is_transposed(const cmx_view *v) { return cmx_blas_layout_of(v).transposed; }
static cmx_view transposed_if(bool yes, cmx_view v) { return yes ? cmx_view_transposed(v) : v; }

static void repack(cmx_route *route, cmx_view to, cmx_view from) {
  if (cmx_route_takes_pass(route, cmx_bytes_of(&to) + cmx_bytes_of(&from)))
    cmx_route_launched(route, cmx_cuda_repack(route->target, &to, &from));
}

static void multiply(cmx_route *route, const cmx_gemm_task *t) {
  route->seconds += cmx_cublas_seconds(t);
  if (cmx_route_runs(route)) route->status = cmx_cublas_gemm(route->queue, route->target, t);
}

// out = beta * out + the part of a * b that has up to `terms` terms from `first` on.
static void multiply_piece(cmx_route *route, cmx_view out, const cmx_view *a, const cmx_view *b,
                           int64_t first, int64_t terms, double beta) {
  terms = cmx_min(terms, a->cols - first);
  multiply(route, &(cmx_gemm_task){.out = out,
                                   .a = cmx_view_block(a, (cmx_block){0, a->rows, first, terms}),
                                   .b = cmx_view_block(b, (cmx_block){first, terms, 0, b->cols}),
                                   .mode = kCuMathFull,
                                   .alpha = 1,
                                   .beta = beta});
}

static bool serves_as_it_is(const cmx_view *v, int64_t rows, int64_t cols, CuDtype t) {
  return v->rows == rows && v->cols == cols && v->dtype == t &&
         cmx_is_aligned(v, kCmxVendorAlignment) && !cmx_always_repack;
}

// ---- Half, bfloat16 and TF32 need only alignment. Half mode converts on the way. ----

static cmx_view aligned_factor(cmx_route *route, const cmx_view *v, int64_t rows, int64_t cols,
                               CuDtype t) {
  if (serves_as_it_is(v, rows, cols, t)) return *v;
  const bool transposed = is_transposed(v);
  const cmx_view packed = cmx_route_scratch(route, rows, cols, t, transposed);
  repack(route, transposed_if(transposed, packed), transposed_if(transposed, *v));
  return packed;
}

static cmx_view stored_the_other_way(cmx_route *route, const cmx_view *v) {
  const cmx_view copy = cmx_route_scratch(route, v->rows, v->cols, v->dtype, !is_transposed(v));
  cmx_route_copy(route, copy, *v);
  return copy;
}

void cmx_route_aligned(cmx_route *route, const cmx_gemm_task *task) {
  const cmx_view *c = &task->out;
  const CuDtype t = task->mode == kCuMathHalf ? kCuHalf : task->a.dtype;
  const int64_t pack = 16 / cmx_dtype_size(t);
  const int64_t m = cmx_round_up(c->rows, is_transposed(&task->a) ? pack : 1);
  const int64_t n = cmx_round_up(c->cols, pack), k = cmx_round_up(task->a.cols, pack);
  cmx_gemm_task packed = *task;
  if (t != task->a.dtype) packed.mode = kCuMathFull;
  packed.a = aligned_factor(route, &task->a, m, k, t);
  packed.b = aligned_factor(route, &task->b, k, n, t);
  if (cmx_tf32_is_crosswise(&packed)) {
    cmx_view *smaller = m < n ? &packed.a : &packed.b;
    *smaller = stored_the_other_way(route, smaller);
  }
  const bool in_place = serves_as_it_is(c, m, n, c->dtype);
  if (!in_place) packed.out = cmx_route_scratch(route, m, n, c->dtype, false);
  if (!in_place && task->beta != 0) repack(route, packed.out, *c);
  multiply(route, &packed);
  if (!in_place) repack(route, *c, packed.out);
}

// ---- int8 is fast only with both factors contiguous along the sum, into int32. A complex line
// ---- becomes two real ones, so that one real product gives all four sums of each element.

static cmx_view integer_factor(cmx_route *route, cmx_view lines, int64_t rows, int64_t k) {
  const bool transposed = is_transposed(&lines);
  if (!transposed && serves_as_it_is(&lines, rows, k, kCuInt8)) return lines;
  const cmx_view packed = cmx_route_scratch(route, rows, k, kCuInt8, false);
  if (!transposed) {
    repack(route, packed, lines);
  } else if (cmx_route_takes_pass(route, 2 * cmx_bytes_of(&packed))) {
    const int64_t size = cmx_dtype_size(lines.dtype);
    cmx_view bytes =
        cmx_view_tight(lines.data, lines.cols, lines.rows * size, kCuInt8, lines.device);
    bytes.row_step = lines.col_step * size;
    cmx_route_launched(route, cmx_cuda_transpose_bytes(route->target, &packed, &bytes));
  }
  return packed;
}

void cmx_route_integer(cmx_route *route, const cmx_gemm_task *task) {
  // Long rows that must be copied anyway are padded to whole cache lines.
  const bool pads_lines = task->a.cols % 16 != 0 && task->a.cols > 2048;
  const int64_t parts = cmx_dtype_size(task->a.dtype), cols = parts * task->out.cols;
  const int64_t m = parts * task->out.rows, k = cmx_round_up(task->a.cols, pads_lines ? 128 : 16),
                n = cmx_round_up(cols, pads_lines && cols % 4 != 0 ? 32 : 4);
  cmx_view a = task->a, b = cmx_view_transposed(task->b);
  a.flags = b.flags = 0;  // conjugation comes in at the end
  a = integer_factor(route, a, m, k);
  b = cmx_view_transposed(integer_factor(route, b, n, k));
  if (serves_as_it_is(&task->out, m, n, kCuInt32) && task->alpha == 1 && task->beta == 0 &&
      k <= kCmxMaxIntegerTerms) {
    multiply_piece(route, task->out, &a, &b, 0, k, 0);
    return;
  }
  const cmx_view sums = cmx_route_scratch(route, m, n, kCuInt32, false);
  cmx_gemm_task rest = *task;
  for (int64_t first = 0; first < k; first += kCmxMaxIntegerTerms) {
    multiply_piece(route, sums, &a, &b, first, kCmxMaxIntegerTerms, 0);
    if (cmx_route_takes_pass(route, cmx_bytes_of(&sums) + cmx_bytes_of(&rest.out)))
      cmx_route_launched(route, cmx_cuda_add_integer_sums(route->target, &rest, &sums));
    rest.beta = 1;
    rest.beta_imaginary = 0;
  }
}

// ---- Weights ----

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
