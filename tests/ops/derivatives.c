// Tests each backward pass against finite differences of its forward pass, in double.
#include "tests/harness.h"

enum { kRows = 3, kCells = 2, kGroup = 3 };

typedef struct {
  CuMatrix x, y, diff, gradient;
} layer;

typedef CuStatus (*pass)(layer);

static CuMatrix random_matrix(int64_t rows, int64_t cols) {
  const CuMatrix m = new_matrix(rows, cols, kCuDouble);
  CHECK_OK(CuMatrix_SetRandn(m));
  return m;
}

static double objective_with(pass forward, layer l, int64_t row, int64_t col, double x) {
  double objective = 0;
  CHECK_OK(CuMatrix_SetElement(l.x, row, col, x));
  CHECK_OK(forward(l));
  CHECK_OK(CuMatrix_TraceMatMat(l.y, l.diff, kCuTrans, &objective));
  return objective;
}

static void compare(pass forward, layer l, int64_t cols) {
  const double step = 1e-5, *x = matrix_values(l.x), *gradient = matrix_values(l.gradient);
  double l1_norm = 0;
  for (int64_t i = 0; i < l.x.rows * l.x.cols; i++) {
    const int64_t row = i / l.x.cols, col = i % l.x.cols;
    if (col >= cols) continue;
    const double rise = objective_with(forward, l, row, col, x[i] + step) -
                        objective_with(forward, l, row, col, x[i] - step);
    CHECK_OK(CuMatrix_SetElement(l.x, row, col, x[i]));
    CHECK_NEAR(gradient[i], rise / (2 * step), 1e-7);
    l1_norm += fabs(gradient[i]);
  }
  CHECK(l1_norm > 0.01);
}

static layer new_layer(int64_t in, int64_t out) {
  return (layer){random_matrix(kRows, in), new_matrix(kRows, out, kCuDouble),
                 random_matrix(kRows, out), new_matrix(kRows, in, kCuDouble)};
}

static void check_layer(pass forward, pass backward, int64_t in, int64_t out) {
  const layer l = new_layer(in, out);
  CHECK_OK(forward(l));
  CHECK_OK(backward(l));
  compare(forward, l, in);
}

#define LAYER(name, forward_call, backward_call)         \
  static CuStatus name(layer l) { return forward_call; } \
  static CuStatus diff_##name(layer l) { return backward_call; }
#define CHECK_LAYER(name, in, out) check_layer(name, diff_##name, in, out)

static double p;
static CuVector above, below;

LAYER(sigmoid, CuMatrix_Sigmoid(l.y, l.x), CuMatrix_DiffSigmoid(l.gradient, l.y, l.diff))
LAYER(hyperbolic, CuMatrix_Tanh(l.y, l.x), CuMatrix_DiffTanh(l.gradient, l.y, l.diff))
LAYER(softmax, CuMatrix_SoftMaxPerRow(l.y, l.x),
      CuMatrix_DiffSoftmaxPerRow(l.gradient, l.y, l.diff))
LAYER(log_softmax, CuMatrix_LogSoftMaxPerRow(l.y, l.x),
      CuMatrix_DiffLogSoftmaxPerRow(l.gradient, l.y, l.diff))
LAYER(relu, CuMatrix_ParametricRelu(l.y, l.x, above, below),
      CuMatrix_DiffParametricRelu(l.gradient, l.x, l.diff, above, below))
LAYER(p_norm, CuMatrix_GroupPnorm(l.y, l.x, p),
      CuMatrix_DiffGroupPnorm(l.gradient, l.x, l.y, l.diff, p))
LAYER(group_max, CuMatrix_GroupMax(l.y, l.x),
      CuMatrix_GroupMaxDeriv(l.gradient, l.x, l.y) || CuMatrix_MulRowsGroupMat(l.gradient, l.diff))
LAYER(normalize, CuMatrix_NormalizePerRow(l.y, l.x, 0.7, l.y.cols > l.x.cols),
      CuMatrix_DiffNormalizePerRow(l.gradient, l.x, l.diff, 0.7, l.y.cols > l.x.cols))

TEST(layer_gradients_match_finite_differences, kOnEachDevice) {
  static const double kPowers[] = {1, 2, 3.5, INFINITY};
  CuRand_Seed(3);
  above = CuMatrix_Row(random_matrix(1, 5), 0), below = CuMatrix_Row(random_matrix(1, 5), 0);
  CHECK_LAYER(sigmoid, 5, 5);
  CHECK_LAYER(hyperbolic, 5, 5);
  CHECK_LAYER(softmax, 5, 5);
  CHECK_LAYER(log_softmax, 5, 5);
  CHECK_LAYER(relu, 5, 5);
  CHECK_LAYER(group_max, 2 * kGroup, 2);
  CHECK_LAYER(normalize, 5, 5);
  CHECK_LAYER(normalize, 5, 6);
  for (int i = 0; i < COUNT(kPowers); i++) {
    p = kPowers[i];
    CHECK_LAYER(p_norm, 2 * kGroup, 2);
  }
}

static CuMatrix lstm_input, lstm_params;

static CuStatus lstm(layer l) {
  return CuMatrix_ComputeLstmNonlinearity(l.y, lstm_input, lstm_params);
}

TEST(lstm_gradients_match_finite_differences, kOnEachDevice) {
  const CuMatrix none = {0}, slopes = new_matrix(5, kCells, kCuDouble);
  const CuVector no_repair = new_vector(10, kCuDouble);
  CuRand_Seed(4);
  for (int scales = 0; scales <= 3; scales += 3) {
    const layer l = new_layer(5 * kCells + scales, 2 * kCells);
    const layer by_params = {random_matrix(3, kCells), l.y, l.diff,
                             new_matrix(3, kCells, kCuDouble)};
    lstm_input = l.x, lstm_params = by_params.x;
    CHECK_OK(CuMatrix_BackpropLstmNonlinearity(l.gradient, l.x, lstm_params, l.diff, slopes,
                                               no_repair, 0, none, none, none, none));
    CHECK_OK(CuMatrix_BackpropLstmNonlinearity(none, l.x, lstm_params, l.diff, slopes, no_repair, 0,
                                               by_params.gradient, none, slopes, none));
    compare(lstm, l, 5 * kCells);
    compare(lstm, by_params, kCells);
  }
}

static CuMatrix pairs;
static CuVector labels, weights;

// Both leave their objective in y, which is 1 x 1.
static CuStatus cross_entropy(layer l) {
  const CuMatrix posteriors = new_matrix(kRows, l.x.cols, kCuDouble);
  const CuVector logs = new_vector(kRows, kCuDouble);
  CHECK_OK(CuMatrix_SoftMaxPerRow(posteriors, l.x));
  CHECK_OK(CuMatrix_DiffXent(posteriors, labels, logs));
  CHECK_OK(CuMatrix_CopyFromMat(l.gradient, posteriors, kCuNoTrans));
  return CuMatrix_Set(l.y, -vector_sum(logs));
}

static CuStatus weighted_cross_entropy(layer l) {
  double objective = 0, weight = 0;
  CHECK_OK(CuMatrix_SetZero(l.gradient));
  CHECK_OK(CuMatrix_CompObjfAndDeriv(l.gradient, pairs, weights, l.x, &objective, &weight));
  return CuMatrix_Set(l.y, objective);
}

TEST(cross_entropy_gradients_match_finite_differences, kOnEachDevice) {
  labels = VECTOR(kRows, kCuInt32, 2, 0, 3);
  pairs = MATRIX(4, 2, kCuInt32, 0, 1, 2, 3, 0, 1, 1, 0);
  weights = VECTOR(4, kCuDouble, 0.5, 1, 0.25, 2);
  CuRand_Seed(5);
  layer l = new_layer(4, 1);
  l.y = new_matrix(1, 1, kCuDouble), l.diff = MATRIX(1, 1, kCuDouble, 1);
  CHECK_OK(cross_entropy(l));
  compare(cross_entropy, l, 4);
  CHECK_OK(CuMatrix_SetRandUniform(l.x));
  CHECK_OK(CuMatrix_Add(l.x, 0.5));
  CHECK_OK(weighted_cross_entropy(l));
  compare(weighted_cross_entropy, l, 4);
}
