/* L-BFGS, which asks for one value and gradient at a time:
 *
 *   CuLbfgs_Init(&search, start, NULL);
 *   while (search.recent_step_length > 1e-6) {
 *     value = evaluate(gradient, search.proposed);
 *     if (CuLbfgs_DoStep(&search, value, gradient) != kCuOk) break;
 *   }
 *
 * Its vectors have the type and the device of the start. Its calls wait for a GPU. */
#ifndef CUMATRIX_LBFGS_H_
#define CUMATRIX_LBFGS_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero means the value in brackets, which is Kaldi's. */
typedef struct CuLbfgsOptions {
  bool maximize;
  int32_t history;                 /* steps that are remembered, Kaldi's m [10] */
  int32_t max_line_search_iters;   /* after which it starts again from the best point [50] */
  int32_t avg_step_length;         /* steps in recent_step_length, up to 64 [4] */
  double first_step_learning_rate; /* the first step is the gradient times this [1], */
  double first_step_length;        /* or has this length if it is set, */
  double first_step_impr;          /* or else would gain this much if the function were linear */
  double c1, c2;                   /* of Wolfe's two conditions [1e-4, 0.9] */
  double d;                        /* by which the line search first changes a step [2] */
  int64_t reserved[8];
} CuLbfgsOptions;

/* Read its fields, and do not write them or their elements. `{0}` is an empty one. */
typedef struct CuLbfgs {
  CuVector proposed; /* where the next value and gradient are wanted */
  CuVector best;     /* the best point so far */
  double best_value;
  double recent_step_length; /* their mean: inf before the first, and 0 if the last was 0 */
  CuMatrix private_vectors;
  CuVector private_state;
  uint64_t private_reserved[4];
} CuLbfgs;

/* Starts a search from a copy of `start`. `options` may be NULL. The old *search is not read. */
CuStatus CuLbfgs_Init(CuLbfgs *search, CuVector start, const CuLbfgsOptions *options);

/* Takes the value and the gradient at `proposed`, and moves that on. A value that is not finite
 * says that the point is out of bounds, and the gradient is then ignored; at the start that gives
 * kCuErrorNotFinite. If no step improves the value, yet the gradient says that one should, it gives
 * kCuErrorNoConvergence. */
CuStatus CuLbfgs_DoStep(CuLbfgs *search, double value, CuVector gradient);

/* The same with an estimate of the Hessian's diagonal, which holds from now on. It must be
 * positive, or to maximize, negative. */
CuStatus CuLbfgs_DoStepWithHessian(CuLbfgs *search, double value, CuVector gradient,
                                   CuVector diagonal);

/* Releases the search, and sets *search to `{0}`. */
CuStatus CuLbfgs_Free(CuLbfgs *search);

CUMATRIX_END_API

#endif /* CUMATRIX_LBFGS_H_ */
