// The reductions that answer yes or no.
#include "base/task/reduce.h"
#include "cudamatrix/ops/map.h"
#include "cudamatrix/ops/norm.h"
#include "cumatrix/reduce.h"

// Tests one operand, or compares two.
typedef CuStatus (*predicate)(const cmx_view *a, double tolerance, bool *answer);

static CuStatus decide(predicate test, const cmx_view operands[2], double tolerance, bool *answer,
                       const char *name) {
  CMX_TRY(cmx_require_pointer(answer, name));
  *answer = false;
  if (!(tolerance >= 0)) return cmx_fail(kCuErrorArgument, "the tolerance must be 0 or more");
  CMX_TRY(cmx_check_pair(&operands[0], &operands[0], kCmxFloatingTypes));
  return test(operands, tolerance, answer);
}

static CuStatus ask(const char *function, predicate test, cmx_view a, cmx_view b, double tolerance,
                    bool *answer, const char *name) {
  const cmx_view operands[] = {a, b};
  return CMX_OPERATION_ON(function, operands, decide(test, operands, tolerance, answer, name));
}

#define ASK(test, a, b, tolerance, answer) ask(__func__, test, a, b, tolerance, answer, #answer)

static const cmx_view kNone;

// The 2-norm of a - b. If its squares overflow or underflow, it is computed again with a scale.
static CuStatus distance_between(double *result, const cmx_view *a, const cmx_view *b) {
  cmx_reduce_task task = {.a = *a, .b = *b, .formula = kCmxReduceDistance, .alpha = 1};
  CMX_TRY(cmx_reduce_to(result, task));
  // The back ends already prevent float squares from overflowing.
  const CuDtype t = cmx_dtype_widened(task.a.dtype);
  const bool in_range = t == kCuFloat && *result > 1;
  task.alpha = in_range ? 1 : cmx_scale_for_squares(*result * *result, t);
  if (task.alpha != 1) CMX_TRY(cmx_reduce_to(result, task));
  *result /= task.alpha;
  return kCuOk;
}

// One pass gives the answer, unless the squares have overflowed or may have underflowed.
static CuStatus are_near(const cmx_view *a, double tolerance, bool *answer) {
  const cmx_view *b = a + 1;
  double excess = 0, distance = 0, norm = 0;
  CMX_TRY(cmx_reduce_to(
      &excess, (cmx_reduce_task){
                   .a = *a, .b = *b, .alpha = tolerance * tolerance, .formula = kCmxReduceExcess}));
  if (isfinite(excess) && fabs(excess) > 0x1p-60 && tolerance > 0x1p-60) {
    *answer = excess < 0;
    return kCuOk;
  }
  CMX_TRY(distance_between(&distance, a, b));
  if (distance > 0) CMX_TRY(cmx_reduce(&norm, kCmxReduceNorm2, *a));
  *answer = distance == 0 || (isfinite(distance) && distance <= tolerance * norm);
  return kCuOk;
}

CuStatus CuVector_ApproxEqual(CuVector a, CuVector b, double tolerance, bool *equal) {
  return ASK(are_near, VEC(a), VEC(b), tolerance, equal);
}

CuStatus CuMatrix_ApproxEqual(CuMatrix a, CuMatrix b, double tolerance, bool *equal) {
  return ASK(are_near, MAT(a), MAT(b), tolerance, equal);
}

static CuStatus is_zero(const cmx_view *a, double cutoff, bool *answer) {
  double largest = 0;
  CMX_TRY(cmx_reduce(&largest, kCmxReduceNormInfinity, *a));
  *answer = largest <= cutoff;
  return kCuOk;
}

CuStatus CuVector_IsZero(CuVector v, double cutoff, bool *zero) {
  return ASK(is_zero, VEC(v), kNone, cutoff, zero);
}

CuStatus CuMatrix_IsZero(CuMatrix m, double cutoff, bool *zero) {
  return ASK(is_zero, MAT(m), kNone, cutoff, zero);
}

static CuStatus is_unit(const cmx_view *a, double tolerance, bool *answer) {
  double squares = 0;
  CMX_TRY(cmx_reduce(&squares, kCmxReduceFromUnit, *a));
  *answer = squares <= tolerance * (double)a->rows;
  return kCuOk;
}

CuStatus CuMatrix_IsUnit(CuMatrix m, double tolerance, bool *unit) {
  return ASK(is_unit, MAT(m), kNone, tolerance, unit);
}

static CuStatus is_diagonal(const cmx_view *a, double cutoff, bool *answer) {
  double excess = 0;
  CMX_TRY(cmx_reduce_to(
      &excess, (cmx_reduce_task){.a = *a, .alpha = cutoff, .formula = kCmxReduceFromDiagonal}));
  *answer = excess <= 0;
  return kCuOk;
}

CuStatus CuMatrix_IsDiagonal(CuMatrix m, double cutoff, bool *diagonal) {
  return ASK(is_diagonal, MAT(m), kNone, cutoff, diagonal);
}

// Sums over the whole square count each element of the lower triangle twice, but the diagonal once.
static CuStatus measure_asymmetry(const cmx_view *m, const cmx_view *sums, double cutoff,
                                  bool *answer) {
  const cmx_view odd = cmx_view_block(sums, (cmx_block){0, 1, 0, m->cols});
  cmx_view even = odd;
  if (m->cols > 0) even.data = cmx_view_at(sums, 1, 0);
  const cmx_map_task task = CMX_MAP_TASK(Asymmetry, 1, 0, odd, even, cmx_view_transposed(*m), *m);
  double difference = 0, total = 0, diagonal = 0;
  CMX_TRY(cmx_dispatch(&task));
  CMX_TRY(cmx_reduce(&difference, kCmxReduceSum, odd));
  if (difference > 0) CMX_TRY(cmx_reduce(&total, kCmxReduceSum, even));
  if (difference > 0) CMX_TRY(cmx_reduce(&diagonal, kCmxReduceNorm1, cmx_diagonal(*m)));
  *answer =
      difference == 0 || (isfinite(difference) && difference <= cutoff * (total + 2 * diagonal));
  return kCuOk;
}

static CuStatus is_symmetric(const cmx_view *m, double cutoff, bool *answer) {
  if (m->rows != m->cols) return kCuOk;
  cmx_view sums;
  CMX_TRY(cmx_create_scratch(&sums, 2, m->cols, kCuDouble, m->device));
  return cmx_release_scratch(&sums, measure_asymmetry(m, &sums, cutoff, answer));
}

CuStatus CuMatrix_IsSymmetric(CuMatrix m, double cutoff, bool *symmetric) {
  return ASK(is_symmetric, MAT(m), kNone, cutoff, symmetric);
}
