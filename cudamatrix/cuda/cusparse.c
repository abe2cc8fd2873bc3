// Sparse matrices through cuSPARSE.
#include <cusparse.h>

#include "cudamatrix/cuda/library.h"
#include "cudamatrix/cuda/runtime.h"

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
  if (*handle == NULL) CMX_TRY(check(CMX_DESPITE_CAPTURE(sparse.cusparseCreate(handle))));
  thread->cusparse[cmx_gpu_index(queue.gpu)] = *handle;
  return check(sparse.cusparseSetStream(*handle, queue.stream));
}

static cudaDataType type_of(const cmx_task *task) {
  return task->out.dtype == kCuFloat ? CUDA_R_32F : CUDA_R_64F;
}

// Asks a routine how much workspace it wants, and then runs it with that.
#define WITH_WORKSPACE(routine, ...)                                        \
  size_t bytes = 0;                                                         \
  void *work = NULL;                                                        \
  CMX_TRY(check(sparse.routine##_bufferSize(handle, __VA_ARGS__, &bytes))); \
  CMX_TRY(cmx_cuda_allocate(queue, (int64_t)bytes + 1, &work));             \
  const CuStatus status = check(sparse.routine(handle, __VA_ARGS__, work)); \
  cudaFreeAsync(work, queue.stream);                                        \
  return status

static CuStatus transpose(cmx_queue queue, cusparseHandle_t handle, const cmx_task *task) {
  const cmx_csr z = cmx_csr_at(task->list), to = cmx_csr_at(task->list + 3);
  WITH_WORKSPACE(cusparseCsr2cscEx2, (int)z.rows, (int)to.rows, (int)z.count, z.values,
                 z.row_starts, z.columns, to.values, to.row_starts, to.columns, type_of(task),
                 CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1);
}

static CuStatus list_rows(cusparseHandle_t handle, const cmx_csr *z, int *rows) {
  return check(sparse.cusparseXcsr2coo(handle, z->row_starts, (int)z->count, (int)z->rows, rows,
                                       CUSPARSE_INDEX_BASE_ZERO));
}

// Two algorithms promise the same bits each time, and neither can transpose. CSR_ALG3 is several
// times as quick as COO_ALG2, but in cuSPARSE 12.6 it breaks that promise on long rows.
static cusparseSpMMAlg_t algorithm_for(const cmx_task *task) {
  enum { kLongRow = 1024 };
  const cmx_csr z = cmx_csr_at(task->list);
  if (task->variant == kCmxSparseMultiplyTransposed) return CUSPARSE_SPMM_ALG_DEFAULT;
  return z.count > z.rows * kLongRow ? CUSPARSE_SPMM_COO_ALG2 : CUSPARSE_SPMM_CSR_ALG3;
}

static CuStatus multiply_described(cmx_queue queue, cusparseHandle_t handle, const cmx_task *task,
                                   cusparseSpMMAlg_t algorithm, cusparseSpMatDescr_t z,
                                   cusparseDnMatDescr_t b, cusparseDnMatDescr_t out) {
  const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const cmx_pattern alpha = cmx_pattern_of(task->alpha, task->out.dtype),
                    beta = cmx_pattern_of(task->beta, task->out.dtype);
  const bool turns = task->variant == kCmxSparseMultiplyTransposed;
  WITH_WORKSPACE(cusparseSpMM, turns ? CUSPARSE_OPERATION_TRANSPOSE : plain, plain, &alpha, z, b,
                 &beta, out, type_of(task), algorithm);
}

// Given the row of each entry, it is described as coordinates.
static cusparseStatus_t describe_sparse(cusparseSpMatDescr_t *described, const cmx_task *task,
                                        void *rows) {
  const cmx_csr z = cmx_csr_at(task->list);
  const int64_t cols = task->variant == kCmxSparseMultiply ? task->b.rows : task->out.rows;
  if (rows != NULL) {
    return sparse.cusparseCreateCoo(described, z.rows, cols, z.count, rows, z.columns, z.values,
                                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, type_of(task));
  }
  return sparse.cusparseCreateCsr(described, z.rows, cols, z.count, z.row_starts, z.columns,
                                  z.values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                                  CUSPARSE_INDEX_BASE_ZERO, type_of(task));
}

static cusparseStatus_t describe(cusparseDnMatDescr_t *dense, const cmx_view *v, cudaDataType t) {
  return sparse.cusparseCreateDnMat(dense, v->rows, v->cols, v->row_step, v->data, t,
                                    CUSPARSE_ORDER_ROW);
}

static CuStatus multiply(cmx_queue queue, cusparseHandle_t handle, const cmx_task *task) {
  const cmx_csr z = cmx_csr_at(task->list);
  void *rows = NULL;
  const cusparseSpMMAlg_t algorithm = algorithm_for(task);
  if (algorithm == CUSPARSE_SPMM_COO_ALG2)
    CMX_TRY(cmx_cuda_allocate(queue, z.count * (int64_t)sizeof(int), &rows));
  cusparseSpMatDescr_t left = NULL;
  cusparseDnMatDescr_t right = NULL, out = NULL;
  CuStatus status = rows != NULL ? list_rows(handle, &z, rows) : kCuOk;
  if (status == kCuOk) status = check(describe_sparse(&left, task, rows));
  if (status == kCuOk) status = check(describe(&right, &task->b, type_of(task)));
  if (status == kCuOk) status = check(describe(&out, &task->out, type_of(task)));
  if (status == kCuOk)
    status = multiply_described(queue, handle, task, algorithm, left, right, out);
  if (left != NULL) sparse.cusparseDestroySpMat(left);
  if (right != NULL) sparse.cusparseDestroyDnMat(right);
  if (out != NULL) sparse.cusparseDestroyDnMat(out);
  if (rows != NULL) cudaFreeAsync(rows, queue.stream);
  return status;
}

CuStatus cmx_cuda_sparse(cmx_queue queue, const cmx_task *task) {
  cusparseHandle_t handle = NULL;
  CMX_TRY(handle_for(queue, &handle));
  if (task->variant <= kCmxSparseMultiplyTransposed) return multiply(queue, handle, task);
  if (task->variant == kCmxSparseTranspose) return transpose(queue, handle, task);
  const cmx_csr z = cmx_csr_at(task->list);
  return list_rows(handle, &z, (int *)task->out.data);
}
