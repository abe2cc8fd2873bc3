// Matrix products through cuBLAS. It is opened on first use: linking it would cost every program
// a tenth of a second and 200 MB, and would stop programs from starting where it is not installed.
#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdatomic.h>

#include "base/lock.h"
#include "config.h"
#include "cudamatrix/cuda/runtime.h"

#define TEXT_OF_(x) #x
#define TEXT_OF(x) TEXT_OF_(x)
#define LIBRARY_NAME "libcublas.so." TEXT_OF(CUBLAS_VER_MAJOR)

#define CUBLAS_FUNCTIONS(X) \
  X(cublasCreate_v2)        \
  X(cublasSetStream_v2)     \
  X(cublasSetMathMode)      \
  X(cublasGetStatusString)  \
  X(cublasGemmEx_64)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
  CUBLAS_FUNCTIONS(DECLARE)
#undef DECLARE
} api;
static atomic_bool loaded;

static CuStatus open_library(void) {
  void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) library = dlopen(CMX_CUDA_LIBDIR "/" LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) return cmx_fail(kCuErrorCuda, "cuBLAS cannot be loaded (%s)", dlerror());
#define LOOK_UP(name)               \
  api.name = dlsym(library, #name); \
  if (api.name == NULL) return cmx_fail(kCuErrorCuda, LIBRARY_NAME " has no " #name);
  CUBLAS_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  loaded = true;
  return kCuOk;
}

static CuStatus load(void) {
  if (loaded) return kCuOk;
  cmx_lock(kCmxLockGpu);
  const CuStatus status = loaded ? kCuOk : open_library();
  cmx_unlock(kCmxLockGpu);
  return status;
}

static CuStatus check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return kCuOk;
  return cmx_fail(status == CUBLAS_STATUS_ALLOC_FAILED ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "cuBLAS failed: %s", api.cublasGetStatusString(status));
}

static CuStatus handle_for(cmx_queue queue, cublasHandle_t *handle) {
  cmx_cuda_thread *thread = NULL;
  CMX_TRY(load());
  CMX_TRY(cmx_cuda_this_thread(&thread));
  cublasHandle_t *kept = &thread->cublas[cmx_gpu_index(queue.gpu)];
  if (*kept == NULL) {
    CMX_TRY(check(api.cublasCreate_v2(handle)));
    *kept = *handle;
    CMX_TRY(
        check(api.cublasSetMathMode(*handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)));
  }
  *handle = *kept;
  return check(api.cublasSetStream_v2(*handle, queue.stream));
}

// cuBLAS is column-major, so it is asked for the transpose: b' a'.
CuStatus cmx_cublas_gemm(cmx_queue queue, const cmx_task *task) {
  cublasHandle_t handle = NULL;
  CMX_TRY(handle_for(queue, &handle));
  const cmx_view *a = &task->a, *b = &task->b, *c = &task->out;
  const cmx_blas_layout la = cmx_blas_layout_of(a), lb = cmx_blas_layout_of(b);
  const bool single = c->dtype == kCuFloat;
  const cudaDataType type = single ? CUDA_R_32F : CUDA_R_64F;
  const float alpha = (float)task->alpha, beta = (float)task->beta;
  return check(api.cublasGemmEx_64(
      handle, lb.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, la.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
      c->cols, c->rows, a->cols, single ? (const void *)&alpha : &task->alpha, b->data, type,
      lb.leading, a->data, type, la.leading, single ? (const void *)&beta : &task->beta, c->data,
      type, c->row_step, single ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT));
}
