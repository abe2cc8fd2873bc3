// From speech features to the log-likelihood of each frame under a diagonal GMM: the work of
// Kaldi's apply-cmvn, splice-feats, transform-feats and gmm-global-get-frame-likes, on the CPU or a
// GPU.
#include <cumatrix/cumatrix.h>
#include <stdlib.h>

#include "examples/example.h"

static const char kUsage[] =
    "Usage: gmm-loglikes [options] transform.mat gconsts.vec means_invvars.mat inv_vars.mat \\\n"
    "         <feats-rspecifier> <loglikes-wspecifier>";

enum { kContext = 3, kWindow = 2 * kContext + 1 };

typedef struct {
  CuMatrix transform, means_invvars, inv_vars;
  CuVector gconsts, offsets;
} Model;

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

static void score(CuVector loglikes, CuMatrix feats, const Model *model) {
  const int64_t frames = feats.rows, width = model->transform.cols - 1;
  CuMatrix spliced, y, components;
  CuMatrix_Init(&spliced, frames, kWindow * feats.cols, kCuFloat);
  CuMatrix_Init(&y, frames, model->transform.rows, kCuFloat);
  CuMatrix_Init(&components, frames, model->gconsts.dim, kCuFloat);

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

static CuTableWriter *writer;

// After an error, the old table stays as it was.
static void abandon_output(void) { CuTableWriter_Abandon(writer); }

int main(int argc, char **argv) {
  const char *use_gpu = "no", *key = NULL;
  CuOptions *options = example_options("gmm-loglikes", kUsage, &use_gpu);
  example_start(options, argc, argv, 6, &use_gpu);
  atexit(abandon_output);

  const CuFileFlags flags = kCuFileAllowCommands;
  Model model = {0};
  CuMatrix_Read(&model.transform, CuFile_Path(CuOptions_GetArg(options, 1)), flags);
  CuVector_Read(&model.gconsts, CuFile_Path(CuOptions_GetArg(options, 2)), flags);
  CuMatrix_Read(&model.means_invvars, CuFile_Path(CuOptions_GetArg(options, 3)), flags);
  CuMatrix_Read(&model.inv_vars, CuFile_Path(CuOptions_GetArg(options, 4)), flags);
  CuVector_Init(&model.offsets, kWindow, kCuInt32);
  CuVector_Sequence(model.offsets, -kContext);

  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, CuOptions_GetArg(options, 5), flags);
  CuTableWriter_Open(&writer, CuOptions_GetArg(options, 6), flags);
  CuMatrix feats = {0};
  CuVector loglikes = {0};
  while (CuTableReader_NextMatrix(reader, &key, &feats) == kCuOk && key != NULL) {
    CuVector_Resize(&loglikes, feats.rows, kCuUndefined);
    if (feats.rows > 0) {
      normalise(feats);
      score(loglikes, feats, &model);
    }
    CuTableWriter_WriteVector(writer, key, loglikes);
  }
  CuTableReader_Close(reader);
  CuTableWriter *finished = writer;
  writer = NULL;
  CuTableWriter_Close(finished);
  CuOptions_Free(options);
  return EXIT_SUCCESS;
}
