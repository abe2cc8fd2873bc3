// Composite operations, which are written in terms of other public operations. The inner calls
// publish no error and are not profiled, and temporaries last until the composite ends:
//
//   return CMX_COMPOSE(solve(b, s), OUT(MAT(b), "nk"), IN(SQUARE(s), "nn"));
//
// The arguments are checked first. By default they must be all float or all double, on one device,
// and disjoint from every output. Sizes with the same letter must be equal. A vector has one
// letter, and "" allows any shape.
#pragma once

#include "cudamatrix/run/submit.h"
#include "cumatrix/cumatrix.h"

enum {
  kCmxWritten = 1 << 0,
  kCmxOptional = 1 << 1,     // `{0}`, or a null pointer
  kCmxMayBeOutput = 1 << 2,  // it may be exactly the same elements as an output
  kCmxAnyPrecision = 1 << 3,
  kCmxAnywhere = 1 << 4,
  kCmxAnyType = 1 << 5,  // the body checks the type
  kCmxCopied = kCmxAnyPrecision | kCmxAnywhere,
};

typedef struct {
  cmx_view view;
  const char *shape;
  uint32_t role;
  // An argument may be a scalar result instead of a view. A failure sets it to NaN, -1 or false.
  const char *result_name;
  double *number;
  int64_t *count;
  bool *flag;
} cmx_argument;

static const cmx_argument kCmxNoArguments = {.shape = ""};

#define SQUARE(s) cmx_matrix(#s, &(s).full)
#define SQUARE_OP(l, t) cmx_matrix_op(#l, &(l).full, t)
#define AS(how, operand, letters) \
  ((cmx_argument){.view = (operand), .shape = (letters), .role = (how)})
#define IN(operand, letters) AS(0, operand, letters)
#define OUT(operand, letters) AS(kCmxWritten, operand, letters)
#define OPTIONAL_OUT(operand, letters) AS(kCmxWritten | kCmxOptional, operand, letters)
#define RESULT(field, pointer) ((cmx_argument){.result_name = #pointer, .field = (pointer)})
#define OPTIONAL_RESULT(field, pointer) ((cmx_argument){.role = kCmxOptional, .field = (pointer)})

enum { kCmxMaxTemporaries = 24 };

typedef struct cmx_composite {
  const char *function;
  const cmx_argument *arguments;
  int argument_count;
  struct cmx_composite *outer;
  CuDtype dtype;  // this and `device` are for temporaries, and start as the first operand's
  CuDevice device;
  uint64_t temporaries[kCmxMaxTemporaries];
  int temporary_count;
  cmx_failure failure;  // the first from checking the arguments or creating a temporary
} cmx_composite;

bool cmx_begin_composite(cmx_composite *work, const char *function, const cmx_argument *arguments,
                         int count);
CuStatus cmx_end_composite(CuStatus status);

#define CMX_ARGUMENTS(...) ((const cmx_argument[]){__VA_ARGS__})
#define CMX_COMPOSE(body, ...)                                                                     \
  cmx_end_composite(cmx_begin_composite(&(cmx_composite){0}, __func__, CMX_ARGUMENTS(__VA_ARGS__), \
                                        CMX_COUNT(CMX_ARGUMENTS(__VA_ARGS__)))                     \
                        ? (body)                                                                   \
                        : kCuOk)

// Keeps a failure as the composite's result, unless there is an earlier one. Returns whether there
// has been no failure.
bool cmx_note_status(CuStatus status);

// These set the type and the device of the temporaries that follow.
void cmx_set_temporary_type(CuDtype t);
void cmx_set_temporary_device(CuDevice d);

// These return uninitialised, contiguous temporaries. After a failure they return poisoned views,
// so the next public call fails. Call cmx_prepare_host_access before using `data`.
CuMatrix cmx_temporary_on(CuDevice d, int64_t rows, int64_t cols, CuDtype t);
CuMatrix cmx_temporary(int64_t rows, int64_t cols);
CuVector cmx_temporary_vector(int64_t dim);
CuVector cmx_temporary_indexes(int64_t dim);
CuVector cmx_host_vector(int64_t dim, CuDtype t);
CuMatrix cmx_copy_of(CuMatrix m, CuTranspose t);
CuVector cmx_vector_copy_of(CuVector v);
CuVector cmx_copy_to(CuDevice d, CuVector v, CuDtype t);
CuStatus cmx_composite_status(void);
const char *cmx_composite_name(void);

static inline CuStatus cmx_prepare_host_access(void) {
  CMX_TRY(cmx_composite_status());
  return cmx_require_eager("an operation that is partly done on the host");
}

// CuMatrix_AddElements for pairs that are in range and all differ. It needs no scratch memory.
CuStatus cmx_add_to_distinct_elements(CuMatrix m, double alpha, CuMatrix pairs, CuVector values);

// Sets m to `zero`, and adds the values at such pairs.
CuStatus cmx_set_elements(CuMatrix m, double zero, CuMatrix pairs, CuVector values);

// c = alpha * op(a) * op(b) + beta * c, in full precision whatever the math mode.
static inline CuStatus cmx_multiply(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta,
                                    CuMatrix b, CuTranspose tb, double beta) {
  return CuMatrix_AddMatMatEx(c, (CuComplex){alpha, 0}, a, ta, b, tb, (CuComplex){beta, 0},
                              kCuMathFull);
}

// Whether an optional output was given.
static inline bool cmx_is_given(CuMatrix m) { return m.rows != 0 || m.cols != 0; }

static inline CuTranspose cmx_flip_transpose(CuTranspose t) {
  return t == kCuNoTrans ? kCuTrans : kCuNoTrans;
}

static inline CuStatus cmx_check_transposition(CuTranspose t) {
  if (t == kCuNoTrans || t == kCuTrans) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the transposition is not kCuNoTrans or kCuTrans");
}
