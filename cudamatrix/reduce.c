#include "cumatrix/reduce.h"

#include "cudamatrix/submit.h"

CMX_INLINE CuStatus add_up(const char *function, cmx_view total, cmx_view a) {
  return cmx_submit(function, &(cmx_task){kCmxReduce, kCmxReduceSum, .total = total, .a = a});
}

CMX_INLINE CuStatus multiply(const char *function, cmx_view total, cmx_view a, cmx_view b) {
  return cmx_submit(function,
                    &(cmx_task){kCmxReduce, kCmxReduceDot, .total = total, .a = a, .b = b});
}

CuStatus CuVector_Sum(CuVector v, double *sum) {
  return add_up(__func__, cmx_scalar("sum", sum), cmx_vector("v", &v));
}

CuStatus CuMatrix_Sum(CuMatrix m, double *sum) {
  return add_up(__func__, cmx_scalar("sum", sum), cmx_matrix("m", &m));
}

CuStatus CuVector_VecVec(CuVector a, CuVector b, double *dot) {
  return multiply(__func__, cmx_scalar("dot", dot), cmx_vector("a", &a), cmx_vector("b", &b));
}

CuStatus CuVector_SumInto(CuVector result, CuVector v) {
  return add_up(__func__, cmx_vector("result", &result), cmx_vector("v", &v));
}

CuStatus CuMatrix_SumInto(CuVector result, CuMatrix m) {
  return add_up(__func__, cmx_vector("result", &result), cmx_matrix("m", &m));
}

CuStatus CuVector_VecVecInto(CuVector result, CuVector a, CuVector b) {
  return multiply(__func__, cmx_vector("result", &result), cmx_vector("a", &a),
                  cmx_vector("b", &b));
}

// The root of a sum of squares. If the squares overflow or are lost to underflow, it is taken again
// with the elements scaled by a power of two.
static CuStatus norm(cmx_task task, double *result) {
  double squares = 0;
  task.total = cmx_scalar("norm", &squares);
  task.alpha = 1;
  CMX_TRY(cmx_execute(&task));
  const bool single = task.a.dtype == kCuFloat;
  if (isinf(squares)) task.alpha = single ? 0x1p-70 : 0x1p-600;
  if (squares < (single ? 0x1p-60 : 0x1p-600)) task.alpha = single ? 0x1p90 : 0x1p700;
  if (task.alpha != 1) CMX_TRY(cmx_execute(&task));
  *result = sqrt(squares) / task.alpha;
  return kCuOk;
}

static CuStatus compare(const cmx_task *difference, double tolerance, bool *equal) {
  CMX_TRY(cmx_require_pointer(equal, "equal"));
  *equal = false;
  if (!(tolerance >= 0)) return cmx_fail(kCuErrorArgument, "the tolerance must be 0 or more");
  double distance = 0, size = 0;
  CMX_TRY(norm(*difference, &distance));
  CMX_TRY(norm((cmx_task){kCmxReduce, kCmxReduceSquaredNorm, .a = difference->a}, &size));
  *equal = distance == 0 || (isfinite(distance) && distance <= tolerance * size);
  return kCuOk;
}

static CuStatus approx_equal(const char *function, cmx_view a, cmx_view b, double tolerance,
                             bool *equal) {
  const cmx_task difference = {kCmxReduce, kCmxReduceSquaredDistance, .a = a, .b = b};
  return cmx_conclude(function, &difference, compare(&difference, tolerance, equal));
}

CuStatus CuVector_ApproxEqual(CuVector a, CuVector b, double tolerance, bool *equal) {
  return approx_equal(__func__, cmx_vector("a", &a), cmx_vector("b", &b), tolerance, equal);
}

CuStatus CuMatrix_ApproxEqual(CuMatrix a, CuMatrix b, double tolerance, bool *equal) {
  return approx_equal(__func__, cmx_matrix("a", &a), cmx_matrix("b", &b), tolerance, equal);
}
