// Reduces a task to the facts that the planner needs.
#include "cudamatrix/cuda/gemm/planner.h"

#include "config.h"

int64_t cmx_span_of_shifts(const cmx_fused_task *task) {
  enum { kMaxColumns = 256 };
  const cmx_view *first = cmx_fused_a_and_b(task, 0), *out = cmx_fused_sum(task);
  const int64_t row_bytes = first->row_step * cmx_dtype_size(first->dtype);
  if (task->beta != 0 || out->cols > kMaxColumns || first->cols < 4 * out->cols ||
      first->col_step != 1 || first->row_step < first->cols)
    return 0;
  int64_t span = 0;
  for (int i = 1; i < task->products; i++) {
    const cmx_view *a = cmx_fused_a_and_b(task, i);
    const int64_t offset = (int64_t)((uintptr_t)a->data - (uintptr_t)first->data);
    if (a->cols != first->cols || a->row_step != first->row_step || a->col_step != 1 ||
        offset % row_bytes != 0 || offset / row_bytes <= span ||
        cmx_view_is_prepacked(a + 1) != cmx_view_is_prepacked(first + 1) ||
        a[1].dtype != first[1].dtype)
      return 0;
    span = offset / row_bytes;
  }
  return 8 * span <= first->rows ? span : 0;
}

static void include_operand(cmx_operand_shape *o, const cmx_view *v, bool is_vectorized) {
  const cmx_blas_layout layout = cmx_blas_layout_of(v);
  const int64_t length = layout.transposed ? v->rows : v->cols;
  const int bytes = (int)(((uintptr_t)v->data |
                           (uint64_t)((layout.leading | length) * cmx_dtype_size(v->dtype))) %
                          16);
  o->is_vectorized = is_vectorized && (o->alignment == 0 || o->is_vectorized);
  const int all = bytes | o->alignment | 16;
  o->type = v->dtype, o->alignment = all & -all, o->is_transposed = layout.transposed;
}

// All the products must be contiguous along the same axis.
static bool suits_tma(const cmx_view *v, const cmx_view *first) {
  const cmx_view stored = first->col_step == 1 ? *v : cmx_view_transposed(*v);
  return v->dtype == kCuFloat && cmx_has_aligned_rows(&stored);
}

static bool is_strided(const cmx_gemm_task *t) {
  enum { kMaxRows = 1 << 29 };
  const cmx_batch *batch = t->batch;
  if (batch == NULL || batch->out.list != NULL || t->out.rows == 1) return false;
  return batch->a.step >= 0 && batch->b.step >= 0 && batch->out.step > 0 &&
         (batch->a.step | batch->b.step | batch->out.step) % 4 == 0 &&
         batch->count < kMaxRows / (t->out.rows + t->out.cols + t->out.row_step + kCmxPanel +
                                    batch->out.step / t->out.row_step);
}

// The fused kernels index with 32 bits, and take one kind of A and of B at a time.
static bool suits_fused_kernels(const cmx_fused_task *task) {
  enum { kMaxSize = 1 << 29 };
  const cmx_view *first = &cmx_fused_a_and_b(task, 0)[1], *out = cmx_fused_sum(task);
  for (int p = 0; p < task->products; p++) {
    const cmx_view *a = cmx_fused_a_and_b(task, p), *b = a + 1;
    if (a->dtype != first[-1].dtype || b->dtype != first->dtype ||
        cmx_view_is_prepacked(b) != cmx_view_is_prepacked(first) ||
        (a->rows | a->cols | b->cols) >= kMaxSize)
      return false;
  }
  for (int s = 0; s < task->steps; s++) {
    if (cmx_step_operands(task, s)->col_step != 1 && out->cols > 1) return false;
  }
  return (cmx_view_is_prepacked(first) || first->dtype == kCuFloat) &&
         (out->col_step == 1 || out->cols == 1);
}

// cuBLAS cannot see the addresses in a list, and may assume that they are aligned.
static bool batch_suits_cublas(const cmx_gemm_task *t, bool is_int8) {
  uintptr_t addresses = 0;
  for (int64_t i = 0; i < t->batch->count && (t->batch->out.list != NULL || is_int8); i++) {
    const cmx_gemm_task member = cmx_batch_member(t, i);
    addresses |= (uintptr_t)member.out.data | (uintptr_t)member.a.data | (uintptr_t)member.b.data;
  }
  return t->batch->count > 1 && addresses % 16 == 0;
}

// cuBLAS wants int8 on 4-byte boundaries. For an int32 result that goes for both ends of every row,
// with one exception, and cuBLAS is slow to refuse. It does not say what an overflow does.
static bool suits_cublas(const cmx_gemm_shape *s, const cmx_gemm_task *t) {
  const bool is_int8 = cmx_dtype_part(s->a.type) == kCuInt8;
  if (t->batch != NULL && !batch_suits_cublas(t, is_int8)) return false;
  if (!is_int8) return true;
  if (((uintptr_t)t->a.data | (uintptr_t)t->b.data) % 4 != 0) return false;
  const bool is_exception = s->a.is_transposed && t->a.col_step % 4 == 0 && !s->b.is_transposed;
  return s->c.type != kCuInt32 || ((s->a.alignment >= 4 || is_exception) && s->b.alignment >= 4 &&
                                   !s->scales_c && s->k <= kCmxMaxInt8K);
}

void cmx_find_gemm_shape(cmx_gemm_shape *s, const cmx_cuda_target *target,
                         const cmx_fused_task *task, const cmx_gemm_task *first) {
  memset(s, 0, sizeof *s);  // the padding too, since the planner's cache compares bytes
  s->gpu = target->gpu, s->capability = target->gpu->capability;
  s->hopper = target->hopper, s->mode = task->mode;
  s->m = first->out.rows, s->n = first->out.cols, s->products = task->products;
  s->batch = first->batch != NULL ? first->batch->count : 0;
  s->groups = (int)cmx_max(1, task->taps.groups), s->is_convolution = task->taps.count > 0;
  s->has_steps = task->steps > 0, s->has_weights = cmx_view_is_prepacked(&first->b);
  s->reads_c = first->beta != 0, s->scales_c = first->alpha != 1 || first->beta != 0;
  s->routine = s->products > 1 || s->has_steps ? kCmxBlasGemm : cmx_blas_routine_for(first);
  include_operand(&s->c, &first->out, false);
  s->a.suits_tma = s->b.suits_tma = true;
  const bool is_fusable = suits_fused_kernels(task);
  for (int p = 0; p < task->products; p++) {
    const cmx_view *a = cmx_fused_a_and_b(task, p), b = cmx_view_transposed(a[1]);
    include_operand(&s->a, a, cmx_has_aligned_rows(a));
    include_operand(&s->b, a + 1, cmx_has_whole_vectors(&b));
    s->a.suits_tma &= suits_tma(a, &first->a), s->b.suits_tma &= suits_tma(a + 1, &first->b);
    s->k += b.cols, s->a_elements += a->rows * a->cols;
    if (!is_fusable) continue;
    s->k_tiles += (int)cmx_ceil_div(b.cols, kCmxTileK);
    s->short_k_tiles += (int)cmx_ceil_div(b.cols, kCmxSgemmTileK);
  }
  // In a convolution TMA needs each tap's weights to start on 16 bytes, and a tensor map for each
  // phase of the stride.
  const int64_t channels = first->a.cols / s->groups;
  if (!s->is_convolution) {
    s->wgmma_k_tiles = s->k_tiles;
  } else if (channels % 8 == 0 && task->taps.stride <= cmx_min(kCmxMaxProducts, first->a.rows)) {
    s->wgmma_k_tiles = cmx_wgmma_k_tiles_of_taps(task->taps.count, (int)channels);
  }
  s->is_strided = is_strided(first);
  s->is_k_major = first->a.col_step == 1 && first->b.row_step == 1;
  s->suits_cublas = suits_cublas(s, first);
  s->suits_stacking = s->products > 1 && cmx_span_of_shifts(task) > 0;
#ifdef CMX_HAVE_WGMMA
  s->suits_wgmma_16bit =
      s->has_weights && s->products == 1 && !s->is_convolution &&
      cmx_a_needs_no_conversion(cmx_method_of_weights(s->gpu, s->b.type), s->a.type) &&
      cmx_wgmma_16bit_takes_epilogue(task);
#endif
}
