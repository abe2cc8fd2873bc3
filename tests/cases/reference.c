// The definitions, written out naively in long double. They share nothing with the library.
#include <math.h>

#include "tests/cases/cases.h"

// Epsilons of error allowed in a sum, relative to the sum of its terms' sizes. In float that is the
// 1e-6 that the library promises.
static const long double kSumSlack = 8;

// Compensated, because 11 more bits than double would not outlast millions of terms.
typedef struct {
  long double sum, lost, size;
} accumulator;

static void add(accumulator *total, long double term) {
  const long double corrected = term - total->lost, sum = total->sum + corrected;
  total->lost = isfinite(sum) ? (sum - total->sum) - corrected : 0;
  total->sum = sum;
  total->size += fabsl(term);
}

static accumulator sum_of(const double *x, const double *weights, int64_t length) {
  accumulator total = {0};
  for (int64_t i = 0; i < length; i++) add(&total, (long double)x[i] * (weights ? weights[i] : 1));
  return total;
}

// expl is slow, and only double needs it.
static long double precise_exp(const line *l, long double x) {
  return l->p->dtype == kCuDouble ? expl(x) : exp((double)x);
}

void reference_sum(line *l) {
  const accumulator total = sum_of(l->a, NULL, l->length);
  line_expect(l, 0, total.sum, kSumSlack * total.size);
}

void reference_dot(line *l) {
  const accumulator total = sum_of(l->a, l->b, l->length);
  line_expect(l, 0, total.sum, kSumSlack * total.size);
}

void reference_product(line *l) {
  const accumulator total = sum_of(l->a, l->b, l->length);
  const long double kept = l->p->beta == 0 ? 0 : (long double)l->p->beta * l->old;
  line_expect(l, 0, l->p->alpha * total.sum + kept,
              kSumSlack * (fabs(l->p->alpha) * total.size + fabsl(kept)));
}

// The line's maximum, and the log of the sum of exp(x - maximum).
typedef struct {
  double peak;
  long double log_sum;
} normaliser;

// Infinities and NaN are settled apart, here and below: they slow long double a hundredfold.
static normaliser normaliser_of(const line *l) {
  double peak = -INFINITY;
  for (int64_t i = 0; i < l->length; i++) peak = isnan(peak) || l->a[i] <= peak ? peak : l->a[i];
  if (!isfinite(peak)) return (normaliser){peak, NAN};
  accumulator total = {0};
  for (int64_t i = 0; i < l->length; i++) {
    if (l->a[i] != -INFINITY) add(&total, precise_exp(l, (long double)l->a[i] - peak));
  }
  return (normaliser){peak, logl(total.sum)};
}

static bool settled_exactly(line *l, int64_t i, double peak, double result_if_masked) {
  if (isfinite(peak) && l->a[i] != -INFINITY) return false;
  line_expect_exactly(l, i, isfinite(peak) ? result_if_masked : NAN);
  return true;
}

// Rounding x - maximum gives its exponential a relative error in proportion to its size.
void reference_softmax(line *l) {
  const normaliser n = normaliser_of(l);
  for (int64_t i = 0; i < l->length; i += l->hop) {
    if (settled_exactly(l, i, n.peak, 0)) continue;
    const long double shifted = (long double)l->a[i] - n.peak,
                      value = precise_exp(l, shifted - n.log_sum);
    line_expect(l, i, value, value * (2 * kSumSlack - shifted));
  }
}

void reference_log_softmax(line *l) {
  const normaliser n = normaliser_of(l);
  for (int64_t i = 0; i < l->length; i += l->hop) {
    if (settled_exactly(l, i, n.peak, -INFINITY)) continue;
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
  const accumulator total = sum_of(l->a, l->b, l->length);
  for (int64_t i = 0; i < l->length; i += l->hop) {
    line_expect(l, i, l->a[i] * (l->b[i] - total.sum),
                kSumSlack * fabs(l->a[i]) * (fabs(l->b[i]) + total.size));
  }
}

void reference_diff_log_softmax(line *l) {
  const accumulator total = sum_of(l->b, NULL, l->length);
  for (int64_t i = 0; i < l->length; i += l->hop) {
    const long double probability = precise_exp(l, l->a[i]);
    line_expect(l, i, l->b[i] - probability * total.sum,
                kSumSlack * (fabs(l->b[i]) + probability * total.size));
  }
}
