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
//   N = R C      S = the smaller    H = C / 5           K = the smaller of C and G
//   J = C / G    W = J G            I = R / G rounded up, and L the same for C
//   U = R / 2    V = C / 2          Q and P = R, and D = C, where any other size would do
//   T = S (S + 1) / 2               B = the smaller of R + C and 128        E = V + 1
//
// "=x", "=y", "=count" and "=flag" are results returned to the host. Words with a # are traits:
//
//   #copy     takes any mixture of types and devices
//   #loose    takes other shapes too
//   #wide     takes only float and double
//   #16bit   takes all floating types but double
//   #cubic    its flops are for each of R R C
//   #random   a peer may give other values
//   #lower    only the lower triangle of its result is defined
//   #refuses  elements that are not finite
//   #wild     which results are NaN and which infinite depends on how the formula is arranged
//   #smears   an element that is not finite reaches its whole row; a test of its own checks how
//   #slow     each cell takes its reference a whole row, as with #smears, so long ones are sampled
#pragma once

#include "tests/cases/cases.h"

typedef struct operand_mirror operand_mirror;

// The cell that a reference is asked for. A vector is a column, and a returned number is 1 x 1.
struct cell {
  const call *c;
  int operand;
  int64_t row, col;
  long double size;  // of the terms that may cancel, which the error allowed is relative to as well
  operand_mirror *mirrors, *results;
  // A reference may keep here what is the same for all of a row. It starts with `known` false.
  bool known;
  long double of_row[3];
};

// An element of operand k as it was before the call.
long double cell_input(cell *x, int k, int64_t row, int64_t col);

// The same after the call, for a reference that checks a residual.
long double cell_output(cell *x, int k, int64_t row, int64_t col);

// Those of the n x n operand that holds kPosDef. The values ascend.
long double known_eigenvalue(int64_t k, int64_t n);
long double known_eigenvector(int64_t i, int64_t k, int64_t n);

// ---- Between the files of this folder ----

// Fills in the operands' forms from the problem's.
void call_read_form(call *c);
void call_shape_operands(call *c);
double form_bytes(const problem *p);
const char *call_verify_cells(const call *c, thoroughness how);
bool is_close(long double got, long double value, long double allowed, CuDtype stored);
