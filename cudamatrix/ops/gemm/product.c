// Kaldi's other products: matrix-vector, outer, symmetric, diagonal and triple products, and
// traces.
#include "cumatrix/product.h"

#include "cudamatrix/ops/gemm/gemm.h"

CMX_INLINE cmx_diag_product_task diagonal(cmx_view out, double alpha, cmx_view a, cmx_view b,
                                          double beta) {
  return (cmx_diag_product_task){.out = out, .a = a, .b = b, .alpha = alpha, .beta = beta};
}

// These operations accept only float and double, although a GEMM accepts more types.
CMX_INLINE CuStatus multiply(const cmx_gemm_task *task) {
  CMX_TRY(cmx_check_pair(&task->a, &task->b, kCmxArithmeticTypes));
  CMX_TRY(cmx_check_pair(&task->out, &task->a, kCmxArithmeticTypes));
  return cmx_execute(task);
}

CuStatus CuVector_AddMatVec(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                            double beta) {
  const cmx_gemm_task task = cmx_product_of(cmx_column(VEC(v)), alpha, MAT_OP(a, ta),
                                            cmx_column(VEC(x)), beta, kCuMathFull);
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_AddVecVec(CuMatrix m, double alpha, CuVector x, CuVector y) {
  const cmx_gemm_task task = cmx_product_of(
      MAT(m), alpha, cmx_column(VEC(x)), cmx_view_transposed(cmx_column(VEC(y))), 1, kCuMathFull);
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_SymAddMat2(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view op_a = MAT_OP(a, ta);
  cmx_gemm_task task = cmx_product_of(MAT(m), alpha, op_a, cmx_view_transposed(op_a), beta,
                                      cmx_default_mode(a.dtype));
  task.symmetric = true;
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta) {
  const cmx_diag_product_task task = diagonal(VEC(v), alpha, MAT_OP(a, ta), MAT_OP(b, tb), beta);
  return cmx_submit(__func__, &task);
}

CuStatus CuVector_AddDiagMat2(CuVector v, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view op_a = MAT_OP(a, ta);
  const cmx_diag_product_task task = diagonal(VEC(v), alpha, op_a, cmx_view_transposed(op_a), beta);
  return cmx_submit(__func__, &task);
}

// ---- Operations in two steps, with a temporary between them ----

static CuStatus check_chain(const cmx_view *left, const cmx_view *right) {
  CMX_TRY(cmx_check_pair(left, right, kCmxArithmeticTypes));
  return cmx_check_inner_sizes(left, right);
}

static cmx_gemm_task intermediate(double alpha, const cmx_view *a, const cmx_view *b,
                                  CuMathMode mode) {
  return cmx_product_of(cmx_view_tight(NULL, a->rows, b->cols, a->dtype, a->device), alpha, *a, *b,
                        0, mode);
}

static CuStatus multiply_three(const cmx_view *m, double alpha, const cmx_view *a,
                               const cmx_view *b, const cmx_view *c, double beta) {
  CMX_TRY(check_chain(a, b));
  CMX_TRY(check_chain(b, c));
  CMX_TRY(cmx_check_pair(m, a, kCmxArithmeticTypes));
  if (m->rows != a->rows || m->cols != c->cols)
    return cmx_fail(kCuErrorShape, "m does not match the product");
  if (cmx_views_overlap(m, a) || cmx_views_overlap(m, b) || cmx_views_overlap(m, c)) {
    return cmx_fail(kCuErrorOverlap, "m overlaps an input");
  }
  const double left_cost = (double)a->rows * (double)b->cols * (double)(a->cols + c->cols);
  const double right_cost = (double)b->rows * (double)c->cols * (double)(b->cols + a->rows);
  const bool left_first = left_cost <= right_cost;
  cmx_gemm_task second = cmx_product_of(*m, b->rows > 0 && b->cols > 0 ? alpha : 0, *a, *c, beta,
                                        cmx_default_mode(a->dtype));
  cmx_gemm_task first =
      intermediate(alpha != 0, left_first ? a : b, left_first ? b : c, second.mode);
  return cmx_in_two_steps(CMX_TASK(&first), &first.out, CMX_TASK(&second),
                          left_first ? &second.a : &second.b);
}

CuStatus CuMatrix_AddMatMatMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                               CuTranspose tb, CuMatrix c, CuTranspose tc, double beta) {
  const cmx_view v[] = {MAT(m), MAT_OP(a, ta), MAT_OP(b, tb), MAT_OP(c, tc)};
  return CMX_OPERATION_ON(__func__, v, multiply_three(&v[0], alpha, &v[1], &v[2], &v[3], beta));
}

// x is a row and y a column.
static CuStatus bilinear_form(const cmx_view *x, const cmx_view *a, const cmx_view *y,
                              const cmx_view *result) {
  CMX_TRY(check_chain(x, a));
  CMX_TRY(check_chain(a, y));
  cmx_gemm_task first = intermediate(1, a, y, kCuMathFull);
  cmx_reduce_task dot = {.total = *result, .a = cmx_view_transposed(*x), .formula = kCmxReduceDot};
  return cmx_in_two_steps(CMX_TASK(&first), &first.out, CMX_TASK(&dot), &dot.b);
}

CuStatus CuVector_VecMatVec(CuVector x, CuMatrix a, CuVector y, double *result) {
  const cmx_view v[] = {cmx_view_transposed(cmx_column(VEC(x))), MAT(a), cmx_column(VEC(y)),
                        cmx_scalar("result", result)};
  return CMX_OPERATION_ON(__func__, v, bilinear_form(&v[0], &v[1], &v[2], &v[3]));
}

static CuStatus trace_of_product(const cmx_view *a, const cmx_view *b, const cmx_view *trace) {
  CMX_TRY(check_chain(a, b));
  if (a->rows != b->cols) return cmx_fail(kCuErrorShape, "the product is not square");
  if (b->flags & kCmxTransposed) {
    return cmx_execute(&(cmx_reduce_task){
        .total = *trace, .a = *a, .b = cmx_view_transposed(*b), .formula = kCmxReduceDot});
  }
  cmx_diag_product_task first =
      diagonal(cmx_view_tight(NULL, 1, a->rows, a->dtype, a->device), 1, *a, *b, 0);
  cmx_reduce_task sum = {.total = *trace, .formula = kCmxReduceSum};
  return cmx_in_two_steps(CMX_TASK(&first), &first.out, CMX_TASK(&sum), &sum.a);
}

CuStatus CuMatrix_TraceMatMat(CuMatrix a, CuMatrix b, CuTranspose tb, double *trace) {
  const cmx_view v[] = {MAT(a), MAT_OP(b, tb), cmx_scalar("trace", trace)};
  return CMX_OPERATION_ON(__func__, v, trace_of_product(&v[0], &v[1], &v[2]));
}
