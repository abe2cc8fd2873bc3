// The descriptor of one piece of work. Every public operation fills one in and submits it; the back
// ends know these few primitives and nothing of the public API. No operand that reaches them is
// empty.
#pragma once

#include "base/formulas.h"
#include "base/view.h"
#include "cumatrix/gemm.h"

typedef enum {
  kCmxFill,         // out = alpha
  kCmxCopy,         // out = a, converted
  kCmxMap,          // out = the cmx_map `variant` of a
  kCmxRandom,       // out = values of the distribution `variant`, from `random`
  kCmxReduce,       // total = the sum over a and b of the cmx_reduction `variant`
  kCmxSoftmax,      // out = the cmx_softmax_form `variant` of a; total = log(sum(exp(a))) a line
  kCmxDiagProduct,  // out[i] = alpha * sum(a[i, k] * b[k, i]) + beta * out[i]
  kCmxGemm,         // out = alpha * a * b + beta * out, in the CuMathMode `variant`
  kCmxVerify,       // out = the cmx_verify_form `variant`; its inputs may be empty
  kCmxPrimitiveCount
} cmx_primitive;

typedef enum { kCmxUniform, kCmxNormal } cmx_distribution;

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

typedef struct {
  uint64_t seed;
  uint64_t fill;  // how many fills the generator had made before this one
} cmx_random_key;

typedef struct {
  cmx_primitive primitive;
  int variant;
  cmx_view out;    // the result that has the operation's shape
  cmx_view total;  // one number for each line, or for the whole; on the host if the caller waits
  cmx_view a, b;
  double alpha, beta;
  union {
    cmx_gemm_form gemm;
    cmx_random_key random;
    // Softmax: 0 normalises each row; n normalises down the columns of each run of n rows.
    int64_t column_length;
    bool async;  // Copy: do not wait for a transfer between a GPU and the host
  };
} cmx_task;
