// From speech features to the log-likelihood of each frame under a diagonal GMM.
#pragma once

#include <cumatrix/cumatrix.h>

enum { kGmmWindow = 7 };

typedef struct {
  CuMatrix transform;  // applied to the spliced frames; the last column is the bias
  CuMatrix means_invvars, inv_vars;
  CuVector gconsts;
  CuVector offsets;  // the time offsets of the spliced frames
} GmmModel;

// Writes each frame's log-likelihood. `feats` is normalised in place.
void gmm_score(CuVector loglikes, CuMatrix feats, const GmmModel *model);
