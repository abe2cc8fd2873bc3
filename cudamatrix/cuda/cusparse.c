// Sparse matrices through cuSPARSE.
#include <cusparse.h>

#include "base/sparse.h"
#include "cudamatrix/cuda/library.h"
#include "cudamatrix/cuda/route.h"

// clang-format off
#define FUNCTIONS(X)                                                                          \
  X(cusparseCreate) X(cusparseSetStream) X(cusparseGetErrorString) X(cusparseXcsr2coo)        \
  X(cusparseCsr2cscEx2) X(cusparseCsr2cscEx2_bufferSize) X(cusparseSpMM)                      \
  X(cusparseSpMM_bufferSize) X(cusparseCreateCsr) X(cusparseDestroySpMat)                     \
  X(cusparseCreateCoo) X(cusparseCreateDnMat) X(cusparseDestroyDnMat)
// clang-format on

static struct { FUNCTIONS(CMX_FUNCTION_FIELD) } sparse;

static const char *const kNames[] = {FUNCTIONS(CMX_FUNCTION_NAME) NULL};
static cmx_library library = {"cuSPARSE", "libcusparse.so." CMX_TEXT_OF(CUSPARSE_VER_MAJOR), kNames,
                              &sparse, false};

static CuStatus check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return kCuOk;
  return cmx_fail(status == CUSPARSE_STATUS_ALLOC_FAILED ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "cuSPARSE failed: %s", sparse.cusparseGetErrorString(status));
}

static CuStatus handle_for(cmx_queue queue, cusparseHandle_t *handle) {
  cmx_cuda_thread *thread = NULL;
  CMX_TRY(cmx_load_library(&library));
  CMX_TRY(cmx_cuda_this_thread(&thread));
  *handle = thread->cusparse[cmx_gpu_index(queue.gpu)];
  if (*handle == NULL) CMX_TRY(check(sparse.cusparseCreate(handle)));
  thread->cusparse[cmx_gpu_index(queue.gpu)] = *handle;
  return check(sparse.cusparseSetStream(*handle, queue.stream));
}

static cudaDataType type_of(const cmx_sparse_task *task) {
  return task->out.dtype == kCuFloat ? CUDA_R_32F : CUDA_R_64F;
}

// One task on its way through cuSPARSE.
typedef struct {
  cmx_route route;
  cusparseHandle_t handle;
  const cmx_sparse_task *task;
  cusparseSpMMAlg_t algorithm;  // of a product
  cmx_view workspace;
} job;

static void *workspace(job *j, size_t bytes) {
  if (j->workspace.cols <= (int64_t)bytes)
    j->workspace = cmx_route_scratch(&j->route, 1, (int64_t)bytes + 1, kCuInt8, false);
  return j->workspace.data;
}

#define CALL(j, routine, ...) \
  (void)(cmx_route_runs(&(j)->route) && ((j)->route.status = check(sparse.routine(__VA_ARGS__))))

// Asks a routine how much workspace it wants, and then runs it with that.
#define CALL_WITH_WORKSPACE(j, routine, ...)                         \
  do {                                                               \
    size_t bytes = 0;                                                \
    CALL(j, routine##_bufferSize, (j)->handle, __VA_ARGS__, &bytes); \
    void *work = workspace(j, bytes);                                \
    CALL(j, routine, (j)->handle, __VA_ARGS__, work);                \
  } while (0)

static void transpose(job *j) {
  const cmx_csr z = cmx_sparse_input(j->task), to = cmx_sparse_output(j->task);
  CALL_WITH_WORKSPACE(j, cusparseCsr2cscEx2, (int)z.rows, (int)to.rows, (int)z.count, z.values,
                      z.row_starts, z.columns, to.values, to.row_starts, to.columns,
                      type_of(j->task), CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO,
                      CUSPARSE_CSR2CSC_ALG1);
}

static void list_rows(job *j, void *rows) {
  const cmx_csr z = cmx_sparse_input(j->task);
  CALL(j, cusparseXcsr2coo, j->handle, z.row_starts, (int)z.count, (int)z.rows, rows,
       CUSPARSE_INDEX_BASE_ZERO);
}

// Two algorithms promise the same bits each time, and neither can transpose. CSR_ALG3 is several
// times as quick as COO_ALG2, but in cuSPARSE 12.6 it breaks that promise on long rows.
static cusparseSpMMAlg_t algorithm_for(const cmx_sparse_task *task) {
  enum { kLongRow = 1024 };
  const cmx_csr z = cmx_sparse_input(task);
  if (task->form == kCmxSparseMultiplyTransposed) return CUSPARSE_SPMM_ALG_DEFAULT;
  return z.count > z.rows * kLongRow ? CUSPARSE_SPMM_COO_ALG2 : CUSPARSE_SPMM_CSR_ALG3;
}

static cusparseSpMatDescr_t describe_sparse(job *j) {
  const cmx_sparse_task *task = j->task;
  const cmx_csr z = cmx_sparse_input(task);
  const int64_t cols = task->form == kCmxSparseMultiply ? task->dense.rows : task->out.rows;
  cusparseSpMatDescr_t described = NULL;
  if (j->algorithm == CUSPARSE_SPMM_COO_ALG2) {
    void *rows = cmx_route_scratch(&j->route, 1, z.count, kCuInt32, false).data;
    list_rows(j, rows);
    CALL(j, cusparseCreateCoo, &described, z.rows, cols, z.count, rows, z.columns, z.values,
         CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, type_of(task));
  } else {
    CALL(j, cusparseCreateCsr, &described, z.rows, cols, z.count, z.row_starts, z.columns, z.values,
         CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, type_of(task));
  }
  return described;
}

static cusparseDnMatDescr_t describe_dense(job *j, const cmx_view *v) {
  cusparseDnMatDescr_t described = NULL;
  CALL(j, cusparseCreateDnMat, &described, v->rows, v->cols, v->row_step, v->data, type_of(j->task),
       CUSPARSE_ORDER_ROW);
  return described;
}

static void multiply_panel(job *j, cusparseSpMatDescr_t z, const cmx_view *b, const cmx_view *out) {
  const cmx_sparse_task *task = j->task;
  const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const cusparseOperation_t of_z =
      task->form == kCmxSparseMultiplyTransposed ? CUSPARSE_OPERATION_TRANSPOSE : plain;
  const cmx_pattern alpha = cmx_pattern_of(task->alpha, out->dtype),
                    beta = cmx_pattern_of(task->beta, out->dtype);
  cusparseDnMatDescr_t right = describe_dense(j, b), result = describe_dense(j, out);
  CALL_WITH_WORKSPACE(j, cusparseSpMM, of_z, plain, &alpha, z, right, &beta, result, type_of(task),
                      j->algorithm);
  if (right != NULL) sparse.cusparseDestroyDnMat(right);
  if (result != NULL) sparse.cusparseDestroyDnMat(result);
}

// cuSPARSE spreads the dense columns along an axis of its grid that ends at 65535.
enum { kPanelCols = 1 << 15 };

// Room for an aligned copy of one panel, if the operand needs it. cuSPARSE chooses wide loads by
// the number of columns alone.
static cmx_view stage_for(job *j, const cmx_view *v) {
  if (cmx_rows_start_aligned(v, kCmxVendorAlignment)) return (cmx_view){0};
  const int64_t pack = kCmxVendorAlignment / cmx_dtype_size(v->dtype);
  return cmx_route_scratch(&j->route, v->rows, cmx_round_up(cmx_min(v->cols, kPanelCols), pack),
                           v->dtype, false);
}

static cmx_view staged(job *j, const cmx_view *stage, cmx_view panel, bool is_read) {
  if (!cmx_view_is_present(stage)) return panel;
  const cmx_view copy = cmx_view_block(stage, (cmx_block){0, panel.rows, 0, panel.cols});
  if (is_read) cmx_route_copy(&j->route, copy, panel);
  return copy;
}

static void multiply(job *j) {
  const cmx_view *b = &j->task->dense, *out = &j->task->out;
  const cmx_view b_stage = stage_for(j, b), out_stage = stage_for(j, out);
  cusparseSpMatDescr_t z = describe_sparse(j);
  for (int64_t col = 0; col < out->cols; col += kPanelCols) {
    const int64_t cols = cmx_min(kPanelCols, out->cols - col);
    const cmx_view place = cmx_view_block(out, (cmx_block){0, out->rows, col, cols});
    const cmx_view result = staged(j, &out_stage, place, j->task->beta != 0);
    const cmx_view right =
        staged(j, &b_stage, cmx_view_block(b, (cmx_block){0, b->rows, col, cols}), true);
    multiply_panel(j, z, &right, &result);
    if (result.data != place.data) cmx_route_copy(&j->route, place, result);
  }
  if (z != NULL) sparse.cusparseDestroySpMat(z);
}

CuStatus cmx_cuda_sparse(cmx_queue queue, const cmx_cuda_target *target,
                         const cmx_sparse_task *task) {
  job j = {{.queue = queue, .target = target}, .task = task, .algorithm = algorithm_for(task)};
  CMX_TRY(handle_for(queue, &j.handle));
  switch (task->form) {
    case kCmxSparseMultiply:
    case kCmxSparseMultiplyTransposed: multiply(&j); break;
    case kCmxSparseTranspose: transpose(&j); break;
    case kCmxSparseListRows: list_rows(&j, task->out.data); break;
  }
  return cmx_route_end(&j.route);
}
