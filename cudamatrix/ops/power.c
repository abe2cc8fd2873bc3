// Elementwise exponentials, logarithms and powers.
#include "cumatrix/power.h"

#include "cudamatrix/ops/map.h"

CuStatus CuMatrix_Exp(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Exp, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_ApplyExp(CuMatrix m) { return CMX_APPLY(Exp, 0, 0, MAT(m), MAT(m)); }
CuStatus CuVector_ApplyExp(CuVector v) { return CMX_APPLY(Exp, 0, 0, VEC(v), VEC(v)); }

static CuStatus exp_limited(const char *function, cmx_view dst, cmx_view src, double lower,
                            double upper) {
  const cmx_map_task task = CMX_MAP_TASK(ExpLimited, lower, upper, dst, src);
  if (lower <= upper) return cmx_submit(function, &task);
  return cmx_report_with_operands(function, task.operands,
                                  cmx_fail(kCuErrorArgument, "lower must be at most upper"));
}

CuStatus CuMatrix_ExpLimited(CuMatrix dst, CuMatrix src, double lower, double upper) {
  return exp_limited(__func__, MAT(dst), MAT(src), lower, upper);
}

CuStatus CuMatrix_ApplyExpLimited(CuMatrix m, double lower, double upper) {
  return exp_limited(__func__, MAT(m), MAT(m), lower, upper);
}

CuStatus CuMatrix_ExpSpecial(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(ExpSpecial, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_ApplyExpSpecial(CuMatrix m) {
  return CMX_APPLY(ExpSpecial, 0, 0, MAT(m), MAT(m));
}

CuStatus CuMatrix_Log(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Log, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_ApplyLog(CuMatrix m) { return CMX_APPLY(Log, 0, 0, MAT(m), MAT(m)); }
CuStatus CuVector_ApplyLog(CuVector v) { return CMX_APPLY(Log, 0, 0, VEC(v), VEC(v)); }

static CuStatus raise_to(const char *function, cmx_view dst, cmx_view src, double power) {
  const cmx_map formula = power == 2      ? kCmxMapSquare
                          : power == 1    ? kCmxMapScale
                          : power == 0.5  ? kCmxMapRoot
                          : power == -0.5 ? kCmxMapInverseRoot
                          : power == -1   ? kCmxMapInvert
                                          : kCmxMapPower;
  return cmx_submit_map(function, formula, power, 0, (cmx_view[]){dst, src});
}

CuStatus CuVector_Pow(CuVector dst, CuVector src, double power) {
  return raise_to(__func__, VEC(dst), VEC(src), power);
}

CuStatus CuMatrix_Pow(CuMatrix dst, CuMatrix src, double power) {
  return raise_to(__func__, MAT(dst), MAT(src), power);
}

CuStatus CuVector_ApplyPow(CuVector v, double power) {
  return raise_to(__func__, VEC(v), VEC(v), power);
}

CuStatus CuMatrix_ApplyPow(CuMatrix m, double power) {
  return raise_to(__func__, MAT(m), MAT(m), power);
}

CuStatus CuMatrix_PowAbs(CuMatrix dst, CuMatrix src, double power, bool include_sign) {
  return CMX_APPLY(PowerOfSize, power, include_sign ? -1 : 1, MAT(dst), MAT(src));
}

CuStatus CuMatrix_ApplyPowAbs(CuMatrix m, double power, bool include_sign) {
  return CMX_APPLY(PowerOfSize, power, include_sign ? -1 : 1, MAT(m), MAT(m));
}

CuStatus CuVector_ApplyAbs(CuVector v) { return CMX_APPLY(PowerOfSize, 1, 1, VEC(v), VEC(v)); }
CuStatus CuMatrix_ApplyAbs(CuMatrix m) { return CMX_APPLY(PowerOfSize, 1, 1, MAT(m), MAT(m)); }
