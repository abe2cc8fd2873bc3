// The case table's operations on symmetric, triangular and sparse matrices.
#pragma once

#include "tests/cases/rows.h"

#define SP(k) ((CuSpMatrix){M(k)})
#define TP(k) ((CuTpMatrix){M(k)})
#define SIDE(k) (M(k).rows)
#define INNER_DIM(k) (VARIANT ? M(k).rows : M(k).cols)
#define HIGH (ROW > COL ? ROW : COL)
#define LOW (ROW > COL ? COL : ROW)

REFERENCE(symmetrised, int how) {
  if (how == kCuTakeMean) return TERM(IN(1) / 2) + TERM(AT(1, COL, ROW) / 2);
  return how == kCuTakeLower ? AT(1, HIGH, LOW) : AT(1, LOW, HIGH);
}

REFERENCE(packed_element) {
  int64_t row = (int64_t)sqrt(2.0 * (double)ROW);
  while (row * (row + 1) / 2 > ROW) row--;
  return AT(1, row, ROW - row * (row + 1) / 2);
}

REFERENCE(largest_in_triangle) {
  long double largest = -INFINITY;
  for (int64_t i = 0; i < COUNT_OF(0); i++) {
    if (i % SIDE(0) <= i / SIDE(0)) largest = larger(largest, FLAT(0, i));
  }
  return largest;
}

// A sparse operand's zeros are not stored, so they multiply nothing.
static inline long double times_entry(long double factor, long double entry) {
  return entry == 0 ? 0 : factor * entry;
}

static const char *const kTriangles[] = {"lower", "upper", "mean", NULL};

// clang-format off
#define PACKED_ROWS(X)                                                                             \
  X(CopyFromSp,       ">SxS SxS:sym #copy",           NULL,    0, 0, IN(1),                        \
    CuMatrix_CopyFromSp(M(0), SP(1)))                                                              \
  X(CopyFromTp,       ">SxS SxS:lower #copy",         kTransposes, 0, 0, OP(1, ROW, COL),          \
    CuMatrix_CopyFromTp(M(0), TP(1), VARIANT))                                                     \
  X(SpCopyFromSp,     ">SxS:sym &SxS:sym #copy",      NULL,    0, 0, IN(1),                        \
    CuSpMatrix_CopyFromSp(SP(0), SP(1)))                                                           \
  X(SpCopyFromMat,    ">SxS:sym &SxS #copy",       kTriangles, 1, 0, symmetrised(x, c, VARIANT),   \
    CuSpMatrix_CopyFromMat(SP(0), M(1), VARIANT))                                                  \
  X(TpCopyFromMat,    ">SxS:lower &SxS #copy",        kTransposes, 0, 0,                           \
    COL > ROW ? 0 : OP(1, ROW, COL), CuTpMatrix_CopyFromMat(TP(0), M(1), VARIANT))                 \
  X(SpCopyFromVec,    ">SxS:sym T #copy",             NULL,    0, 0,                               \
    EL(1, HIGH * (HIGH + 1) / 2 + LOW), CuSpMatrix_CopyFromVec(SP(0), V(1)))                       \
  X(CopyFromPacked,   ">T SxS:sym #copy",             NULL,    0, 0, packed_element(x, c),         \
    CuVector_CopyFromPacked(V(0), M(1)))                                                           \
  X(SpSetZero,        ">SxS:sym",                     NULL,    0, 0, 0, CuSpMatrix_SetZero(SP(0))) \
  X(SpSetUnit,        ">SxS:sym",                     NULL,    0, 0, ROW == COL,                   \
    CuSpMatrix_SetUnit(SP(0)))                                                                     \
  X(SpScale,          "+SxS:sym",                     NULL,    1, 1, ALPHA * OLD,                  \
    CuSpMatrix_Scale(SP(0), ALPHA))                                                                \
  X(SpAddToDiag,      "+SxS:sym*0",                   NULL,    1, 0, OLD + (ROW == COL) * ALPHA,   \
    CuSpMatrix_AddToDiag(SP(0), ALPHA))                                                            \
  X(SpAddDiagVec,     "+SxS:sym*0 S:other",       kPrecisions, 2, 0,                               \
    OLD + (ROW == COL ? TERM(ALPHA * EL(1, ROW)) : 0), CuSpMatrix_AddDiagVec(SP(0), ALPHA, V(1)))  \
  X(AddSp,            "+SxS:sym &SxS:sym",            NULL,    2, 2, OLD + TERM(ALPHA * IN(1)),    \
    CuSpMatrix_AddSp(SP(0), ALPHA, SP(1)))                                                         \
  X(SpAddVec2,        "+SxS:sym S:other",         kPrecisions, 3, 2,                               \
    OLD + TERM(ALPHA * EL(1, ROW) * EL(1, COL)), CuSpMatrix_AddVec2(SP(0), ALPHA, V(1)))           \
  X(AddMat2,          "~SxS:sym SxD' #cubic #nan-or-inf",   kTransposes, 8, 1,                     \
    KEPT + SUM(k, 0, INNER_DIM(1), ALPHA * OP(1, ROW, k) * OP(1, COL, k)),                         \
    CuSpMatrix_AddMat2(SP(0), ALPHA, M(1), VARIANT, BETA))                                         \
  X(AddMat2Vec,       "~SxS:sym SxC' C #cubic #nan-or-inf", kTransposes, 8, 2,                     \
    KEPT + SUM(k, 0, INNER_DIM(1), ALPHA * OP(1, ROW, k) * EL(2, k) * OP(1, COL, k)),              \
    CuSpMatrix_AddMat2Vec(SP(0), ALPHA, M(1), VARIANT, V(2), BETA))                                \
  X(AddMat2Sp,        "~KxK:sym KxS' SxS:sym #nan-or-inf",  kTransposes, 8, 20,                    \
    KEPT + SUM(k, 0, COUNT_OF(2),                                                                  \
               ALPHA * OP(1, ROW, k / SIDE(2)) * FLAT(2, k) * OP(1, COL, k % SIDE(2))),            \
    CuSpMatrix_AddMat2Sp(SP(0), ALPHA, M(1), VARIANT, SP(2), BETA))                                \
  X(AddMatSp,         "~RxS RxS' SxS:sym #cubic #nan-or-inf", kTransposes, 8, 2,                   \
    KEPT + SUM(k, 0, SIDE(2), ALPHA * OP(1, ROW, k) * AT(2, k, COL)),                              \
    CuMatrix_AddMatSp(M(0), ALPHA, M(1), VARIANT, SP(2), BETA))                                    \
  X(AddSpMat,         "~SxC SxS:sym SxC' #cubic #nan-or-inf", kTransposes, 8, 2,                   \
    KEPT + SUM(k, 0, SIDE(1), ALPHA * AT(1, ROW, k) * OP(2, k, COL)),                              \
    CuMatrix_AddSpMat(M(0), ALPHA, SP(1), M(2), VARIANT, BETA))                                    \
  X(AddMatTp,         "~RxS RxS SxS:lower #cubic #nan-or-inf", kTransposes, 8, 2,                  \
    KEPT + SUM(k, 0, SIDE(2), ALPHA * AT(1, ROW, k) * OP(2, k, COL)),                              \
    CuMatrix_AddMatTp(M(0), ALPHA, M(1), kCuNoTrans, TP(2), VARIANT, BETA))                        \
  X(AddSpVec,         "~S SxS:sym S #nan-or-inf",           NULL,    8, 2,                         \
    KEPT + SUM(k, 0, SIDE(1), ALPHA * AT(1, ROW, k) * EL(2, k)),                                   \
    CuVector_AddSpVec(V(0), ALPHA, SP(1), V(2), BETA))                                             \
  X(AddTpVec,         "~S SxS:lower &S #nan-or-inf",        kTransposes, 8, 2,                     \
    KEPT + SUM(k, 0, SIDE(1), ALPHA * OP(1, ROW, k) * EL(2, k)),                                   \
    CuVector_AddTpVec(V(0), ALPHA, TP(1), VARIANT, V(2), BETA))                                    \
  X(MulTp,            "+S SxS:lower #nan-or-inf",           kTransposes, 8, 2,                     \
    SUM(k, 0, SIDE(1), OP(1, ROW, k) * EL(0, k)), CuVector_MulTp(V(0), TP(1), VARIANT))            \
  X(VecSpVec,         "S SxS:sym S =x #nan-or-inf",         NULL,    8, 2,                         \
    SUM(k, 0, COUNT_OF(1), EL(0, k / SIDE(1)) * FLAT(1, k) * EL(2, k % SIDE(1))),                  \
    CuVector_VecSpVec(V(0), SP(1), V(2), &c->scalar))                                              \
  X(SpTrace,          "SxS:sym*0 =x",                 NULL,    4, 0,                               \
    SUM(k, 0, SIDE(0), AT(0, k, k)), CuSpMatrix_Trace(SP(0), &c->scalar))                          \
  X(TraceSpSp,        "SxS:sym SxS:sym =x #nan-or-inf",     NULL,    4, 2,                         \
    SUM(k, 0, COUNT_OF(0), FLAT(0, k) * FLAT(1, k)),                                                   \
    CuSpMatrix_TraceSpSp(SP(0), SP(1), &c->scalar))                                                \
  X(TraceSpSpLower,   "SxS:sym SxS:sym =x #nan-or-inf",     NULL,    8, 2,                         \
    SUM(k, 0, COUNT_OF(0), k % SIDE(0) <= k / SIDE(0) ? FLAT(0, k) * FLAT(1, k) : 0),              \
    CuSpMatrix_TraceSpSpLower(SP(0), SP(1), &c->scalar))                                           \
  X(TpMax,            "SxS:lower =x",                 NULL,    0, 1, largest_in_triangle(x, c),    \
    CuTpMatrix_Max(TP(0), &c->scalar))

// The operand whose content is `sparse` is in c->sparse too.
#define SPARSE_ROWS(X)                                                                             \
  X(SparseCopyToMat,  ">RxC RxC':sparse*0.04",        kTransposes, 0, 0, OP(1, ROW, COL),          \
    CuSparseMatrix_CopyToMat(M(0), c->sparse, VARIANT))                                            \
  X(AddSmat,          "+RxC*0.02 RxC':sparse*0.04",   kTransposes, 2, 0.04,                        \
    OLD + TERM(ALPHA * OP(1, ROW, COL)), CuMatrix_AddSmat(M(0), ALPHA, c->sparse, VARIANT))        \
  X(AddSmatMat,       "~RxB RxC':sparse*0.04 CxB #nan-or-inf", kTransposes, 8, 0.04 * 128,         \
    KEPT + SUM(k, 0, SIDE(2), times_entry(ALPHA * AT(2, k, COL), OP(1, ROW, k))),                  \
    CuMatrix_AddSmatMat(M(0), ALPHA, c->sparse, VARIANT, M(2), BETA))                              \
  X(AddMatSmat,       "~BxC BxR RxC':sparse*0.04 #nan-or-inf", kTransposes, 8, 0.04 * 128,         \
    KEPT + SUM(k, 0, M(1).cols, times_entry(ALPHA * AT(1, ROW, k), OP(2, k, COL))),                \
    CuMatrix_AddMatSmat(M(0), ALPHA, M(1), c->sparse, VARIANT, BETA))                              \
  X(TraceMatSmat,     "RxC*0.02 CxR':sparse*0.04 =x #nan-or-inf", kTransposes, 4, 0.04,            \
    SUM(k, 0, COUNT_OF(0), times_entry(FLAT(0, k), OP(1, k % M(0).cols, k / M(0).cols))),          \
    CuMatrix_TraceMatSmat(M(0), c->sparse, VARIANT, &c->scalar))                                   \
  X(SparseSum,        "RxC:sparse*0.02 =x",           NULL,    4, 0.02,                            \
    SUM(k, 0, COUNT_OF(0), FLAT(0, k)), CuSparseMatrix_Sum(c->sparse, &c->scalar))                 \
  X(SparseNorm,       "RxC:sparse*0.02 =x",           NULL,    4, 0.04,                            \
    norm(x, c, 0, 0, COUNT_OF(0), 2), CuSparseMatrix_FrobeniusNorm(c->sparse, &c->scalar))
// clang-format on
