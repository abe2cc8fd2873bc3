/* The L-BFGS optimiser. It proposes one point at a time, and the caller supplies the objective
 * value and the gradient at that point.
 *
 *   CuLbfgs_Init(&search, start, NULL);
 *   while (search.recent_step_length > 1e-6) {
 *     value = evaluate(gradient, search.proposed);
 *     if (CuLbfgs_DoStep(&search, value, gradient) != kCuOk) break;
 *   }
 *
 * The optimiser's vectors have the type and device of `start`. Its functions wait for the GPU. */
#ifndef CUMATRIX_LBFGS_H_
#define CUMATRIX_LBFGS_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero selects the default, which is shown in brackets and is the same as Kaldi's. */
typedef struct CuLbfgsOptions {
  bool maximize;
  int32_t history;                 /* the number of steps remembered, Kaldi's m [10] */
  int32_t max_line_search_iters;   /* after this many, restart from the best point [50] */
  int32_t avg_step_length;         /* steps averaged in recent_step_length, up to 64 [4] */
  double first_step_learning_rate; /* the first step is the gradient times this [1] */
  double first_step_length;        /* if set, the first step has this length instead */
  /* If this is set and first_step_length is not, the first step is sized so that it would improve a
   * linear objective by this much. */
  double first_step_impr;
  double c1, c2; /* the constants of the two Wolfe conditions [1e-4, 0.9] */
  double d;      /* the line search's initial factor for changing a step [2] */
  int64_t reserved[8];
} CuLbfgsOptions;

/* The state of a search. The public fields and the elements of their vectors are read-only. `{0}`
 * is an empty search. */
typedef struct CuLbfgs {
  CuVector proposed; /* the point at which to evaluate next */
  CuVector best;     /* the best point so far */
  double best_value;
  /* The mean length of the recent steps. It is infinite before the first step, and 0 if the last
   * step had length 0. */
  double recent_step_length;
  CuMatrix private_vectors;
  CuVector private_state;
  uint64_t private_reserved[4];
} CuLbfgs;

/* Starts a search from a copy of `start`. `options` may be NULL. The previous contents of *search
 * are not read. */
CuStatus CuLbfgs_Init(CuLbfgs *search, CuVector start, const CuLbfgsOptions *options);

/* Accepts the objective value and the gradient at `proposed`, and moves `proposed` to the next
 * point.
 *
 * A value that is not finite marks the point as out of bounds, and the gradient is then ignored. At
 * the starting point, such a value gives kCuErrorNotFinite. The call returns kCuErrorNoConvergence
 * if no step improves the value although the gradient indicates that one should. */
CuStatus CuLbfgs_DoStep(CuLbfgs *search, double value, CuVector gradient);

/* Like CuLbfgs_DoStep, with an estimate of the Hessian's diagonal that also applies to later steps.
 * The diagonal must be positive when minimising, and negative when maximising. */
CuStatus CuLbfgs_DoStepWithHessian(CuLbfgs *search, double value, CuVector gradient,
                                   CuVector diagonal);

/* Releases the search, and sets *search to `{0}`. */
CuStatus CuLbfgs_Free(CuLbfgs *search);

CUMATRIX_END_API

#endif /* CUMATRIX_LBFGS_H_ */
