// A layer of up to three products on a GPU, and its twin in double.
#pragma once

#include "tests/ops/forced-plan.h"

// After the formats of weights come plain matrices in these modes.
static const CuMathMode kPlainModes[] = {kCuMathFp32, kCuMathSplit, kCuMathHalf, kCuMathFull};
enum { kPlain = kCuWeightsInt8 + 1, kPlainSplit, kPlainHalf, kPlainFull, kKinds };

// The endings after kEndings are those of transformers' layers.
typedef enum {
  kNoSteps,
  kBiasRelu,
  kOtherSteps,
  kEndings,
  kResidualBias = kEndings,
  kResidualGelu,
  kScaledGelu,
  kGated,
  kGatedSilu,
  kPlainRelu,
  kAllEndings
} ending;

// The relative error, given the weights as they are held. All but a few kinds round x.
static const double kErrors[kKinds] = {3e-7, 3e-4, 2.5e-3, 3e-4, 1e-6, 3e-7, 4e-4, 3e-7};

typedef struct {
  int64_t rows, cols, k[3];
  int kind;
  ending ending;
  double x_sizes[3];     // the weights have the inverses; 0 stands for 1
  bool is_16bit;         // x and y have the weights' type, or half beside int8
  int64_t masked_every;  // that many rows of x, one has -inf; 0 for none
} layer_spec;

static inline CuDtype activations_of(layer_spec p) {
  return !p.is_16bit ? kCuFloat : p.kind == kCuWeightsBFloat16 ? kCuBFloat16 : kCuHalf;
}

typedef struct {
  layer_spec p;
  int products;
  CuMatrix x[3], m[3], columns, residual;
  CuWeights w[3];
} layer;

static inline CuMatrix in_type(CuMatrix m, CuDtype t) {
  const CuMatrix copy = new_matrix(m.rows, m.cols, t);
  CHECK_OK(CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  return copy;
}

static inline layer draw_layer(layer_spec p) {
  layer l = {p, .columns = normal_matrix(3, p.cols), .residual = normal_matrix(p.rows, p.cols)};
  for (int i = 0; i < 3 && p.k[i] > 0; i++, l.products++) {
    const double size = p.x_sizes[i] != 0 ? p.x_sizes[i] : 1;
    l.x[i] = normal_matrix(p.rows, p.k[i]);
    l.m[i] = normal_matrix(p.cols, p.k[i]);
    CHECK_OK(CuMatrix_Scale(l.x[i], size));
    CHECK_OK(CuMatrix_Scale(l.m[i], 1 / size / sqrt((double)p.k[i])));
    if (p.rows > 1) CHECK_OK(CuVector_SetZero(CuMatrix_Row(l.x[i], random_below(p.rows))));
    CHECK_OK(CuVector_SetZero(CuMatrix_Row(l.m[i], random_below(p.cols))));
    if (p.masked_every > 0 && i == 0)
      CHECK_OK(
          CuVector_Set(CuMatrix_Col(CuMatrix_EveryNthRow(l.x[i], p.masked_every), 1), -INFINITY));
    if (p.is_16bit) l.x[i] = in_type(l.x[i], activations_of(p));
    if (p.kind >= kPlain) continue;
    CHECK_OK(CuWeights_Init(&l.w[i], l.m[i], p.kind));
    CHECK_OK(CuWeights_CopyToMat(l.m[i], l.w[i]));
  }
  if (p.is_16bit) {
    l.columns = in_type(l.columns, activations_of(p));
    l.residual = in_type(l.residual, activations_of(p));
  }
  return l;
}

static inline void end_as_a_transformer(ending how, CuMatrix y, CuVector bias, CuMatrix residual) {
  if (how == kResidualGelu) CHECK_OK(CuMatrix_AddMat(y, 0.5, residual, kCuNoTrans));
  CHECK_OK(CuMatrix_AddVecToRows(y, 0.25, bias, 0.75));
  if (how == kPlainRelu) CHECK_OK(CuMatrix_ApplyFloor(y, 0));
  if (how != kResidualBias && how != kPlainRelu)
    CHECK_OK((how == kGatedSilu ? CuMatrix_Silu : CuMatrix_Gelu)(y, y));
  if (how == kGated || how == kGatedSilu) CHECK_OK(CuMatrix_MulElements(y, residual));
  if (how != kScaledGelu) return;
  CHECK_OK(CuMatrix_AddVecToRows(y, 2, bias, 0.5));
  CHECK_OK(CuMatrix_AddMat(y, 0.75, residual, kCuNoTrans));
}

static inline void run_layer(const layer *l, CuMatrix y, CuMatrix columns, CuMatrix residual) {
  const CuComplex alpha = {-0.75, 0};
  if (l->p.ending == kBiasRelu) CHECK_OK(CuMatrix_CopyRowsFromVec(y, CuMatrix_Row(columns, 0)));
  for (int i = 0; i < l->products; i++) {
    const CuComplex beta = {i > 0 || l->p.ending == kBiasRelu ? 1
                            : l->p.ending > kResidualBias     ? 0
                                                              : 0.5,
                            0};
    const CuMatrix x = l->x[i], m = l->m[i];
    if (y.dtype == kCuDouble) {
      CHECK_OK(CuMatrix_AddMatMatReference(y, alpha, x, kCuNoTrans, m, kCuTrans, beta));
    } else if (l->p.kind < kPlain) {
      CHECK_OK(CuMatrix_AddMatWeights(y, alpha.re, x, l->w[i], beta.re));
    } else {
      CHECK_OK(CuMatrix_AddMatMatEx(y, alpha, x, kCuNoTrans, m, kCuTrans, beta,
                                    kPlainModes[l->p.kind - kPlain]));
    }
  }
  if (l->p.ending >= kEndings)
    end_as_a_transformer(l->p.ending, y, CuMatrix_Row(columns, 0), residual);
  if (l->p.ending == kNoSteps || l->p.ending >= kEndings) return;
  CHECK_OK(l->p.ending == kBiasRelu ? CuMatrix_ApplyFloor(y, 0) : CuMatrix_Tanh(y, y));
  CHECK_OK(CuMatrix_MulColsVec(y, CuMatrix_Row(columns, 1)));
  CHECK_OK(CuMatrix_AddVecToRows(y, 1, CuMatrix_Row(columns, 2), 1));
  CHECK_OK(CuMatrix_AddMat(y, 0.75, residual, kCuNoTrans));
}

static inline CuDifference difference(CuMatrix m, CuMatrix wanted) {
  CuDifference d;
  CHECK_OK(CuMatrix_Difference(m, wanted, &d));
  return d;
}

// A copy with -10 for -inf, 10 for inf and 20 for NaN, so that those can be compared too.
static inline CuMatrix made_finite(CuMatrix m) {
  const double *values = matrix_values(m);
  double *finite = new_memory((size_t)(m.rows * m.cols) * sizeof *finite);
  for (int64_t i = 0; i < m.rows * m.cols; i++)
    finite[i] = isnan(values[i]) ? 20 : isinf(values[i]) ? copysign(10, values[i]) : values[i];
  return matrix_from(m.rows, m.cols, kCuDouble, finite);
}

// The sums are about 1, so the largest error shows any single one that is wrong.
static inline void check_layer(layer_spec p) {
  layer l = draw_layer(p);
  const CuMatrix old = in_type(normal_matrix(p.rows, p.cols), activations_of(p));
  const CuMatrix y = in_type(old, old.dtype), wanted = in_type(old, kCuDouble);
  run_layer(&l, wanted, in_type(l.columns, kCuDouble), in_type(l.residual, kCuDouble));
  CuGraph graph;
  CuGraphStats stats;
  CHECK_OK(CuGraph_Begin());
  run_layer(&l, y, l.columns, l.residual);
  CHECK(CuGraph_End(&graph) == kCuOk && CuGraph_Optimize(graph) == kCuOk);
  CHECK(CuGraph_GetStats(graph, &stats) == kCuOk && stats.nodes == 1);
  CHECK_OK(CuGraph_Replay(graph));
  const CuMatrix first = in_type(y, kCuFloat);
  CHECK(CuMatrix_CopyFromMat(y, old, kCuNoTrans) == kCuOk && CuGraph_Replay(graph) == kCuOk);
  const CuMatrix got = p.masked_every > 0 ? made_finite(y) : y;
  const CuDifference d = difference(got, p.masked_every > 0 ? made_finite(wanted) : wanted);
  const double change = difference(got, p.masked_every > 0 ? made_finite(first) : first).absolute;
  const double roundings = p.is_16bit ? 2 : 1;  // y's too
  const double allowed =
      fmax(roundings * kErrors[p.kind], gpu_emulates_fp32() ? 0 : kErrors[kPlain]);
  if (!(d.frobenius <= allowed && d.absolute <= 40 * allowed && change == 0)) {
    FAIL("kind %d, ending %d, %s: errors %g and %g, change %g", p.kind, p.ending, last_plan(),
         d.frobenius, d.absolute, change);
  }
  CHECK_OK(CuGraph_Free(&graph));
  for (int i = 0; i < l.products; i++) CHECK_OK(CuWeights_Free(&l.w[i]));
  fixtures_end();
}
