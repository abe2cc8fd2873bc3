// Elementwise sums, products and quotients.
#include "cumatrix/arithmetic.h"

#include "cudamatrix/ops/map.h"

static CuStatus add_integer(cmx_count_task *task, double x) {
  if (!cmx_is_int32(x))
    return cmx_fail(kCuErrorArgument, "x must be an int32 value, as %s is", task->out.name);
  task->start = (int32_t)x;
  return cmx_execute(task);
}

CMX_INLINE CuStatus add(const char *function, cmx_view out, double x) {
  if (out.dtype != kCuInt32)
    return cmx_submit_map(function, kCmxMapShift, x, 0, (const cmx_view[]){out, out});
  cmx_count_task task = {.out = out, .adds = true};
  return CMX_OPERATION(function, &task, add_integer(&task, x));
}

CuStatus CuVector_Add(CuVector v, double x) { return add(__func__, VEC(v), x); }
CuStatus CuMatrix_Add(CuMatrix m, double x) { return add(__func__, MAT(m), x); }
CuStatus CuMatrix_AddToDiag(CuMatrix m, double x) { return add(__func__, cmx_diagonal(MAT(m)), x); }

CuStatus CuVector_Scale(CuVector v, double alpha) {
  return CMX_APPLY(Scale, alpha, 0, VEC(v), VEC(v));
}
CuStatus CuMatrix_Scale(CuMatrix m, double alpha) {
  return CMX_APPLY(Scale, alpha, 0, MAT(m), MAT(m));
}

CuStatus CuVector_AddVec(CuVector v, double alpha, CuVector x, double beta) {
  return CMX_APPLY(Combine, alpha, beta, VEC(v), cmx_either_precision(VEC(x)),
                   cmx_beta_input(VEC(v), beta));
}

// No kernel both transposes and converts its input, so a copy does that first.
static CuStatus add_converted_transpose(const cmx_map_task *task) {
  CMX_TRY(cmx_check(task));
  const cmx_view *m = task->operands.at;
  cmx_view a;
  const CuStatus status = cmx_stage(&a, m + 1, cmx_dtype_widened(m->dtype), m->device);
  const cmx_map_task sum = CMX_MAP_TASK(Combine, task->alpha, 1, *m, a, *m);
  return cmx_release_scratch(&a, status == kCuOk ? cmx_dispatch(&sum) : status);
}

CuStatus CuMatrix_AddMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta) {
  const cmx_map_task task =
      CMX_MAP_TASK(Combine, alpha, 1, MAT(m), cmx_either_precision(MAT_OP(a, ta)), MAT(m));
  if (ta == kCuNoTrans || a.dtype == m.dtype) return cmx_submit(__func__, &task);
  return CMX_OPERATION(__func__, &task, add_converted_transpose(&task));
}

CuStatus CuVector_AddVec2(CuVector v, double alpha, CuVector x) {
  const cmx_view factor = cmx_either_precision(VEC(x));
  return CMX_APPLY(AddProduct, alpha, 1, VEC(v), factor, factor, VEC(v));
}

CuStatus CuVector_AddVecVec(CuVector v, double alpha, CuVector x, CuVector y, double beta) {
  return CMX_APPLY(AddProduct, alpha, beta, VEC(v), VEC(x), VEC(y), cmx_beta_input(VEC(v), beta));
}

CuStatus CuMatrix_AddMatMatElements(CuMatrix m, double alpha, CuMatrix a, CuMatrix b, double beta) {
  return CMX_APPLY(AddProduct, alpha, beta, MAT(m), MAT(a), MAT(b), cmx_beta_input(MAT(m), beta));
}

CuStatus CuVector_AddVecDivVec(CuVector v, double alpha, CuVector x, CuVector y, double beta) {
  return CMX_APPLY(AddQuotient, alpha, beta, VEC(v), VEC(x), VEC(y), cmx_beta_input(VEC(v), beta));
}

CuStatus CuMatrix_SetMatMatDivMat(CuMatrix m, CuMatrix a, CuMatrix b, CuMatrix d) {
  return CMX_APPLY(ScaleByRatio, 0, 0, MAT(m), MAT(a), MAT(b), MAT(d));
}

CuStatus CuVector_MulElements(CuVector v, CuVector x) {
  return CMX_APPLY(Multiply, 0, 0, VEC(v), VEC(v), cmx_either_precision(VEC(x)));
}

CuStatus CuMatrix_MulElements(CuMatrix m, CuMatrix a) {
  return CMX_APPLY(Multiply, 0, 0, MAT(m), MAT(m), cmx_either_precision(MAT(a)));
}

CuStatus CuVector_DivElements(CuVector v, CuVector x) {
  return CMX_APPLY(Divide, 0, 0, VEC(v), VEC(v), cmx_either_precision(VEC(x)));
}

CuStatus CuMatrix_DivElements(CuMatrix m, CuMatrix a) {
  return CMX_APPLY(Divide, 0, 0, MAT(m), MAT(m), cmx_either_precision(MAT(a)));
}

CuStatus CuVector_InvertElements(CuVector v) { return CMX_APPLY(Invert, 0, 0, VEC(v), VEC(v)); }
CuStatus CuMatrix_InvertElements(CuMatrix m) { return CMX_APPLY(Invert, 0, 0, MAT(m), MAT(m)); }

CMX_INLINE cmx_view everywhere(cmx_view factor) {
  return cmx_with_flags(factor, kCmxRepeatsDown | kCmxRepeatsAcross | kCmxEitherPrecision);
}

CuStatus CuVector_ScaleBy(CuVector v, CuVector factor) {
  return CMX_APPLY(Multiply, 0, 0, VEC(v), VEC(v), everywhere(VEC(factor)));
}

CuStatus CuMatrix_ScaleBy(CuMatrix m, CuVector factor) {
  return CMX_APPLY(Multiply, 0, 0, MAT(m), MAT(m), everywhere(VEC(factor)));
}

CuStatus CuVector_AddVecScaledBy(CuVector v, double alpha, CuVector factor, CuVector x) {
  return CMX_APPLY(AddProduct, alpha, 1, VEC(v), VEC(x), everywhere(VEC(factor)), VEC(v));
}

CuStatus CuMatrix_AddMatScaledBy(CuMatrix m, double alpha, CuVector factor, CuMatrix a) {
  return CMX_APPLY(AddProduct, alpha, 1, MAT(m), MAT(a), everywhere(VEC(factor)), MAT(m));
}
