// Measures how many real-time streams of an nnet3 model one thread can serve.
#include <math.h>
#include <stdio.h>

#include "cumatrix/nnet3.h"
#include "tools/program.h"

static const char kUsage[] =
    "Advances many streams of a Kaldi nnet3 model together. The features start on the host, and\n"
    "the scores end there. The time is the mean of the calls, and a frame is 10 ms of speech.\n\n"
    "Usage: cu-nnet3-speed-test [options] <model>";

static int64_t streams = 16, frames = 21, subsampling = 3, calls = 100;
static bool is_staggered, overlaps;

// Enough for the outputs to start, and for the memory pools to fill.
enum { kWarmUpCalls = 10, kCallsPerUtterance = 48 };

static CuMatrix random_on_host(int64_t rows, int64_t cols) {
  CuMatrix m;
  CuMatrix_InitOn(&m, rows, cols, kCuFloat, kCuHost, kCuUndefined);
  CuMatrix_SetRandn(m);
  return m;
}

static void advance(CuNnet3Piece *pieces, int64_t call, CuMatrix *on_host) {
  for (int64_t i = 0; i < streams; i++)
    pieces[i].is_last = is_staggered && (call + i * 3) % kCallsPerUtterance == 0;
  CuMatrix scores = {0};
  CuNnet3Stream_Advance(pieces, streams, &scores);
  if (scores.device != kCuHost) {
    if (scores.rows > on_host->rows)
      CuMatrix_Resize(on_host, 2 * scores.rows, scores.cols, kCuUndefined);
    CuMatrix_CopyFromMatAsync(CuMatrix_RowRange(*on_host, 0, scores.rows), scores, kCuNoTrans);
    if (!overlaps) CuDevice_Synchronize();
  }
  CuMatrix_Free(&scores);
}

static double seconds_per_call(const CuNnet3Model *model) {
  CuNnet3ModelInfo info;
  CuNnet3Model_GetInfo(model, &info);
  if (info.is_bidirectional) program_fail("a bidirectional model cannot run in real time");
  CuMatrix features = random_on_host(streams * frames, info.feature_dim),
           ivectors = random_on_host(streams, info.ivector_dim), on_host;
  CuMatrix_InitOn(&on_host, streams * frames, info.output_dim, kCuFloat, kCuHost,
                  kCuUndefined | kCuPinned);
  CuNnet3Piece *pieces = program_calloc((size_t)streams, sizeof *pieces);
  for (int64_t i = 0; i < streams; i++) {
    CuNnet3Stream_Create(&pieces[i].stream, model, NULL);
    pieces[i].features = CuMatrix_RowRange(features, i * frames, frames);
    pieces[i].ivector = CuMatrix_Row(ivectors, i);
  }

  for (int64_t call = 0; call < kWarmUpCalls; call++) advance(pieces, call, &on_host);
  CuDevice_Synchronize();
  const CuTimer timer = CuTimer_Start();
  for (int64_t call = 0; call < calls; call++) advance(pieces, kWarmUpCalls + call, &on_host);
  CuDevice_Synchronize();
  const double seconds = CuTimer_Elapsed(timer);

  for (int64_t i = 0; i < streams; i++) CuNnet3Stream_Free(pieces[i].stream);
  CuMatrix_Free(&features), CuMatrix_Free(&ivectors), CuMatrix_Free(&on_host);
  free(pieces);
  return seconds / (double)calls;
}

int main(int argc, char **argv) {
  CuOptions *options = program_start(
      (program_info){"cu-nnet3-speed-test", kUsage, .use_gpu = "optional", .arguments = 1});
  program_register_weights();
  CuOptions_RegisterInt(options, "streams", &streams, "The streams in each call");
  CuOptions_RegisterInt(options, "frames", &frames, "The frames in each piece");
  CuOptions_RegisterInt(options, "frame-subsampling-factor", &subsampling,
                        "Output every nth frame");
  CuOptions_RegisterInt(options, "calls", &calls, "How many calls to time");
  CuOptions_RegisterBool(options, "staggered", &is_staggered,
                         "End each utterance after 48 pieces, at different times in the streams");
  CuOptions_RegisterBool(options, "overlap", &overlaps,
                         "Start the next call while a GPU still copies the scores");
  program_parse(argc, argv);
  const int64_t counts[] = {streams, frames, subsampling, calls};
  for (int i = 0; i < PROGRAM_COUNT(counts); i++) {
    if (counts[i] < 1 || counts[i] > 100000) program_fail("each count must be from 1 to 100000");
  }

  CuNnet3Model *model;
  CuNnet3Model_Open(&model, CuFile_Path(CuOptions_GetArg(options, 1)), 0,
                    &(CuNnet3ModelOptions){.device = CuDevice_Selected(),
                                           .weight_format = program_weight_format(),
                                           .frame_subsampling_factor = subsampling});
  const double seconds = seconds_per_call(model);
  printf("Call: %.3f ms\n", 1e3 * seconds);
  printf("Real-time streams: %.0f\n", floor((double)(streams * frames) * 0.01 / seconds));
  CuNnet3Model_Close(model);
  return program_finish(true);
}
