// Softmax, log-softmax and log-sum-exp, and the gradients of the first two.
#include "cumatrix/softmax.h"

#include "cudamatrix/run/submit-short.h"

enum { kAlongRows = 0 };

CMX_INLINE CuStatus normalise(const char *function, cmx_softmax_form form, cmx_view dst,
                              cmx_view src, int64_t column_length) {
  return cmx_submit_short(
      function,
      &(cmx_softmax_task){.out = dst, .in = src, .column_length = column_length, .form = form});
}

CuStatus CuVector_ApplySoftMax(CuVector v) {
  return normalise(__func__, kCmxSoftmaxPlain, VEC(v), VEC(v), kAlongRows);
}

CuStatus CuVector_ApplyLogSoftMax(CuVector v) {
  return normalise(__func__, kCmxSoftmaxLog, VEC(v), VEC(v), kAlongRows);
}

static CuStatus apply_with_log_sum(const char *function, cmx_softmax_form form, cmx_view v,
                                   double *log_sum) {
  return cmx_submit(
      function, &(cmx_softmax_task){
                    .out = v, .log_sums = cmx_scalar("log_sum", log_sum), .in = v, .form = form});
}

CuStatus CuVector_ApplySoftMaxWithLogSum(CuVector v, double *log_sum) {
  return apply_with_log_sum(__func__, kCmxSoftmaxPlain, VEC(v), log_sum);
}

CuStatus CuVector_ApplyLogSoftMaxWithLogSum(CuVector v, double *log_sum) {
  return apply_with_log_sum(__func__, kCmxSoftmaxLog, VEC(v), log_sum);
}

CuStatus CuMatrix_SoftMaxPerRow(CuMatrix dst, CuMatrix src) {
  return normalise(__func__, kCmxSoftmaxPlain, MAT(dst), MAT(src), kAlongRows);
}

CuStatus CuMatrix_LogSoftMaxPerRow(CuMatrix dst, CuMatrix src) {
  return normalise(__func__, kCmxSoftmaxLog, MAT(dst), MAT(src), kAlongRows);
}

CuStatus CuMatrix_SoftMaxPerCol(CuMatrix dst, CuMatrix src) {
  return normalise(__func__, kCmxSoftmaxPlain, MAT(dst), MAT(src), src.rows);
}

CuStatus CuMatrix_LogSoftMaxPerCol(CuMatrix dst, CuMatrix src) {
  return normalise(__func__, kCmxSoftmaxLog, MAT(dst), MAT(src), src.rows);
}

CuStatus CuMatrix_ApplySoftMaxPerRow(CuMatrix m) {
  return normalise(__func__, kCmxSoftmaxPlain, MAT(m), MAT(m), kAlongRows);
}

CuStatus CuMatrix_ApplyLogSoftMaxPerRow(CuMatrix m) {
  return normalise(__func__, kCmxSoftmaxLog, MAT(m), MAT(m), kAlongRows);
}

CuStatus CuMatrix_ApplySoftMaxPerCol(CuMatrix m) {
  return normalise(__func__, kCmxSoftmaxPlain, MAT(m), MAT(m), m.rows);
}

CuStatus CuMatrix_ApplyLogSoftMaxPerCol(CuMatrix m) {
  return normalise(__func__, kCmxSoftmaxLog, MAT(m), MAT(m), m.rows);
}

static CuStatus check_array(const cmx_view *v, const int64_t *shape, int32_t rank) {
  CMX_TRY(cmx_check_operand(v));
  if (v->cols > 1 && v->col_step != 1)
    return cmx_fail(kCuErrorShape, "%s must have stride 1", v->name);
  int64_t elements = 1;
  bool overflowed = false, empty = false;
  for (int32_t i = 0; i < rank; i++) {
    if (shape[i] < 0) return cmx_fail(kCuErrorShape, "shape[%d] is negative", i);
    overflowed |= __builtin_mul_overflow(elements, shape[i], &elements);
    empty |= shape[i] == 0;
  }
  if (empty ? v->cols == 0 : !overflowed && elements == v->cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "the sizes in shape do not multiply to the length of %s", v->name);
}

// Views the array as a matrix with one column for each position along the later axes. The softmax
// is then down the columns of each group of shape[axis] rows.
static CuStatus normalise_axis(cmx_softmax_task task, const int64_t *shape, int32_t rank,
                               int32_t axis) {
  CMX_TRY(cmx_require_pointer(shape, "shape"));
  if (rank < 1 || axis < -rank || axis >= rank) {
    return cmx_fail(kCuErrorRange, "an array of rank %d has no axis %d", rank, axis);
  }
  if (axis < 0) axis += rank;
  CMX_TRY(check_array(&task.out, shape, rank));
  CMX_TRY(check_array(&task.in, shape, rank));
  if (task.in.cols == 0) return cmx_execute(&task);

  int64_t later = 1;
  for (int32_t i = axis + 1; i < rank; i++) later *= shape[i];
  task.column_length = shape[axis];
  task.out.rows = task.in.rows = task.in.cols / later;
  task.out.cols = task.in.cols = task.out.row_step = task.in.row_step = later;
  task.out.col_step = task.in.col_step = 1;
  return cmx_execute(&task);
}

static CuStatus along_axis(const char *function, cmx_softmax_form form, const CuVector *dst,
                           const CuVector *src, const int64_t *shape, int32_t rank, int32_t axis) {
  const cmx_softmax_task task = {
      .out = cmx_vector("dst", dst), .in = cmx_vector("src", src), .form = form};
  return CMX_OPERATION(function, &task, normalise_axis(task, shape, rank, axis));
}

CuStatus CuVector_SoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape, int32_t rank,
                                   int32_t axis) {
  return along_axis(__func__, kCmxSoftmaxPlain, &dst, &src, shape, rank, axis);
}

CuStatus CuVector_LogSoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape,
                                      int32_t rank, int32_t axis) {
  return along_axis(__func__, kCmxSoftmaxLog, &dst, &src, shape, rank, axis);
}

CMX_INLINE cmx_softmax_task log_sum_exp(cmx_view total, cmx_view a) {
  return (cmx_softmax_task){.log_sums = total, .in = a, .form = kCmxSoftmaxLog};
}

CuStatus CuVector_LogSumExp(CuVector v, double *log_sum) {
  const cmx_softmax_task task = log_sum_exp(cmx_scalar("log_sum", log_sum), VEC(v));
  return cmx_submit(__func__, &task);
}

CuStatus CuVector_LogSumExpPerRow(CuVector dst, CuMatrix src) {
  const cmx_softmax_task task = log_sum_exp(VEC(dst), MAT(src));
  return cmx_submit(__func__, &task);
}

// A padded matrix is not one line, so this takes the log-sum-exp of its rows' log-sum-exps.
static CuStatus log_sum_exp_of_all(cmx_softmax_task task) {
  CMX_TRY(cmx_check(&task));
  if (cmx_view_is_empty(&task.in) || cmx_view_is_one_line(&task.in)) {
    cmx_view_make_one_line(&task.in);
    return cmx_execute(&task);
  }
  cmx_softmax_task rows =
      log_sum_exp(cmx_view_tight(NULL, 1, task.in.rows, kCuDouble, task.in.device), task.in);
  return cmx_in_two_steps(CMX_TASK(&rows), &rows.log_sums, CMX_TASK(&task), &task.in);
}

CuStatus CuMatrix_LogSumExp(CuMatrix m, double *log_sum) {
  const cmx_softmax_task task = log_sum_exp(cmx_scalar("log_sum", log_sum), MAT(m));
  return CMX_OPERATION(__func__, &task, log_sum_exp_of_all(task));
}

static CuStatus differentiate(const char *function, cmx_softmax_form form, const CuMatrix *dst,
                              const CuMatrix *value, const CuMatrix *diff) {
  return cmx_submit(function, &(cmx_softmax_task){.out = cmx_matrix("dst", dst),
                                                  .in = cmx_matrix("value", value),
                                                  .gradient = cmx_matrix("diff", diff),
                                                  .form = form});
}

CuStatus CuMatrix_DiffSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff) {
  return differentiate(__func__, kCmxSoftmaxDiff, &dst, &value, &diff);
}

CuStatus CuMatrix_DiffLogSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff) {
  return differentiate(__func__, kCmxSoftmaxDiffLog, &dst, &value, &diff);
}
