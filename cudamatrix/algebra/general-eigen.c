// Eigenvalues of a matrix that need not be symmetric, and its powers.
#include "cudamatrix/algebra/algebra.h"

static CuStatus eig(CuMatrix m, CuMatrix p, CuVector real, CuVector imaginary) {
  if (m.device != kCuHost)
    return cmx_fail(kCuErrorUnsupported,
                    "only symmetric matrices have eigenvalues on a GPU: copy m to the host");
  CMX_TRY(cmx_check_finite(m, "m"));
  const cmx_factorise_operands parts = {.values = cmx_temporary(2, m.rows),
                                        .right = cmx_temporary(m.rows, m.rows)};
  CMX_TRY(cmx_decompose(kCmxGeneralEigen, cmx_copy_of(m, kCuTrans), &parts));
  CMX_TRY(CuVector_CopyRowFromMat(real, parts.values, 0));
  CMX_TRY(CuVector_CopyRowFromMat(imaginary, parts.values, 1));
  return CuMatrix_CopyFromMat(p, parts.right, kCuTrans);
}

CuStatus CuMatrix_Eig(CuMatrix m, CuMatrix p, CuVector real, CuVector imaginary) {
  return CMX_COMPOSE(eig(m, p, real, imaginary), IN(MAT(m), "nn"), OUT(MAT(p), "nn"),
                     OUT(VEC(real), "n"), OUT(VEC(imaginary), "n"));
}

static CuStatus set_blocks(CuMatrix d, CuVector real, CuVector imaginary) {
  const int64_t n = d.rows;
  const CuMatrix blocks = cmx_temporary_on(kCuHost, n, n, kCuDouble);
  const double *x = cmx_copy_to(kCuHost, real, kCuDouble).data,
               *y = cmx_copy_to(kCuHost, imaginary, kCuDouble).data;
  CMX_TRY(CuMatrix_SetZero(blocks));
  CMX_TRY(cmx_prepare_host_access());
  double *at = blocks.data;
  for (int64_t i = 0; i < n; i++) {
    at[i * n + i] = x[i];
    if (y[i] == 0) continue;
    if (++i == n || x[i] != x[i - 1] || y[i] != -y[i - 1])
      return cmx_fail(kCuErrorArgument, "eigenvalue %lld is not followed by its conjugate",
                      (long long)i - 1);
    at[i * n + i] = x[i], at[(i - 1) * n + i] = y[i - 1], at[i * n + i - 1] = y[i];
  }
  return CuMatrix_CopyFromMat(d, blocks, kCuNoTrans);
}

CuStatus CuMatrix_CreateEigenvalueMatrix(CuMatrix d, CuVector real, CuVector imaginary) {
  return CMX_COMPOSE(set_blocks(d, real, imaginary), OUT(MAT(d), "nn"), IN(VEC(real), "n"),
                     IN(VEC(imaginary), "n"));
}

// ---- Powers ----

// Raises the complex number (x, y) to a power. A modulus of at most `noise` counts as 0.
static CuStatus raise_value(double *x, double *y, double power, double noise) {
  const double modulus = hypot(*x, *y) > noise ? hypot(*x, *y) : 0,
               angle = modulus > 0 ? power * atan2(*y, *x) : 0;
  if (modulus > 0 && *x < 0 && *y == 0)
    return cmx_fail(kCuErrorRange, "m has the negative eigenvalue %g", *x);
  if (modulus == 0 && power < 0) return cmx_fail(kCuErrorSingular, "m is singular");
  *x = pow(modulus, power) * cos(angle);
  *y = pow(modulus, power) * sin(angle);
  return kCuOk;
}

static CuStatus raise_matrix(CuMatrix m, double power) {
  if (!isfinite(power)) return cmx_fail(kCuErrorArgument, "the power must be finite");
  cmx_set_temporary_type(kCuDouble);
  const int64_t n = m.rows;
  const CuMatrix start = cmx_copy_of(m, kCuNoTrans), p = cmx_temporary(n, n),
                 d = cmx_temporary(n, n), result = cmx_temporary(n, n);
  const CuVector real = cmx_temporary_vector(n), imaginary = cmx_temporary_vector(n);
  CMX_TRY(CuMatrix_Eig(start, p, real, imaginary));
  const CuMatrix inverse = cmx_copy_of(p, kCuNoTrans);
  const CuStatus inverted = CuMatrix_Invert(inverse);
  bool is_diagonalisable = false;
  if (inverted != kCuErrorSingular) {
    CMX_TRY(inverted);
    CMX_TRY(CuMatrix_CreateEigenvalueMatrix(d, real, imaginary));
    CMX_TRY(CuMatrix_AddMatMatMat(result, 1, p, kCuNoTrans, d, kCuNoTrans, inverse, kCuNoTrans, 0));
    CMX_TRY(CuMatrix_ApproxEqual(result, start, 1e-9, &is_diagonalisable));
  }
  if (!is_diagonalisable)
    return cmx_fail(kCuErrorSingular, "m has too few independent eigenvectors");
  double norm = 0;
  CMX_TRY(CuMatrix_FrobeniusNorm(start, &norm));
  for (int64_t i = 0; i < n; i++)
    CMX_TRY(raise_value((double *)real.data + i, (double *)imaginary.data + i, power,
                        DBL_EPSILON * norm));
  CMX_TRY(CuMatrix_CreateEigenvalueMatrix(d, real, imaginary));
  CMX_TRY(CuMatrix_AddMatMatMat(result, 1, p, kCuNoTrans, d, kCuNoTrans, inverse, kCuNoTrans, 0));
  return cmx_store_result(m, result, kCuNoTrans);
}

CuStatus CuMatrix_Power(CuMatrix m, double power) {
  return CMX_COMPOSE(raise_matrix(m, power), OUT(MAT(m), "nn"));
}
