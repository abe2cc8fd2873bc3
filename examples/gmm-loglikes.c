// From speech features to the log-likelihood of each frame under a diagonal GMM: the work of
// Kaldi's apply-cmvn, splice-feats, transform-feats and gmm-global-get-frame-likes, on the CPU or a
// GPU.
#include "examples/gmm.h"
#include "tools/program-files.h"

static const char kUsage[] =
    "Usage: gmm-loglikes [options] transform.mat final.dubm <feats-rspecifier> "
    "<loglikes-wspecifier>\n"
    "The model may also be given as three files: gconsts.vec means_invvars.mat inv_vars.mat";

static void read_gmm(GmmModel *model, const char *location) {
  CuTokenReader *in = NULL;
  CuVector weights = {0};  // unused, since the gconsts include the log weights
  CuTokenReader_Open(&in, CuFile_Path(location), kCuFileAllowCommands);
  CuTokenReader_ExpectToken(in, "<DiagGMM>");
  CuTokenReader_ExpectToken(in, "<GCONSTS>");
  CuTokenReader_ReadVector(in, &model->gconsts);
  CuTokenReader_ExpectToken(in, "<WEIGHTS>");
  CuTokenReader_ReadVector(in, &weights);
  CuTokenReader_ExpectToken(in, "<MEANS_INVVARS>");
  CuTokenReader_ReadMatrix(in, &model->means_invvars);
  CuTokenReader_ExpectToken(in, "<INV_VARS>");
  CuTokenReader_ReadMatrix(in, &model->inv_vars);
  CuTokenReader_ExpectToken(in, "</DiagGMM>");
  CuTokenReader_Close(in);
  CuVector_Free(&weights);
}

int main(int argc, char **argv) {
  const char *key = NULL;
  CuOptions *options = program_start((program_info){"gmm-loglikes", kUsage, .use_gpu = "no",
                                                    .arguments = 4, .other_arguments = 6});
  program_parse(argc, argv);

  const CuFileFlags flags = kCuFileAllowCommands;
  GmmModel model = {0};
  CuMatrix_Read(&model.transform, CuFile_Path(CuOptions_GetArg(options, 1)), flags);
  const int last = (int)CuOptions_NumArgs(options);
  if (last == 4) {
    read_gmm(&model, CuOptions_GetArg(options, 2));
  } else {
    CuVector_Read(&model.gconsts, CuFile_Path(CuOptions_GetArg(options, 2)), flags);
    CuMatrix_Read(&model.means_invvars, CuFile_Path(CuOptions_GetArg(options, 3)), flags);
    CuMatrix_Read(&model.inv_vars, CuFile_Path(CuOptions_GetArg(options, 4)), flags);
  }
  CuVector_Init(&model.offsets, kGmmWindow, kCuInt32);
  CuVector_Sequence(model.offsets, -(kGmmWindow / 2));

  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, CuOptions_GetArg(options, last - 1), flags);
  CuTableWriter *writer = program_open_writer(CuOptions_GetArg(options, last), flags);
  CuMatrix feats = {0};
  CuVector loglikes = {0};
  while (CuTableReader_NextMatrix(reader, &key, &feats) == kCuOk && key != NULL) {
    CuVector_Resize(&loglikes, feats.rows, kCuUndefined);
    if (feats.rows > 0) gmm_score(loglikes, feats, &model);
    CuTableWriter_WriteVector(writer, key, loglikes);
  }
  CuTableReader_Close(reader);
  program_close_writers();
  return program_finish(true);
}
