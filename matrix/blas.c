// Hands products to the CBLAS that configure found.
#include "config.h"
#include "matrix/cpu.h"

#ifdef CMX_HAVE_BLAS
#include <cblas.h>
#include <limits.h>

// CBLAS takes int sizes, and some implementations also index with int.
static bool fits_in_int(const cmx_view *v) {
  return v->row_step <= INT_MAX && v->col_step <= INT_MAX &&
         (v->rows - 1) * v->row_step + (v->cols - 1) * v->col_step < INT_MAX;
}

bool cmx_blas_gemm(const cmx_task *task) {
  const cmx_view *a = &task->a, *b = &task->b, *c = &task->out;
  if (!fits_in_int(a) || !fits_in_int(b) || !fits_in_int(c)) return false;
  const cmx_blas_layout la = cmx_blas_layout_of(a), lb = cmx_blas_layout_of(b);
  const int ta = la.transposed ? CblasTrans : CblasNoTrans;
  const int tb = lb.transposed ? CblasTrans : CblasNoTrans;
  const int m = (int)c->rows, n = (int)c->cols, k = (int)a->cols;
  if (c->dtype == kCuFloat) {
    cblas_sgemm(CblasRowMajor, ta, tb, m, n, k, (float)task->alpha, (const float *)a->data,
                (int)la.leading, (const float *)b->data, (int)lb.leading, (float)task->beta,
                (float *)c->data, (int)c->row_step);
  } else {
    cblas_dgemm(CblasRowMajor, ta, tb, m, n, k, task->alpha, (const double *)a->data,
                (int)la.leading, (const double *)b->data, (int)lb.leading, task->beta,
                (double *)c->data, (int)c->row_step);
  }
  return true;
}

#else

bool cmx_blas_gemm(const cmx_task *task) {
  (void)task;
  return false;
}

#endif
