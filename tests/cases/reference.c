// The references of the operations that are checked by lines, written naively in long double. They
// share no code with the library.
#include <float.h>
#include <math.h>

#include "tests/cases/cases.h"

// The error allowed in a sum, in epsilons of the L1 norm of its terms. In float, this is the 1e-6
// that the library promises.
static const long double kSumSlack = 8;

static compensated sum_of(const double *x, const double *weights, int64_t length) {
  compensated total = {0};
  for (int64_t i = 0; i < length; i++)
    compensated_add(&total, (long double)x[i] * (weights ? weights[i] : 1));
  return total;
}

// expl is slow, and only double needs it.
static long double precise_exp(const line *l, long double x) {
  return l->p->type->in == kCuDouble ? expl(x) : exp((double)x);
}

void reference_sum(line *l) {
  const compensated total = sum_of(l->a, NULL, l->length);
  line_expect(l, 0, total.sum, kSumSlack * total.abs_sum);
}

void reference_dot(line *l) {
  const compensated total = sum_of(l->a, l->b, l->length);
  line_expect(l, 0, total.sum, kSumSlack * total.abs_sum);
}

// The error allowed in a product, in epsilons of the L1 norm of its terms. Tensor cores truncate as
// they accumulate, so their error grows with K.
static long double product_slack(const line *l) {
  const long double on_tensor_cores = kSumSlack + (long double)l->length / 8;
  switch (l->p->type->mode) {
    case kCuMathTf32:
    case kCuMathHalf: return on_tensor_cores + 0x1p-9 / FLT_EPSILON;
    case kCuMathHalfSums: return kSumSlack * 0x1p-10 / FLT_EPSILON;
    case kCuMathSplit: return on_tensor_cores;
    default:
      return l->p->type->in == kCuHalf || l->p->type->in == kCuBFloat16 ? on_tensor_cores
                                                                        : kSumSlack;
  }
}

// The error that docs/gemm.md allows for split mode or for a weight format. `magnitude` is the L1
// norm of the terms.
static long double error_of_format(const line *l, long double magnitude) {
  const bool by_weights = operation_takes_weights(l->p->op),
             is_split = CuDevice_Enabled() && (by_weights ? l->p->variant == kCuWeightsFloat
                                                          : l->p->type->mode == kCuMathSplit);
  if (!is_split && (!by_weights || l->p->variant == kCuWeightsFloat)) return 0;
  if (by_weights && l->p->variant == kCuWeightsBFloat16) return 0x1p-7 * magnitude;
  double x_peak = 0, w_peak = 0, x_sum = 0, w_sum = 0;
  for (int64_t i = 0; i < l->length; i++) {
    x_peak = fmax(x_peak, fabs(l->a[i]));
    w_peak = fmax(w_peak, fabs(l->b[i]));
    x_sum += fabs(l->a[i]);
    w_sum += fabs(l->b[i]);
  }
  if (is_split) return 0x1p-48L * (long double)l->length * x_peak * w_peak;
  const long double rounding_x =
      CuDevice_Enabled() ? 0x1p-11 * magnitude + 0x1p-36 * x_peak * w_sum : 0;
  if (l->p->variant == kCuWeightsHalf)
    return 0x1p-11 * magnitude + 0x1p-19 * w_peak * x_sum + rounding_x;
  return (w_peak * x_sum + x_peak * w_sum) / 126;
}

// Tensor cores truncate the terms at a place that follows their exponents, and do not normalise a
// subnormal half first. So the L1 norm grows by this much, as if such operands were 2^-14.
static long double subnormals_share(const line *l) {
  long double share = 0;
  for (int64_t i = 0; i < l->length && l->p->type->in == kCuHalf && CuDevice_Enabled(); i++) {
    const double a = fabs(l->a[i]), b = fabs(l->b[i]);
    if (fmin(a, b) < 0x1p-14 && a * b > 0 && isfinite(a * b))
      share += fmax(a, 0x1p-14) * fmax(b, 0x1p-14) - a * b;
  }
  return share;
}

static void real_product(line *l) {
  const compensated total = sum_of(l->a, l->b, l->length);
  if (!isfinite(total.sum) && operation_takes_weights(l->p->op) &&
      l->p->variant == kCuWeightsInt8 && isnan(l->got[0]))
    return;
  if (l->p->type->mode == kCuMathHalfSums && !isfinite(l->got[0]) &&
      total.abs_sum * fmax(1, fabs(l->p->alpha)) > 65504)
    return;  // a partial sum may overflow in half
  const long double kept = l->p->beta == 0 ? 0 : (long double)l->p->beta * l->old[0];
  const long double value = l->p->alpha * total.sum + kept;
  // Below 2^-14, half has a fixed step, which costs as much as a term of this magnitude would.
  const bool in_half = l->p->type->mode == kCuMathHalf || l->p->type->mode == kCuMathHalfSums;
  const long double magnitude = total.abs_sum + (in_half ? 0x1p-14L * (long double)l->length : 0);
  // With beta = 1 cuBLAS may round the product to a 16-bit c's type, and then add it.
  const CuDtype out = l->p->type->out;
  const long double step = l->p->beta != 1      ? 0
                           : out == kCuHalf     ? 0x1p-11
                           : out == kCuBFloat16 ? 0x1p-8
                                                : 0;
  const long double early_rounding =
      step == 0 ? 0 : step / FLT_EPSILON * fabsl(l->p->alpha * total.sum);
  if (out == kCuInt32) {
    line_expect_exactly(l, 0, (int32_t)(uint32_t)(int64_t)value);
  } else {
    line_expect(
        l, 0, value,
        product_slack(l) * (fabs(l->p->alpha) * (magnitude + subnormals_share(l)) + fabsl(kept)) +
            early_rounding + fabs(l->p->alpha) * error_of_format(l, magnitude) / FLT_EPSILON);
  }
}

static void complex_product(line *l) {
  const problem *p = l->p;
  const int a_sign = p->conjugate && p->variant / 2 ? -1 : 1,
            b_sign = p->conjugate && p->variant % 2 ? -1 : 1;
  compensated re = {0}, im = {0};
  for (int64_t i = 0; i < 2 * l->length; i += 2) {
    const long double ar = l->a[i], ai = a_sign * l->a[i + 1], br = l->b[i],
                      bi = b_sign * l->b[i + 1];
    compensated_add(&re, ar * br);
    compensated_add(&re, -ai * bi);
    compensated_add(&im, ar * bi);
    compensated_add(&im, ai * br);
  }
  const long double old_re = p->beta != 0 ? l->old[0] : 0, old_im = p->beta != 0 ? l->old[1] : 0;
  const long double magnitude = hypot(p->alpha, p->alpha_imaginary) * (re.abs_sum + im.abs_sum) +
                                hypot(p->beta, p->beta_imaginary) * hypotl(old_re, old_im);
  if (!isfinite(magnitude)) {  // which parts are NaN and which infinite depends on the formula
    if (isfinite(l->got[0]) && isfinite(l->got[1])) line_expect_exactly(l, 0, NAN);
    return;
  }
  line_expect(l, 0,
              p->alpha * re.sum - p->alpha_imaginary * im.sum + p->beta * old_re -
                  p->beta_imaginary * old_im,
              kSumSlack * magnitude);
  line_expect(l, 1,
              p->alpha * im.sum + p->alpha_imaginary * re.sum + p->beta * old_im +
                  p->beta_imaginary * old_re,
              kSumSlack * magnitude);
}

void reference_product(line *l) {
  is_complex(l->p->type->in) ? complex_product(l) : real_product(l);
}

// The line's maximum, and the log of the sum of exp(x - maximum).
typedef struct {
  double peak;
  long double log_sum;
} normaliser;

// Infinities and NaN are handled separately here and below, because they slow long double
// arithmetic a hundredfold.
static normaliser normaliser_of(const line *l) {
  double peak = -INFINITY;
  for (int64_t i = 0; i < l->length; i++) peak = isnan(peak) || l->a[i] <= peak ? peak : l->a[i];
  if (!isfinite(peak)) return (normaliser){peak, NAN};
  compensated total = {0};
  for (int64_t i = 0; i < l->length; i++) {
    if (l->a[i] != -INFINITY) compensated_add(&total, precise_exp(l, (long double)l->a[i] - peak));
  }
  return (normaliser){peak, logl(total.sum)};
}

static bool check_if_nonfinite(line *l, int64_t i, double peak, double result_if_masked) {
  if (isfinite(peak) && l->a[i] != -INFINITY) return false;
  line_expect_exactly(l, i, isfinite(peak) ? result_if_masked : NAN);
  return true;
}

// Rounding x - maximum gives its exponential a relative error in proportion to |x - maximum|.
void reference_softmax(line *l) {
  const normaliser n = normaliser_of(l);
  for (int64_t i = 0; i < l->length; i += l->step) {
    if (check_if_nonfinite(l, i, n.peak, 0)) continue;
    const long double shifted = (long double)l->a[i] - n.peak,
                      value = precise_exp(l, shifted - n.log_sum);
    line_expect(l, i, value, value * (2 * kSumSlack - shifted));
  }
}

void reference_log_softmax(line *l) {
  const normaliser n = normaliser_of(l);
  for (int64_t i = 0; i < l->length; i += l->step) {
    if (check_if_nonfinite(l, i, n.peak, -INFINITY)) continue;
    const long double value = (long double)l->a[i] - n.peak - n.log_sum;
    line_expect(l, i, value, 2 * kSumSlack - 2 * value);
  }
}

void reference_log_sum_exp(line *l) {
  const normaliser n = normaliser_of(l);
  const long double value = isinf(n.peak) ? n.peak : n.peak + n.log_sum;
  line_expect(l, 0, value, 2 * kSumSlack + 2 * n.log_sum);
}

void reference_diff_softmax(line *l) {
  const compensated total = sum_of(l->a, l->b, l->length);
  for (int64_t i = 0; i < l->length; i += l->step) {
    line_expect(l, i, l->a[i] * (l->b[i] - total.sum),
                kSumSlack * fabs(l->a[i]) * (fabs(l->b[i]) + total.abs_sum));
  }
}

void reference_diff_log_softmax(line *l) {
  const compensated total = sum_of(l->b, NULL, l->length);
  for (int64_t i = 0; i < l->length; i += l->step) {
    const long double probability = precise_exp(l, l->a[i]);
    if (isfinite(l->a[i]) && isinf(probability)) continue;  // the input is not a log-probability
    line_expect(
        l, i, l->b[i] - probability * total.sum,
        kSumSlack * fabs(l->b[i]) + (kSumSlack + fmax(0, l->a[i])) * probability * total.abs_sum);
  }
}
