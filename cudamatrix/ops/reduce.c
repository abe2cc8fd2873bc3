// Sums and extremes. norm.c and predicates.c have the rest of cumatrix/reduce.h.
#include "cumatrix/reduce.h"

#include "cudamatrix/ops/map.h"
#include "cudamatrix/run/create.h"
#include "cudamatrix/run/submit-short.h"

// An initialiser would clear the whole task first, which takes as long as a short sum.
CMX_INLINE const cmx_reduce_task *set_task(cmx_reduce_task *task, cmx_reduction formula,
                                           cmx_view total, cmx_view a, cmx_view b) {
  task->clipped = (cmx_view){0};
  task->total = total, task->a = a, task->b = b;
  task->formula = formula;
  task->alpha = task->beta = 0;
  return task;
}

CMX_INLINE CuStatus reduce(const char *function, cmx_reduction formula, cmx_view total, cmx_view a,
                           cmx_view b) {
  cmx_reduce_task in_registers, in_memory;
  if (cmx_try_short(set_task(&in_registers, formula, total, a, b))) return kCuOk;
  return cmx_submit(function, set_task(&in_memory, formula, total, a, b));
}

#define REDUCE(name, result, a) reduce(__func__, kCmxReduce##name, result, a, (cmx_view){0})
#define SCALAR(x) cmx_scalar(#x, x)

CuStatus CuVector_Sum(CuVector v, double *sum) { return REDUCE(Sum, SCALAR(sum), VEC(v)); }
CuStatus CuMatrix_Sum(CuMatrix m, double *sum) { return REDUCE(Sum, SCALAR(sum), MAT(m)); }
CuStatus CuVector_SumLog(CuVector v, double *sum) { return REDUCE(SumLog, SCALAR(sum), VEC(v)); }
CuStatus CuVector_SumInto(CuVector result, CuVector v) { return REDUCE(Sum, VEC(result), VEC(v)); }
CuStatus CuMatrix_SumInto(CuVector result, CuMatrix m) { return REDUCE(Sum, VEC(result), MAT(m)); }

CuStatus CuVector_VecVec(CuVector a, CuVector b, double *dot) {
  return reduce(__func__, kCmxReduceDot, SCALAR(dot), VEC(a), VEC(b));
}

CuStatus CuVector_VecVecInto(CuVector result, CuVector a, CuVector b) {
  return reduce(__func__, kCmxReduceDot, VEC(result), VEC(a), VEC(b));
}

CuStatus CuVector_Max(CuVector v, double *largest) { return REDUCE(Max, SCALAR(largest), VEC(v)); }
CuStatus CuMatrix_Max(CuMatrix m, double *largest) { return REDUCE(Max, SCALAR(largest), MAT(m)); }
CuStatus CuVector_MaxInto(CuVector result, CuVector v) { return REDUCE(Max, VEC(result), VEC(v)); }
CuStatus CuVector_MinInto(CuVector result, CuVector v) { return REDUCE(Min, VEC(result), VEC(v)); }

CuStatus CuVector_Min(CuVector v, double *smallest) {
  return REDUCE(Min, SCALAR(smallest), VEC(v));
}

CuStatus CuMatrix_Min(CuMatrix m, double *smallest) {
  return REDUCE(Min, SCALAR(smallest), MAT(m));
}

CuStatus CuMatrix_Trace(CuMatrix m, double *trace) {
  const cmx_reduce_task task = {
      .total = SCALAR(trace), .a = cmx_diagonal(MAT(m)), .formula = kCmxReduceSum};
  const cmx_view operands[] = {task.total, MAT(m)};
  return CMX_OPERATION_ON(__func__, operands,
                          cmx_execute_if(&task, m.rows == m.cols, "m is not square"));
}

CuStatus CuVector_AddRowSumMat(CuVector v, double alpha, CuMatrix m, double beta) {
  return CMX_APPLY(ColumnSums, alpha, beta,
                   cmx_with_flags(VEC(v), kCmxRepeatsDown | kCmxAccumulates), MAT(m));
}

CuStatus CuVector_AddColSumMat(CuVector v, double alpha, CuMatrix m, double beta) {
  const cmx_diag_product_task task = {.out = VEC(v), .a = MAT(m), .alpha = alpha, .beta = beta};
  return cmx_submit_if(__func__, &task, v.dim == m.rows,
                       "v must have an element for each row of m");
}

// `operands` are the means, the variances, the matrix, and the row that its values are taken
// relative to.
static CuStatus take_moments(const cmx_view operands[4]) {
  const cmx_map_task task = cmx_map_of(kCmxMapMoments, 1, 0, operands);
  return cmx_execute(&task);
}

// Sums in double have no digits to spare for a double matrix. If its first row held an outlier,
// they would lose as many digits as the number of rows has. So a first pass finds a better origin.
static CuStatus take_moments_twice(const cmx_view given[4]) {
  const cmx_view *m = &given[2];
  cmx_view scratch;
  CMX_TRY(cmx_check_operand(m));
  CMX_TRY(cmx_create_scratch(&scratch, 2, m->cols, kCuDouble, m->device));
  scratch.name = m->name;
  const cmx_view means = cmx_in_each_row(cmx_view_block(&scratch, (cmx_block){0, 1, 0, m->cols})),
                 spare = cmx_in_each_row(cmx_view_block(&scratch, (cmx_block){1, 1, 0, m->cols}));
  CuStatus status = take_moments((const cmx_view[]){means, spare, *m, given[3]});
  if (status == kCuOk) status = take_moments((const cmx_view[]){given[0], given[1], *m, means});
  return cmx_release_scratch(&scratch, status);
}

CuStatus CuVector_MeanAndVariancePerCol(CuVector mean, CuVector variance, CuMatrix m) {
  const uint32_t sum = kCmxRepeatsDown | kCmxEitherPrecision;
  cmx_view first_row = cmx_in_each_row(MAT(m));
  first_row.rows = 1;
  const cmx_view operands[] = {cmx_with_flags(VEC(mean), sum), cmx_with_flags(VEC(variance), sum),
                               MAT(m), m.rows > 0 ? first_row : (cmx_view){0}};
  if (m.dtype != kCuDouble || m.rows < 2 || m.cols < 1)
    return cmx_submit_map(__func__, kCmxMapMoments, 1, 0, operands);
  return CMX_OPERATION_ON(__func__, operands, take_moments_twice(operands));
}
