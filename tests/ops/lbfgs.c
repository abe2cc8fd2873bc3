// Tests L-BFGS on functions whose optimum is known.
#include "tests/harness.h"

enum { kDim = 10 };
typedef double function(const double *x, double *gradient);

// The minimum is 0, at all ones, and lies along a narrow curved valley.
static double rosenbrock(const double *x, double *gradient) {
  double value = 0;
  for (int i = 0; i + 1 < kDim; i++) {
    const double off = x[i + 1] - x[i] * x[i];
    value += 100 * off * off + (1 - x[i]) * (1 - x[i]);
    gradient[i] += -400 * off * x[i] - 2 * (1 - x[i]);
    gradient[i + 1] += 200 * off;
  }
  return value;
}

// The maximum is at all ones. The value is NaN unless every element is positive.
static double log_barrier(const double *x, double *gradient) {
  double value = 0;
  for (int i = 0; i < kDim; i++) {
    value += pow(4, i / 2.0) * (log(x[i]) - x[i]);
    gradient[i] = x[i] > 0 ? pow(4, i / 2.0) * (1 / x[i] - 1) : NAN;
  }
  return value;
}

// Returns the number of function evaluations.
static int check_finds_ones(function *f, CuDtype t, const CuLbfgsOptions *options,
                            bool with_hessian, double tolerance) {
  const CuVector start = VECTOR(kDim, t, 3, 0.5, 3, 0.5, 3, 0.5, 3, 0.5, 3, 0.5);
  double curvatures[kDim], best_value = NAN;
  for (int i = 0; i < kDim; i++) curvatures[i] = -pow(4, i / 2.0);
  CuLbfgs search;
  int values = 0;
  CHECK_OK(CuLbfgs_Init(&search, start, options));
  for (; search.recent_step_length > 1e-7; values++) {
    double gradient[kDim] = {0};
    const double value = f(vector_values(search.proposed), gradient);
    const CuVector g = CuMatrix_Row(matrix_from(1, kDim, t, gradient), 0);
    CHECK_OK(with_hessian
                 ? CuLbfgs_DoStepWithHessian(&search, value, g,
                                             CuMatrix_Row(matrix_from(1, kDim, t, curvatures), 0))
                 : CuLbfgs_DoStep(&search, value, g));
    best_value =
        options != NULL && options->maximize ? fmax(best_value, value) : fmin(best_value, value);
    CHECK(values < 500 && search.best_value == best_value);
    fixtures_end();
  }
  CHECK_VECTOR(search.best, tolerance, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
  CHECK_OK(CuLbfgs_Free(&search));
  return values;
}

TEST(lbfgs_follows_a_curved_valley, kOnEachDevice) {
  CHECK(check_finds_ones(rosenbrock, kCuDouble, NULL, false, 1e-6) < 150);
  check_finds_ones(rosenbrock, kCuFloat, &(CuLbfgsOptions){.history = 3, .first_step_length = 0.1},
                   false, 1e-3);
}

TEST(lbfgs_maximises_within_bounds_and_gains_from_a_hessian, kOnEachDevice) {
  const CuLbfgsOptions options = {.maximize = true, .first_step_impr = 1e5};
  CHECK(check_finds_ones(log_barrier, kCuDouble, &options, true, 1e-5) <
        check_finds_ones(log_barrier, kCuDouble, &options, false, 1e-5));
}

// offset + scale * (cosh(x - 1) - 1), with its gradient times `sign`.
typedef struct {
  double start, scale, offset, sign;
} cosh_problem;

// This is the loop that lbfgs.h documents.
static CuStatus minimise_cosh(cosh_problem p, CuDtype t, double *best) {
  CuLbfgs search;
  CuStatus status = CuLbfgs_Init(&search, VECTOR(1, t, p.start), NULL);
  for (int values = 0; status == kCuOk && search.recent_step_length > 1e-6; values++) {
    const double x = vector_sum(search.proposed) - 1, value = p.offset + p.scale * (cosh(x) - 1);
    status = CuLbfgs_DoStep(&search, t == kCuFloat ? (float)value : value,
                            VECTOR(1, t, p.sign * p.scale * sinh(x)));
    CHECK(values < 1000);
    fixtures_end();
  }
  *best = vector_sum(search.best);
  CHECK_OK(CuLbfgs_Free(&search));
  return status;
}

TEST(lbfgs_finds_the_minimum_at_any_scale, kOnEachDevice) {
  static const cosh_problem kProblems[] = {{41, 1, 1, 1},      {-80, 1, 0, 1}, {3, 1e-25, 0, 1},
                                           {3, 1e25, 0, 1},    {4, 1, 100, 1}, {1.0001, 1, 0, 1},
                                           {0, 1e-10, 1e-9, 1}};
  for (int i = 0; i < 2 * COUNT(kProblems); i++) {
    double best = 0;
    CHECK_OK(minimise_cosh(kProblems[i / 2], i % 2 ? kCuFloat : kCuDouble, &best));
    CHECK_NEAR(best, 1, i % 2 ? 5e-3 : 1e-5);
  }
}

TEST(lbfgs_reports_a_wrong_gradient, kOnEachDevice) {
  static const cosh_problem kProblems[] = {{41, 1, 1, -1}, {0, 1, 0, -1}, {2, 1, 1e6, -1}};
  for (int i = 0; i < 2 * COUNT(kProblems); i++) {
    double best = 0;
    CHECK_EQUAL(minimise_cosh(kProblems[i / 2], i % 2 ? kCuFloat : kCuDouble, &best),
                kCuErrorNoConvergence);
    CHECK_EQUAL(best, kProblems[i / 2].start);
  }
}

TEST(lbfgs_stops_where_it_is_flat_and_refuses_what_cannot_work, kOnEachDevice) {
  const CuVector zeros = new_vector(2, kCuFloat);
  CuLbfgs search;
  CHECK_ERROR(CuLbfgs_Init(&search, zeros, &(CuLbfgsOptions){.c1 = 0.95}), kCuErrorArgument,
              "c1 < c2");
  CHECK_OK(CuLbfgs_Init(&search, zeros, NULL));
  CHECK_ERROR(CuLbfgs_DoStep(&search, NAN, zeros), kCuErrorNotFinite, "start");
  CHECK_ERROR(CuLbfgs_DoStep(&search, 1, VECTOR(2, kCuFloat, 1, INFINITY)), kCuErrorNotFinite,
              "gradient");
  CHECK_ERROR(CuLbfgs_DoStep(&search, 1, new_vector(3, kCuFloat)), kCuErrorShape, "");
  CHECK_ERROR(CuLbfgs_DoStepWithHessian(&search, 1, zeros, zeros), kCuErrorArgument, "positive");
  CHECK_OK(CuLbfgs_DoStep(&search, 1, zeros) || CuLbfgs_DoStep(&search, 1, zeros));
  CHECK_EQUAL(search.recent_step_length, 0);
  CuLbfgs copy = search;
  CHECK_OK(CuLbfgs_Free(&search));
  CHECK_ERROR(CuLbfgs_DoStep(&copy, 1, zeros), kCuErrorLifetime, "freed");
}
