// The case table describes each operation once, for both its tests and its speed tests.
//
// A row of the table describes the operands and names a naive reference, which is enough to build
// the operands, run the call and check the result. Softmaxes, sums and GEMMs are checked by lines.
// A line is the one-dimensional slice of each input that one softmax or one dot product reads. All
// other operations are checked by cells, that is, one output element at a time: see cells.h.
#pragma once

#include <math.h>
#include <stddef.h>

#include "cumatrix/cumatrix.h"

// How the inputs divide into lines, and what a problem's sizes then mean.
typedef enum {
  kVector,    // {length}
  kRows,      // {rows, cols}
  kColumns,   // {rows, cols}
  kWhole,     // {rows, cols}, all one line
  kAxis,      // {three sizes}; the variant is the axis
  kDiagonal,  // {outputs, K}; the variant's two bits transpose A and B
  kProduct,   // {M, N, K}; the variant is as for kDiagonal
  kCells,     // {rows, cols, and optionally a group size}
  kCustom,    // up to kMaxSizes; see custom_operation
} line_kind;

enum { kMaxSizes = 6 };

typedef enum {
  kElements,  // an output element for each input element
  kInPlace,   // as kElements, but the output starts as a copy of the input
  kPerLine,   // an output element for each line
  kScalar,    // one number, returned to the host
} result_kind;

typedef struct call call;
typedef struct line line;
typedef struct cell cell;
typedef struct problem problem;

// An operation that a speed test defines outside the table, because it has more than three sizes.
// The first three sizes are shown as its shape, and the others in the name of its variant.
typedef struct {
  int rank;                            // the number of sizes
  void (*complete)(problem *p);        // sets `flops` and the variant, given the sizes and the type
  void (*describe_operands)(call *c);  // sets `count` and each operand's form
  // Computes one row of the result. `operands` are copies of the call's, in double on the host.
  void (*reference_row)(double *out, int64_t row, const problem *p, const CuMatrix *operands);
} custom_operation;

typedef struct {
  const char *name;
  line_kind lines;
  result_kind result;
  int inputs;
  int types;     // how many of kCaseTypes are supported, unless a trait says otherwise
  double flops;  // for each element of a line
  int ulps;      // the error allowed, for kCells
  void (*reference)(line *);
  CuStatus (*run)(call *);
  const char *topic;
  // For kCells, in place of `result`, `inputs` and `reference`.
  const char *form;
  const char *const *variants;  // NULL, or their names, ending with NULL
  long double (*value)(cell *);
  const custom_operation *custom;  // for kCustom
} operation;

// The element types of an operation's inputs and output, and its math mode.
typedef struct {
  const char *name, *mode_name;
  CuDtype in, out;
  CuMathMode mode;
} case_type;

extern const operation kOperations[];  // ends with a NULL name

// Float, double, half and bfloat16, and then those that only a matrix product takes.
enum { kFloatingCaseTypes = 4, kCaseTypeCount = 16 };
extern const case_type kCaseTypes[kCaseTypeCount];

static inline bool is_complex(CuDtype t) { return t >= kCuComplexInt8 && t <= kCuComplexDouble; }
static inline bool is_16bit(CuDtype t) { return t == kCuHalf || t == kCuBFloat16; }
static inline bool is_integer(CuDtype t) {
  return t == kCuInt8 || t == kCuInt16 || t == kCuInt32 || t == kCuComplexInt8;
}

#define FOR_EACH_OPERATION(op)                                    \
  for (const operation *op = kOperations; op->name != NULL; op++) \
    if (operation_is_available(op))

// Returns NULL if no operation has that name.
const operation *operation_named(const char *name);
int operation_rank(const operation *op);
// The number of types that the operation takes, and the ith of them.
int operation_types(const operation *op);
const case_type *operation_type(const operation *op, int i);
int operation_variants(const operation *op);
bool operation_has_trait(const operation *op, const char *trait);
bool operation_factorises(const operation *op);
bool operation_is_available(const operation *op);  // on the selected device, in this build
bool operation_waits(const operation *op);         // whether it returns a number to the host

// Whether the work is a GEMM, or is done by GEMMs as convolution and attention are.
bool operation_is_product(const operation *op);

// Whether the variants are the transpositions of A and B.
bool operation_transposes(const operation *op);
extern const char *const kTranspositions[5];  // "NN" to "TT", ending with NULL

// Whether it is AddMatWeights, whose variants are the weight formats instead. B is always
// transposed.
bool operation_takes_weights(const operation *op);
extern const char *const kWeightFormats[5];  // by CuWeightFormat, ending with NULL

struct problem {
  const operation *op;
  const case_type *type;
  int64_t sizes[kMaxSizes];
  int variant;
  double alpha, beta;
  double alpha_imaginary, beta_imaginary;  // for products only
  bool conjugate;                          // conjugates whichever of A and B is transposed
  // These are set only where they do not follow from the operation and the sizes.
  double bytes, flops;
  char variant_name[32];
};

// Text such as "128x1024" for the shape, "float/tf32" for the type, and "NT", "axis1" or "" for the
// variant.
const char *problem_shape(const problem *p, char text[64]);
const char *problem_type(const problem *p, char text[64]);
const char *problem_variant(const problem *p);
double problem_parameter(const problem *p);
int64_t problem_group(const problem *p);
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

// What an operand holds. Operands from kIntegers on are int32, and those after it are indexes.
typedef enum {
  kReal,
  kPositive,
  kTies,            // few distinct values, 0 among them
  kOtherPrecision,  // float for double and the reverse, in the second variant
  kWeights,         // finite
  kSymmetric,
  kLower,   // triangular
  kPosDef,  // this and the next two are well conditioned, and not random
  kRegular,
  kFactor,  // nonsingular and lower triangular
  kSparse,
  kDoubles,  // positive, whatever the problem's type
  kIntegers,
  kRowIndex,
  kRowOrNone,
  kColumnIndex,
  kColumnOrNone,
  kCellPairs,
  kRowRanges,
  kColumnRanges,
  kShifts,
} content;

typedef struct {
  char role;  // as in cells.h, or ' ' for any other input
  int64_t rows, cols;
  char letters[2];  // the letters of its sizes, or the initial of a returned number
  bool vector;
  content holds;
  CuDtype dtype;
  double share;  // the fraction of the operand that the call reads or writes
} operand_form;

// A vector is held as a matrix of one column, so that all operands are handled alike.
typedef struct {
  operand_form form;
  CuVector storage;  // the whole allocation
  CuMatrix m;
  CuVector v;       // the same elements, if the operation takes a vector
  CuMatrix before;  // the contents before the call, if the role is '+'
} operand;

static inline bool operand_is_result(const operand *o) {
  return o->form.role == '>' || o->form.role == '+' || o->form.role == '=';
}

// The first letter of a returned number's name; 0 for any other operand.
static inline int operand_returned(const operand *o) {
  return o->form.role == '=' ? o->form.letters[0] : 0;
}

enum { kMaxOperands = 10 };

struct call {
  problem p;
  union {
    operand operands[kMaxOperands];
    struct {
      operand out, a, b;
    };
  };
  int count;
  operand old;            // what `out` holds before a product with beta != 0
  CuSparseMatrix sparse;  // the operand that holds kSparse
  CuWeights weights;      // the operand that holds kWeights
  CuTranspose ta, tb;
  double scalar, second;  // the numbers returned
  int64_t whole;
  bool flag;
};

// Allocates uninitialised operands on the selected device.
CuStatus call_create(call *c, const problem *p, layout inputs, layout output);
void call_free(call *c);
double call_footprint(const problem *p);  // about how many bytes call_create would take

typedef enum { kOneToOne, kAnyValid, kSomeBad } index_style;

// Fills the inputs with random values, and remembers them. Indexes have a generator of their own.
void call_randomise(call *c, index_style style);
void call_seed_indexes(uint64_t seed);
CuStatus operand_fill_integers(const operand *o, const problem *p, index_style style);

// Gives the inputs their structure, and saves a copy of each operand that the call updates.
void call_remember(call *c);

// Resets each output for a run: to its saved copy, to an input, or to a poison value such as NaN.
CuStatus call_reset_output(call *c);
static inline double poison_of(CuDtype t) { return is_integer(t) ? 1234567891.0 : NAN; }

// The number that the call returned for operand k, whose role is '='.
double call_returned(const call *c, int k);

typedef struct {
  int64_t lines, elements;  // the most lines or cells to check (2 or more), and elements per line
  double leniency;          // multiplies the error allowed
} thoroughness;

extern const thoroughness kInFull;

// Checks the last run's result against the reference. Returns NULL, or a description of the
// mismatch.
const char *call_verify(const call *c, thoroughness how);

// ---- For references ----

// A Kahan sum. Long double alone has too few extra bits for millions of terms.
typedef struct {
  long double sum, lost, abs_sum;
} compensated;

static inline void compensated_add(compensated *total, long double term) {
  const long double corrected = term - total->lost, sum = total->sum + corrected;
  total->lost = isfinite(sum) ? (sum - total->sum) - corrected : 0;
  total->sum = sum;
  total->abs_sum += fabsl(term);
}

struct line {
  int64_t length, step;       // references check one element in every `step`
  const double *a, *b, *got;  // a complex element takes two places
  double old[2], leniency;
  const problem *p;
  int64_t index;
  bool wrong;
};

// Compares element i of the result with `value`. `slack` is the error allowed, in epsilons of the
// compute type. Rounding to the storage type is allowed on top of that.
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
