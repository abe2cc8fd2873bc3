// From speech features to the log-likelihood of each frame under a diagonal GMM.
#pragma once

#include <cumatrix/cumatrix.h>

enum { kGmmWindow = 7 };

typedef struct {
  CuMatrix transform;  // of a window of frames, with its offset in the last column
  CuMatrix means_invvars, inv_vars;
  CuVector gconsts;
  CuVector offsets;  // of the frames in a window
} GmmModel;

// It normalises `feats` in place.
void gmm_score(CuVector loglikes, CuMatrix feats, const GmmModel *model);
