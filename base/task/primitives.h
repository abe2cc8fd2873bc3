// The primitives, and the task that describes one call of each. Every public operation fills in
// tasks; the back ends know only these, and nothing of the public API. A task that reaches a back
// end has been checked, and its operands are not empty unless its comment says otherwise.
#pragma once

#include "base/task/formulas.h"
#include "base/task/view.h"
#include "cumatrix/gemm.h"

// X(Name, name, kind) stands for kCmxName, cmx_name_task, cmx_name_rules, cmx_cpu_name and
// cmx_cuda_name. `kind` says how a GPU runs it: Kernel launches our own kernels, Indexed may also
// report a bad index, and Library may call CUDA's libraries.
// clang-format off
#define CMX_PRIMITIVES(X)               \
  X(Fill,        fill,         Kernel)  \
  X(Count,       count,        Kernel)  \
  X(Triangle,    triangle,     Kernel)  \
  X(Cosines,     cosines,      Kernel)  \
  X(Random,      random,       Kernel)  \
  X(Copy,        copy,         Kernel)  \
  X(Code,        code,         Kernel)  \
  X(Weights,     weights,      Indexed) \
  X(Map,         map,          Kernel)  \
  X(Reduce,      reduce,       Kernel)  \
  X(Rank,        rank,         Kernel)  \
  X(Softmax,     softmax,      Kernel)  \
  X(Normalize,   normalize,    Kernel)  \
  X(LayerNorm,   layer_norm,   Kernel)  \
  X(Rotary,      rotary,       Kernel)  \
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
  X(Sparse,      sparse,       Kernel)  \
  X(Factorise,   factorise,    Library)
// clang-format on

// A task begins with its operands. With this macro they have names, and also form the array
// `operands`.
#define CMX_OPERANDS(...)                                                 \
  union {                                                                 \
    struct {                                                              \
      cmx_view __VA_ARGS__;                                               \
    };                                                                    \
    cmx_view operands[CMX_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)]; \
  }
#define CMX_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth

// In a task whose number of operands varies, `operands` has this type instead.
typedef struct {
  const cmx_view *at;
  int count;
} cmx_operands;

// ---- Writing values ----

typedef struct {
  CMX_OPERANDS(out);
  double value;
} cmx_fill_task;

// Sets column i of `out` to start + rise * i, or adds that to it, in int32.
typedef struct {
  CMX_OPERANDS(out);
  int32_t start, rise;
  bool adds;
} cmx_count_task;

// Sets the upper triangle to the transpose of the lower one, or to zeros.
typedef struct {
  CMX_OPERANDS(matrix);
  bool mirrors;
} cmx_triangle_task;

// Writes the DCT-II basis: see fft.h.
typedef struct {
  CMX_OPERANDS(out);
} cmx_cosines_task;

typedef enum {
  kCmxUniform,
  kCmxNormal,
  kCmxBinarize,  // 1 where `in` is at least a uniform value, else 0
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
  cmx_random_key key;  // set when the task runs
} cmx_random_task;

// ---- Copies ----

typedef struct {
  CMX_OPERANDS(to, from);
  bool async;  // do not wait for a transfer between a GPU and the host
} cmx_copy_task;

// The codes are the `count` integers from `lowest`. If `per_unit` is 0, a code keeps only the sign.
typedef struct {
  double step, per_unit;
  int32_t lowest, count;
  bool saturates;
} cmx_coding;

// Converts values to codes, or codes to values.
typedef struct {
  CMX_OPERANDS(to, from);
  bool encodes;
  cmx_coding coding;
} cmx_code_task;

// ---- Formulas and lines ----

// See map.h. A map with sums may have no rows.
typedef struct {
  cmx_operands operands;
  cmx_map formula;
  double alpha, beta;
} cmx_map_task;

// `clipped` is present only if the formula clips, and `b` only if it has two inputs.
typedef struct {
  CMX_OPERANDS(clipped, total, a, b);
  cmx_reduction formula;
  double alpha, beta;
} cmx_reduce_task;

// Top-k: writes the columns where sign * in is largest in each row, and optionally the values
// there.
typedef struct {
  CMX_OPERANDS(ids, values, in);
  double sign;
} cmx_rank_task;

typedef enum {
  kCmxSoftmaxPlain,  // `out` or `log_sums` may be absent in the forward forms
  kCmxSoftmaxLog,
  kCmxSoftmaxDiff,  // along rows only: `in` is the forward output
  kCmxSoftmaxDiffLog,
} cmx_softmax_form;

typedef struct {
  CMX_OPERANDS(out, log_sums, in, gradient);
  cmx_softmax_form form;
  int64_t column_length;  // 0 for rows; n for the columns of each group of n rows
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

// Normalises each row of x, multiplies it by `scale` and adds `offset`; those two may be absent. If
// g, the gradient of that result, is present, `out` gets the gradient of x instead.
typedef struct {
  CMX_OPERANDS(out, x, g, scale, offset);
  double epsilon;
  bool centres;  // if not, the mean is taken to be 0
} cmx_layer_norm_task;

// Rotates the first `pairs` pairs of columns in each head of row r, and copies the other columns.
// The angle of pair i is positions[r] * ratio^i radians.
typedef struct {
  CMX_OPERANDS(out, in, positions);
  int64_t heads, pairs;
  double ratio;
  bool interleaved;  // a pair's columns are adjacent, rather than `pairs` apart
} cmx_rotary_task;

typedef enum {
  kCmxComplexFft,
  kCmxRealFft,
  kCmxPowerFft,  // a forward real FFT whose output is the power spectrum
} cmx_fft_form;

// Transforms each row, which must have an even number of reals.
typedef struct {
  CMX_OPERANDS(out, in);
  cmx_fft_form form;
  bool forward;
} cmx_fft_task;

// Row r of `out` is the windowed frame that starts at sample first + r * shift, padded with zeros.
// The signal is reflected at both ends. `log_energies` and `noise` may be absent.
typedef struct {
  CMX_OPERANDS(out, log_energies, samples, window, noise);
  int64_t first, shift;
  float dither, preemphasis, least_energy;
  bool removes_mean, raw_energy;
} cmx_frames_task;

// out[r, j] is the sum of in[r, k] * weights[j, k - first] over k in ranges[j] = [first, end). The
// order of summation does not depend on the other rows. Without `ranges`, each band is the whole
// row.
typedef struct {
  CMX_OPERANDS(out, in, weights, ranges);
  bool takes_log;  // after a floor of FLT_EPSILON
} cmx_bands_task;

// ---- Indexes ----

// How entries select rows or columns; there may be none to select from. For the first three kinds,
// the entries are listed in the operand `indexes`.
typedef enum {
  kCmxSingles,  // one index each; those from `lowest` to -1 select nothing
  kCmxRanges,
  kCmxPairs,   // a row and a column
  kCmxGroups,  // consecutive groups of `shift`
  kCmxShifts,  // row + shift + indexes[column block] if given, clamped to [lowest, limit)
  kCmxTiles,   // the smaller of the two matrices repeats
} cmx_index_kind;

typedef struct {
  cmx_index_kind kind;
  bool are_distinct;  // the pairs are valid and differ, so a scatter need not order them
  int64_t lowest, shift;
  int64_t limit, second_limit;  // the number of rows or columns to select from
  const char *function;         // for an error that is reported later
} cmx_index_form;

// out[r, j] is the reduction of the part of row r that entry j selects.
typedef struct {
  CMX_OPERANDS(out, in, indexes);
  cmx_reduction formula;
  double alpha;
  cmx_index_form index;
} cmx_pool_task;

typedef enum {
  kCmxGatherRows,  // the entries select in `from`
  kCmxGatherColumns,
  kCmxScatter,  // the entries select rows or elements of `to`, for the rows of `from`
} cmx_move_form;

typedef enum { kCmxSet, kCmxAdd, kCmxMultiply } cmx_update;

// A gather or scatter. With kCmxAdd, the source is multiplied by alpha first. `to` and `from` have
// the same type, unless cmx_move_converts holds.
typedef struct {
  CMX_OPERANDS(to, from, indexes);
  cmx_move_form form;
  cmx_update update;
  double alpha;
  cmx_index_form index;
} cmx_move_task;

typedef enum {
  kCmxLookUp,                // out[i] = the element
  kCmxAddToElement,          // the element += addend
  kCmxCrossEntropy,          // both of those, but out[i] is the log
  kCmxWeightedCrossEntropy,  // the rows of out are w * log(x), w and w / x, for w = weights[i]
} cmx_element_form;

// Visits each selected element x of `matrix`.
typedef struct {
  CMX_OPERANDS(out, weights, matrix, indexes);
  cmx_element_form form;
  double addend;
  cmx_index_form index;
} cmx_elements_task;

// ---- Products ----

// Prepacks a matrix as weights, or unpacks them. With `indexes`, it unpacks the rows that those
// select, and there may be no weights.
typedef struct {
  CMX_OPERANDS(to, from, indexes);
  bool stores;
  cmx_index_form index;
} cmx_weights_task;

// out[i] = alpha * sum(a[i, k] * b[k, i]) + beta * out[i]. An absent b is all ones.
typedef struct {
  CMX_OPERANDS(out, a, b);
  double alpha, beta;
} cmx_diag_product_task;

// Locates one operand of every product in a batch.
typedef struct {
  const CuMatrix *list;
  int64_t step;  // without a list: the batch stride, in elements
} cmx_members;

typedef struct {
  int64_t count;
  cmx_members out, a, b;
} cmx_batch;

// Makes a product a convolution, unless `count` is 0. Row t of A is then the concatenation, over
// the taps i, of the rows t * stride + i * dilation - pad of `a`, with zeros outside `a`. The
// columns of `a` and of the result are divided into equal groups, and each output group reads its
// own input group. Each of the `sequences` is convolved by itself, from `input_frames` rows of `a`
// to `output_frames` rows of the result.
typedef struct {
  int32_t count, stride, dilation, pad, groups;
  int32_t sequences, input_frames, output_frames;
} cmx_taps;

// out = alpha * a * b + beta * out. b may be a transposed view of prepacked weights.
typedef struct {
  CMX_OPERANDS(out, a, b);
  CuMathMode mode;
  bool symmetric;  // b is the transpose of a, and only the lower triangle is needed
  double alpha, beta, alpha_imaginary, beta_imaginary;
  const cmx_batch *batch;  // if set, the operands are those of the first product
  cmx_taps taps;           // only with weights
} cmx_gemm_task;

// See attention.h. `indexes` are the keys' ranges, and `key_rows` is a vector. There may be no
// keys.
typedef struct {
  CMX_OPERANDS(out, queries, keys, values, bias, query_ranges, indexes, key_rows);
  int64_t sequences, heads, key_heads;
  int64_t left, right;  // how many keys a query attends to on each side of its position
  float scale;
  cmx_index_form index;
} cmx_attention_task;

typedef enum {
  kCmxVerifyPattern,     // fills `out` from `seed`
  kCmxVerifyProduct,     // a reference GEMM
  kCmxVerifyDifference,  // partial measures of a - b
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
  unsigned chained;  // a bit for each input that is the previous result, stored or not
  bool stores;
  bool copies;  // the step is a copy, so its output may have another type
} cmx_step;

// See fusion.h.
typedef struct {
  cmx_operands operands;
  int products, steps;
  CuMathMode mode;  // these four are as in a GEMM task; a convolution must be the only product
  double alpha, beta;
  cmx_taps taps;
  bool stores_sum;  // a back end may store it anyway
  cmx_step step[kCmxMaxSteps];
} cmx_fused_task;

// ---- Sparse matrices and factorisations ----

typedef enum {
  kCmxSparseMultiply,   // out = alpha * z * dense + beta * out
  kCmxSparseTranspose,  // out_starts, out_columns and out = z transposed
  kCmxSparseListPairs,  // row i of out = the row and column of entry i
  kCmxSparseListTransposedPairs,
  kCmxSparseListTriangle,  // the pairs of a whole lower triangle, row by row, with no z
} cmx_sparse_form;

// The sparse matrix z is `starts`, `columns` and `values`, in CSR form. It has at least one entry.
typedef struct {
  CMX_OPERANDS(out, dense, starts, columns, values, out_starts, out_columns);
  cmx_sparse_form form;
  double alpha, beta;
} cmx_sparse_task;

// clang-format off
typedef enum {
  kCmxCholesky,              // of each of the square matrices that are stacked in `matrix`
  kCmxSolveLower,  // multiplies each row of `sides`, one part for each matrix, by L^-1
  kCmxSolveLowerTransposed,
  kCmxLu,                    // sets the pivots
  kCmxSolveLu,  // multiplies `sides` on the right by the inverse, given the pivots
  kCmxQr,                    // of the rows; `values` are the reflectors' scales
  kCmxExpandQr,
  kCmxEigenvalues,           // host only: sets the values
  kCmxEigenvectors,  // sets the values, and the vectors as the rows of `matrix`
  kCmxSvd,  // a wide matrix = left * diag(values) * right; both may be empty
  kCmxGeneralEigen,  // host only: sets two rows of values, and the rows of `right`
} cmx_factorisation;
// clang-format on

// Factorises in place, on contiguous operands. LAPACK is column-major, so it sees each operand
// transposed, and our lower triangle is its upper. `infos` gets LAPACK's `info` for each matrix.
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
