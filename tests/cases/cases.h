// The case table: each operation described once, for its tests and its speed tests alike.
//
// Every result is made of lines, such as a row of a softmax or an element of a product, that each
// depend on one line of each input. A row of the table says how the operands divide into lines, and
// names a naive reference for one line. That is enough to build operands, run and check.
#pragma once

#include <stddef.h>

#include "cumatrix/cumatrix.h"

// How the inputs divide into lines, and what a problem's sizes then mean.
typedef enum {
  kVector,    // {length}
  kRows,      // {rows, cols}
  kColumns,   // {rows, cols}
  kWhole,     // {rows, cols}, all one line
  kAxis,      // {three sizes}; the variant is the axis
  kDiagonal,  // {outputs, terms}; the variant's two bits transpose a and b
  kProduct,   // {rows, cols, terms}; likewise
} line_kind;

typedef enum {
  kElements,  // an output element for each input element
  kInPlace,   // the same, but the output starts as the input
  kPerLine,   // an output element for each line
  kScalar,    // one number, returned to the host
} result_kind;

typedef struct call call;
typedef struct line line;

typedef struct {
  const char *name;
  line_kind lines;
  result_kind result;
  int inputs;
  int types;  // how many of kCaseTypes it takes
  int flops;  // for each element of a line
  void (*reference)(line *);
  CuStatus (*run)(call *);
} operation;

// The element types of an operation's inputs and output, and its math mode.
typedef struct {
  const char *name, *mode_name;
  CuDtype in, out;
  CuMathMode mode;
} case_type;

extern const operation kOperations[];  // ends with a NULL name

// Float, double, half and bfloat16, and then those that only a matrix product takes.
enum { kFloatingCaseTypes = 4, kCaseTypeCount = 15 };
extern const case_type kCaseTypes[kCaseTypeCount];

static inline bool is_complex(CuDtype t) { return t >= kCuComplexInt8; }
static inline bool is_integer(CuDtype t) {
  return t == kCuInt8 || t == kCuInt32 || t == kCuComplexInt8;
}

// NULL if there is none of that name.
const operation *operation_named(const char *name);
int operation_rank(const operation *op);
int operation_variants(const operation *op);

// Whether it is a product, whose variants are the transpositions.
bool operation_transposes(const operation *op);
extern const char *const kTranspositions[5];  // "NN" to "TT", ending with NULL

typedef struct {
  const operation *op;
  const case_type *type;
  int64_t sizes[3];
  int variant;
  double alpha, beta;  // for products, like the rest
  double alpha_imaginary, beta_imaginary;
  bool conjugate;  // whichever factors are transposed
} problem;

// Such as "128x1024", "float/tf32", and "NT" or "axis1" or "".
const char *problem_shape(const problem *p, char text[64]);
const char *problem_type(const problem *p, char text[64]);
const char *problem_variant(const problem *p);
int64_t problem_lines(const problem *p);
int64_t problem_line_length(const problem *p);
double problem_flops(const problem *p);
double problem_bytes(const problem *p);  // each input read once, and the output written once

// Where operands lie in their allocations. The zero value is the library's own layout.
typedef struct {
  bool tight;       // no padding to 16 bytes
  int64_t offset;   // elements before the first
  int64_t padding;  // more elements after each row, or each element of a vector
} layout;

// A vector is held as a matrix of one column, so that all operands are handled alike.
typedef struct {
  CuVector storage;  // the whole allocation
  CuMatrix m;
  CuVector v;  // the same elements, if the operation takes a vector
} operand;

struct call {
  problem p;
  operand out, a, b;
  operand old;  // what `out` holds before a product with beta != 0
  CuTranspose ta, tb;
  double scalar;
};

// Allocates unset operands on the selected device.
CuStatus call_create(call *c, const problem *p, layout inputs, layout output);
void call_free(call *c);

// Makes the output what it must be before a run: a copy of its input, or else all NaN or a
// huge integer.
CuStatus call_reset_output(call *c);

typedef struct {
  int64_t lines, elements;  // at most this many lines, 2 or more, and this many elements of each
  double leniency;          // multiplies the error allowed
} thoroughness;

extern const thoroughness kInFull;

// Checks the last run's result against the reference. Returns NULL, or what is wrong.
const char *call_verify(const call *c, thoroughness how);

// ---- For references ----

struct line {
  int64_t length, hop;        // references check every hop-th element
  const double *a, *b, *got;  // a complex element takes two places
  double old[2], leniency;
  const problem *p;
  int64_t index;
  bool wrong;
};

// Compares element i of the result with `value`. `slack` is the error allowed, in epsilons of the
// type computed in; rounding to the type stored is allowed on top.
void line_expect(line *l, int64_t i, long double value, long double slack);

// NaN matches only NaN.
void line_expect_exactly(line *l, int64_t i, double value);

void reference_sum(line *l);
void reference_dot(line *l);
void reference_product(line *l);
void reference_softmax(line *l);
void reference_log_softmax(line *l);
void reference_log_sum_exp(line *l);
void reference_diff_softmax(line *l);
void reference_diff_log_softmax(line *l);
