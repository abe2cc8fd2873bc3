// Assembles the case table from the rows that are checked by lines, and those of rows-*.h.
#include <string.h>

#include "tests/cases/rows-copy.h"
#include "tests/cases/rows-elementwise.h"
#include "tests/cases/rows-fft.h"
#include "tests/cases/rows-index.h"
#include "tests/cases/rows-linalg.h"
#include "tests/cases/rows-nnet.h"
#include "tests/cases/rows-random.h"
#include "tests/cases/rows-reduce.h"

const case_type kCaseTypes[kCaseTypeCount] = {
    {"float", "full", kCuFloat, kCuFloat, kCuMathFull},
    {"double", "full", kCuDouble, kCuDouble, kCuMathFull},
    {"half", "full", kCuHalf, kCuHalf, kCuMathFull},
    {"bfloat16", "full", kCuBFloat16, kCuBFloat16, kCuMathFull},
    {"float", "fp32", kCuFloat, kCuFloat, kCuMathFp32},
    {"float", "tf32", kCuFloat, kCuFloat, kCuMathTf32},
    {"float", "half", kCuFloat, kCuFloat, kCuMathHalf},
    {"float", "split", kCuFloat, kCuFloat, kCuMathSplit},
    {"half", "half-sums", kCuHalf, kCuHalf, kCuMathHalfSums},
    {"half-float", "full", kCuHalf, kCuFloat, kCuMathFull},
    {"bfloat16-float", "full", kCuBFloat16, kCuFloat, kCuMathFull},
    {"int8-int32", "full", kCuInt8, kCuInt32, kCuMathFull},
    {"int8-float", "full", kCuInt8, kCuFloat, kCuMathFull},
    {"complex-int8", "full", kCuComplexInt8, kCuComplexFloat, kCuMathFull},
    {"complex-float", "full", kCuComplexFloat, kCuComplexFloat, kCuMathFull},
    {"complex-double", "full", kCuComplexDouble, kCuComplexDouble, kCuMathFull},
};

static CuStatus add_mat_mat_ex(const call *c) {
  const problem *p = &c->p;
  return CuMatrix_AddMatMatEx(c->out.m, (CuComplex){p->alpha, p->alpha_imaginary}, c->a.m, c->ta,
                              c->b.m, c->tb, (CuComplex){p->beta, p->beta_imaginary},
                              p->type->mode);
}

static CuStatus run_AddMatWeights(call *c) {
  return CuMatrix_AddMatWeights(c->out.m, c->p.alpha, c->a.m, c->weights, c->p.beta);
}

// The rows that are checked by lines:
// X(name, lines, result, inputs, types, flops, reference, call). docs/speed-tests.md explains the
// operation counts.
// clang-format off
#define OPERATIONS(X)                                                                              \
  X(Sum,                  kVector,   kScalar,   1, 2, 1, sum,                                      \
    CuVector_Sum(c->a.v, &c->scalar))                                                              \
  X(SumInto,              kVector,   kPerLine,  1, 2, 1, sum,                                      \
    CuVector_SumInto(c->out.v, c->a.v))                                                            \
  X(MatrixSum,            kWhole,    kScalar,   1, 2, 1, sum,                                      \
    CuMatrix_Sum(c->a.m, &c->scalar))                                                              \
  X(MatrixSumInto,        kWhole,    kPerLine,  1, 2, 1, sum,                                      \
    CuMatrix_SumInto(c->out.v, c->a.m))                                                            \
  X(VecVec,               kVector,   kScalar,   2, 2, 2, dot,                                      \
    CuVector_VecVec(c->a.v, c->b.v, &c->scalar))                                                   \
  X(VecVecInto,           kVector,   kPerLine,  2, 2, 2, dot,                                      \
    CuVector_VecVecInto(c->out.v, c->a.v, c->b.v))                                                 \
  X(AddDiagMatMat,        kDiagonal, kPerLine,  2, 2, 2, product,                                  \
    CuVector_AddDiagMatMat(c->out.v, c->p.alpha, c->a.m, c->ta, c->b.m, c->tb, c->p.beta))         \
  X(AddMatMat,            kProduct,  kPerLine,  2, 2, 2, product,                                  \
    CuMatrix_AddMatMat(c->out.m, c->p.alpha, c->a.m, c->ta, c->b.m, c->tb, c->p.beta))             \
  X(AddMatMatEx,          kProduct,  kPerLine,  2, kCaseTypeCount, 2, product,                     \
    add_mat_mat_ex(c))                                                                             \
  X(ApplySoftMax,         kVector,   kInPlace,  1, 4, 5, softmax,                                  \
    CuVector_ApplySoftMax(c->out.v))                                                               \
  X(ApplyLogSoftMax,      kVector,   kInPlace,  1, 4, 5, log_softmax,                              \
    CuVector_ApplyLogSoftMax(c->out.v))                                                            \
  X(SoftMaxPerRow,        kRows,     kElements, 1, 4, 5, softmax,                                  \
    CuMatrix_SoftMaxPerRow(c->out.m, c->a.m))                                                      \
  X(LogSoftMaxPerRow,     kRows,     kElements, 1, 4, 5, log_softmax,                              \
    CuMatrix_LogSoftMaxPerRow(c->out.m, c->a.m))                                                   \
  X(SoftMaxPerCol,        kColumns,  kElements, 1, 4, 5, softmax,                                  \
    CuMatrix_SoftMaxPerCol(c->out.m, c->a.m))                                                      \
  X(LogSoftMaxPerCol,     kColumns,  kElements, 1, 4, 5, log_softmax,                              \
    CuMatrix_LogSoftMaxPerCol(c->out.m, c->a.m))                                                   \
  X(ApplySoftMaxPerRow,   kRows,     kInPlace,  1, 4, 5, softmax,                                  \
    CuMatrix_ApplySoftMaxPerRow(c->out.m))                                                         \
  X(ApplyLogSoftMaxPerRow, kRows,    kInPlace,  1, 4, 5, log_softmax,                              \
    CuMatrix_ApplyLogSoftMaxPerRow(c->out.m))                                                      \
  X(ApplySoftMaxPerCol,   kColumns,  kInPlace,  1, 4, 5, softmax,                                  \
    CuMatrix_ApplySoftMaxPerCol(c->out.m))                                                         \
  X(ApplyLogSoftMaxPerCol, kColumns, kInPlace,  1, 4, 5, log_softmax,                              \
    CuMatrix_ApplyLogSoftMaxPerCol(c->out.m))                                                      \
  X(SoftMaxAlongAxis,     kAxis,     kElements, 1, 4, 5, softmax,                                  \
    CuVector_SoftMaxAlongAxis(c->out.v, c->a.v, c->p.sizes, 3, c->p.variant))                      \
  X(LogSoftMaxAlongAxis,  kAxis,     kElements, 1, 4, 5, log_softmax,                              \
    CuVector_LogSoftMaxAlongAxis(c->out.v, c->a.v, c->p.sizes, 3, c->p.variant))                   \
  X(LogSumExp,            kVector,   kScalar,   1, 4, 4, log_sum_exp,                              \
    CuVector_LogSumExp(c->a.v, &c->scalar))                                                        \
  X(MatrixLogSumExp,      kWhole,    kScalar,   1, 4, 4, log_sum_exp,                              \
    CuMatrix_LogSumExp(c->a.m, &c->scalar))                                                        \
  X(LogSumExpPerRow,      kRows,     kPerLine,  1, 4, 4, log_sum_exp,                              \
    CuVector_LogSumExpPerRow(c->out.v, c->a.m))                                                    \
  X(DiffSoftmaxPerRow,    kRows,     kElements, 2, 4, 4, diff_softmax,                             \
    CuMatrix_DiffSoftmaxPerRow(c->out.m, c->a.m, c->b.m))                                          \
  X(DiffLogSoftmaxPerRow, kRows,     kElements, 2, 4, 4, diff_log_softmax,                         \
    CuMatrix_DiffLogSoftmaxPerRow(c->out.m, c->a.m, c->b.m))

#define DEFINE_RUN(name, lines, result, inputs, types, flops, reference, expression) \
  static CuStatus run_##name(call *c) { return expression; }
OPERATIONS(DEFINE_RUN)

#define DEFINE_CELLS(name, form, variants, ulps, flops, value, expression) \
  static CuStatus run_##name(call *c) { return expression; }               \
  static long double value_##name(cell *x) {                               \
    __attribute__((unused)) const call *c = x->c;                          \
    return value;                                                          \
  }
COPY_ROWS(DEFINE_CELLS)
ELEMENTWISE_ROWS(DEFINE_CELLS)
REDUCE_ROWS(DEFINE_CELLS)
INDEX_ROWS(DEFINE_CELLS)
NNET_ROWS(DEFINE_CELLS)
FFT_ROWS(DEFINE_CELLS)
RANDOM_ROWS(DEFINE_CELLS)
PACKED_ROWS(DEFINE_CELLS)
SPARSE_ROWS(DEFINE_CELLS)
LINALG_ROWS(DEFINE_CELLS)
SPECTRAL_ROWS(DEFINE_CELLS)

#define BY_LINES(name, lines, result, inputs, types, flops, reference, expression) \
  {#name, lines, result, inputs, types, flops, 0, reference_##reference, run_##name, \
   .topic = "lines"},
#define BY_CELLS(topic, types, name, form, variants, ulps, flops, value, expression) \
  {#name, kCells, kElements, 0, types, flops, ulps, NULL, run_##name, topic, form, variants, \
   value_##name, NULL},
#define COPIES(...) BY_CELLS("copy", 4, __VA_ARGS__)
#define ELEMENTWISE(...) BY_CELLS("elementwise", 4, __VA_ARGS__)
#define REDUCTIONS(...) BY_CELLS("reduce", 4, __VA_ARGS__)
#define INDEXED(...) BY_CELLS("index", 4, __VA_ARGS__)
#define LAYERS(...) BY_CELLS("nnet", 4, __VA_ARGS__)
#define TRANSFORMS(...) BY_CELLS("fft", 2, __VA_ARGS__)
#define DRAWS(...) BY_CELLS("random", 4, __VA_ARGS__)
#define PACKED(...) BY_CELLS("packed", 2, __VA_ARGS__)
#define SPARSE(...) BY_CELLS("sparse", 2, __VA_ARGS__)
#define LINALG(...) BY_CELLS("linalg", 2, __VA_ARGS__)
#define SPECTRAL(...) BY_CELLS("spectral", 2, __VA_ARGS__)

const operation kOperations[] = {
  OPERATIONS(BY_LINES)
  {"AddMatWeights", kProduct, kPerLine, 2, 1, 2, 0, reference_product, run_AddMatWeights, "lines",
   .variants = kWeightFormats},
  COPY_ROWS(COPIES)
  ELEMENTWISE_ROWS(ELEMENTWISE)
  REDUCE_ROWS(REDUCTIONS)
  INDEX_ROWS(INDEXED)
  NNET_ROWS(LAYERS)
  FFT_ROWS(TRANSFORMS)
  RANDOM_ROWS(DRAWS)
  PACKED_ROWS(PACKED)
  SPARSE_ROWS(SPARSE)
  LINALG_ROWS(LINALG)
  SPECTRAL_ROWS(SPECTRAL)
  {0}};
// clang-format on

const operation *operation_named(const char *name) {
  for (const operation *op = kOperations; op->name != NULL; op++) {
    if (strcmp(op->name, name) == 0) return op;
  }
  return NULL;
}
