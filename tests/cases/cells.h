// Rows of the case table whose reference gives one element, or cell, of a result at a time.
//
// A row's `form` lists its operands, separated by spaces, such as ">RxC &RxC C:positive".
//
//   role     > set   + updated   ~ updated unless beta is 0   & an input that may be the output
//   shape    a length, or rows x columns; with ' it is transposed in the second variant
//   size     a number, a letter or both, as in 5H; +n is added in the second variant
//   content  after a colon: one of kContents in form.c
//   share    after a *: how much of it the call must read or write, if not all
//
// For a problem of R x C with groups of G, which is its third size or else 10:
//
//   N = R C    S = min(R, C)    K = min(C, G)    H = C / 5    T = S (S + 1) / 2
//   J = C / G  W = J G          U = R / 2        V = C / 2    E = V + 1
//   I = ceil(R / G)             L = ceil(C / G)  B = min(R + C, 128)
//   Q and P equal R, and D equals C, but the operation would accept any size in their place.
//
// "=x", "=y", "=count" and "=flag" are results returned to the host. Words with a # are traits:
//
//   #copy         takes any mixture of types and devices
//   #any-shape    also takes shapes other than those in the form
//   #no-16bit     takes only float and double
//   #no-double    takes all floating types but double
//   #cubic        its flops are multiplied by R R C, not by R C
//   #random       a peer may give other values
//   #lower        only the lower triangle of its result is defined
//   #finite-only  refuses elements that are not finite
//   #nan-or-inf   whether a result is NaN or infinite depends on how the formula is arranged
//   #spreads-nan  a NaN or infinity reaches its whole row, which a separate test checks
//   #slow         the reference reads a whole row for each cell, so long rows are only sampled, as
//                 they also are with #spreads-nan
#pragma once

#include "tests/cases/cases.h"

typedef struct operand_mirror operand_mirror;

// The cell that a reference is asked for. A vector is a column, and a returned number is 1 x 1.
struct cell {
  const call *c;
  int operand;
  int64_t row, col;
  // The sum of the absolute values of terms that may cancel. The error allowed grows with it.
  long double magnitude;
  operand_mirror *mirrors, *results;
  // A reference may cache values here that hold for a whole row. `known` is false in each new row.
  bool known;
  long double of_row[3];
};

// An element of operand k as it was before the call.
long double cell_input(cell *x, int k, int64_t row, int64_t col);

// An element of operand k after the call, for a reference that checks a residual.
long double cell_output(cell *x, int k, int64_t row, int64_t col);

// The eigenvalues, in ascending order, and the eigenvectors of an n x n operand that holds kPosDef.
long double known_eigenvalue(int64_t k, int64_t n);
long double known_eigenvector(int64_t i, int64_t k, int64_t n);

// ---- Internal to this folder ----

// Fills in the operands' forms from the problem's.
void call_read_form(call *c);
void call_shape_operands(call *c);
double form_bytes(const problem *p);
const char *call_verify_cells(const call *c, thoroughness how);
bool is_close(long double got, long double value, long double allowed, CuDtype stored);
