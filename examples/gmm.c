// Applies CMVN, splicing and an affine transform to features, and scores them under a GMM.
#include "examples/gmm.h"

// Gives each column a mean of 0 and a variance of 1.
static void normalise(CuMatrix feats) {
  CuVector mean, scale;
  CuVector_Init(&mean, feats.cols, kCuFloat);
  CuVector_Init(&scale, feats.cols, kCuFloat);
  CuVector_MeanAndVariancePerCol(mean, scale, feats);
  CuVector_ApplyFloor(scale, 1e-20);
  CuVector_ApplyPow(scale, -0.5);
  CuMatrix_AddVecToRows(feats, -1, mean, 1);
  CuMatrix_MulColsVec(feats, scale);
  CuVector_Free(&mean);
  CuVector_Free(&scale);
}

void gmm_score(CuVector loglikes, CuMatrix feats, const GmmModel *model) {
  const int64_t frames = feats.rows, width = model->transform.cols - 1;
  CuMatrix spliced, y, components;
  CuMatrix_Init(&spliced, frames, kGmmWindow * feats.cols, kCuFloat);
  CuMatrix_Init(&y, frames, model->transform.rows, kCuFloat);
  CuMatrix_Init(&components, frames, model->gconsts.dim, kCuFloat);

  normalise(feats);
  CuMatrix_Splice(spliced, feats, model->offsets);
  CuMatrix_AddVecToRows(y, 1, CuMatrix_Col(model->transform, width), 0);
  CuMatrix_AddMatMat(y, 1, spliced, kCuNoTrans, CuMatrix_ColRange(model->transform, 0, width),
                     kCuTrans, 1);

  CuMatrix_AddVecToRows(components, 1, model->gconsts, 0);
  CuMatrix_AddMatMat(components, 1, y, kCuNoTrans, model->means_invvars, kCuTrans, 1);
  CuMatrix_ApplyPow(y, 2);
  CuMatrix_AddMatMat(components, -0.5, y, kCuNoTrans, model->inv_vars, kCuTrans, 1);
  CuVector_LogSumExpPerRow(loglikes, components);

  CuMatrix_Free(&spliced);
  CuMatrix_Free(&y);
  CuMatrix_Free(&components);
}
