// The case table's copies and fills.
#pragma once

#include "tests/cases/rows.h"

// Copies of one row or column use the last or the first. An empty matrix has neither.
#define LAST_ROW(k) (M(k).rows - 1)
#define LAST_COL(k) (M(k).cols - 1)
#define IF_ANY(last, call) ((last) < 0 ? kCuOk : (call))

// clang-format off
#define COPY_ROWS(X)                                                                               \
  X(Set,              ">N #copy",                 NULL,    0, 0, ALPHA,                            \
    CuVector_Set(V(0), ALPHA))                                                                     \
  X(MatrixSet,        ">RxC #copy",               NULL,    0, 0, ALPHA,                            \
    CuMatrix_Set(M(0), ALPHA))                                                                     \
  X(SetZero,          ">N #copy",                 NULL,    0, 0, 0, CuVector_SetZero(V(0)))        \
  X(MatrixSetZero,    ">RxC #copy",               NULL,    0, 0, 0, CuMatrix_SetZero(M(0)))        \
  X(SetUnit,          ">RxC #copy",               NULL,    0, 0, ROW == COL,                       \
    CuMatrix_SetUnit(M(0)))                                                                        \
  X(SetZeroAboveDiag, "+RxC*0.25 #copy",          NULL,    0, 0, COL > ROW ? 0 : OLD,              \
    CuMatrix_SetZeroAboveDiag(M(0)))                                                               \
  X(Sequence,         ">N:int",                   NULL,    0, 1, wrapped(INT32_MAX - 9.0L + ROW),  \
    CuVector_Sequence(V(0), INT32_MAX - 9))                                                        \
  X(CopyFromVec,      ">N N:other #copy",     kPrecisions, 0, 0, IN(1),                            \
    CuVector_CopyFromVec(V(0), V(1)))                                                              \
  X(CopyFromMat,      ">RxC RxC' #copy",          kTransposes, 0, 0, OP(1, ROW, COL),              \
    CuMatrix_CopyFromMat(M(0), M(1), VARIANT))                                                     \
  X(CopyLowerToUpper, "+SxS*0.5 #copy", NULL, 0, 0, COL > ROW ? AT(0, COL, ROW) : OLD,             \
    CuMatrix_CopyLowerToUpper(M(0)))                                                               \
  X(CopyUpperToLower, "+SxS*0.5 #copy", NULL, 0, 0, COL < ROW ? AT(0, COL, ROW) : OLD,             \
    CuMatrix_CopyUpperToLower(M(0)))                                                               \
  X(CopyRowFromMat,   ">C RxC*0 #copy",           NULL,    0, 0,                                   \
    LAST_ROW(1) < 0 ? OLD : AT(1, LAST_ROW(1), ROW),                                               \
    IF_ANY(LAST_ROW(1), CuVector_CopyRowFromMat(V(0), M(1), LAST_ROW(1))))                         \
  X(CopyColFromMat,   ">R RxC*0 #copy",           NULL,    0, 0,                                   \
    LAST_COL(1) < 0 ? OLD : AT(1, ROW, LAST_COL(1)),                                               \
    IF_ANY(LAST_COL(1), CuVector_CopyColFromMat(V(0), M(1), LAST_COL(1))))                         \
  X(CopyDiagFromMat,  ">S RxC*0 #copy",           NULL,    0, 0, AT(1, ROW, ROW),                  \
    CuVector_CopyDiagFromMat(V(0), M(1)))                                                          \
  X(CopyRowFromVec,   "+RxC*0 C #copy",           NULL,    0, 0, ROW == 0 ? EL(1, COL) : OLD,      \
    IF_ANY(LAST_ROW(0), CuMatrix_CopyRowFromVec(M(0), V(1), 0)))                                   \
  X(CopyColFromVec,   "+RxC*0 R #copy",           NULL,    0, 0, COL == 0 ? EL(1, ROW) : OLD,      \
    IF_ANY(LAST_COL(0), CuMatrix_CopyColFromVec(M(0), V(1), 0)))                                   \
  X(CopyRowsFromMat,  ">N RxC #copy",             NULL,    0, 0,                                   \
    AT(1, ROW / M(1).cols, ROW % M(1).cols), CuVector_CopyRowsFromMat(V(0), M(1)))                 \
  X(CopyRowsFromVec,  ">RxC N #copy",             NULL,    0, 0, EL(1, ROW * M(0).cols + COL),     \
    CuMatrix_CopyRowsFromVec(M(0), V(1)))                                                          \
  X(CopyColsFromVec,  ">RxC N #copy",             NULL,    0, 0, EL(1, COL * M(0).rows + ROW),     \
    CuMatrix_CopyColsFromVec(M(0), V(1)))                                                          \
  X(RepeatRow,        ">RxC C:other #copy",   kPrecisions, 0, 0, EL(1, COL),                       \
    CuMatrix_CopyRowsFromVec(M(0), V(1)))                                                          \
  X(RepeatCol,        ">RxC R:other #copy",   kPrecisions, 0, 0, EL(1, ROW),                       \
    CuMatrix_CopyColsFromVec(M(0), V(1)))
// clang-format on
