// Computes a Kaldi nnet3 model's outputs, as nnet3-compute does.
#include <inttypes.h>

#include "cumatrix/nnet3.h"
#include "tools/program-files.h"

static const char kUsage[] =
    "Runs features through a TDNN, TDNN-F or x-vector model of Kaldi's nnet3.\n\n"
    "Usage: nnet3-forward [options] <model> <feats-rspecifier> <output-wspecifier>\n"
    " e.g.: nnet3-forward --frame-subsampling-factor=3 final.mdl scp:feats.scp ark:scores.ark";

static int64_t subsampling = 1, chunk;
static bool is_xvector;
static CuTableLookup *ivectors, *speakers;

// Looks up the utterance's i-vector, and stores it as the only row of *row.
static bool find_ivector(const char *key, CuMatrix *row) {
  bool found = true;
  CuVector ivector = {0};
  if (speakers != NULL) CuTableLookup_FindToken(speakers, key, &key, &found);
  if (found) CuTableLookup_FindVector(ivectors, key, &ivector, &found);
  CuMatrix_Resize(row, 1, ivector.dim, kCuUndefined);
  CuMatrix_CopyRowFromVec(*row, ivector, 0);
  CuVector_Free(&ivector);
  return found;
}

static CuMatrix advance(CuNnet3Stream *stream, CuMatrix features, CuMatrix ivector, bool is_last) {
  CuNnet3Piece piece = {stream, features, .is_last = is_last};
  if (ivector.rows > 0) piece.ivector = CuMatrix_Row(ivector, 0);
  CuMatrix output = {0};
  CuNnet3Stream_Advance(&piece, 1, &output);
  return output;
}

static CuMatrix forward(CuNnet3Stream *stream, const CuNnet3ModelInfo *net, CuMatrix features,
                        CuMatrix ivector) {
  if (chunk == 0 || chunk >= features.rows) return advance(stream, features, ivector, true);
  const int64_t rows = is_xvector ? 1 : (features.rows - 1) / subsampling + 1;
  CuMatrix all = program_matrix(rows, net->output_dim);
  int64_t done = 0;
  for (int64_t row = 0; row < features.rows; row += chunk) {
    const bool is_last = features.rows - row <= chunk;
    CuMatrix outputs =
        advance(stream, CuMatrix_RowRange(features, row, is_last ? features.rows - row : chunk),
                ivector, is_last);
    if (outputs.rows > 0)
      CuMatrix_CopyFromMat(CuMatrix_RowRange(all, done, outputs.rows), outputs, kCuNoTrans);
    done += outputs.rows;
    CuMatrix_Free(&outputs);
  }
  if (done == 0) CuMatrix_Free(&all);
  return all;
}

static bool process(CuNnet3Stream *stream, const CuNnet3ModelInfo *net, const char *key,
                    CuMatrix features, CuMatrix *ivector, CuTableWriter *writer) {
  if (features.rows == 0) return program_skip(key, "it has no frames");
  if (ivectors != NULL && !find_ivector(key, ivector))
    return program_skip(key, "it has no i-vector");
  if (features.cols != net->feature_dim)
    program_fail("%s has %" PRId64 " features, but the model takes %" PRId64, key, features.cols,
                 net->feature_dim);
  if (net->ivector_dim > 0 && ivector->cols != net->ivector_dim) {
    program_fail("%s has an i-vector of dimension %" PRId64
                 ", but the model takes dimension %" PRId64 ": see --ivectors",
                 key, ivector->cols, net->ivector_dim);
  }
  CuMatrix output = forward(stream, net, features, *ivector);
  if (output.rows == 0) return program_skip(key, "it is shorter than the model's context");
  is_xvector ? CuTableWriter_WriteVector(writer, key, CuMatrix_Row(output, 0))
             : CuTableWriter_WriteMatrix(writer, key, output);
  CuMatrix_Free(&output);
  return true;
}

int main(int argc, char **argv) {
  const char *ivector_table = "", *utt2spk = "";
  CuOptions *options =
      program_start((program_info){"nnet3-forward", kUsage, .use_gpu = "optional", .arguments = 3});
  program_register_weights();
  CuOptions_RegisterInt(options, "frame-subsampling-factor", &subsampling,
                        "Output every nth frame: 3 for a chain model");
  CuOptions_RegisterInt(options, "chunk", &chunk, "Stream this many frames at a time; 0 for all");
  CuOptions_RegisterString(options, "ivectors", &ivector_table,
                           "A table of each utterance's i-vector");
  CuOptions_RegisterString(options, "utt2spk", &utt2spk,
                           "A table of speakers, if --ivectors is keyed by speaker");
  CuOptions_RegisterBool(options, "xvector", &is_xvector,
                         "Output one vector for each utterance, as nnet3-xvector-compute does");
  program_parse(argc, argv);
  if (subsampling < 1 || subsampling > 10000)
    program_fail("--frame-subsampling-factor must be from 1 to %d", 10000);
  if (chunk < 0) program_fail("--chunk must be 0 or more");

  CuNnet3Model *model;
  CuNnet3ModelInfo net;
  CuNnet3Stream *stream;
  CuNnet3Model_Open(&model, CuFile_Path(CuOptions_GetArg(options, 1)), kCuFileAllowCommands,
                    &(CuNnet3ModelOptions){CuDevice_Selected(), program_weight_format(),
                                           .frame_subsampling_factor = subsampling});
  CuNnet3Model_GetInfo(model, &net);
  CuNnet3Stream_Create(&stream, model, &(CuNnet3StreamOptions){.is_xvector = is_xvector});

  CuTableReader *reader;
  CuTableReader_Open(&reader, CuOptions_GetArg(options, 2), kCuFileAllowCommands);
  if (ivector_table[0] != '\0') CuTableLookup_Open(&ivectors, ivector_table, kCuFileAllowCommands);
  if (utt2spk[0] != '\0') CuTableLookup_Open(&speakers, utt2spk, kCuFileAllowCommands);
  CuTableWriter *writer = program_open_writer(CuOptions_GetArg(options, 3), kCuFileAllowCommands);
  CuMatrix features = {0}, ivector = {0};
  int64_t count = 0, done = 0;
  for (const char *key; CuTableReader_NextMatrix(reader, &key, &features), key != NULL; count++)
    done += process(stream, &net, key, features, &ivector, writer);
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Done %" PRId64 " out of %" PRId64 " utterances.", done, count);

  CuTableReader_Close(reader), CuTableLookup_Close(ivectors), CuTableLookup_Close(speakers);
  CuMatrix_Free(&features), CuMatrix_Free(&ivector);
  CuNnet3Stream_Free(stream);
  CuNnet3Model_Close(model);
  return program_finish(done > 0);
}
