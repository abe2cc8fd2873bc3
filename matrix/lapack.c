// Hands factorisations to LAPACKE. Its _work forms neither allocate nor print.
#include "base/allocate.h"
#include "config.h"
#include "matrix/cpu.h"

#ifdef CMX_HAVE_LAPACK
#include <lapacke.h>

#include "matrix/blas-gate.h"
#include "matrix/kernels.h"

_Static_assert(sizeof(lapack_int) == 4, "pivots are kept as int32");

// Calls the routine in the task's precision. Arguments of type void * suit both.
#define CALL(routine, ...)                                                                   \
  (task->matrix.dtype == kCuFloat ? LAPACKE_s##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__) \
                                  : LAPACKE_d##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__))

static CuStatus run_stacked(const void *context) {
  const cmx_factorise_task *task = context;
  const int n = (int)task->matrix.cols;
  const cmx_view *sides = &task->sides;
  const char transposition = task->form == kCmxSolveLower ? 'T' : 'N';
  int32_t *info = (int32_t *)task->infos.data;
  for (int64_t first = 0; first < task->matrix.rows; first += n) {
    void *a = cmx_view_at(&task->matrix, first, 0);
    *info++ = task->form == kCmxCholesky
                  ? CALL(potrf, 'U', n, a, n)
                  : CALL(trtrs, 'U', transposition, 'N', n, (int)sides->rows, a, n,
                         (void *)cmx_view_at(sides, 0, first), (int)sides->cols);
  }
  return kCuOk;
}

// A workspace query returns a float, which can round down, so this uses LAPACK's documented bounds.
static int64_t workspace_for(cmx_factorisation how, int64_t m, int64_t n, bool has_vectors) {
  const int64_t blocked = 64 * (m + 2 * n) + 4160;
  return blocked + (how == kCmxEigenvectors         ? 2 * n * n
                    : how == kCmxSvd && has_vectors ? 4 * n * n
                    : how == kCmxSvd                ? n * n
                                                    : 0);
}

typedef struct {
  const cmx_factorise_task *task;
  void *work;
  int32_t *integers;
  int size, integer_count;
} job;

static CuStatus run_one(const void *context) {
  const job *j = context;
  const cmx_factorise_task *task = j->task;
  const int m = (int)task->matrix.cols, n = (int)task->matrix.rows;
  void *a = task->matrix.data, *pivots = task->pivots.data, *values = task->values.data;
  int32_t *info = (int32_t *)task->infos.data;
  switch (task->form) {
    case kCmxLu: *info = CALL(getrf, n, n, a, n, pivots); break;
    case kCmxSolveLu:
      *info = CALL(getrs, 'N', n, (int)task->sides.rows, a, n, pivots, (void *)task->sides.data, n);
      break;
    case kCmxQr: *info = CALL(geqrf, m, n, a, m, values, j->work, j->size); break;
    case kCmxExpandQr: *info = CALL(orgqr, m, n, n, a, m, values, j->work, j->size); break;
    case kCmxEigenvalues:
    case kCmxEigenvectors:
      *info = CALL(syevd, task->form == kCmxEigenvectors ? 'V' : 'N', 'U', n, a, n, values, j->work,
                   j->size, j->integers, j->integer_count);
      break;
    case kCmxSvd:
      *info = CALL(gesdd, task->right.data != NULL ? 'S' : 'N', m, n, a, m, values,
                   (void *)task->right.data, m, (void *)task->left.data, n, j->work, j->size,
                   j->integers);
      break;
    case kCmxGeneralEigen:
      *info = CALL(geev, 'N', 'V', n, a, n, values, (void *)cmx_view_at(&task->values, 1, 0), NULL,
                   1, (void *)task->right.data, n, j->work, j->size);
      break;
    case kCmxCholesky:
    case kCmxSolveLower:
    case kCmxSolveLowerTransposed: break;  // see run_stacked
  }
  return kCuOk;
}

static bool solves_small_eigenproblem(const cmx_factorise_task *task) {
  return (task->form == kCmxEigenvalues || task->form == kCmxEigenvectors) &&
         task->matrix.rows <= kCmxSmallEigen &&
         cmx_kernels_for(task->matrix.dtype)->small_eigen(task);
}

CuStatus cmx_cpu_factorise(const cmx_factorise_task *task) {
  if (solves_small_eigenproblem(task)) {
    *(int32_t *)task->infos.data = 0;
    return kCuOk;
  }
  if (cmx_factorisation_is_stacked(task->form))
    return cmx_call_blas(kCmxLapackStack, run_stacked, task);
  const int64_t n = task->matrix.rows, integer_count = 8 * n + 3;
  const int64_t size = workspace_for(task->form, task->matrix.cols, n, task->right.data != NULL);
  if (size > INT32_MAX)
    return cmx_fail(kCuErrorShape, "the matrix is too large for LAPACK's 32-bit sizes");
  const job j = {task, cmx_malloc((size_t)(size * cmx_dtype_size(task->matrix.dtype))),
                 cmx_malloc(sizeof(int32_t) * (size_t)integer_count), (int)size,
                 (int)integer_count};
  const CuStatus status = j.work != NULL && j.integers != NULL
                              ? cmx_call_blas(kCmxLapackStack, run_one, &j)
                              : cmx_no_memory();
  free(j.work);
  free(j.integers);
  return status;
}

#else

CuStatus cmx_cpu_factorise(const cmx_factorise_task *task) {
  (void)task;
  return cmx_fail(kCuErrorUnsupported,
                  "this build has no LAPACK: install LAPACKE (Debian: "
                  "liblapacke-dev) and configure again, or use a GPU");
}

#endif
