// Operations that are written in terms of other public ones. While one runs, those that it calls
// publish no error and are not profiled, and its temporaries last until it ends:
//
//   return CMX_COMPOSE(solve(b, s), OUT(MAT(b), "nk"), IN(SQUARE(s), "nn"));
//
// The arguments are checked first. They are float or double, alike and apart from any output, and
// sizes with the same letter are equal. A vector has one letter, and "" is any shape.
#pragma once

#include "cudamatrix/run/submit.h"
#include "cumatrix/cumatrix.h"

enum {
  kCmxWritten = 1 << 0,
  kCmxOptional = 1 << 1,     // `{0}`, or a null pointer
  kCmxMayBeOutput = 1 << 2,  // exactly
  kCmxAnyPrecision = 1 << 3,
  kCmxAnywhere = 1 << 4,
  kCmxAnyType = 1 << 5,  // which the body checks
  kCmxCopied = kCmxAnyPrecision | kCmxAnywhere,
};

typedef struct {
  cmx_view view;
  const char *shape;
  uint32_t role;
  // Instead of a view, a result. It is NaN, -1 or false unless the operation succeeds.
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

typedef struct cmx_work {
  const char *function;
  const cmx_argument *arguments;
  int argument_count;
  struct cmx_work *outer;
  CuDtype dtype;  // of temporaries: at first, like the device, that of the first operand
  CuDevice device;
  uint64_t temporaries[kCmxMaxTemporaries];
  int temporary_count;
  cmx_failure failure;  // the first in checking, or in making a temporary
} cmx_work;

bool cmx_begin_work(cmx_work *work, const char *function, const cmx_argument *arguments, int count);
CuStatus cmx_end_work(CuStatus status);

#define CMX_ARGUMENTS(...) ((const cmx_argument[]){__VA_ARGS__})
#define CMX_COMPOSE(body, ...)                                                      \
  cmx_end_work(cmx_begin_work(&(cmx_work){0}, __func__, CMX_ARGUMENTS(__VA_ARGS__), \
                              CMX_COUNT(CMX_ARGUMENTS(__VA_ARGS__)))                \
                   ? (body)                                                         \
                   : kCuOk)

// For a body that starts with a check of its own. A failure becomes the work's.
bool cmx_passes(CuStatus status);

// Sets the type of the temporaries that follow.
void cmx_work_in(CuDtype t);

// Unset, with tight rows. After a failure they are poisoned views, so the next call stops the work;
// before going through `data`, ask cmx_may_touch_elements.
CuMatrix cmx_temporary_on(CuDevice d, int64_t rows, int64_t cols, CuDtype t);
CuMatrix cmx_temporary(int64_t rows, int64_t cols);
CuVector cmx_temporary_vector(int64_t dim);
CuVector cmx_temporary_indexes(int64_t dim);
CuVector cmx_host_vector(int64_t dim, CuDtype t);
CuMatrix cmx_copy_of(CuMatrix m, CuTranspose t);
CuVector cmx_vector_copy_of(CuVector v);
CuVector cmx_copy_to(CuDevice d, CuVector v, CuDtype t);
CuStatus cmx_work_status(void);

static inline CuStatus cmx_may_touch_elements(void) {
  CMX_TRY(cmx_work_status());
  return cmx_require_eager("an operation that is partly done on the host");
}

// m = `zero`, plus the values at their pairs. It changes nothing if it fails.
CuStatus cmx_set_elements(CuMatrix m, double zero, CuMatrix pairs, CuVector values);

// c = alpha * op(a) * op(b) + beta * c, in true float.
static inline CuStatus cmx_multiply(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta,
                                    CuMatrix b, CuTranspose tb, double beta) {
  return CuMatrix_AddMatMatEx(c, (CuComplex){alpha, 0}, a, ta, b, tb, (CuComplex){beta, 0},
                              kCuMathFull);
}

// Whether an optional output was given.
static inline bool cmx_is_given(CuMatrix m) { return m.rows != 0 || m.cols != 0; }

static inline CuTranspose cmx_other_way(CuTranspose t) {
  return t == kCuNoTrans ? kCuTrans : kCuNoTrans;
}

static inline CuStatus cmx_check_transposition(CuTranspose t) {
  if (t == kCuNoTrans || t == kCuTrans) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the transposition is not kCuNoTrans or kCuTrans");
}
