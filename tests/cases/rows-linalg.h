// The case table's factorisations. A result is checked by its residual, or against the known
// eigenvalues and eigenvectors of a `posdef` operand: see shapes.c.
#pragma once

#include "tests/cases/rows-packed.h"

#define GOT(k, row, col) cell_output(x, k, row, col)
#define EIGENVALUE(k, i) known_eigenvalue(i, SIDE(k))

REFERENCE(cholesky) {
  if (COL > ROW) return 0;
  const long double rest = TERM(IN(1)) - SUM(k, 0, COL, GOT(0, ROW, k) * GOT(0, COL, k));
  TERM(1);
  return ROW == COL ? sqrtl(rest) : rest / GOT(0, COL, COL);
}

// The value that the cell must have for its element of op(operand k) * result to equal `wanted`,
// given the result's other cells.
REFERENCE(solved, int k, long double wanted) {
  TERM(1);
  return (TERM(wanted) - SUM(j, 0, SIDE(k), j == ROW ? 0 : OP(k, ROW, j) * GOT(0, j, COL))) /
         AT(k, ROW, ROW);
}

// As `solved`, for an iterative solver whose starting point may be far larger than the solution.
REFERENCE(improved) {
  for (int64_t j = 0; j < SIDE(1); j++) TERM(fabsl(EL(0, j)) > 16 ? EL(0, j) : 0);
  return solved(x, c, 1, EL(2, ROW));
}

// Operand 0 with each eigenvalue raised to `floor`, and then to a power.
REFERENCE(remapped, double floor, double power) {
  const int64_t n = SIDE(0);
  return TERM(1) - 1 +
         SUM(k, 0, n,
             known_eigenvector(ROW, k, n) * known_eigenvector(COL, k, n) *
                 powl(larger(EIGENVALUE(0, k), floor), power));
}

REFERENCE(count_below, double floor) { return SUM(k, 0, SIDE(0), EIGENVALUE(0, k) < floor); }
REFERENCE(log_det) { return TERM(1) - 1 + SUM(k, 0, SIDE(0), logl(EIGENVALUE(0, k))); }
REFERENCE(largest_eigenvalue) { return TERM(SIDE(0) > 0 ? EIGENVALUE(0, SIDE(0) - 1) : 0); }

// Element i of eigenvector k, with the sign that the result chose. Its error grows as the gaps
// between eigenvalues shrink.
REFERENCE(eigenvector, int64_t i, int64_t k, long double agreement) {
  const int64_t n = SIDE(0);
  x->magnitude = (long double)n / 4;
  return known_eigenvector(i, k, n) * copysignl(1, agreement);
}

REFERENCE(eig) {
  const int64_t n = SIDE(0), k = x->operand == 1 ? ROW : COL;
  if (x->operand == 1) return TERM(9) - 9 + EIGENVALUE(0, k);
  return eigenvector(x, c, ROW, k, SUM(i, 0, n, GOT(2, i, k) * known_eigenvector(i, k, n)));
}

REFERENCE(svd) {
  const int64_t n = SIDE(0), place = x->operand == 2 ? COL : ROW, k = n - 1 - place;
  if (x->operand == 1) return TERM(9) - 9 + EIGENVALUE(0, k);
  return eigenvector(x, c, x->operand == 2 ? ROW : COL, k,
                     SUM(i, 0, n, GOT(2, i, place) * known_eigenvector(i, k, n)));
}

// Row ROW of the input, minus its projections onto the result's earlier rows, and normalised.
REFERENCE(gram_schmidt) {
  const int64_t width = M(0).cols;
#define ALONG(k) SUM(j, 0, width, AT(0, ROW, j) * GOT(0, k, j))
  const long double rest = OLD - SUM(k, 0, ROW, ALONG(k) * GOT(0, k, COL)), length = ALONG(ROW);
#undef ALONG
  x->magnitude = 1;
  return rest / fabsl(length);
}

#define NO_MATRIX ((CuMatrix){0})

// clang-format off
#define LINALG_ROWS(X)                                                                             \
  X(Cholesky,         ">SxS:lower &SxS:posdef #cubic",  NULL,   16, 1.0 / 3, cholesky(x, c),       \
    CuTpMatrix_Cholesky(TP(0), SP(1)))                                                             \
  X(SymInvertPosDef, "+SxS:posdef #cubic", NULL, 16, 1, solved(x, c, 0, ROW == COL),               \
    CuMatrix_SymInvertPosDef(M(0)))                                                                \
  X(Invert, "+SxS:regular #cubic", NULL, 16, 2, solved(x, c, 0, ROW == COL),                       \
    CuMatrix_Invert(M(0)))                                                                         \
  X(InvertDouble, "+SxS:regular #cubic", NULL, 16, 2, solved(x, c, 0, ROW == COL),                 \
    CuMatrix_InvertDouble(M(0)))                                                                   \
  X(SpInvert, "+SxS:posdef #cubic", NULL, 16, 2, solved(x, c, 0, ROW == COL),                      \
    CuSpMatrix_Invert(SP(0)))                                                                      \
  X(SpInvertDouble, "+SxS:posdef #cubic", NULL, 16, 2, solved(x, c, 0, ROW == COL),                \
    CuSpMatrix_InvertDouble(SP(0)))                                                                \
  X(TpInvert,         "+SxS:factor #cubic",             NULL,   16, 1.0 / 3,                       \
    solved(x, c, 0, ROW == COL), CuTpMatrix_Invert(TP(0)))                                         \
  X(TpInvertDouble,   "+SxS:factor #cubic",             NULL,   16, 1.0 / 3,                       \
    solved(x, c, 0, ROW == COL), CuTpMatrix_InvertDouble(TP(0)))                                   \
  X(SolveTriangular,  "+SxD SxS:factor #cubic",         kTransposes, 16, 1, solved(x, c, 1, OLD),  \
    CuMatrix_SolveTriangular(M(0), TP(1), VARIANT))                                                \
  X(SolvePosDef,      "+SxD SxS:posdef #cubic",         NULL,   16, 7.0 / 3, solved(x, c, 1, OLD), \
    CuMatrix_SolvePosDef(M(0), SP(1)))                                                             \
  X(LogDet,           "SxS:posdef =x =y #cubic",        NULL,   16, 2.0 / 3,                       \
    x->operand == 1 ? log_det(x, c) : 1, CuMatrix_LogDet(M(0), &c->scalar, &c->second))            \
  X(LogPosDefDet,     "SxS:posdef =x #cubic",           NULL,   16, 1.0 / 3, log_det(x, c),        \
    CuSpMatrix_LogPosDefDet(SP(0), &c->scalar))                                                    \
  X(IsPosDef,         "SxS:posdef =flag #cubic",        NULL,    0, 1.0 / 3, 1,                    \
    CuSpMatrix_IsPosDef(SP(0), &c->flag))                                                          \
  X(OrthogonalizeRows, "+SxC:regular #cubic #any-shape", NULL, 32, 8.0 / 3, gram_schmidt(x, c),    \
    CuMatrix_OrthogonalizeRows(M(0)))

// Iterative methods have no fixed operation count, so these flops are textbook estimates. LAPACK's
// iteration for singular vectors stops at a tolerance of up to 100 epsilons.
#define SPECTRAL_ROWS(X)                                                                           \
  X(Eigenvalues,      "SxS:posdef >S #cubic",           NULL,   32, 4.0 / 3, eig(x, c),            \
    CuSpMatrix_Eig(SP(0), V(1), NO_MATRIX))                                                        \
  X(Eig,              "SxS:posdef >S >SxS #cubic #random", NULL, 32, 4, eig(x, c),                 \
    CuSpMatrix_Eig(SP(0), V(1), M(2)))                                                             \
  X(SymPosSemiDefEig, "SxS:posdef >S #cubic",           NULL,   32, 4.0 / 3, eig(x, c),            \
    CuSpMatrix_SymPosSemiDefEig(SP(0), V(1), NO_MATRIX, 0.001))                                    \
  X(SingularValues,   "SxS:posdef >S #cubic",           NULL,   32, 8.0 / 3, svd(x, c),            \
    CuMatrix_Svd(M(0), V(1), NO_MATRIX, NO_MATRIX))                                                \
  X(Svd,              "SxS:posdef >S >SxS >SxS #cubic #random", NULL, 128, 21, svd(x, c),          \
    CuMatrix_Svd(M(0), V(1), M(2), M(3)))                                                          \
  X(MaxAbsEig,        "SxS:posdef =x #cubic",           NULL,   32, 4.0 / 3,                       \
    largest_eigenvalue(x, c), CuSpMatrix_MaxAbsEig(SP(0), &c->scalar))                             \
  X(Cond,             "SxS:posdef =x #cubic",           NULL,  256, 4.0 / 3,                       \
    larger(largest_eigenvalue(x, c), 1), CuSpMatrix_Cond(SP(0), &c->scalar))                       \
  X(SpApplyPow,       "+SxS:posdef #cubic",             NULL,  128, 6, remapped(x, c, 0, -0.5),    \
    CuSpMatrix_ApplyPow(SP(0), -0.5))                                                              \
  X(SpApplyFloor,     "+SxS:posdef =count #cubic",      NULL,  128, 6,                             \
    x->operand == 0 ? remapped(x, c, M_PI, 1) : count_below(x, c, M_PI),                           \
    CuSpMatrix_ApplyFloor(SP(0), M_PI, &c->whole))                                                 \
  X(LimitCond,        "+SxS:posdef #cubic",             NULL,  128, 6,                             \
    remapped(x, c, (double)largest_eigenvalue(x, c) / M_E, -1),                                    \
    CuSpMatrix_LimitCond(SP(0), M_E, true, NULL))                                                  \
  X(SolveQuadraticProblem, "+S SxS:posdef S #cubic",    NULL,  128, 6, improved(x, c),             \
    CuSpMatrix_SolveQuadraticProblem(V(0), SP(1), V(2), 1e4, true, NULL))                          \
  X(LinearCgd,        "+S SxS:posdef S #cubic",         NULL,  128, 0, improved(x, c),             \
    CuSpMatrix_LinearCgd(V(0), SP(1), V(2), -1, 0, NULL))
// clang-format on
