#include "cumatrix/product.h"

#include "cudamatrix/gemm.h"

CMX_INLINE cmx_view column(const char *name, const CuVector *v) {
  cmx_view c = cmx_view_transposed(cmx_vector(name, v));
  c.col_step = 1;
  return c;
}

CMX_INLINE cmx_task product(cmx_view out, double alpha, cmx_view a, cmx_view b, double beta,
                            CuMathMode mode) {
  return (cmx_task){kCmxGemm, mode, .out = out, .a = a, .b = b, .alpha = alpha, .beta = beta};
}

CMX_INLINE cmx_task diagonal(cmx_view out, double alpha, cmx_view a, cmx_view b, double beta) {
  return (cmx_task){kCmxDiagProduct, .out = out, .a = a, .b = b, .alpha = alpha, .beta = beta};
}

// Keeps these operations to float and double, which is fewer types than a GEMM takes.
CMX_INLINE CuStatus multiply(const cmx_task *task) {
  CMX_TRY(cmx_check_arithmetic(&task->a, &task->b));
  CMX_TRY(cmx_check_arithmetic(&task->out, &task->a));
  return cmx_execute(task);
}

CuStatus CuVector_AddMatVec(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                            double beta) {
  const cmx_task task = product(column("v", &v), alpha, cmx_matrix_op("a", &a, ta), column("x", &x),
                                beta, kCuMathFull);
  return cmx_conclude(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_AddVecVec(CuMatrix m, double alpha, CuVector x, CuVector y) {
  const cmx_task task = product(cmx_matrix("m", &m), alpha, column("x", &x),
                                cmx_view_transposed(column("y", &y)), 1, kCuMathFull);
  return cmx_conclude(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_SymAddMat2(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view factor = cmx_matrix_op("a", &a, ta);
  cmx_task task = product(cmx_matrix("m", &m), alpha, factor, cmx_view_transposed(factor), beta,
                          cmx_default_mode(a.dtype));
  task.gemm.symmetric = true;
  return cmx_conclude(__func__, &task, multiply(&task));
}

CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta) {
  const cmx_task task = diagonal(cmx_vector("v", &v), alpha, cmx_matrix_op("a", &a, ta),
                                 cmx_matrix_op("b", &b, tb), beta);
  return cmx_submit(__func__, &task);
}

CuStatus CuVector_AddDiagMat2(CuVector v, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view factor = cmx_matrix_op("a", &a, ta);
  const cmx_task task =
      diagonal(cmx_vector("v", &v), alpha, factor, cmx_view_transposed(factor), beta);
  return cmx_submit(__func__, &task);
}

// ---- Operations in two steps, with a temporary between them ----

static CuStatus check_chain(const cmx_view *left, const cmx_view *right) {
  CMX_TRY(cmx_check_arithmetic(left, right));
  if (left->cols == right->rows) return kCuOk;
  return cmx_fail(kCuErrorShape, "the inner sizes of %s and %s differ", left->name, right->name);
}

// Gives the first task an output, which becomes `input` of the second.
static CuStatus in_two_steps(cmx_task first, int64_t rows, int64_t cols, cmx_task *second,
                             cmx_view *input) {
  CMX_TRY(cmx_create_scratch(&first.out, rows, cols, first.a.dtype, first.a.device));
  *input = first.out;
  CuStatus status = cmx_execute(&first);
  if (status == kCuOk) status = cmx_execute(second);
  return cmx_release_scratch(&first.out, status);
}

static CuStatus multiply_three(const cmx_view *m, double alpha, const cmx_view *a,
                               const cmx_view *b, const cmx_view *c, double beta) {
  CMX_TRY(check_chain(a, b));
  CMX_TRY(check_chain(b, c));
  CMX_TRY(cmx_check_arithmetic(m, a));
  if (m->rows != a->rows || m->cols != c->cols)
    return cmx_fail(kCuErrorShape, "m does not match the product");
  if (cmx_views_overlap(m, a) || cmx_views_overlap(m, b) || cmx_views_overlap(m, c)) {
    return cmx_fail(kCuErrorOverlap, "m overlaps an input");
  }
  const double left_cost = (double)a->rows * (double)b->cols * (double)(a->cols + c->cols);
  const double right_cost = (double)b->rows * (double)c->cols * (double)(b->cols + a->rows);
  const bool left_first = left_cost <= right_cost;
  cmx_task second =
      product(*m, b->rows > 0 && b->cols > 0 ? alpha : 0, *a, *c, beta, cmx_default_mode(a->dtype));
  const cmx_task first =
      product(*m, alpha != 0, left_first ? *a : *b, left_first ? *b : *c, 0, second.variant);
  return in_two_steps(first, first.a.rows, first.b.cols, &second,
                      left_first ? &second.a : &second.b);
}

CuStatus CuMatrix_AddMatMatMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                               CuTranspose tb, CuMatrix c, CuTranspose tc, double beta) {
  const cmx_view v[] = {cmx_matrix("m", &m), cmx_matrix_op("a", &a, ta), cmx_matrix_op("b", &b, tb),
                        cmx_matrix_op("c", &c, tc)};
  const CuStatus status = multiply_three(&v[0], alpha, &v[1], &v[2], &v[3], beta);
  if (status != kCuOk)
    cmx_describe_operands((const cmx_view *[]){&v[0], &v[1], &v[2], &v[3]}, CMX_COUNT(v));
  return cmx_report(__func__, status);
}

static CuStatus bilinear_form(const cmx_task *t) {
  CMX_TRY(check_chain(&t->out, &t->a));
  CMX_TRY(check_chain(&t->a, &t->b));
  cmx_task dot = {kCmxReduce, kCmxReduceDot, .total = t->total, .a = t->out};
  dot.a = cmx_view_transposed(dot.a);
  return in_two_steps(product(t->a, 1, t->a, t->b, 0, kCuMathFull), t->a.rows, 1, &dot, &dot.b);
}

CuStatus CuVector_VecMatVec(CuVector x, CuMatrix a, CuVector y, double *result) {
  // It only lists the operands, with x as a row in the place of an output.
  const cmx_task operands = {.out = cmx_view_transposed(column("x", &x)),
                             .total = cmx_scalar("result", result),
                             .a = cmx_matrix("a", &a),
                             .b = column("y", &y)};
  return cmx_conclude(__func__, &operands, bilinear_form(&operands));
}

static CuStatus trace_of_product(const cmx_task *t) {
  CMX_TRY(check_chain(&t->a, &t->b));
  if (t->a.rows != t->b.cols) return cmx_fail(kCuErrorShape, "the product is not square");
  if (t->b.flags & kCmxTransposed) {
    return cmx_execute(&(cmx_task){kCmxReduce, kCmxReduceDot, .total = t->total, .a = t->a,
                                   .b = cmx_view_transposed(t->b)});
  }
  cmx_task sum = {kCmxReduce, kCmxReduceSum, .total = t->total};
  return in_two_steps(diagonal(t->a, 1, t->a, t->b, 0), 1, t->a.rows, &sum, &sum.a);
}

CuStatus CuMatrix_TraceMatMat(CuMatrix a, CuMatrix b, CuTranspose tb, double *trace) {
  const cmx_task operands = {.total = cmx_scalar("trace", trace),
                             .a = cmx_matrix("a", &a),
                             .b = cmx_matrix_op("b", &b, tb)};
  return cmx_conclude(__func__, &operands, trace_of_product(&operands));
}
