// The case table's reductions, top-k selections, and products other than a plain GEMM.
#pragma once

#include "tests/cases/rows.h"

REFERENCE(extreme, int k, int sign) {
  long double found = -INFINITY;
  for (int64_t i = 0; i < COUNT_OF(k); i++) found = larger(found, sign * FLAT(k, i));
  return sign * found;
}

#define NORM(k, p) norm(x, c, k, 0, COUNT_OF(k), p)

static inline bool ranks_before(long double a, int64_t i, long double b, int64_t j) {
  if (isnan(a) || isnan(b)) return isnan(a) && (!isnan(b) || i < j);
  return a > b || (a == b && i < j);
}

// Among the `count` elements from `first` on, the index of the one that has `before` others ranked
// ahead of it.
REFERENCE(ranked, int k, int64_t first, int64_t count, int sign, int64_t before) {
  int64_t last = -1;
  for (int64_t n = 0; n <= before; n++) {
    int64_t best = -1;
    for (int64_t i = 0; i < count; i++) {
#define BEFORE(i, j) ranks_before(sign *FLAT(k, first + (i)), i, sign *FLAT(k, first + (j)), j)
      if ((last < 0 || BEFORE(last, i)) && (best < 0 || BEFORE(i, best))) best = i;
#undef BEFORE
    }
    last = best;
  }
  return last;
}

REFERENCE(extreme_with_index, int sign) {
  if (V(0).dim == 0) return x->operand == 1 ? NAN : -1;
  return x->operand == 1 ? extreme(x, c, 0, sign) : ranked(x, c, 0, 0, V(0).dim, sign, 0);
}

REFERENCE(top_k) {
  const long double col = ranked(x, c, 2, ROW * M(2).cols, M(2).cols, 1, COL);
  return x->operand == 0 ? AT(2, ROW, (int64_t)col) : col;
}

// The library computes these in double, so a float result has only its final rounding.
REFERENCE(mean_or_variance) {
  const long double n = M(2).rows, mean = SUM(i, 0, M(2).rows, AT(2, i, ROW)) / n;
  x->magnitude /= n;
  if (x->operand == 0) return mean;
  x->magnitude = 0;
  const long double variance = SUM(i, 0, M(2).rows, powl(AT(2, i, ROW) - mean, 2)) / n;
  x->magnitude = n > 0 ? variance + powl(AT(2, 0, ROW) - mean, 2) : 0;
  return variance;
}

// The rows' tolerances are chosen so that random operands give both true and false.
REFERENCE(is_near, double tolerance) {
  const long double distance = sqrtl(SUM(i, 0, COUNT_OF(0), powl(FLAT(0, i) - FLAT(1, i), 2)));
  return isfinite(distance) && distance <= tolerance * NORM(0, 2);
}

REFERENCE(is_unit, double tolerance) {
  return SUM(r, 0, M(0).rows,
             SUM(k, 0, M(0).cols, (AT(0, r, k) - (r == k)) * (AT(0, r, k) - (r == k)))) <=
         tolerance * M(0).rows;
}

REFERENCE(is_diagonal, double cutoff) {
  const long double on =
      SUM(i, 0, M(0).rows < M(0).cols ? M(0).rows : M(0).cols, fabsl(AT(0, i, i)));
  const long double off =
      SUM(r, 0, M(0).rows, SUM(k, 0, M(0).cols, r == k ? 0 : fabsl(AT(0, r, k))));
  return isfinite(off) && off <= cutoff * on;
}

REFERENCE(is_symmetric, double cutoff) {
  const long double odd = SUM(r, 0, M(0).rows, SUM(k, 0, r + 1, fabsl(AT(0, r, k) - AT(0, k, r))));
  const long double even = SUM(r, 0, M(0).rows, SUM(k, 0, r + 1, fabsl(AT(0, r, k) + AT(0, k, r))));
  return isfinite(odd) && odd <= cutoff * even;
}

// The upper triangle is unspecified, so the call makes it the mirror of the lower.
static inline CuStatus sym_add_mat2(const call *c) {
  const CuStatus status = CuMatrix_SymAddMat2(M(0), ALPHA, M(1), VARIANT, BETA);
  return status != kCuOk ? status : CuMatrix_CopyLowerToUpper(M(0));
}

REFERENCE(symmetric_product) {
  const int64_t row = ROW > COL ? ROW : COL, col = ROW + COL - row;
  return SUM(k, 0, c->p.sizes[1], ALPHA * OP(1, row, k) * OP(1, col, k)) +
         (BETA == 0 ? 0 : TERM(BETA * AT(0, row, col)));
}

// The two halves of the rows of operands 0 and 1, each times operand 2.
static inline CuStatus multiply_halves(const call *c, bool listed) {
  const int64_t half = c->p.sizes[0] / 2;
  const CuBlocks out = {M(0), half, M(0).cols, half, 0}, a = {M(1), half, M(1).cols, half, 0};
  if (!listed)
    return CuMatrix_AddMatMatStrided(out, ALPHA, a, kCuNoTrans,
                                     (CuBlocks){M(2), M(2).rows, M(2).cols, 0, 0}, kCuNoTrans, BETA,
                                     2);
  const CuMatrix outs[] = {CuMatrix_RowRange(M(0), 0, half), CuMatrix_RowRange(M(0), half, half)};
  const CuMatrix as[] = {CuMatrix_RowRange(M(1), 0, half), CuMatrix_RowRange(M(1), half, half)};
  return CuMatrix_AddMatMatBatched(outs, ALPHA, as, kCuNoTrans, (CuMatrix[]){M(2), M(2)},
                                   kCuNoTrans, BETA, 2);
}

#define PRODUCT SUM(k, 0, M(1).cols, ALPHA *AT(1, ROW, k) * AT(2, k, COL)) + KEPT

// clang-format off
#define REDUCE_ROWS(X)                                                                             \
  X(SumLog, "N:positive =x", NULL, 8, 2, SUM(i, 0, V(0).dim, log((double)EL(0, i))),               \
    CuVector_SumLog(V(0), &c->scalar))                                                             \
  X(Trace, "SxS*0 =x", NULL, 8, 0, SUM(i, 0, M(0).rows, AT(0, i, i)),                              \
    CuMatrix_Trace(M(0), &c->scalar))                                                              \
  X(Max, "N =x", NULL, 0, 1, extreme(x, c, 0, 1), CuVector_Max(V(0), &c->scalar))                  \
  X(Min, "N =x", NULL, 0, 1, extreme(x, c, 0, -1), CuVector_Min(V(0), &c->scalar))                 \
  X(MatrixMax, "RxC =x", NULL, 0, 1, extreme(x, c, 0, 1), CuMatrix_Max(M(0), &c->scalar))          \
  X(MatrixMin, "RxC =x", NULL, 0, 1, extreme(x, c, 0, -1), CuMatrix_Min(M(0), &c->scalar))         \
  X(IntegerMax, "N:int =x:int", NULL, 0, 1, extreme(x, c, 0, 1), CuVector_Max(V(0), &c->scalar))   \
  X(IntegerMin, "N:int =x:int", NULL, 0, 1, extreme(x, c, 0, -1), CuVector_Min(V(0), &c->scalar))  \
  X(MaxInto, ">1 N", NULL, 0, 1, extreme(x, c, 1, 1), CuVector_MaxInto(V(0), V(1)))                \
  X(MinInto, ">1 N", NULL, 0, 1, extreme(x, c, 1, -1), CuVector_MinInto(V(0), V(1)))               \
  X(Norm, "N =x", kNorms, 8, 2, NORM(0, PARAMETER), CuVector_Norm(V(0), PARAMETER, &c->scalar))    \
  X(NormInto, ">1 N", NULL, 8, 2, NORM(1, 2), CuVector_NormInto(V(0), V(1), 2))                    \
  X(FrobeniusNorm, "RxC =x", NULL, 8, 2, NORM(0, 2), CuMatrix_FrobeniusNorm(M(0), &c->scalar))     \
  X(FrobeniusNormInto, ">1 RxC", NULL, 8, 2, NORM(1, 2), CuMatrix_FrobeniusNormInto(V(0), M(1)))   \
  X(IsZero, "N =flag", NULL, 0, 1, NORM(0, INFINITY) <= 0.96875,                                   \
    CuVector_IsZero(V(0), 0.96875, &c->flag))                                                      \
  X(MatrixIsZero, "RxC =flag", NULL, 0, 1, NORM(0, INFINITY) <= 0.96875,                           \
    CuMatrix_IsZero(M(0), 0.96875, &c->flag))                                                      \
  X(ApproxEqual, "N N =flag", NULL, 0, 5, is_near(x, c, 1.375),                                    \
    CuVector_ApproxEqual(V(0), V(1), 1.375, &c->flag))                                             \
  X(MatrixApproxEqual, "RxC RxC =flag", NULL, 0, 5, is_near(x, c, 1.375),                          \
    CuMatrix_ApproxEqual(M(0), M(1), 1.375, &c->flag))                                             \
  X(IsUnit, "RxC =flag", NULL, 0, 3, is_unit(x, c, 2), CuMatrix_IsUnit(M(0), 2, &c->flag))         \
  X(IsDiagonal, "RxC =flag", NULL, 0, 1, is_diagonal(x, c, 20),                                    \
    CuMatrix_IsDiagonal(M(0), 20, &c->flag))                                                       \
  X(IsSymmetric, "SxS =flag #any-shape", NULL, 0, 2, is_symmetric(x, c, 0.875),                    \
    CuMatrix_IsSymmetric(M(0), 0.875, &c->flag))                                                   \
  X(AddRowSumMat, "~C RxC", NULL, 8, 1, SUM(i, 0, M(1).rows, ALPHA * AT(1, i, ROW)) + KEPT,        \
    CuVector_AddRowSumMat(V(0), ALPHA, M(1), BETA))                                                \
  X(AddColSumMat, "~R RxC", NULL, 8, 1, SUM(i, 0, M(1).cols, ALPHA * AT(1, ROW, i)) + KEPT,        \
    CuVector_AddColSumMat(V(0), ALPHA, M(1), BETA))                                                \
  X(MeanAndVariancePerCol, ">C >C RxC #nan-or-inf", NULL, 8, 4, mean_or_variance(x, c),            \
    CuVector_MeanAndVariancePerCol(V(0), V(1), M(2)))                                              \
  X(MaxWithIndex, "N:ties =x =count", NULL, 0, 1, extreme_with_index(x, c, 1),                     \
    UNLESS_EMPTY(0, CuVector_MaxWithIndex(V(0), &c->scalar, &c->whole)))                           \
  X(MinWithIndex, "N:ties =x =count", NULL, 0, 1, extreme_with_index(x, c, -1),                    \
    UNLESS_EMPTY(0, CuVector_MinWithIndex(V(0), &c->scalar, &c->whole)))                           \
  X(FindRowMaxId, ">R:int RxC:ties", NULL, 0, 1,                                                   \
    ranked(x, c, 1, ROW * M(1).cols, M(1).cols, 1, 0), CuMatrix_FindRowMaxId(V(0), M(1)))          \
  X(TopKPerRow, ">RxK >RxK:int RxC:ties", NULL, 0, 1, top_k(x, c),                                 \
    CuMatrix_TopKPerRow(M(0), M(1), M(2)))                                                         \
  X(AddDiagMat2, "~R RxC'", kTransposes, 8, 2,                                                     \
    SUM(k, 0, c->p.sizes[1], ALPHA * OP(1, ROW, k) * OP(1, ROW, k)) + KEPT,                        \
    CuVector_AddDiagMat2(V(0), ALPHA, M(1), VARIANT, BETA))                                        \
  X(TraceMatMat, "RxC CxR' =x #no-16bit", kTransposes, 8, 2,                                       \
    SUM(i, 0, COUNT_OF(0), FLAT(0, i) * OP(1, i % M(0).cols, i / M(0).cols)),                      \
    CuMatrix_TraceMatMat(M(0), M(1), VARIANT, &c->scalar))                                         \
  X(AddMatVec, "~R RxC' C #no-16bit", kTransposes, 8, 2,                                           \
    SUM(k, 0, V(2).dim, ALPHA * OP(1, ROW, k) * EL(2, k)) + KEPT,                                  \
    CuVector_AddMatVec(V(0), ALPHA, M(1), VARIANT, V(2), BETA))                                    \
  X(MatrixAddVecVec, "+RxC R C #no-16bit", NULL, 2, 2,                                             \
    OLD + TERM(ALPHA * EL(1, ROW) * EL(2, COL)),                                                   \
    CuMatrix_AddVecVec(M(0), ALPHA, V(1), V(2)))                                                   \
  X(VecMatVec, "R RxC C =x #nan-or-inf #no-16bit", NULL, 8, 2,                                     \
    SUM(i, 0, COUNT_OF(1), EL(0, i / M(1).cols) * FLAT(1, i) * EL(2, i % M(1).cols)),              \
    CuVector_VecMatVec(V(0), M(1), V(2), &c->scalar))                                              \
  X(SymAddMat2, "~RxR RxC' #cubic #lower #no-16bit", kTransposes, 8, 1, symmetric_product(x, c),   \
    sym_add_mat2(c))                                                                               \
  X(AddMatMatMat, "~RxC RxC CxR RxC #cubic #nan-or-inf #no-16bit", NULL, 8, 4,                     \
    SUM(i, 0, COUNT_OF(2), ALPHA * AT(1, ROW, i / M(2).cols) * FLAT(2, i) * AT(3, i % M(2).cols,   \
      COL)) + KEPT,                                                                                \
    CuMatrix_AddMatMatMat(M(0), ALPHA, M(1), kCuNoTrans, M(2), kCuNoTrans, M(3), kCuNoTrans,       \
      BETA))                                                                                       \
  X(AddMatMatBatched, "~2UxC 2UxQ QxC #cubic #any-shape #no-16bit", NULL, 8, 2, PRODUCT,           \
    multiply_halves(c, true))                                                                      \
  X(AddMatMatStrided, "~2UxC 2UxQ QxC #cubic #any-shape #no-16bit", NULL, 8, 2, PRODUCT,           \
    multiply_halves(c, false))
// clang-format on
