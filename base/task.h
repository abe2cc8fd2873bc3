// The descriptor of one piece of work. Every public operation fills one in and submits it; the back
// ends know these few primitives and nothing of the public API. A task that reaches them has
// something to write, and something to read unless its line below says otherwise.
#pragma once

#include "base/formulas.h"
#include "base/view.h"
#include "cumatrix/gemm.h"

// clang-format off
typedef enum {
  kCmxFill,           // out = alpha
  kCmxCount,          // out[i] = beta * out[i] + alpha + variant * i, in int32
  kCmxCopy,           // out = a, converted
  kCmxTriangle,       // above the diagonal, out = its transpose, or with variant 0, zeros
  kCmxMap,            // the cmx_map `variant` of `list`: see map.h; one with sums may have no rows
  kCmxRandom,         // out = the cmx_random_form `variant`, from `random` and perhaps a
  kCmxReduce,         // total = the cmx_reduction `variant` of a and b
  kCmxPool,           // out[r, j] = the same of the part of row r of a that entry j of `index` picks
  kCmxRank,           // out = the columns of the largest alpha * a in each row; total = a there
  kCmxSoftmax,        // out = the cmx_softmax_form `variant` of a; total = log(sum(exp(a))) a line
  kCmxNormalize,      // out = the cmx_normalize_form `variant` of a and b: see normalize.h
  kCmxGatherRows,     // rows of out take the cmx_update `variant` from alpha * the rows of a picked
  kCmxGatherColumns,  // the same for columns
  kCmxScatter,        // the rows or elements of out picked take it from alpha * the rows of a
  kCmxElements,       // the cmx_element_form `variant` for each element of a that is picked
  kCmxDiagProduct,    // out[i] = alpha * sum(a[i, k] * b[k, i]) + beta * out[i]; an absent b is 1
  kCmxSparse,         // the cmx_sparse_form `variant`
  kCmxFactorise,      // the cmx_factorisation `variant`; total = LAPACK's `info` for each matrix
  kCmxCode,           // out = the codes for a, or with variant 0, the values of the codes a
  kCmxGemm,           // out = alpha * a * b + beta * out, in the CuMathMode `variant`
  kCmxVerify,         // out = the cmx_verify_form `variant`; its inputs may be empty
  kCmxFused,          // products and maps together, from a graph's optimiser: see fusion.h
} cmx_primitive;
// clang-format on

static inline bool cmx_takes_indexes(cmx_primitive p) {
  return p == kCmxPool || (p >= kCmxGatherRows && p <= kCmxElements);
}

typedef enum {
  kCmxUniform,
  kCmxNormal,
  kCmxBinarize,  // whether a is as large as a uniform value
  kCmxAddNoise,  // a + alpha * a normal value
} cmx_random_form;

typedef enum {
  kCmxNormalizeForward,
  kCmxNormalizeBackward,
  kCmxNormalizeAddBackward
} cmx_normalize_form;

typedef enum { kCmxSet, kCmxAdd, kCmxMultiply } cmx_update;

typedef enum {
  kCmxLookUp,                // out[i] = the element
  kCmxBump,                  // the element += alpha
  kCmxCrossEntropy,          // both, but out[i] is its log
  kCmxWeightedCrossEntropy,  // with w = total[i], the rows of out = w * its log, w, and w over it
} cmx_element_form;

// How entries pick rows or columns, of which there may be none. The first three are listed in b.
typedef enum {
  kCmxSingles,  // one each; those from `lowest` to -1 pick nothing
  kCmxRanges,
  kCmxCells,   // a row and a column
  kCmxGroups,  // runs of `shift`
  kCmxShifts,  // row + shift + any b[block of columns], held within [lowest, limit)
  kCmxTiles,   // the smaller of out and a repeats
} cmx_index_kind;

typedef struct {
  cmx_index_kind kind;
  int64_t lowest, shift;
  int64_t limit, second_limit;  // how many there are to pick from
  const char *function;         // for an error that is reported later
} cmx_index_form;

typedef enum {
  kCmxSoftmaxPlain,  // `out` or `total` may be absent in these two
  kCmxSoftmaxLog,
  kCmxSoftmaxDiff,  // along rows only: a is the forward output and b its gradient
  kCmxSoftmaxDiffLog,
} cmx_softmax_form;

typedef enum {
  kCmxVerifyPattern,     // from random.seed
  kCmxVerifyProduct,     // as kCmxGemm
  kCmxVerifyDifference,  // of a from b, in parts: see base/verify.h
} cmx_verify_form;

// `list` is a sparse matrix z with entries, and then another, each as a cmx_csr's three vectors.
typedef enum {
  kCmxSparseMultiply,            // out = alpha * z * b + beta * out
  kCmxSparseMultiplyTransposed,  // the same with z transposed; on a GPU only
  kCmxSparseTranspose,           // the other = z transposed
  kCmxSparseListRows,            // out[i] = the row of entry i
} cmx_sparse_form;

typedef struct {
  int32_t *row_starts, *columns;
  void *values;
  int64_t rows, count;
} cmx_csr;

static inline cmx_csr cmx_csr_at(const cmx_view *vectors) {
  const cmx_csr z = {(int32_t *)vectors[0].data, (int32_t *)vectors[1].data, vectors[2].data,
                     vectors[0].cols - 1, vectors[2].cols};
  return z;
}

// These work in place on `out`, with A, B and C from `list`. All have tight rows. LAPACK is
// column-major, so it sees each transposed: a lower triangle here is its upper.
// clang-format off
typedef enum {
  kCmxCholesky,              // of each of the square matrices that are stacked in `out`
  kCmxSolveLower,            // each row of A, which has a part for each of them, = L^-1 times it
  kCmxSolveLowerTransposed,
  kCmxLu,                    // A = the pivots
  kCmxSolveLu,               // with those pivots, B = B times the inverse
  kCmxQr,                    // of the rows; A = the reflectors' scales
  kCmxExpandQr,
  kCmxEigenvalues,           // A = them
  kCmxEigenvectors,          // and out = these, as rows
  kCmxSvd,                   // of a wide matrix = C diag(A) B; B and C may be empty
} cmx_factorisation;
// clang-format on

static inline bool cmx_factorisation_is_stacked(int how) { return how <= kCmxSolveLowerTransposed; }

// The codes are `count` integers from `lowest`. With no steps per unit they keep only the sign.
typedef struct {
  double step, per_unit;
  int32_t lowest, count;
  bool saturates;
} cmx_coding;

// Where one operand of each product in a batch is.
typedef struct {
  const CuMatrix *list;
  int64_t step;  // if there is no list: elements from one to the next
} cmx_members;

typedef struct {
  int64_t count;
  cmx_members out, a, b;
} cmx_batch;

typedef struct {
  double alpha_imaginary, beta_imaginary;
  const cmx_batch *batch;  // if set, the task's views are those of the first product
  bool symmetric;          // b is a transposed, and only the lower triangle is wanted
} cmx_gemm_form;

typedef struct cmx_random_key {
  uint64_t seed;
  uint64_t fill;                      // how many fills the generator had made before this one
  const struct cmx_random_key *base;  // if set, a key on the GPU that is added as the kernel runs
} cmx_random_key;

typedef struct {
  cmx_primitive primitive;
  int variant;
  cmx_view out;    // the result that has the operation's shape
  cmx_view total;  // one number for each line, or for the whole; on the host if the caller waits
  cmx_view a, b;
  double alpha, beta;
  const cmx_view *list;  // the operands of a map, which has no others
  int listed;
  union {
    cmx_gemm_form gemm;
    cmx_random_key random;
    cmx_index_form index;
    cmx_coding coding;
    const struct cmx_fusion *fusion;
    const cmx_view *lead;  // Map: the listed operand whose shape, type and device are the task's
    // Softmax: 0 normalises each row; n normalises down the columns of each run of n rows.
    int64_t column_length;
    bool async;  // Copy: do not wait for a transfer between a GPU and the host
  };
} cmx_task;
