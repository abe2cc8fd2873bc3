#include "cumatrix/product.h"

#include "cudamatrix/ops/gemm.h"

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
  const cmx_task task =
      product(cmx_column(VEC(v)), alpha, MAT_OP(a, ta), cmx_column(VEC(x)), beta, kCuMathFull);
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_AddVecVec(CuMatrix m, double alpha, CuVector x, CuVector y) {
  const cmx_task task = product(MAT(m), alpha, cmx_column(VEC(x)),
                                cmx_view_transposed(cmx_column(VEC(y))), 1, kCuMathFull);
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuMatrix_SymAddMat2(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view factor = MAT_OP(a, ta);
  cmx_task task =
      product(MAT(m), alpha, factor, cmx_view_transposed(factor), beta, cmx_default_mode(a.dtype));
  task.gemm.symmetric = true;
  return CMX_OPERATION(__func__, &task, multiply(&task));
}

CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta) {
  const cmx_task task = diagonal(VEC(v), alpha, MAT_OP(a, ta), MAT_OP(b, tb), beta);
  return cmx_submit(__func__, &task);
}

CuStatus CuVector_AddDiagMat2(CuVector v, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view factor = MAT_OP(a, ta);
  const cmx_task task = diagonal(VEC(v), alpha, factor, cmx_view_transposed(factor), beta);
  return cmx_submit(__func__, &task);
}

// ---- Operations in two steps, with a temporary between them ----

static CuStatus check_chain(const cmx_view *left, const cmx_view *right) {
  CMX_TRY(cmx_check_arithmetic(left, right));
  return cmx_check_inner_sizes(left, right);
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
  return cmx_in_two_steps(first, first.a.rows, first.b.cols, &second,
                          left_first ? &second.a : &second.b);
}

CuStatus CuMatrix_AddMatMatMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                               CuTranspose tb, CuMatrix c, CuTranspose tc, double beta) {
  const cmx_view v[] = {MAT(m), MAT_OP(a, ta), MAT_OP(b, tb), MAT_OP(c, tc)};
  const cmx_task operands = {.list = v, .listed = CMX_COUNT(v)};
  return CMX_OPERATION(__func__, &operands,
                       multiply_three(&v[0], alpha, &v[1], &v[2], &v[3], beta));
}

static CuStatus bilinear_form(const cmx_task *t) {
  CMX_TRY(check_chain(&t->out, &t->a));
  CMX_TRY(check_chain(&t->a, &t->b));
  cmx_task dot = {kCmxReduce, kCmxReduceDot, .total = t->total, .a = t->out};
  dot.a = cmx_view_transposed(dot.a);
  return cmx_in_two_steps(product(t->a, 1, t->a, t->b, 0, kCuMathFull), t->a.rows, 1, &dot, &dot.b);
}

CuStatus CuVector_VecMatVec(CuVector x, CuMatrix a, CuVector y, double *result) {
  // It only lists the operands, with x as a row in the place of an output.
  const cmx_task operands = {.out = cmx_view_transposed(cmx_column(VEC(x))),
                             .total = cmx_scalar("result", result),
                             .a = MAT(a),
                             .b = cmx_column(VEC(y))};
  return CMX_OPERATION(__func__, &operands, bilinear_form(&operands));
}

static CuStatus trace_of_product(const cmx_task *t) {
  CMX_TRY(check_chain(&t->a, &t->b));
  if (t->a.rows != t->b.cols) return cmx_fail(kCuErrorShape, "the product is not square");
  if (t->b.flags & kCmxTransposed) {
    return cmx_execute(&(cmx_task){kCmxReduce, kCmxReduceDot, .total = t->total, .a = t->a,
                                   .b = cmx_view_transposed(t->b)});
  }
  cmx_task sum = {kCmxReduce, kCmxReduceSum, .total = t->total};
  return cmx_in_two_steps(diagonal(t->a, 1, t->a, t->b, 0), 1, t->a.rows, &sum, &sum.a);
}

CuStatus CuMatrix_TraceMatMat(CuMatrix a, CuMatrix b, CuTranspose tb, double *trace) {
  const cmx_task operands = {.total = cmx_scalar("trace", trace), .a = MAT(a), .b = MAT_OP(b, tb)};
  return CMX_OPERATION(__func__, &operands, trace_of_product(&operands));
}
