// The case table's elementwise arithmetic, clamping, powers and broadcasts.
#pragma once

#include "tests/cases/rows.h"

static const char *const kPowers[] = {"p=1.5", "p=2", "p=0.5", "p=-0.5",
                                      "p=-1",  "p=1", "p=3",   NULL};
static const char *const kSigns[] = {"abs", "signed", NULL};

static inline long double away_from_zero(long double x, long double epsilon) {
  return isnan(x) || fabsl(x) >= epsilon ? x : x < 0 ? -epsilon : epsilon;
}

static inline long double step_of(long double x) { return isnan(x) ? x : x > 0; }
static inline long double exp_special(long double x) { return x < 0 ? expl(x) : 1 + x; }

static inline long double power_of_abs(long double x, bool with_sign) {
  return (with_sign && x < 0 ? -1 : 1) * powl(fabsl(x), 0.75);
}

// Operand 0 is the clipped elements, and the one after the inputs their count.
REFERENCE(clip, int from, int sign, int limits) {
#define LIMIT(i) (limits > 0 ? EL(limits, i) : 0.5L)
  if (x->operand == 0) return sign * larger(sign * IN(from), sign * LIMIT(ROW));
  return SUM(i, 0, V(0).dim, sign * EL(from, i) < sign * LIMIT(i));
#undef LIMIT
}

REFERENCE(plus_minus) {
  const long double product = ALPHA * EL(2, ROW) * EL(3, COL);
  return TERM(OLD) + TERM(larger(x->operand == 0 ? product : -product, 0));
}

REFERENCE(sum_of_tiles) {
  const int64_t rows = M(0).rows, cols = M(0).cols;
  return TERM(OLD) + SUM(t, 0, 6, ALPHA * OP(1, t / 2 * rows + ROW, t % 2 * cols + COL));
}

// clang-format off
#define ELEMENTWISE_ROWS(X)                                                                        \
  X(Add, "+N", NULL, 1, 1, OLD + ALPHA, CuVector_Add(V(0), ALPHA))                                 \
  X(IntegerAdd, "+N:int", NULL, 0, 1, wrapped(OLD - 2000000000), CuVector_Add(V(0), -2000000000))  \
  X(MatrixAdd, "+RxC", NULL, 1, 1, OLD + ALPHA, CuMatrix_Add(M(0), ALPHA))                         \
  X(AddToDiag, "+RxC*0", NULL, 1, 0, OLD + (ROW == COL) * ALPHA, CuMatrix_AddToDiag(M(0), ALPHA))  \
  X(Scale, "+N", NULL, 1, 1, ALPHA * OLD, CuVector_Scale(V(0), ALPHA))                             \
  X(MatrixScale, "+RxC", NULL, 1, 1, ALPHA * OLD, CuMatrix_Scale(M(0), ALPHA))                     \
  X(AddVec, "~N N:other", kPrecisions, 2, 3, TERM(ALPHA * IN(1)) + KEPT,                           \
    CuVector_AddVec(V(0), ALPHA, V(1), BETA))                                                      \
  X(AddMat, "+RxC RxC'", kTransposes, 1, 2, TERM(ALPHA * OP(1, ROW, COL)) + OLD,                   \
    CuMatrix_AddMat(M(0), ALPHA, M(1), VARIANT))                                                   \
  X(AddVec2, "+N N:other", kPrecisions, 2, 3, TERM(ALPHA * IN(1) * IN(1)) + OLD,                   \
    CuVector_AddVec2(V(0), ALPHA, V(1)))                                                           \
  X(AddVecVec, "~N &N &N", NULL, 2, 4, TERM(ALPHA * IN(1) * IN(2)) + KEPT,                         \
    CuVector_AddVecVec(V(0), ALPHA, V(1), V(2), BETA))                                             \
  X(AddMatMatElements, "~RxC &RxC &RxC", NULL, 2, 4, TERM(ALPHA * IN(1) * IN(2)) + KEPT,           \
    CuMatrix_AddMatMatElements(M(0), ALPHA, M(1), M(2), BETA))                                     \
  X(AddVecDivVec, "~N &N &N", NULL, 2, 4, TERM(ALPHA * IN(1) / IN(2)) + KEPT,                      \
    CuVector_AddVecDivVec(V(0), ALPHA, V(1), V(2), BETA))                                          \
  X(SetMatMatDivMat, ">RxC &RxC &RxC &RxC:ties", NULL, 2, 2,                                       \
    IN(3) == 0 ? IN(1) : IN(1) * IN(2) / IN(3), CuMatrix_SetMatMatDivMat(M(0), M(1), M(2), M(3)))  \
  X(MulElements, "+N N:other", kPrecisions, 1, 1, OLD * IN(1), CuVector_MulElements(V(0), V(1)))   \
  X(MatrixMulElements, "+RxC &RxC", NULL, 1, 1, OLD * IN(1), CuMatrix_MulElements(M(0), M(1)))     \
  X(DivElements, "+N N:other", kPrecisions, 1, 1, OLD / IN(1), CuVector_DivElements(V(0), V(1)))   \
  X(MatrixDivElements, "+RxC &RxC", NULL, 1, 1, OLD / IN(1), CuMatrix_DivElements(M(0), M(1)))     \
  X(InvertElements, "+N", NULL, 1, 1, 1 / OLD, CuVector_InvertElements(V(0)))                      \
  X(MatrixInvertElements, "+RxC", NULL, 1, 1, 1 / OLD, CuMatrix_InvertElements(M(0)))              \
  X(ScaleBy, "+N 1:other", kPrecisions, 1, 1, OLD * EL(1, 0), CuVector_ScaleBy(V(0), V(1)))        \
  X(MatrixScaleBy, "+RxC 1:other", kPrecisions, 1, 1, OLD * EL(1, 0),                              \
    CuMatrix_ScaleBy(M(0), V(1)))                                                                  \
  X(AddVecScaledBy, "+N 1:other &N", kPrecisions, 2, 3, OLD + TERM(ALPHA * EL(1, 0) * IN(2)),      \
    CuVector_AddVecScaledBy(V(0), ALPHA, V(1), V(2)))                                              \
  X(AddMatScaledBy, "+RxC 1:other &RxC", kPrecisions, 2, 3, OLD + TERM(ALPHA * EL(1, 0) * IN(2)),  \
    CuMatrix_AddMatScaledBy(M(0), ALPHA, V(1), M(2)))                                              \
  X(Floor, ">N &N", NULL, 0, 1, larger(IN(1), 0.25), CuVector_Floor(V(0), V(1), 0.25))             \
  X(MatrixFloor, ">RxC &RxC", NULL, 0, 1, larger(IN(1), 0), CuMatrix_Floor(M(0), M(1), 0))         \
  X(ApplyFloor, "+N", NULL, 0, 1, larger(OLD, 0.25), CuVector_ApplyFloor(V(0), 0.25))              \
  X(MatrixApplyFloor, "+RxC", NULL, 0, 1, larger(OLD, 0), CuMatrix_ApplyFloor(M(0), 0))            \
  X(Ceiling, ">N &N", NULL, 0, 1, smaller(IN(1), 0.25), CuVector_Ceiling(V(0), V(1), 0.25))        \
  X(MatrixCeiling, ">RxC &RxC", NULL, 0, 1, smaller(IN(1), 0.25),                                  \
    CuMatrix_Ceiling(M(0), M(1), 0.25))                                                            \
  X(ApplyCeiling, "+N", NULL, 0, 1, smaller(OLD, 0.25), CuVector_ApplyCeiling(V(0), 0.25))         \
  X(MatrixApplyCeiling, "+RxC", NULL, 0, 1, smaller(OLD, 0.25), CuMatrix_ApplyCeiling(M(0), 0.25)) \
  X(FloorWithCount, ">N &N:ties =count", NULL, 0, 2, clip(x, c, 1, 1, 0),                          \
    CuVector_FloorWithCount(V(0), V(1), 0.5, &c->whole))                                           \
  X(CeilingWithCount, ">N &N:ties =count", NULL, 0, 2, clip(x, c, 1, -1, 0),                       \
    CuVector_CeilingWithCount(V(0), V(1), 0.5, &c->whole))                                         \
  X(ApplyFloorVec, "+N:ties &N:ties =count", NULL, 0, 2, clip(x, c, 0, 1, 1),                      \
    CuVector_ApplyFloorVec(V(0), V(1), &c->whole))                                                 \
  X(MaxElements, "+RxC &RxC", NULL, 0, 1, larger(OLD, IN(1)), CuMatrix_MaxElements(M(0), M(1)))    \
  X(MinElements, "+RxC &RxC", NULL, 0, 1, smaller(OLD, IN(1)), CuMatrix_MinElements(M(0), M(1)))   \
  X(EnsureNonzero, ">N &N:ties", NULL, 0, 1, away_from_zero(IN(1), 0.75),                          \
    CuVector_EnsureNonzero(V(0), V(1), 0.75))                                                      \
  X(MatrixEnsureNonzero, ">RxC &RxC", NULL, 0, 1, away_from_zero(IN(1), 0.25),                     \
    CuMatrix_EnsureNonzero(M(0), M(1), 0.25))                                                      \
  X(Heaviside, ">RxC &RxC:ties", NULL, 0, 1, step_of(IN(1)), CuMatrix_Heaviside(M(0), M(1)))       \
  X(ApplyHeaviside, "+RxC", NULL, 0, 1, step_of(OLD), CuMatrix_ApplyHeaviside(M(0)))               \
  X(ReplaceValue, "+N:ties", NULL, 0, 1, OLD == 0 ? 7 : OLD, CuVector_ReplaceValue(V(0), 0, 7))    \
  X(EqualElementMask, ">RxC &RxC:ties &RxC:ties", NULL, 0, 1, IN(1) == IN(2),                      \
    CuMatrix_EqualElementMask(M(0), M(1), M(2)))                                                   \
  X(Exp, ">RxC &RxC", NULL, 2, 1, expl(IN(1)), CuMatrix_Exp(M(0), M(1)))                           \
  X(ApplyExp, "+N", NULL, 2, 1, expl(OLD), CuVector_ApplyExp(V(0)))                                \
  X(MatrixApplyExp, "+RxC", NULL, 2, 1, expl(OLD), CuMatrix_ApplyExp(M(0)))                        \
  X(ExpLimited, ">RxC &RxC", NULL, 2, 3, expl(smaller(larger(IN(1), -0.5), 0.75)),                 \
    CuMatrix_ExpLimited(M(0), M(1), -0.5, 0.75))                                                   \
  X(ApplyExpLimited, "+RxC", NULL, 2, 3, expl(smaller(larger(OLD, -0.5), 0.75)),                   \
    CuMatrix_ApplyExpLimited(M(0), -0.5, 0.75))                                                    \
  X(ExpSpecial, ">RxC &RxC", NULL, 2, 2, exp_special(IN(1)), CuMatrix_ExpSpecial(M(0), M(1)))      \
  X(ApplyExpSpecial, "+RxC", NULL, 2, 2, exp_special(OLD), CuMatrix_ApplyExpSpecial(M(0)))         \
  X(Log, ">RxC &RxC:positive", NULL, 2, 1, logl(IN(1)), CuMatrix_Log(M(0), M(1)))                  \
  X(ApplyLog, "+N:positive", NULL, 2, 1, logl(OLD), CuVector_ApplyLog(V(0)))                       \
  X(MatrixApplyLog, "+RxC:positive", NULL, 2, 1, logl(OLD), CuMatrix_ApplyLog(M(0)))               \
  X(Pow, ">N &N:positive", NULL, 4, 1, powl(IN(1), 1.5), CuVector_Pow(V(0), V(1), 1.5))            \
  X(MatrixPow, ">RxC &RxC:positive", kPowers, 4, 1, powl(IN(1), PARAMETER),                        \
    CuMatrix_Pow(M(0), M(1), PARAMETER))                                                           \
  X(ApplyPow, "+N", NULL, 4, 1, OLD * OLD, CuVector_ApplyPow(V(0), 2))                             \
  X(MatrixApplyPow, "+RxC", NULL, 4, 1, powl(OLD, 3), CuMatrix_ApplyPow(M(0), 3))                  \
  X(PowAbs, ">RxC &RxC", kSigns, 4, 1, power_of_abs(IN(1), VARIANT),                               \
    CuMatrix_PowAbs(M(0), M(1), 0.75, VARIANT))                                                    \
  X(ApplyPowAbs, "+RxC", NULL, 4, 1, power_of_abs(OLD, true),                                      \
    CuMatrix_ApplyPowAbs(M(0), 0.75, true))                                                        \
  X(AddVecToRows, "~RxC C:other", kPrecisions, 2, 3, TERM(ALPHA * EL(1, COL)) + KEPT,              \
    CuMatrix_AddVecToRows(M(0), ALPHA, V(1), BETA))                                                \
  X(AddVecToCols, "~RxC R:other", kPrecisions, 2, 3, TERM(ALPHA * EL(1, ROW)) + KEPT,              \
    CuMatrix_AddVecToCols(M(0), ALPHA, V(1), BETA))                                                \
  X(MulColsVec, "+RxC C", NULL, 1, 1, OLD * EL(1, COL), CuMatrix_MulColsVec(M(0), V(1)))           \
  X(MulRowsVec, "+RxC R", NULL, 1, 1, OLD * EL(1, ROW), CuMatrix_MulRowsVec(M(0), V(1)))           \
  X(DivRowsVec, "+RxC R", NULL, 2, 1, OLD / EL(1, ROW), CuMatrix_DivRowsVec(M(0), V(1)))           \
  X(MulRowsGroupMat, "+RxW RxJ", NULL, 1, 1, OLD * AT(1, ROW, COL / GROUP),                        \
    CuMatrix_MulRowsGroupMat(M(0), M(1)))                                                          \
  X(AddDiagVecMat, "~RxC R RxC'", kTransposes, 2, 4,                                               \
    TERM(ALPHA * EL(1, ROW) * OP(2, ROW, COL)) + KEPT,                                             \
    CuMatrix_AddDiagVecMat(M(0), ALPHA, V(1), M(2), VARIANT, BETA))                                \
  X(AddMatDiagVec, "~RxC RxC' C", kTransposes, 2, 4,                                               \
    TERM(ALPHA * OP(1, ROW, COL) * EL(2, COL)) + KEPT,                                             \
    CuMatrix_AddMatDiagVec(M(0), ALPHA, M(1), VARIANT, V(2), BETA))                                \
  X(AddOuterProductPlusMinus, "+RxC +RxC R C", NULL, 2, 4, plus_minus(x, c),                       \
    CuMatrix_AddOuterProductPlusMinus(M(0), M(1), ALPHA, V(2), V(3)))                              \
  X(AddMatBlocks, "+UxV 3Ux2V'", kTransposes, 4, 3, sum_of_tiles(x, c),                            \
    CuMatrix_AddMatBlocks(M(0), ALPHA, M(1), VARIANT))                                             \
  X(RepeatBlocks, "+2Ux2V UxV'", kTransposes, 1, 2,                                                \
    OLD + TERM(ALPHA * OP(1, ROW % (M(0).rows / 2), COL % (M(0).cols / 2))),                       \
    CuMatrix_AddMatBlocks(M(0), ALPHA, M(1), VARIANT))
// clang-format on
