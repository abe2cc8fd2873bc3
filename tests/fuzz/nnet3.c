// The fuzz target for nnet3 models. A model that opens must also run, and the way in which its
// input is cut must not change the number of outputs.
#include "cumatrix/nnet3.h"

#include "cumatrix/cumatrix.h"
#include "tests/fuzz/targets.h"

enum { kFrames = 11, kSubsampling = 2 };

static const char *run(const CuNnet3Model *model, CuMatrix features, CuVector ivector,
                       int64_t size) {
  CuNnet3Piece piece = {.ivector = ivector};
  CuMatrix output = {0};
  CuStatus status = CuNnet3Stream_Create(&piece.stream, model, NULL);
  int64_t rows = 0;
  for (int64_t row = 0; row < kFrames && status == kCuOk; row += size, rows += output.rows) {
    piece.is_last = row + size >= kFrames;
    piece.features = CuMatrix_RowRange(features, row, piece.is_last ? kFrames - row : size);
    status = CuNnet3Stream_Advance(&piece, 1, &output);
  }
  CuMatrix_Free(&output), CuNnet3Stream_Free(piece.stream);
  if (status != kCuOk) return status == kCuErrorOutOfMemory ? NULL : CuError_Message();
  return rows == (kFrames - 1) / kSubsampling + 1 ? NULL : "the number of outputs is wrong";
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
  const char *broken = run(model, features, ivector, kFrames);
  if (broken == NULL) broken = run(model, features, ivector, 3);
  CuMatrix_Free(&features), CuVector_Free(&ivector);
  CuNnet3Model_Close(model);
  return broken;
}
