// Decides whether a task is a layer for our own kernels, and brings its factors into their forms.
#include "config.h"
#include "cudamatrix/cuda/gemm/gemm.h"

static bool has_contiguous_rows(const cmx_view *v) { return v->col_step == 1 || v->cols == 1; }

static bool has_aligned_rows(const cmx_view *v) {
  const int64_t step = v->rows > 1 ? v->row_step * cmx_dtype_size(v->dtype) : 0;
  return v->col_step == 1 && ((int64_t)(uintptr_t)v->data | step) % 16 == 0;
}

// A float row's last pack is fetched whole, so a part of one could reach past the matrix's memory.
static bool has_whole_packs(const cmx_view *v) { return has_aligned_rows(v) && v->cols % 4 == 0; }

static cmx_factors factors_of(const cmx_view *x, const cmx_view *w, cmx_method method) {
  return (cmx_factors){*x,
                       cmx_gpu_weights_of(w, method),
                       (int)w->cols,
                       (int)cmx_ceil_div(w->cols, kCmxTileK),
                       has_aligned_rows(x),
                       has_whole_packs(w)};
}

static cmx_view weights_in(const cmx_fused_task *task, int product) {
  return cmx_view_transposed(cmx_fused_a_and_b(task, product)[1]);
}

// ---- Choosing ----

typedef struct {
  cmx_layer layer;
  cmx_layer_plan plan;
} choice;

// The kernels count in 32 bits, and take one kind of weights at a time.
static bool is_layer(const cmx_fused_task *task) {
  enum { kLongest = 1 << 29 };
  const cmx_view *first = &cmx_fused_a_and_b(task, 0)[1];
  for (int p = 0; p < task->products; p++) {
    const cmx_view *x = cmx_fused_a_and_b(task, p), *w = x + 1;
    if (w->dtype != first->dtype || cmx_view_is_prepacked(w) != cmx_view_is_prepacked(first) ||
        (x->rows | x->cols | w->cols) >= kLongest)
      return false;
  }
  for (int s = 0; s < task->steps; s++) {
    if (!has_contiguous_rows(cmx_step_operands(task, s))) return false;
  }
  return (cmx_view_is_prepacked(first) || first->dtype == kCuFloat) &&
         has_contiguous_rows(cmx_fused_sum(task));
}

static cmx_layer layer_of(const cmx_fused_task *task, cmx_method method) {
  const cmx_view *out = cmx_fused_sum(task), *x = cmx_fused_a_and_b(task, 0);
  const int64_t groups = cmx_max(1, task->taps.groups);
  cmx_layer layer = {(int)out->rows,
                     (int)out->cols,
                     task->products,
                     .method = method,
                     .has_constant_weights = cmx_view_is_prepacked(&x[1]),
                     .taps = task->taps,
                     .channels = (int)(x->cols / groups),
                     .group_cols = (int)(out->cols / groups)};
  for (int p = 0; p < task->products; p++) {
    const cmx_view w = weights_in(task, p);
    layer.of[p] = factors_of(cmx_fused_a_and_b(task, p), &w, method);
    layer.slabs += layer.of[p].slabs;
  }
  return layer;
}

static void consider(choice *best, const cmx_cuda_target *target, const cmx_fused_task *task,
                     cmx_method method) {
  const cmx_layer layer = layer_of(task, method);
  double making = 0;
  for (int p = 0; p < task->products && !layer.has_constant_weights && !cmx_reads_floats(method);
       p++)
    making += cmx_pass_seconds(2 * cmx_bytes_of(&cmx_fused_a_and_b(task, p)[1]));
  cmx_layer_plan plan = cmx_plan_layer(target, &layer);
  plan.seconds += making;
  if (plan.seconds < best->plan.seconds) *best = (choice){layer, plan};
}

static double seconds_with_cublas(const cmx_fused_task *task) {
  double seconds = task->steps > 0 ? cmx_pass_seconds(3 * cmx_bytes_of(cmx_fused_sum(task))) : 0;
  for (int p = 0; p < task->products; p++) {
    const cmx_gemm_task product = cmx_fused_product(task, p);
    // It is slow to share a long sum among few tiles.
    const double slowness = 2e-6 + 1.2e-9 * (double)cmx_min(product.a.cols, 4096);
    seconds += cmx_cublas_seconds(&product) + slowness;
  }
  return seconds;
}

// A plain product on its own is known to gain only on an H100, if it is small. cuBLAS is quicker
// with one row, with very many, and with a short sum into a large result. So it is where it may use
// tensor cores, unless we may too and the factors lie as our kernel likes them. Terms that do not
// come in fours are loaded one by one, which pays only for the smallest.
static bool gains_alone(const cmx_cuda_target *target, const cmx_fused_task *task) {
  const cmx_view *out = cmx_fused_sum(task), *x = cmx_fused_a_and_b(task, 0),
                 w = weights_in(task, 0);
  const bool aligned = has_aligned_rows(x) && has_whole_packs(&w);
  if (task->mode == kCuMathTf32 || (task->mode == kCuMathHalf && !aligned)) return false;
  if (x->cols % 4 != 0 && w.rows * w.cols > 1 << 17) return false;
  return target->gpu->capability == 90 && out->rows > 1 && out->rows <= 1024 &&
         out->rows * out->cols <= (x->cols < 128 ? 1 << 16 : (1 << 27) / x->cols);
}

// Leaves the layer without products if cuBLAS is the better way.
static void choose(choice *best, const cmx_cuda_target *target, const cmx_fused_task *task) {
  const cmx_view *w = &cmx_fused_a_and_b(task, 0)[1];
  best->layer.products = 0;
  best->plan.seconds = INFINITY;
  if (task->taps.count > 0 || cmx_needs_widening(target, cmx_fused_a_and_b(task, 0), w)) {
    consider(best, target, task, cmx_method_of_weights(target, w->dtype));
    return;
  }
  const bool fused = task->products > 1 || task->steps > 0, in_half = task->mode == kCuMathHalf;
  if (cmx_forced_tiling.rows == 0 && !cmx_always_repack)
    best->plan.seconds = seconds_with_cublas(task);
  const bool may_gain = fused || gains_alone(target, task);
  if (may_gain && !cmx_always_repack)
    consider(best, target, task, in_half ? kCmxInFloatAsHalf : kCmxInFloat);
  if (task->mode == kCuMathSplit && cmx_splits_floats(target))
    consider(best, target, task, kCmxInSplit);
  if (in_half && fused) consider(best, target, task, kCmxInHalf);
}

// ---- Running ----

static cmx_view scratch_weights(cmx_route *route, const cmx_view *like, CuDtype format) {
  cmx_view w = cmx_view_tight(NULL, like->rows, like->cols, format, like->device);
  w.flags = kCmxPrepacked;
  w.row_step = cmx_weights_row_step(&w);
  w.data = cmx_route_scratch(route, 1, cmx_weights_bytes(&w), kCuInt8, false).data;
  return w;
}

static cmx_view made_weights(cmx_route *route, const cmx_view *m, CuDtype format) {
  const cmx_weights_task task = {
      .to = scratch_weights(route, m, format), .from = *m, .stores = true};
  if (cmx_route_runs(route)) cmx_route_launched(route, cmx_cuda_weights(route->target, &task));
  return task.to;
}

static cmx_view widened_weights(cmx_route *route, const cmx_view *w) {
  const cmx_view wide = scratch_weights(route, w, kCuHalf);
  if (cmx_route_runs(route))
    cmx_route_launched(route, cmx_cuda_widen_weights(route->target, &wide, w));
  return wide;
}

static cmx_view aligned_copy(cmx_route *route, const cmx_view *x) {
  cmx_view copy =
      cmx_route_scratch(route, x->rows, cmx_round_up(x->cols, kCmxTileK), x->dtype, false);
  copy.cols = x->cols;
  cmx_route_copy(route, copy, *x);
  return copy;
}

static void prepare(cmx_route *route, cmx_layer *layer, bool wgmma, const cmx_fused_task *task) {
  const bool widens = wgmma && layer->method == kCmxInInt8;
  const bool makes = !layer->has_constant_weights && !cmx_reads_floats(layer->method);
  if (widens) layer->method = kCmxInHalf, layer->has_constant_weights = false;
  for (int p = 0; p < layer->products; p++) {
    cmx_view x = layer->of[p].x, w = weights_in(task, p);
    if (makes) w = made_weights(route, &w, layer->method == kCmxInSplit ? kCuFloat : kCuHalf);
    if (widens) w = widened_weights(route, &w);
    if (wgmma && !layer->of[p].x_is_aligned) x = aligned_copy(route, &x);
    layer->of[p] = factors_of(&x, &w, layer->method);
  }
  if (wgmma && layer->taps.count > 0) layer->slabs = layer->of[0].slabs = cmx_wgmma_slabs(layer);
}

static cudaError_t launch(const cmx_cuda_target *target, const choice *c,
                          const cmx_fused_task *task) {
  const cmx_tiling t = c->plan.tiling;
#ifdef CMX_HAVE_WGMMA
  if (t.kernel == kCmxByWgmma) return cmx_cuda_layer_by_wgmma(target, &c->layer, t, task);
#endif
  if (t.kernel == kCmxBySgemm) return cmx_cuda_layer_by_sgemm(target, &c->layer, task);
  return cmx_cuda_layer_by_mma(target, &c->layer, t, task);
}

// A tile's packs must lie within a group.
static bool convolves_directly(const cmx_cuda_target *target, const cmx_fused_task *task) {
  enum { kFewTerms = 32, kFewOutputs = 8 };
  const int64_t outputs = cmx_fused_sum(task)->cols / task->taps.groups;
  return !cmx_runs_layers(target) || cmx_fused_a_and_b(task, 0)[1].rows <= kFewTerms ||
         (task->taps.groups > 1 && (outputs < kFewOutputs || outputs % 4 != 0));
}

bool cmx_cuda_try_layer(cmx_queue queue, const cmx_cuda_target *target, const cmx_fused_task *task,
                        CuStatus *status) {
  if (!is_layer(task)) return false;
  if (task->taps.count > 0 && convolves_directly(target, task)) {
    const cmx_layer layer =
        layer_of(task, cmx_method_of_weights(target, cmx_fused_a_and_b(task, 0)[1].dtype));
    *status = cmx_cuda_launched(queue, cmx_cuda_convolve_directly(target, &layer, task));
    return true;
  }
  if (!cmx_runs_layers(target)) return false;
  choice c;
  choose(&c, target, task);
  if (c.layer.products == 0) return false;
  cmx_route route = {.queue = queue, .target = target};
  prepare(&route, &c.layer, c.plan.tiling.kernel == kCmxByWgmma, task);
  const cudaError_t error = cmx_route_runs(&route) ? launch(target, &c, task) : cudaSuccess;
  if (error != cudaSuccess) cmx_route_launched(&route, error);
  *status = cmx_route_end(&route);
  if (*status != kCuErrorOutOfMemory && error != cudaErrorInvalidClusterSize) return true;

  // A GPU that is partitioned can refuse a cluster. Without Hopper's features, constant weights
  // need neither that nor scratch.
  cmx_cuda_target generic = *target;
  generic.hopper = false;
  choose(&c, &generic, task);
  if (c.layer.products == 0 || !c.layer.has_constant_weights) return false;
  *status = cmx_cuda_launched(queue, launch(&generic, &c, task));
  return true;
}
