// Elementwise floors, ceilings and comparisons.
#include "cumatrix/compare.h"

#include "cudamatrix/ops/map.h"

CuStatus CuVector_Floor(CuVector dst, CuVector src, double limit) {
  return CMX_APPLY(Floor, limit, 0, VEC(dst), VEC(src));
}

CuStatus CuMatrix_Floor(CuMatrix dst, CuMatrix src, double limit) {
  return CMX_APPLY(Floor, limit, 0, MAT(dst), MAT(src));
}

CuStatus CuVector_ApplyFloor(CuVector v, double limit) {
  return CMX_APPLY(Floor, limit, 0, VEC(v), VEC(v));
}

CuStatus CuMatrix_ApplyFloor(CuMatrix m, double limit) {
  return CMX_APPLY(Floor, limit, 0, MAT(m), MAT(m));
}

CuStatus CuVector_Ceiling(CuVector dst, CuVector src, double limit) {
  return CMX_APPLY(Ceiling, limit, 0, VEC(dst), VEC(src));
}

CuStatus CuMatrix_Ceiling(CuMatrix dst, CuMatrix src, double limit) {
  return CMX_APPLY(Ceiling, limit, 0, MAT(dst), MAT(src));
}

CuStatus CuVector_ApplyCeiling(CuVector v, double limit) {
  return CMX_APPLY(Ceiling, limit, 0, VEC(v), VEC(v));
}

CuStatus CuMatrix_ApplyCeiling(CuMatrix m, double limit) {
  return CMX_APPLY(Ceiling, limit, 0, MAT(m), MAT(m));
}

static CuStatus count_into(cmx_reduce_task task, int64_t *count) {
  CMX_TRY(cmx_require_pointer(count, "count"));
  *count = -1;
  double total = 0;
  task.total = cmx_scalar("count", &total);
  CMX_TRY(cmx_execute(&task));
  *count = (int64_t)total;
  return kCuOk;
}

static CuStatus clip(const char *function, cmx_view dst, cmx_view src, double sign, double limit,
                     int64_t *count) {
  const cmx_reduce_task task = {
      .clipped = dst, .a = src, .formula = kCmxReduceClip, .alpha = sign, .beta = limit};
  return CMX_OPERATION(function, &task, count_into(task, count));
}

CuStatus CuVector_FloorWithCount(CuVector dst, CuVector src, double limit, int64_t *count) {
  return clip(__func__, VEC(dst), VEC(src), 1, limit, count);
}

CuStatus CuVector_CeilingWithCount(CuVector dst, CuVector src, double limit, int64_t *count) {
  return clip(__func__, VEC(dst), VEC(src), -1, limit, count);
}

CuStatus CuVector_ApplyFloorVec(CuVector v, CuVector limits, int64_t *count) {
  if (count == NULL) return CMX_APPLY(Larger, 0, 0, VEC(v), VEC(v), VEC(limits));
  const cmx_reduce_task task = {
      .clipped = VEC(v), .a = VEC(v), .b = VEC(limits), .formula = kCmxReduceClipEach};
  return CMX_OPERATION(__func__, &task, count_into(task, count));
}

CuStatus CuMatrix_MaxElements(CuMatrix m, CuMatrix a) {
  return CMX_APPLY(Larger, 0, 0, MAT(m), MAT(m), MAT(a));
}

CuStatus CuMatrix_MinElements(CuMatrix m, CuMatrix a) {
  return CMX_APPLY(Smaller, 0, 0, MAT(m), MAT(m), MAT(a));
}

static CuStatus ensure_nonzero(const char *function, cmx_view dst, cmx_view src, double epsilon) {
  const cmx_map_task task = CMX_MAP_TASK(EnsureNonzero, epsilon, 0, dst, src);
  if (epsilon > 0) return cmx_submit(function, &task);
  return cmx_report_with_operands(function, task.operands,
                                  cmx_fail(kCuErrorArgument, "epsilon must be above 0"));
}

CuStatus CuVector_EnsureNonzero(CuVector dst, CuVector src, double epsilon) {
  return ensure_nonzero(__func__, VEC(dst), VEC(src), epsilon);
}

CuStatus CuMatrix_EnsureNonzero(CuMatrix dst, CuMatrix src, double epsilon) {
  return ensure_nonzero(__func__, MAT(dst), MAT(src), epsilon);
}

CuStatus CuMatrix_Heaviside(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Heaviside, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_ApplyHeaviside(CuMatrix m) { return CMX_APPLY(Heaviside, 0, 0, MAT(m), MAT(m)); }

CuStatus CuVector_ReplaceValue(CuVector v, double original, double changed) {
  return CMX_APPLY(Replace, original, changed, VEC(v), VEC(v));
}

CuStatus CuMatrix_EqualElementMask(CuMatrix mask, CuMatrix a, CuMatrix b) {
  return CMX_APPLY(Equal, 0, 0, MAT(mask), MAT(a), MAT(b));
}
