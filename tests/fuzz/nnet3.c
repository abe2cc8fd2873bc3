// The fuzz target for nnet3 models. A model that opens must also run, and the way in which its
// input is cut must not change the number of outputs.
#include "cumatrix/nnet3.h"

#include "cumatrix/cumatrix.h"
#include "tests/fuzz/targets.h"

enum { kFrames = 11, kSubsampling = 2 };

// Sets *rows to the number of outputs.
static CuStatus run(const CuNnet3Model *model, CuMatrix features, CuVector ivector, int64_t size,
                    int64_t *rows) {
  CuNnet3Piece piece = {.ivector = ivector};
  CuMatrix output = {0};
  CuStatus status = CuNnet3Stream_Create(&piece.stream, model, NULL);
  for (int64_t row = 0; row < kFrames && status == kCuOk; row += size, *rows += output.rows) {
    piece.is_last = row + size >= kFrames;
    piece.features = CuMatrix_RowRange(features, row, piece.is_last ? kFrames - row : size);
    status = CuNnet3Stream_Advance(&piece, 1, &output);
  }
  CuMatrix_Free(&output), CuNnet3Stream_Free(piece.stream);
  return status;
}

static const char *check_runs(const CuNnet3Model *model, CuMatrix features, CuVector ivector) {
  int64_t whole = 0, in_pieces = 0;
  CuStatus status = run(model, features, ivector, kFrames, &whole);
  if (status == kCuOk) status = run(model, features, ivector, 3, &in_pieces);
  if (status != kCuOk) return status == kCuErrorOutOfMemory ? NULL : CuError_Message();
  // There are none if the utterance is too short for the model's statistics.
  const bool is_right = whole == 0 || whole == (kFrames - 1) / kSubsampling + 1;
  return is_right && in_pieces == whole ? NULL : "the number of outputs is wrong";
}

const char *fuzz_nnet3(const char *data, size_t size) {
  const CuNnet3ModelOptions options = {.frame_subsampling_factor = kSubsampling,
                                       .use_priors = true};
  CuNnet3Model *model;
  const CuStatus status = CuNnet3Model_Open(&model, CuFile_Memory(data, size), 0, &options);
  if (status != kCuOk) {
    const bool is_refusal =
        status == kCuErrorFormat || status == kCuErrorType || status == kCuErrorUnsupported;
    return is_refusal ? NULL : CuError_Message();
  }
  CuNnet3ModelInfo info;
  CuMatrix features;
  CuVector ivector;
  CuNnet3Model_GetInfo(model, &info);
  CuMatrix_InitOn(&features, kFrames, info.feature_dim, kCuFloat, kCuHost, kCuSetZero);
  CuVector_InitOn(&ivector, info.ivector_dim, kCuFloat, kCuHost, kCuSetZero);
  const char *broken = check_runs(model, features, ivector);
  CuMatrix_Free(&features), CuVector_Free(&ivector);
  CuNnet3Model_Close(model);
  return broken;
}
