// Estimates a speaker's i-vector from the frames so far.
#pragma once

#include "speech/ivector/extractor.h"

typedef struct {
  const CuIvectorExtractor *extractor;

  // The i-vector w solves (quadratic + prior) * w = linear + prior * the prior's mean. These
  // statistics leave out the prior, and `quadratic` is packed.
  CuVector linear, quadratic;
  double count;  // the frames, times the posterior scale
  CuVector ivector;

  // Scratch memory for one period.
  CuMatrix log_likelihoods, best, best_ids;  // a row for each frame
  CuVector gaussians, occupancies;           // an element for each Gaussian that the frames select
  CuMatrix posteriors, sums;                 // a row for each of those Gaussians
  CuVector new_linear, new_quadratic;
  CuMatrix solver_memory;
  CuSpMatrix system;  // this and `solver_vectors` are views of it
  CuMatrix solver_vectors;
} ivector_estimator;

// Initialises *s, which starts as `{0}`. Free it even if this fails.
CuStatus cmx_ivector_estimator_init(ivector_estimator *s, const CuIvectorExtractor *e);
void cmx_ivector_estimator_free(ivector_estimator *s);

// Adds up to a period of frames, and writes the new i-vector less the prior's mean. A row of
// `ubm_input` is the normalised frame followed by its squares.
CuStatus cmx_ivector_estimate(ivector_estimator *s, CuVector ivector, CuMatrix frames,
                              CuMatrix ubm_input);

// Scales the statistics down to what a speaker remembers, and returns to the prior's mean.
CuStatus cmx_ivector_begin_utterance(ivector_estimator *s);
