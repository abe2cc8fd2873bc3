// The primitives, and the task that describes one piece of work for each. Every public operation
// fills one in; the back ends know these few and nothing of the public API. A task that reaches
// them is checked, and has something to read and to write unless its comment says otherwise.
#pragma once

#include "base/task/formulas.h"
#include "base/task/view.h"
#include "cumatrix/gemm.h"

// X(Name, name, kind) stands for kCmxName, cmx_name_task, cmx_name_rules, cmx_cpu_name and
// cmx_cuda_name. On a GPU a Kernel is a launch of ours, an Indexed one may also report a bad index,
// and a Library one may call CUDA's libraries.
// clang-format off
#define CMX_PRIMITIVES(X)               \
  X(Fill,        fill,         Kernel)  \
  X(Count,       count,        Kernel)  \
  X(Triangle,    triangle,     Kernel)  \
  X(Cosines,     cosines,      Kernel)  \
  X(Random,      random,       Kernel)  \
  X(Copy,        copy,         Kernel)  \
  X(Code,        code,         Kernel)  \
  X(Weights,     weights,      Kernel)  \
  X(Map,         map,          Kernel)  \
  X(Reduce,      reduce,       Kernel)  \
  X(Rank,        rank,         Kernel)  \
  X(Softmax,     softmax,      Kernel)  \
  X(Normalize,   normalize,    Kernel)  \
  X(LayerNorm,   layer_norm,   Kernel)  \
  X(Fft,         fft,          Library) \
  X(Frames,      frames,       Kernel)  \
  X(Bands,       bands,        Kernel)  \
  X(Pool,        pool,         Indexed) \
  X(Move,        move,         Indexed) \
  X(Elements,    elements,     Indexed) \
  X(DiagProduct, diag_product, Kernel)  \
  X(Gemm,        gemm,         Library) \
  X(Attention,   attention,    Indexed) \
  X(Verify,      verify,       Kernel)  \
  X(Fused,       fused,        Library) \
  X(Sparse,      sparse,       Library) \
  X(Factorise,   factorise,    Library)
// clang-format on

// A task begins with its operands. Either they have names, and are also the array `operands`,
#define CMX_OPERANDS(...)                                                 \
  union {                                                                 \
    struct {                                                              \
      cmx_view __VA_ARGS__;                                               \
    };                                                                    \
    cmx_view operands[CMX_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)]; \
  }
#define CMX_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth

// or their number varies, and `operands` is one of these.
typedef struct {
  const cmx_view *at;
  int count;
} cmx_operands;

// ---- Writing values ----

typedef struct {
  CMX_OPERANDS(out);
  double value;
} cmx_fill_task;

// out[i] is set to start + rise * i, or has that added, in int32.
typedef struct {
  CMX_OPERANDS(out);
  int32_t start, rise;
  bool adds;
} cmx_count_task;

// The part above the diagonal becomes the transpose of that below, or zeros.
typedef struct {
  CMX_OPERANDS(matrix);
  bool mirrors;
} cmx_triangle_task;

// The basis of the DCT: see fft.h.
typedef struct {
  CMX_OPERANDS(out);
} cmx_cosines_task;

typedef enum {
  kCmxUniform,
  kCmxNormal,
  kCmxBinarize,  // whether `in` is as large as a uniform value
  kCmxAddNoise,  // in + scale * a normal value
} cmx_random_form;

typedef struct cmx_random_key {
  uint64_t seed;
  uint64_t fill;                      // how many fills the generator had made before this one
  const struct cmx_random_key *base;  // if set, a key on the GPU that is added as the kernel runs
} cmx_random_key;

typedef struct {
  CMX_OPERANDS(out, in);
  cmx_random_form form;
  double scale;
  cmx_random_key key;  // taken as the task is run
} cmx_random_task;

// ---- Copies ----

typedef struct {
  CMX_OPERANDS(to, from);
  bool async;  // do not wait for a transfer between a GPU and the host
} cmx_copy_task;

// The codes are `count` integers from `lowest`. With no steps per unit they keep only the sign.
typedef struct {
  double step, per_unit;
  int32_t lowest, count;
  bool saturates;
} cmx_coding;

// Values to codes, or back.
typedef struct {
  CMX_OPERANDS(to, from);
  bool encodes;
  cmx_coding coding;
} cmx_code_task;

// A matrix to the weights that stand for it, or back.
typedef struct {
  CMX_OPERANDS(to, from);
  bool stores;
} cmx_weights_task;

// ---- Formulas and lines ----

// See map.h. One with sums may have no rows.
typedef struct {
  cmx_operands operands;
  cmx_map formula;
  double alpha, beta;
} cmx_map_task;

// Only a formula that clips has the first operand, and only one with two inputs the last.
typedef struct {
  CMX_OPERANDS(clipped, total, a, b);
  cmx_reduction formula;
  double alpha, beta;
} cmx_reduce_task;

// The columns of the largest sign * in of each row, and if they are wanted, the values there.
typedef struct {
  CMX_OPERANDS(ids, values, in);
  double sign;
} cmx_rank_task;

typedef enum {
  kCmxSoftmaxPlain,  // `out` or `log_sums` may be absent in these two
  kCmxSoftmaxLog,
  kCmxSoftmaxDiff,  // along rows only: `in` is the forward output
  kCmxSoftmaxDiffLog,
} cmx_softmax_form;

typedef struct {
  CMX_OPERANDS(out, log_sums, in, gradient);
  cmx_softmax_form form;
  int64_t column_length;  // 0 normalises each row; n, the columns of each run of n rows
} cmx_softmax_task;

typedef enum {
  kCmxNormalizeForward,
  kCmxNormalizeBackward,
  kCmxNormalizeAddBackward
} cmx_normalize_form;

// See normalize.h.
typedef struct {
  CMX_OPERANDS(out, x, g);
  cmx_normalize_form form;
  double target_rms;
} cmx_normalize_task;

// Each row of x over its deviation, times `scale`, plus `offset`; either may be absent. If the
// gradient g at that result is present, `out` gets the one at x instead.
typedef struct {
  CMX_OPERANDS(out, x, g, scale, offset);
  double epsilon;
  bool centres;  // if not, the mean is taken to be 0
} cmx_layer_norm_task;

typedef enum {
  kCmxComplexFft,
  kCmxRealFft,
  kCmxPowerFft,  // a forward real one, of which `out` gets the squared sizes
} cmx_fft_form;

// Of each row, which has an even number of reals.
typedef struct {
  CMX_OPERANDS(out, in);
  cmx_fft_form form;
  bool forward;
} cmx_fft_task;

// Row r of `out` is the frame that starts at sample first + r * shift, times the window, and then
// zeros. Past either end the samples are mirrored. `log_energies` and `noise` may be absent.
typedef struct {
  CMX_OPERANDS(out, log_energies, samples, window, noise);
  int64_t first, shift;
  float dither, preemphasis, least_energy;
  bool removes_mean, raw_energy;
} cmx_frames_task;

// out[r, j] = the sum over k in the range ranges[j] of in[r, k] * weights[j, k - its first], in an
// order that does not depend on the other rows. Without `ranges`, each is the whole row.
typedef struct {
  CMX_OPERANDS(out, in, weights, ranges);
  bool takes_log;  // after a floor of FLT_EPSILON
} cmx_bands_task;

// ---- Indexes ----

// How entries pick rows or columns, of which there may be none. The first three are listed in the
// operand `indexes`.
typedef enum {
  kCmxSingles,  // one each; those from `lowest` to -1 pick nothing
  kCmxRanges,
  kCmxCells,   // a row and a column
  kCmxGroups,  // runs of `shift`
  kCmxShifts,  // row + shift + any indexes[block of columns], held within [lowest, limit)
  kCmxTiles,   // the smaller of the two matrices repeats
} cmx_index_kind;

typedef struct {
  cmx_index_kind kind;
  int64_t lowest, shift;
  int64_t limit, second_limit;  // how many there are to pick from
  const char *function;         // for an error that is reported later
} cmx_index_form;

// out[r, j] = the reduction of the part of row r that entry j picks.
typedef struct {
  CMX_OPERANDS(out, in, indexes);
  cmx_reduction formula;
  double alpha;
  cmx_index_form index;
} cmx_pool_task;

typedef enum {
  kCmxGatherRows,  // the entries pick in `from`
  kCmxGatherColumns,
  kCmxScatter,  // they pick rows or cells of `to`, for the rows of `from`
} cmx_move_form;

typedef enum { kCmxSet, kCmxAdd, kCmxMultiply } cmx_update;

// What is added is multiplied by alpha first.
typedef struct {
  CMX_OPERANDS(to, from, indexes);
  cmx_move_form form;
  cmx_update update;
  double alpha;
  cmx_index_form index;
} cmx_move_task;

typedef enum {
  kCmxLookUp,                // out[i] = the element
  kCmxBump,                  // the element += addend
  kCmxCrossEntropy,          // both, but out[i] is its log
  kCmxWeightedCrossEntropy,  // with w = weights[i], the rows of out = w * its log, w, and w over it
} cmx_element_form;

// Visits each element of `matrix` that is picked.
typedef struct {
  CMX_OPERANDS(out, weights, matrix, indexes);
  cmx_element_form form;
  double addend;
  cmx_index_form index;
} cmx_elements_task;

// ---- Products ----

// out[i] = alpha * sum(a[i, k] * b[k, i]) + beta * out[i]. An absent b is all ones.
typedef struct {
  CMX_OPERANDS(out, a, b);
  double alpha, beta;
} cmx_diag_product_task;

// Where one operand of each product in a batch is.
typedef struct {
  const CuMatrix *list;
  int64_t step;  // if there is no list: elements from one to the next
} cmx_members;

typedef struct {
  int64_t count;
  cmx_members out, a, b;
} cmx_batch;

// Makes a product a convolution, unless `count` is 0. Row t of its left factor is then the rows
// t * stride + i * dilation - pad of a, side by side for each tap i, with zeros for those outside.
// Each of the equal groups of the result's columns takes only its own group of a's.
typedef struct {
  int32_t count, stride, dilation, pad, groups;
} cmx_taps;

// out = alpha * a * b + beta * out. b may be weights, transposed.
typedef struct {
  CMX_OPERANDS(out, a, b);
  CuMathMode mode;
  bool symmetric;  // b is a transposed, and only the lower triangle is wanted
  double alpha, beta, alpha_imaginary, beta_imaginary;
  const cmx_batch *batch;  // if set, the operands are those of the first product
  cmx_taps taps;           // only with weights
} cmx_gemm_task;

// See attention.h. `indexes` are the keys' ranges. There may be no keys.
typedef struct {
  CMX_OPERANDS(out, queries, keys, values, bias, query_ranges, indexes);
  int64_t sequences, heads;
  int64_t left, right;  // how many keys a query sees on each side of its own
  float scale;
  cmx_index_form index;
} cmx_attention_task;

typedef enum {
  kCmxVerifyPattern,     // from `seed`
  kCmxVerifyProduct,     // as a GEMM
  kCmxVerifyDifference,  // of a from b, in parts
} cmx_verify_form;

// See verify.h. Its inputs may be empty.
typedef struct {
  CMX_OPERANDS(out, a, b);
  cmx_verify_form form;
  uint64_t seed;
  CuComplex alpha, beta;
} cmx_verify_task;

enum { kCmxMaxProducts = 4, kCmxMaxSteps = 16, kCmxStepInputs = 4 };

typedef struct {
  cmx_map formula;
  double alpha, beta;
  unsigned chained;  // a bit for each input that is the result just before, stored or not
  bool stores;
  bool copies;  // then its output may be of another type than the task's
} cmx_step;

// See fusion.h.
typedef struct {
  cmx_operands operands;
  int products, steps;
  CuMathMode mode;  // these four are as for one product, and a convolution is the only one
  double alpha, beta;
  cmx_taps taps;
  bool stores_sum;  // a back end may store it anyway
  cmx_step step[kCmxMaxSteps];
} cmx_fused_task;

// ---- Sparse matrices and factorisations ----

typedef enum {
  kCmxSparseMultiply,            // out = alpha * z * dense + beta * out
  kCmxSparseMultiplyTransposed,  // the same with z transposed; on a GPU only
  kCmxSparseTranspose,           // out_starts, out_columns and out = z transposed
  kCmxSparseListRows,            // out[i] = the row of entry i
} cmx_sparse_form;

// The matrix z is `starts`, `columns` and `values`, as compressed rows. It has entries.
typedef struct {
  CMX_OPERANDS(out, dense, starts, columns, values, out_starts, out_columns);
  cmx_sparse_form form;
  double alpha, beta;
} cmx_sparse_task;

// clang-format off
typedef enum {
  kCmxCholesky,              // of each of the square matrices that are stacked in `matrix`
  kCmxSolveLower,            // each row of `sides`, with a part for each of them, = L^-1 times it
  kCmxSolveLowerTransposed,
  kCmxLu,                    // sets the pivots
  kCmxSolveLu,               // with those, sides = sides times the inverse
  kCmxQr,                    // of the rows; `values` are the reflectors' scales
  kCmxExpandQr,
  kCmxEigenvalues,           // sets the values
  kCmxEigenvectors,          // and the rows of `matrix` too
  kCmxSvd,                   // a wide matrix = left diag(values) right; those two may be empty
  kCmxGeneralEigen,          // on the host: two rows of values, and the rows of `right`
} cmx_factorisation;
// clang-format on

// In place, on operands with tight rows. LAPACK is column-major, so it sees each transposed: a
// lower triangle here is its upper. `infos` gets its `info` for each matrix.
typedef struct {
  CMX_OPERANDS(matrix, infos, sides, pivots, values, left, right);
  cmx_factorisation form;
} cmx_factorise_task;

static inline bool cmx_solves_lower(cmx_factorisation form) {
  return form == kCmxSolveLower || form == kCmxSolveLowerTransposed;
}

static inline bool cmx_factorisation_is_stacked(cmx_factorisation form) {
  return form == kCmxCholesky || cmx_solves_lower(form);
}
