// The case table's gathers and scatters. An index that is out of range leaves its target unchanged.
#pragma once

#include "tests/cases/rows.h"

#define INDEX(k, i) ((int64_t)AT(k, i, 0))
#define SECOND(k, i) ((int64_t)AT(k, i, 1))

static inline bool within(int64_t i, int64_t limit) { return i >= 0 && i < limit; }
static inline int64_t clamped(int64_t i, int64_t low, int64_t high) {
  return i < low ? low : i > high ? high : i;
}

// The element of operand 1 that operand 2 indexes. An index of -1 gives `none`, and any other that
// is out of range gives `bad`.
REFERENCE(from_row, long double none, long double bad) {
  const int64_t row = INDEX(2, ROW);
  return within(row, M(1).rows) ? AT(1, row, COL) : row == -1 ? none : bad;
}

// The weights are float. A GPU splits them, and the tolerance is then that of split mode.
REFERENCE(from_weights) {
  const int64_t row = INDEX(2, ROW);
  if (!within(row, M(1).rows)) return row < 0 ? 0 : OLD;
  if (CuDevice_Enabled()) {
    if (!x->known) x->of_row[0] = 0;
    for (int64_t k = 0; k < M(1).cols && !x->known; k++)
      x->of_row[0] = fmaxl(x->of_row[0], fabsl(AT(1, row, k)));
    x->known = true;
    TERM((0x1p-21L * fabsl(AT(1, row, COL)) + 0x1p-48L * x->of_row[0]) /
         (M(0).dtype == kCuDouble ? DBL_EPSILON : FLT_EPSILON));
  }
  return (float)AT(1, row, COL);
}

REFERENCE(from_col, long double none, long double bad) {
  const int64_t col = INDEX(2, COL);
  return within(col, M(1).cols) ? AT(1, ROW, col) : col == -1 ? none : bad;
}

REFERENCE(last_scattered) {
  long double found = OLD;
  for (int64_t i = 0; i < V(2).dim; i++) found = INDEX(2, i) == ROW ? AT(1, i, COL) : found;
  return found;
}

REFERENCE(is_range, int64_t i, int64_t limit) {
  return INDEX(2, i) == SECOND(2, i) ||
         (INDEX(2, i) >= 0 && INDEX(2, i) < SECOND(2, i) && SECOND(2, i) <= limit);
}

REFERENCE(log_sum_exp_of_range) {
  long double peak = -INFINITY;
  for (int64_t k = INDEX(2, COL); k < SECOND(2, COL); k++) peak = larger(peak, AT(1, ROW, k));
  if (!isfinite(peak)) return peak;
  const long double sum = SUM(k, INDEX(2, COL), SECOND(2, COL), expl(AT(1, ROW, k) - peak));
  x->magnitude = 1 + fabsl(peak);
  return peak + logl(sum);
}

REFERENCE(is_cell, int pairs, int64_t i, int of) {
  return within(INDEX(pairs, i), M(of).rows) && within(SECOND(pairs, i), M(of).cols);
}

#define PICKS_CELL(pairs, i) (INDEX(pairs, i) == ROW && SECOND(pairs, i) == COL)

static inline long double floored(long double posterior) { return larger(posterior, 1e-20); }

REFERENCE(diff_xent) {
  if (x->operand == 0) return TERM(OLD) - (INDEX(1, ROW) == COL);
  return within(INDEX(1, ROW), M(0).cols) ? logl(floored(AT(0, ROW, INDEX(1, ROW)))) : OLD;
}

REFERENCE(objective_and_gradient) {
  const int64_t n = M(0).cols > 0 ? M(1).rows : 0;
  if (x->operand == 0)
    return TERM(OLD) + SUM(i, 0, n, PICKS_CELL(1, i) ? EL(2, i) / floored(IN(3)) : 0);
  for (int64_t i = 0; i < M(1).rows; i++) {
    if (!is_cell(x, c, 1, i, 0)) return NAN;
  }
  return SUM(i, 0, n,
             EL(2, i) * (x->operand == 5 ? 1 : logl(floored(AT(3, INDEX(1, i), SECOND(1, i))))));
}

// clang-format off
#define INDEX_ROWS(X)                                                                              \
  X(CopyRows, ">RxC QxC R:row-", NULL, 0, 0, from_row(x, c, 0, OLD),                               \
    CuMatrix_CopyRows(M(0), M(1), V(2)))                                                           \
  X(CopyRowsFromWeights, ">RxC QxC:weights R:row-", NULL, 1, 0, from_weights(x, c),                \
    CuMatrix_CopyRowsFromWeights(M(0), c->weights, V(2)))                                          \
  X(AddRows, "+RxC QxC R:row-", NULL, 1, 2, OLD + TERM(ALPHA * from_row(x, c, 0, 0)),              \
    CuMatrix_AddRows(M(0), ALPHA, M(1), V(2)))                                                     \
  X(MulRows, "+RxC QxC R:row-", NULL, 1, 1, OLD * from_row(x, c, 1, 1),                            \
    CuMatrix_MulRows(M(0), M(1), V(2)))                                                            \
  X(Randomize, ">RxC QxC P:row", NULL, 0, 0, from_row(x, c, OLD, OLD),                             \
    CuMatrix_Randomize(M(0), M(1), V(2)))                                                          \
  X(AddRowRanges, "+IxC QxC Ix2:rows", NULL, 8, 1,                                                 \
    TERM(OLD) + (is_range(x, c, ROW, M(1).rows) ? SUM(k, INDEX(2, ROW), SECOND(2, ROW), AT(1, k,   \
      COL)) : 0), CuMatrix_AddRowRanges(M(0), M(1), M(2)))                                         \
  X(Splice, ">Rx5H RxH 5:shift", NULL, 0, 0,                                                       \
    AT(1, clamped(ROW + INDEX(2, COL / M(1).cols), 0, M(1).rows - 1), COL % M(1).cols),            \
    CuMatrix_Splice(M(0), M(1), V(2)))                                                             \
  X(CopyRangeFromMatClamped, ">RxC QxC #any-shape", NULL, 0, 0,                                    \
    AT(1, clamped(ROW - 2, 0, M(0).rows * 15 / 16), COL),                                          \
    CuMatrix_CopyRangeFromMatClamped(M(0), M(1), -2, M(0).rows - 2, 0, M(0).rows * 15 / 16))       \
  X(CopyToRows, "+QxC*0.5 RxC R:row-", NULL, 0, 0, last_scattered(x, c),                           \
    CuMatrix_CopyToRows(M(0), M(1), V(2)))                                                         \
  X(AddToRows, "+QxC RxC R:row-", NULL, 8, 2,                                                      \
    TERM(OLD) + SUM(i, 0, V(2).dim, INDEX(2, i) == ROW ? ALPHA * AT(1, i, COL) : 0),               \
    CuMatrix_AddToRows(M(0), ALPHA, M(1), V(2)))                                                   \
  X(CopyCols, ">RxC RxD C:col-", NULL, 0, 0, from_col(x, c, 0, OLD),                               \
    CuMatrix_CopyCols(M(0), M(1), V(2)))                                                           \
  X(Copy, ">RxC RxD C:col", NULL, 0, 0, from_col(x, c, OLD, OLD), CuMatrix_Copy(M(0), M(1), V(2))) \
  X(AddCols, "+RxC RxD C:col-", NULL, 1, 1, OLD + from_col(x, c, 0, 0),                            \
    CuMatrix_AddCols(M(0), M(1), V(2)))                                                            \
  X(SumColumnRanges, ">RxL RxD Lx2:cols", NULL, 8, 1,                                              \
    is_range(x, c, COL, M(1).cols) ? SUM(k, INDEX(2, COL), SECOND(2, COL), AT(1, ROW, k)) : OLD,   \
    CuMatrix_SumColumnRanges(M(0), M(1), M(2)))                                                    \
  X(LogSumExpColumnRanges, ">RxL RxD Lx2:cols", NULL, 8, 4,                                        \
    is_range(x, c, COL, M(1).cols) ? log_sum_exp_of_range(x, c) : OLD,                             \
    CuMatrix_LogSumExpColumnRanges(M(0), M(1), M(2)))                                              \
  X(CopyElements, ">R RxD'*0 R:col", kTransposes, 0, 0,                                            \
    within(INDEX(2, ROW), c->p.sizes[1]) ? OP(1, ROW, INDEX(2, ROW)) : OLD,                        \
    CuVector_CopyElements(V(0), M(1), VARIANT, V(2)))                                              \
  X(Lookup, ">P RxC*0 Px2:cell", NULL, 0, 0,                                                       \
    is_cell(x, c, 2, ROW, 1) ? AT(1, INDEX(2, ROW), SECOND(2, ROW)) : OLD,                         \
    CuMatrix_Lookup(V(0), M(1), M(2)))                                                             \
  X(AddElements, "+RxC*0 Px2:cell P", NULL, 8, 0,                                                  \
    TERM(OLD) + SUM(i, 0, V(2).dim, PICKS_CELL(1, i) ? ALPHA * EL(2, i) : 0),                      \
    CuMatrix_AddElements(M(0), ALPHA, M(1), V(2)))                                                 \
  X(AddToElements, "+RxD*0 R:col-", NULL, 1, 0, OLD + (INDEX(1, ROW) == COL) * ALPHA,              \
    CuMatrix_AddToElements(M(0), ALPHA, V(1)))                                                     \
  X(DiffXent, "+RxD:positive*0 R:col >R", NULL, 2, 0, diff_xent(x, c),                             \
    CuMatrix_DiffXent(M(0), V(1), V(2)))                                                           \
  X(CompObjfAndDeriv, "+RxC*0 Px2:cell P RxC:positive*0 =x =y #no-16bit", NULL, 8, 0,              \
    objective_and_gradient(x, c),                                                                  \
    CuMatrix_CompObjfAndDeriv(M(0), M(1), V(2), M(3), &c->scalar, &c->second))
// clang-format on
