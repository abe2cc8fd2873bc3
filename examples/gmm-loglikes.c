// From speech features to the log-likelihood of each frame under a diagonal GMM: the work of
// Kaldi's apply-cmvn, splice-feats, transform-feats and gmm-global-get-frame-likes, on the CPU or a
// GPU.
#include <cumatrix/cumatrix.h>
#include <stdlib.h>

#include "examples/example.h"
#include "examples/gmm.h"

static const char kUsage[] =
    "Usage: gmm-loglikes [options] transform.mat gconsts.vec means_invvars.mat inv_vars.mat \\\n"
    "         <feats-rspecifier> <loglikes-wspecifier>";

static CuTableWriter *writer;

// After an error, the old table stays as it was.
static void abandon_output(void) { CuTableWriter_Abandon(writer); }

int main(int argc, char **argv) {
  const char *use_gpu = "no", *key = NULL;
  CuOptions *options = example_options("gmm-loglikes", kUsage, &use_gpu);
  example_start(options, argc, argv, 6, &use_gpu);
  atexit(abandon_output);

  const CuFileFlags flags = kCuFileAllowCommands;
  GmmModel model = {0};
  CuMatrix_Read(&model.transform, CuFile_Path(CuOptions_GetArg(options, 1)), flags);
  CuVector_Read(&model.gconsts, CuFile_Path(CuOptions_GetArg(options, 2)), flags);
  CuMatrix_Read(&model.means_invvars, CuFile_Path(CuOptions_GetArg(options, 3)), flags);
  CuMatrix_Read(&model.inv_vars, CuFile_Path(CuOptions_GetArg(options, 4)), flags);
  CuVector_Init(&model.offsets, kGmmWindow, kCuInt32);
  CuVector_Sequence(model.offsets, -(kGmmWindow / 2));

  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, CuOptions_GetArg(options, 5), flags);
  CuTableWriter_Open(&writer, CuOptions_GetArg(options, 6), flags);
  CuMatrix feats = {0};
  CuVector loglikes = {0};
  while (CuTableReader_NextMatrix(reader, &key, &feats) == kCuOk && key != NULL) {
    CuVector_Resize(&loglikes, feats.rows, kCuUndefined);
    if (feats.rows > 0) gmm_score(loglikes, feats, &model);
    CuTableWriter_WriteVector(writer, key, loglikes);
  }
  CuTableReader_Close(reader);
  CuTableWriter *finished = writer;
  writer = NULL;
  CuTableWriter_Close(finished);
  CuOptions_Free(options);
  return EXIT_SUCCESS;
}
