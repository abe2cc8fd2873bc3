// Symmetric and triangular matrices. Each operation is a dense one, followed by a step that
// restores the symmetry or the zeros.
#include "base/task/gemm.h"
#include "cudamatrix/algebra/algebra.h"
#include "cudamatrix/ops/gemm/gemm.h"

// ---- Lifetime. The objects may not be valid yet, so no argument is listed for checking. ----

static CuStatus init(CuMatrix *full, int64_t n, CuDtype t, CuDevice d, CuInitFlags flags) {
  CMX_TRY(cmx_require_pointer(full, "the matrix"));
  *full = (CuMatrix){0};
  if (t != kCuFloat && t != kCuDouble)
    return cmx_fail(kCuErrorType, "the type must be float or double");
  return CuMatrix_InitOn(full, n, n, t, d, flags);
}

// `full` is the first field, so casting a null pointer gives a null pointer.
CuStatus CuSpMatrix_Init(CuSpMatrix *s, int64_t n, CuDtype t) {
  return CMX_COMPOSE(init((CuMatrix *)s, n, t, CuDevice_Selected(), kCuSetZero), kCmxNoArguments);
}

CuStatus CuSpMatrix_InitOn(CuSpMatrix *s, int64_t n, CuDtype t, CuDevice d, CuInitFlags flags) {
  return CMX_COMPOSE(init((CuMatrix *)s, n, t, d, flags), kCmxNoArguments);
}

CuStatus CuSpMatrix_Resize(CuSpMatrix *s, int64_t n, CuInitFlags flags) {
  return CMX_COMPOSE(CuMatrix_Resize((CuMatrix *)s, n, n, flags), kCmxNoArguments);
}

CuStatus CuSpMatrix_Free(CuSpMatrix *s) {
  return CMX_COMPOSE(CuMatrix_Free((CuMatrix *)s), kCmxNoArguments);
}

CuStatus CuTpMatrix_Init(CuTpMatrix *l, int64_t n, CuDtype t) {
  return CMX_COMPOSE(init((CuMatrix *)l, n, t, CuDevice_Selected(), kCuSetZero), kCmxNoArguments);
}

CuStatus CuTpMatrix_InitOn(CuTpMatrix *l, int64_t n, CuDtype t, CuDevice d, CuInitFlags flags) {
  return CMX_COMPOSE(init((CuMatrix *)l, n, t, d, flags), kCmxNoArguments);
}

CuStatus CuTpMatrix_Resize(CuTpMatrix *l, int64_t n, CuInitFlags flags) {
  return CMX_COMPOSE(CuMatrix_Resize((CuMatrix *)l, n, n, flags), kCmxNoArguments);
}

CuStatus CuTpMatrix_Free(CuTpMatrix *l) {
  return CMX_COMPOSE(CuMatrix_Free((CuMatrix *)l), kCmxNoArguments);
}

// ---- Copies ----

static CuStatus mirrored(CuMatrix m, CuStatus status) {
  return status == kCuOk ? CuMatrix_CopyLowerToUpper(m) : status;
}

static CuStatus cut_to_lower(CuMatrix m, CuStatus status) {
  return status == kCuOk ? CuMatrix_SetZeroAboveDiag(m) : status;
}

#define COPIED(operand) AS(kCmxCopied | kCmxMayBeOutput, operand, "nn")

CuStatus CuSpMatrix_CopyFromSp(CuSpMatrix s, CuSpMatrix t) {
  return CMX_COMPOSE(CuMatrix_CopyFromMat(s.full, t.full, kCuNoTrans), OUT(SQUARE(s), "nn"),
                     COPIED(SQUARE(t)));
}

CuStatus CuMatrix_CopyFromSp(CuMatrix m, CuSpMatrix s) {
  return CMX_COMPOSE(CuMatrix_CopyFromMat(m, s.full, kCuNoTrans), OUT(MAT(m), "nn"),
                     COPIED(SQUARE(s)));
}

CuStatus CuMatrix_CopyFromTp(CuMatrix m, CuTpMatrix l, CuTranspose tl) {
  return CMX_COMPOSE(CuMatrix_CopyFromMat(m, l.full, tl), OUT(MAT(m), "nn"),
                     COPIED(SQUARE_OP(l, tl)));
}

static CuStatus symmetrise(CuMatrix s, CuMatrix a, CuSpCopyType how) {
  if (how < kCuTakeLower || how > kCuTakeMeanAndCheck) {
    return cmx_fail(kCuErrorArgument, "%d is not a CuSpCopyType", how);
  }
  bool symmetric = true;
  if (how == kCuTakeMeanAndCheck) CMX_TRY(CuMatrix_IsSymmetric(a, 0.01, &symmetric));
  if (!symmetric) return cmx_fail(kCuErrorArgument, "a is not symmetric");
  if (how <= kCuTakeUpper) {
    CMX_TRY(CuMatrix_CopyFromMat(s, a, kCuNoTrans));
    return how == kCuTakeLower ? CuMatrix_CopyLowerToUpper(s) : CuMatrix_CopyUpperToLower(s);
  }
  const CuMatrix half =
      cmx_copy_of(a, kCuNoTrans);  // halved first, so that the sum cannot overflow
  CMX_TRY(CuMatrix_Scale(half, 0.5));
  CMX_TRY(CuMatrix_CopyFromMat(s, half, kCuNoTrans));
  return CuMatrix_AddMat(s, 1, half, kCuTrans);
}

CuStatus CuSpMatrix_CopyFromMat(CuSpMatrix s, CuMatrix a, CuSpCopyType how) {
  return CMX_COMPOSE(symmetrise(s.full, a, how), OUT(SQUARE(s), "nn"), COPIED(MAT(a)));
}

CuStatus CuTpMatrix_CopyFromMat(CuTpMatrix l, CuMatrix a, CuTranspose ta) {
  const bool transposes_in_place = ta != kCuNoTrans && a.data == l.full.data;
  return CMX_COMPOSE(
      cut_to_lower(l.full, CuMatrix_CopyFromMat(
                               l.full, transposes_in_place ? cmx_copy_of(a, kCuNoTrans) : a, ta)),
      OUT(SQUARE(l), "nn"), COPIED(MAT_OP(a, ta)));
}

// Lists the (row, column) of each element of a lower triangle, in packed order, on device d.
static CuStatus list_triangle(int64_t n, int64_t count, CuDevice d, CuMatrix *pairs) {
  if (count != n * (n + 1) / 2)
    return cmx_fail(kCuErrorShape, "x must have n (n + 1) / 2 elements");
  *pairs = cmx_temporary_on(d, count, 2, kCuInt32);
  CMX_TRY(cmx_prepare_host_access());  // so that no device allows this in a graph
  const cmx_sparse_task task = {.out = MAT(*pairs), .form = kCmxSparseListTriangle};
  return count > 0 ? cmx_execute(&task) : kCuOk;
}

static bool packs_on_host(CuMatrix m, CuVector x) {
  return m.device == kCuHost && x.dim == m.rows * (m.rows + 1) / 2;
}

// Copies the rows of a lower triangle to or from a contiguous vector of the same type.
static CuStatus copy_triangle_on_host(CuMatrix m, CuVector packed, bool packs) {
  CMX_TRY(cmx_prepare_host_access());
  const int64_t size = cmx_dtype_size(m.dtype);
  char *next = packed.data;
  for (int64_t row = 0; row < m.rows; next += ++row * size) {
    char *full = (char *)m.data + row * m.stride * size;
    memcpy(packs ? next : full, packs ? full : next, (size_t)((row + 1) * size));
  }
  return kCuOk;
}

static CuStatus unpack(CuMatrix s, CuVector x) {
  if (packs_on_host(s, x))
    return mirrored(s, copy_triangle_on_host(s, cmx_vector_copy_of(x), false));
  CuMatrix pairs;
  CMX_TRY(list_triangle(s.rows, x.dim, s.device, &pairs));
  const CuVector values = cmx_vector_copy_of(x);
  return mirrored(s, cmx_set_elements(s, -0.0, pairs, values));  // adding to -0 keeps a zero's sign
}

CuStatus CuSpMatrix_CopyFromVec(CuSpMatrix s, CuVector x) {
  return CMX_COMPOSE(unpack(s.full, x), OUT(SQUARE(s), "nn"), AS(kCmxCopied, VEC(x), "k"));
}

static CuStatus pack(CuVector x, CuMatrix m) {
  const CuVector values = cmx_temporary_vector(x.dim);
  if (packs_on_host(m, x)) {
    CMX_TRY(copy_triangle_on_host(m, values, true));
  } else {
    CuMatrix pairs;
    CMX_TRY(list_triangle(m.rows, x.dim, m.device, &pairs));
    CMX_TRY(CuMatrix_Lookup(values, m, pairs));
  }
  return CuVector_CopyFromVec(x, values);
}

CuStatus CuVector_CopyFromPacked(CuVector x, CuMatrix m) {
  return CMX_COMPOSE(pack(x, m), IN(MAT(m), "nn"), AS(kCmxWritten | kCmxCopied, VEC(x), "k"));
}

// ---- Elements ----

CuStatus CuSpMatrix_SetZero(CuSpMatrix s) {
  return CMX_COMPOSE(CuMatrix_SetZero(s.full), OUT(SQUARE(s), "nn"));
}
CuStatus CuSpMatrix_SetUnit(CuSpMatrix s) {
  return CMX_COMPOSE(CuMatrix_SetUnit(s.full), OUT(SQUARE(s), "nn"));
}

CuStatus CuSpMatrix_SetRandn(CuSpMatrix s) {
  return CMX_COMPOSE(mirrored(s.full, CuMatrix_SetRandn(s.full)), OUT(SQUARE(s), "nn"));
}

CuStatus CuTpMatrix_SetRandn(CuTpMatrix l) {
  return CMX_COMPOSE(cut_to_lower(l.full, CuMatrix_SetRandn(l.full)), OUT(SQUARE(l), "nn"));
}

CuStatus CuSpMatrix_Scale(CuSpMatrix s, double alpha) {
  return CMX_COMPOSE(CuMatrix_Scale(s.full, alpha), OUT(SQUARE(s), "nn"));
}

CuStatus CuSpMatrix_AddToDiag(CuSpMatrix s, double alpha) {
  return CMX_COMPOSE(CuMatrix_AddToDiag(s.full, alpha), OUT(SQUARE(s), "nn"));
}

CuStatus CuSpMatrix_AddDiagVec(CuSpMatrix s, double alpha, CuVector x) {
  return CMX_COMPOSE(CuVector_AddVec(CuMatrix_Diag(s.full), alpha, x, 1), OUT(SQUARE(s), "nn"),
                     AS(kCmxAnyPrecision, VEC(x), "n"));
}

CuStatus CuSpMatrix_AddSp(CuSpMatrix s, double alpha, CuSpMatrix t) {
  return CMX_COMPOSE(CuMatrix_AddMat(s.full, alpha, t.full, kCuNoTrans), OUT(SQUARE(s), "nn"),
                     AS(kCmxMayBeOutput, SQUARE(t), "nn"));
}

// ---- Products. The two triangles can round differently, so the lower one is mirrored. ----

CuStatus CuSpMatrix_AddVec2(CuSpMatrix s, double alpha, CuVector x) {
  return CMX_COMPOSE((x = x.dtype == s.full.dtype ? x : cmx_vector_copy_of(x),
                      mirrored(s.full, CuMatrix_AddVecVec(s.full, alpha, x, x))),
                     OUT(SQUARE(s), "nn"), AS(kCmxAnyPrecision, VEC(x), "n"));
}

CuStatus CuSpMatrix_AddMat2(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, double beta) {
  const cmx_view op_a = MAT_OP(a, ta);
  cmx_gemm_task product = cmx_product_of(SQUARE(s), alpha, op_a, cmx_view_transposed(op_a), beta,
                                         cmx_full_precision_mode(a.dtype));
  product.symmetric = true;
  return CMX_COMPOSE(mirrored(s.full, cmx_execute(&product)), OUT(SQUARE(s), "nn"), IN(op_a, "nk"));
}

static CuStatus add_weighted(CuMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                             double beta) {
  const CuMatrix weighted = cmx_temporary(s.rows, x.dim);
  CMX_TRY(CuMatrix_AddMatDiagVec(weighted, 1, a, ta, x, 0));
  return mirrored(s, cmx_multiply(s, alpha, weighted, kCuNoTrans, a, cmx_flip_transpose(ta), beta));
}

CuStatus CuSpMatrix_AddMat2Vec(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                               double beta) {
  return CMX_COMPOSE(add_weighted(s.full, alpha, a, ta, x, beta), OUT(SQUARE(s), "nn"),
                     IN(MAT_OP(a, ta), "nk"), IN(VEC(x), "k"));
}

static CuStatus add_transformed(CuMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuMatrix t,
                                double beta) {
  const CuMatrix left = cmx_temporary(s.rows, t.rows);
  CMX_TRY(cmx_multiply(left, 1, a, ta, t, kCuNoTrans, 0));
  return mirrored(s, cmx_multiply(s, alpha, left, kCuNoTrans, a, cmx_flip_transpose(ta), beta));
}

CuStatus CuSpMatrix_AddMat2Sp(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuSpMatrix t,
                              double beta) {
  return CMX_COMPOSE(add_transformed(s.full, alpha, a, ta, t.full, beta), OUT(SQUARE(s), "nn"),
                     IN(MAT_OP(a, ta), "nk"), AS(kCmxMayBeOutput, SQUARE(t), "kk"));
}

CuStatus CuMatrix_AddMatSp(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuSpMatrix s,
                           double beta) {
  return CMX_COMPOSE(CuMatrix_AddMatMat(m, alpha, a, ta, s.full, kCuNoTrans, beta),
                     OUT(MAT(m), "rn"), IN(MAT_OP(a, ta), "rn"), IN(SQUARE(s), "nn"));
}

CuStatus CuMatrix_AddSpMat(CuMatrix m, double alpha, CuSpMatrix s, CuMatrix b, CuTranspose tb,
                           double beta) {
  return CMX_COMPOSE(CuMatrix_AddMatMat(m, alpha, s.full, kCuNoTrans, b, tb, beta),
                     OUT(MAT(m), "nc"), IN(SQUARE(s), "nn"), IN(MAT_OP(b, tb), "nc"));
}

CuStatus CuMatrix_AddMatTp(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuTpMatrix l,
                           CuTranspose tl, double beta) {
  return CMX_COMPOSE(CuMatrix_AddMatMat(m, alpha, a, ta, l.full, tl, beta), OUT(MAT(m), "rn"),
                     IN(MAT_OP(a, ta), "rn"), IN(SQUARE_OP(l, tl), "nn"));
}

CuStatus CuVector_AddSpVec(CuVector v, double alpha, CuSpMatrix s, CuVector x, double beta) {
  return CMX_COMPOSE(CuVector_AddMatVec(v, alpha, s.full, kCuNoTrans, x, beta), OUT(VEC(v), "n"),
                     IN(SQUARE(s), "nn"), IN(VEC(x), "n"));
}

CuStatus CuVector_AddTpVec(CuVector v, double alpha, CuTpMatrix l, CuTranspose tl, CuVector x,
                           double beta) {
  return CMX_COMPOSE(
      CuVector_AddMatVec(v, alpha, l.full, tl, x.data == v.data ? cmx_vector_copy_of(x) : x, beta),
      OUT(VEC(v), "n"), IN(SQUARE_OP(l, tl), "nn"), AS(kCmxMayBeOutput, VEC(x), "n"));
}

CuStatus CuVector_MulTp(CuVector v, CuTpMatrix l, CuTranspose tl) {
  return CMX_COMPOSE(CuVector_AddTpVec(v, 1, l, tl, v, 0), OUT(VEC(v), "n"),
                     IN(SQUARE_OP(l, tl), "nn"));
}

// ---- Reductions ----

CuStatus CuVector_VecSpVec(CuVector x, CuSpMatrix s, CuVector y, double *result) {
  return CMX_COMPOSE(CuVector_VecMatVec(x, s.full, y, result), IN(VEC(x), "n"), IN(SQUARE(s), "nn"),
                     IN(VEC(y), "n"), RESULT(number, result));
}

CuStatus CuSpMatrix_Trace(CuSpMatrix s, double *trace) {
  return CMX_COMPOSE(CuMatrix_Trace(s.full, trace), IN(SQUARE(s), "nn"), RESULT(number, trace));
}

static CuStatus trace_of_product(CuMatrix s, CuMatrix t, double *trace) {
  cmx_set_temporary_type(kCuDouble);
  if (s.dtype != t.dtype && s.dtype == kCuFloat) s = cmx_copy_of(s, kCuNoTrans);
  if (s.dtype != t.dtype) t = cmx_copy_of(t, kCuNoTrans);
  return CuMatrix_TraceMatMat(s, t, kCuTrans, trace);
}

CuStatus CuSpMatrix_TraceSpSp(CuSpMatrix s, CuSpMatrix t, double *trace) {
  return CMX_COMPOSE(trace_of_product(s.full, t.full, trace), IN(SQUARE(s), "nn"),
                     AS(kCmxAnyPrecision, SQUARE(t), "nn"), RESULT(number, trace));
}

static CuStatus lower_sum_of_products(CuMatrix s, CuMatrix t, double *sum) {
  double whole = 0, diagonal = 0;
  CMX_TRY(CuMatrix_TraceMatMat(s, t, kCuTrans, &whole));
  CMX_TRY(CuVector_VecVec(CuMatrix_Diag(s), CuMatrix_Diag(t), &diagonal));
  *sum = whole / 2 + diagonal / 2;
  return kCuOk;
}

CuStatus CuSpMatrix_TraceSpSpLower(CuSpMatrix s, CuSpMatrix t, double *sum) {
  return CMX_COMPOSE(lower_sum_of_products(s.full, t.full, sum), IN(SQUARE(s), "nn"),
                     IN(SQUARE(t), "nn"), RESULT(number, sum));
}

static CuStatus largest_stored(CuMatrix l, double *largest) {
  const CuMatrix both = cmx_copy_of(l, kCuNoTrans);
  CMX_TRY(CuMatrix_CopyLowerToUpper(both));
  return CuMatrix_Max(both, largest);
}

CuStatus CuTpMatrix_Max(CuTpMatrix l, double *largest) {
  return CMX_COMPOSE(largest_stored(l.full, largest), IN(SQUARE(l), "nn"), RESULT(number, largest));
}

static CuStatus near_either_way(CuMatrix s, CuMatrix t, double tolerance, bool *equal) {
  CMX_TRY(CuMatrix_ApproxEqual(s, t, tolerance, equal));
  return *equal ? kCuOk : CuMatrix_ApproxEqual(t, s, tolerance, equal);
}

CuStatus CuSpMatrix_ApproxEqual(CuSpMatrix s, CuSpMatrix t, double tolerance, bool *equal) {
  return CMX_COMPOSE(near_either_way(s.full, t.full, tolerance, equal), IN(SQUARE(s), "nn"),
                     IN(SQUARE(t), "nn"), RESULT(flag, equal));
}
