// Defines the formulas as functions. A back end includes this file after it has defined:
//
//   CMX_FORMULA          the specifiers of these functions
//   number               their type, which has C's operators; combine comparisons with | and &
//   pick(test, yes, no)  a select, which may evaluate both branches
//   constant(x)          a number from a double
//   max_of and min_of    which return the second argument if either is NaN
//   abs_of, sqrt_of, exp_of, log_of, log1p_of, tanh_of, erfc_of and pow_of
//   CMX_IS_FLOAT         whether a number has single precision
//   quick_reciprocal_of  which may be wrong by one ulp
//   quick_exp_of         which may be wrong by |x| ulps more than exp_of, and may flush to zero
#pragma once

#include "base/task/random.h"

#define CMX_IS_NAN(x) ((x) != (x))  // NOLINT(misc-redundant-expression)

// A maximum and a minimum that return NaN if either argument is NaN.
CMX_FORMULA number larger(number x, number y) { return pick(CMX_IS_NAN(y), y, max_of(y, x)); }
CMX_FORMULA number smaller(number x, number y) { return pick(CMX_IS_NAN(y), y, min_of(y, x)); }

CMX_FORMULA number zero_or_nan(number x) { return pick(CMX_IS_NAN(x), x, 0); }
CMX_FORMULA number sign_of(number x) { return pick(x > 0, 1, pick(x < 0, -1, x)); }
CMX_FORMULA number sigmoid(number x) { return 1 / (1 + exp_of(-x)); }

// An exact division would make a GPU kernel compute-bound.
CMX_FORMULA number quick_sigmoid(number x) { return quick_reciprocal_of(1 + exp_of(-x)); }

// Returns x * gate, but a gate of zero gives zero even if x is infinite.
CMX_FORMULA number gated(number x, number gate) { return pick(gate == 0, 0, x * gate); }

// Returns factor * x^p in two steps, because the power alone may be out of range.
CMX_FORMULA number times_power(number factor, number x, number p) {
  const number root = pow_of(x, constant(0.5) * p);
  return factor * root * root;
}

// The derivative of x * sigmoid(logit).
CMX_FORMULA number gate_slope(number x, number logit, number logit_slope) {
  const number gate = sigmoid(logit);
  return gate + gated(x * logit_slope, gate * (1 - gate));
}

// Returns y * P(Z > x) for a standard normal Z and x >= 0. In float, the log of the probability is
// a polynomial, fitted for an absolute error of 2e-8, which takes half the time of erfc.
CMX_FORMULA number normal_tail_times(number x, number y) {
  if (!CMX_IS_FLOAT) return gated(y, constant(0.5) * erfc_of(x * constant(M_SQRT1_2)));
  const float kCoefficients[] = {-1.61725688e-6F, 2.33720584e-5F, -1.11743473e-4F, -1.33001682e-4F,
                                 4.940107e-3F,    -3.641361e-2F,  -0.318291962F,   -0.797885895F};
  number sum = constant(kCoefficients[0]);
  CMX_UNROLL for (int i = 1; i < CMX_COUNT(kCoefficients); i++) sum =
      sum * x + constant(kCoefficients[i]);
  // Within the pick, a GPU would branch around this, and could not overlap the elements' work.
  const number tail = quick_exp_of(sum * x - constant(M_LN2));
  return pick(x > 6, 0, y * tail);
}

CMX_FORMULA number gelu_slope(number x) {
  const number tail = normal_tail_times(abs_of(x), constant(1)),
               density = constant(M_2_SQRTPI * M_SQRT1_2 / 2) * exp_of(constant(-0.5) * x * x);
  return pick(x > 0, 1 - tail, tail) + gated(x, density);
}

// (1 + tanh(u)) / 2 is sigmoid(2 u).
#define CMX_GELU_GAIN (2 * M_2_SQRTPI * M_SQRT1_2)
CMX_FORMULA number gelu_logit(number x) {
  return x * (constant(CMX_GELU_GAIN) + constant(0.044715 * CMX_GELU_GAIN) * x * x);
}
CMX_FORMULA number gelu_logit_slope(number x) {
  return constant(CMX_GELU_GAIN) + constant(3 * 0.044715 * CMX_GELU_GAIN) * x * x;
}

// pow(x, 0.5), which differs from the square root at -0 and -inf.
CMX_FORMULA number half_power(number x) { return sqrt_of(pick(x == -INFINITY, -x, x + 0)); }

CMX_FORMULA number cmx_fold_terms(cmx_fold fold, number x, number y) {
  return fold == kCmxFoldAdd ? x + y : larger(x, y);
}

#define CMX_DEFINE_TERM(name, inputs, fold, term, result)                \
  CMX_FORMULA number cmx_term_##name(number a, number b, number alpha) { \
    (void)b, (void)alpha;                                                \
    return term;                                                         \
  }
CMX_REDUCTIONS(CMX_DEFINE_TERM)
#undef CMX_DEFINE_TERM

// Returns the element that a clipping reduction writes, given that element's term.
CMX_FORMULA number cmx_clipped(number a, number b, number term) {
  return pick((term != 0) | CMX_IS_NAN(b), b, a);
}

// These map an angle in [0, 1] turns to one within a quarter turn of 0, whose sine is the original
// angle's sine or cosine.
CMX_FORMULA number turns_for_sine(number turns) {
  return pick(4 * turns > 3, turns - 1, pick(4 * turns > 1, constant(0.5) - turns, turns));
}

CMX_FORMULA number turns_for_cosine(number turns) {
  return abs_of(turns - constant(0.5)) - constant(0.25);
}

CMX_FORMULA number sine_of_quarter_turn(number turns, bool is_float) {
  const number angle = constant(2 * M_PI) * turns;
  number series = constant(0);
  double coefficient = is_float ? 1 / 6227020800.0 : 1 / 51090942171709440000.0;  // of angle^n
  CMX_UNROLL for (int n = is_float ? 13 : 21; n > 1; n -= 2) {
    series = (series + constant(coefficient)) * (angle * angle);
    coefficient *= -n * (n - 1);
  }
  return angle + angle * series;
}

// Combines a random value with the task's input. A uniform value can be 1, but not 0.
CMX_FORMULA number cmx_with_random(int form, number a, number alpha, number value) {
  return form == kCmxAddNoise ? a + alpha * value : pick(a >= value, 1, zero_or_nan(a));
}

#define CMX_MAP(name)                                                                     \
  CMX_FORMULA void cmx_map_##name(number *out, const number *in, CMX_UNUSED number alpha, \
                                  CMX_UNUSED number beta)

#define CMX_DEFINE_MAP(name, inputs, value)                                        \
  CMX_MAP(name) {                                                                  \
    CMX_UNUSED const number a = in[0], b = in[1 % (inputs)], c = in[2 % (inputs)], \
                            d = in[3 % (inputs)];                                  \
    out[0] = value;                                                                \
  }
CMX_MAPS(CMX_DEFINE_MAP)
#undef CMX_DEFINE_MAP

// ---- The compound maps ----

CMX_MAP(SplitProduct) {
  const number product = alpha * in[0] * in[1];
  out[0] = in[2] + pick(product < 0, 0, product);
  out[1] = in[3] - pick(product > 0, 0, product);
}

CMX_MAP(RegularizeL1) {
  const number weight = in[0], gradient = in[1], penalty = alpha * sign_of(weight);
  const number after = weight - beta * gradient - penalty;
  const number crosses = pick(((weight > 0) & (after <= 0)) | ((weight < 0) & (after > 0)), 1, 0);
  out[0] = pick(crosses != 0, 0, weight - penalty);
  out[1] = pick(crosses != 0, 0, gradient);
}

CMX_MAP(ColumnSums) { out[0] = in[0]; }

// The moments about the first row, or about 0 if that is not finite. cmx_store_sums turns them into
// the mean and the variance.
CMX_MAP(Moments) {
  out[0] = in[0] - pick(abs_of(in[1]) < INFINITY, in[1], 0);
  out[1] = out[0] * out[0];
}

// The inputs are a matrix's transpose and the matrix. Only each sum's total over all the columns is
// defined.
CMX_MAP(Asymmetry) {
  out[0] = abs_of(in[0] - in[1]);
  out[1] = abs_of(in[0] + in[1]);
}

#include "base/task/lstm.h"
