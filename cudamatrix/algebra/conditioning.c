// Tests whether a linear system is singular to working precision.
//
// Rounding usually gives a singular matrix a tiny pivot rather than a zero one. A condition number
// would detect that, but it is a worst case that grows with the size and depends on the variables'
// units, so it rejects good results. This file measures the error instead. One step of iterative
// refinement turns an error z into z - solve(z * system). Repeating the step shrinks z if the
// solver has even one correct digit. If the system is singular, the part of z in its null space
// never shrinks.
#include <inttypes.h>

#include "cudamatrix/algebra/algebra.h"
#include "cudamatrix/ops/norm.h"

enum { kProbes = 8, kMaxSteps = 10 };

CuMatrix cmx_gather_from_each(CuMatrix stack, int64_t count,
                              int64_t (*place)(int64_t i, int64_t n)) {
  const int64_t n = stack.cols, members = stack.rows / n;
  const CuVector places = cmx_host_vector(count, kCuInt32);
  for (int64_t i = 0; i < places.dim; i++) ((int32_t *)places.data)[i] = (int32_t)place(i, n);
  const CuMatrix picked = cmx_temporary(members, count);
  cmx_note_status(CuMatrix_CopyCols(picked, cmx_reshaped(stack, members, n * n),
                                    cmx_copy_to(stack.device, places, kCuInt32)));
  return picked;
}

static int64_t in_lower_triangle(int64_t i, int64_t n) {
  return cmx_max(i / n, i % n) * n + cmx_min(i / n, i % n);
}

static CuMatrix mirrored(CuMatrix stack) {
  if (stack.rows > stack.cols) {
    return cmx_reshaped(cmx_gather_from_each(stack, stack.cols * stack.cols, in_lower_triangle),
                        stack.rows, stack.cols);
  }
  cmx_note_status(CuMatrix_CopyLowerToUpper(stack));
  return stack;
}

// Does one refinement step, and finds the first system, if any, whose error is still large. The
// product is in double, because otherwise its rounding error would hide that of a float solver.
static CuStatus refine(CuMatrix errors, CuMatrix systems, const cmx_solver *solver,
                       int64_t *unsolved) {
  const int64_t n = systems.cols, count = systems.rows / n;
  const CuMatrix products = cmx_temporary(kProbes, systems.rows);
  CMX_TRY(CuMatrix_AddMatMatStrided((CuBlocks){products, kProbes, n, 0, n}, 1,
                                    (CuBlocks){errors, kProbes, n, 0, n}, kCuNoTrans,
                                    (CuBlocks){systems, n, n, n, 0}, kCuNoTrans, 0, count));
  cmx_set_temporary_type(solver->factors.dtype);
  const CuMatrix solved = cmx_copy_of(products, kCuNoTrans);
  CMX_TRY(solver->solve(solver->factors, solver->more, solved));
  CMX_TRY(CuMatrix_CopyFromMat(products, solved, kCuNoTrans));
  CMX_TRY(CuMatrix_AddMat(errors, -1, products, kCuNoTrans));

  const CuMatrix norms = cmx_temporary_on(errors.device, kProbes, count, kCuDouble);
  const CuMatrix seen = cmx_temporary_on(kCuHost, count, kProbes, kCuDouble);
  CMX_TRY(CuMatrix_GroupPnorm(norms, errors, 2));
  CMX_TRY(CuMatrix_CopyFromMat(seen, norms, kCuTrans));
  // A probe's initial component along any direction is about 0.5.
  int64_t i = 0;
  while (i < count * kProbes && ((const double *)seen.data)[i] < 1.0 / 64) i++;
  *unsolved = i < count * kProbes ? i / kProbes : -1;
  return kCuOk;
}

static CuStatus find_unsolved(const cmx_solver *solver, int64_t *unsolved) {
  cmx_set_temporary_type(kCuDouble);
  const CuMatrix copy = cmx_copy_of(solver->systems, kCuNoTrans);
  CMX_TRY(cmx_composite_status());
  const CuMatrix systems = solver->symmetric ? mirrored(copy) : copy;
  const CuMatrix errors = cmx_temporary(kProbes, systems.rows);
  CMX_TRY(CuMatrix_SetPattern(errors, 1));  // unlike a random fill, this leaves the generator alone
  for (int step = 0; step < kMaxSteps && *unsolved >= 0; step++)
    CMX_TRY(CMX_COMPOSE(refine(errors, systems, solver, unsolved), OUT(MAT(errors), "")));
  return kCuOk;
}

CuStatus cmx_check_conditioning(const cmx_solver *solver, const char *name, CuStatus refusal) {
  int64_t unsolved = 0;
  CMX_TRY(CMX_COMPOSE(find_unsolved(solver, &unsolved), IN(MAT(solver->factors), "")));
  if (unsolved < 0) return kCuOk;
  cmx_set_cause("%s is singular to the precision of %s", name, CuDtype_Name(solver->factors.dtype));
  if (refusal == kCuErrorNotPosDef)
    cmx_set_cause("%s, so it is not positive definite", cmx_cause());
  if (solver->systems.rows > solver->systems.cols)
    cmx_set_cause("matrix %" PRId64 " of %s", unsolved, cmx_cause());
  return refusal;
}

// The sum of |m[i, j] * inverse[j, i]| is a condition number that is cheap to compute, and
// invariant to scaling rows or columns.
CuStatus cmx_store_inverse(const cmx_solver *solver, CuMatrix inverse, CuMatrix spare) {
  double condition = 0;
  CMX_TRY(CuMatrix_MulElements(spare, inverse));
  CMX_TRY(cmx_reduce(&condition, kCmxReduceNorm1, MAT(spare)));
  const bool is_clear = condition * cmx_epsilon(inverse.dtype) < 1.0 / 64;
  if (is_clear && inverse.dtype == solver->systems.dtype)  // so the inverse is finite too
    return CuMatrix_CopyFromMat(solver->systems, inverse, kCuNoTrans);
  if (!is_clear) CMX_TRY(cmx_check_conditioning(solver, "the matrix", kCuErrorSingular));
  return cmx_store_result(solver->systems, inverse, kCuNoTrans);
}
