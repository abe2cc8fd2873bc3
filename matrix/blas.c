// Hands products to the CBLAS that configure found.
#include "base/task/gemm.h"
#include "config.h"
#include "matrix/cpu.h"

#ifdef CMX_HAVE_BLAS
#include <cblas.h>
#include <limits.h>

#include "matrix/blas-gate.h"

// CBLAS takes int sizes, and some implementations also index with int.
static bool fits_in_int(const cmx_view *v) {
  return v->row_step <= INT_MAX && v->col_step <= INT_MAX &&
         (v->rows - 1) * v->row_step + (v->cols - 1) * v->col_step < INT_MAX;
}

static int transposition(cmx_blas_layout layout) {
  return layout.conjugated ? CblasConjTrans : layout.transposed ? CblasTrans : CblasNoTrans;
}

// Calls the routine in the task's precision. Arguments of type void * and double suit both.
#define CALL(routine, ...)                               \
  (single ? cblas_s##routine(CblasRowMajor, __VA_ARGS__) \
          : cblas_d##routine(CblasRowMajor, __VA_ARGS__))

static CuStatus multiply(const void *context) {
  const cmx_gemm_task *task = context;
  const bool single = cmx_dtype_part(task->a.dtype) == kCuFloat;
  const cmx_blas_layout la = cmx_blas_layout_of(&task->a), lb = cmx_blas_layout_of(&task->b);
  const int ta = transposition(la), tb = transposition(lb);
  const int m = (int)task->out.rows, n = (int)task->out.cols, k = (int)task->a.cols;
  const int lda = (int)la.leading, ldb = (int)lb.leading, ldc = (int)task->out.row_step;
  const int b_increment = (int)cmx_blas_increment(&task->b);
  const void *a = task->a.data, *b = task->b.data;
  void *c = task->out.data;
  if (cmx_dtype_is_complex(task->a.dtype)) {
    const double doubles[] = {task->alpha, task->alpha_imaginary, task->beta, task->beta_imaginary};
    const float floats[] = {(float)doubles[0], (float)doubles[1], (float)doubles[2],
                            (float)doubles[3]};
    if (single) {
      cblas_cgemm(CblasRowMajor, ta, tb, m, n, k, floats, a, lda, b, ldb, floats + 2, c, ldc);
    } else {
      cblas_zgemm(CblasRowMajor, ta, tb, m, n, k, doubles, a, lda, b, ldb, doubles + 2, c, ldc);
    }
    return kCuOk;
  }
  // NOLINTBEGIN(bugprone-narrowing-conversions): alpha and beta
  switch (cmx_blas_routine_for(task)) {
    case kCmxBlasGemv:
      CALL(gemv, ta, la.transposed ? k : m, la.transposed ? m : k, task->alpha, a, lda, b,
           b_increment, task->beta, c, ldc);
      break;
    case kCmxBlasGer:
      CALL(ger, m, n, task->alpha, a, (int)cmx_blas_increment(&task->a), b, b_increment, c, ldc);
      break;
    case kCmxBlasSyrk:
      CALL(syrk, CblasLower, ta, m, k, task->alpha, a, lda, task->beta, c, ldc);
      break;
    default: CALL(gemm, ta, tb, m, n, k, task->alpha, a, lda, b, ldb, task->beta, c, ldc);
  }
  // NOLINTEND(bugprone-narrowing-conversions)
  return kCuOk;
}

bool cmx_blas_can_multiply(const cmx_gemm_task *task) {
  return (kCmxArithmeticTypes >> cmx_dtype_part(task->a.dtype) & 1) && fits_in_int(&task->a) &&
         fits_in_int(&task->b) && fits_in_int(&task->out);
}

bool cmx_blas_gemm(const cmx_gemm_task *task) {
  return cmx_call_blas(kCmxBlasStack, multiply, task) == kCuOk;
}

#else

bool cmx_blas_can_multiply(CMX_UNUSED const cmx_gemm_task *task) { return false; }
bool cmx_blas_gemm(CMX_UNUSED const cmx_gemm_task *task) { return false; }

#endif
