// Creates and frees prepacked weights, and multiplies by them.
#include "base/task/weights.h"

#include <inttypes.h>

#include "cudamatrix/ops/gemm/gemm.h"
#include "cudamatrix/ops/index.h"

// A struct that CuWeights_Init did not make becomes a view that fails its checks.
static cmx_view view_of(const CuWeights *w) {
  cmx_view v = cmx_vector("w", &w->private_storage);
  v.rows = w->rows;
  v.cols = w->cols;
  v.col_step = 1;
  v.flags = (v.flags & ~(uint32_t)kCmxVector) | kCmxPrepacked;
  v.dtype = cmx_dtype_of_weights(w->format);
  v.row_step = cmx_weights_row_step(&v);
  return v;
}

// ---- Lifetime ----

static CuStatus refuse_rows_without_scales(const cmx_view *scales) {
  for (int64_t row = 0; row < scales->cols; row++) {
    if (isnan(cmx_view_get(scales, 0, row))) {
      return cmx_fail(kCuErrorArgument,
                      "row %" PRId64 " of m has a value that is not finite, which int8 cannot hold",
                      row);
    }
  }
  return kCuOk;
}

// Fetching the scales also waits for a GPU, after which any stream may use the weights.
static CuStatus check_scales(const cmx_view *w) {
  cmx_view scales = cmx_view_tight(cmx_weights_scales(w), 1, w->rows, kCuFloat, w->device);
  if (w->device == kCuHost) return refuse_rows_without_scales(&scales);
  cmx_view fetched;
  const CuStatus status = cmx_stage(&fetched, &scales, kCuFloat, kCuHost);
  return cmx_release_scratch(&fetched,
                             status == kCuOk ? refuse_rows_without_scales(&fetched) : status);
}

static CuStatus store(const CuWeights *w, const cmx_view *m) {
  const cmx_weights_task task = {.to = view_of(w), .from = *m, .stores = true};
  CMX_TRY(cmx_execute(&task));
  return cmx_view_is_empty(m) ? kCuOk : check_scales(&task.to);
}

static CuStatus create(CuWeights *w, const cmx_view *m, CuWeightFormat f) {
  CMX_TRY(cmx_require_pointer(w, "w"));
  *w = (CuWeights){0};
  if (cmx_dtype_of_weights(f) < 0)
    return cmx_fail(kCuErrorArgument, "%d is not a CuWeightFormat", f);
  CMX_TRY(cmx_check_operand(m));
  CMX_TRY(cmx_require_eager("making weights"));
  CuWeights made = {m->rows, m->cols, .format = f, .device = m->device,
                    .private_storage.device = m->device};
  const cmx_view layout = view_of(&made);
  made.bytes = cmx_view_is_empty(m) ? 0 : cmx_weights_bytes(&layout);
  cmx_view storage =
      cmx_vector("w", &(CuVector){.dim = made.bytes, .dtype = kCuInt8, .device = m->device});
  CMX_TRY(cmx_create(&storage, m->device == kCuHost ? kCuUndefined : kCuSetZero));
  made.private_storage = cmx_to_vector(&storage);
  const CuStatus status = store(&made, m);
  if (status != kCuOk) return cmx_release_scratch(&storage, status);
  *w = made;
  return kCuOk;
}

CuStatus CuWeights_Init(CuWeights *w, CuMatrix m, CuWeightFormat f) {
  const cmx_view v[] = {MAT(m)};
  return CMX_OPERATION_ON(__func__, v, create(w, v, f));
}

static CuStatus destroy(CuWeights *w) {
  CMX_TRY(cmx_require_pointer(w, "w"));
  const cmx_view storage = cmx_vector("w", &w->private_storage);
  CMX_TRY(cmx_check_owner(&storage));
  *w = (CuWeights){0};
  return cmx_release(storage.handle);
}

CuStatus CuWeights_Free(CuWeights *w) { return cmx_report(__func__, destroy(w)); }

// ---- Unpacking and multiplying ----

CuStatus CuWeights_CopyToMat(CuMatrix m, CuWeights w) {
  return cmx_submit(__func__, &(cmx_weights_task){.to = MAT(m), .from = view_of(&w)});
}

CuStatus CuMatrix_CopyRowsFromWeights(CuMatrix dst, CuWeights w, CuVector indexes) {
  cmx_weights_task task = {.to = MAT(dst),
                           .from = view_of(&w),
                           .indexes = VEC(indexes),
                           .index = cmx_single_indexes(w.rows, kCmxAnyNegative)};
  return CMX_SUBMIT_INDEXED(__func__, &task, dst.cols == w.cols && indexes.dim == dst.rows,
                            "dst must be as wide as w, with a row for each index");
}

cmx_gemm_task cmx_product_with_weights(CuMatrix y, double alpha, CuMatrix x, const CuWeights *w,
                                       double beta) {
  cmx_gemm_task task =
      cmx_product_of(MAT(y), alpha, MAT(x), cmx_view_transposed(view_of(w)), beta, kCuMathFull);
  task.b.flags |= kCmxTransposed;
  return task;
}

CuStatus CuMatrix_AddMatWeights(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta) {
  const cmx_gemm_task task = cmx_product_with_weights(y, alpha, x, &w, beta);
  return cmx_submit(__func__, &task);
}
