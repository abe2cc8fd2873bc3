// Creates the operands of each benchmark, and makes its calls.
#include "speed-tests/graph-benchmarks.h"

#include <math.h>

#include "config.h"
#include "speed-tests/training-step.h"

#ifdef CMX_HAVE_JANSSON
#include "speech/wav2vec2/network.h"
#endif

static void create_network(benchmark_state *s, int64_t batch) {
  tdnnf_create(&s->net, batch, kCuFloat);
  s->input = s->net.input;
  s->output = s->net.output;
  const double layer_rows = (double)batch * kTdnnfLayers * (kTdnnfInputFrames - kTdnnfLayers - 0.5);
  s->flops = layer_rows * 8 * kTdnnfWidth * kTdnnfBottleneck +
             2.0 * (double)s->output.rows * kTdnnfPrefinal * (kTdnnfWidth + kTdnnfOutputs);
}

static CuWeightFormat format_for_the_mode(void) {
  return CuDevice_MathMode() == kCuMathHalf ? kCuWeightsHalf : kCuWeightsFloat;
}

static void create_frozen_network(benchmark_state *s, int64_t batch) {
  create_network(s, batch);
  tdnnf_freeze(&s->net, format_for_the_mode());
}

static void run_network(const benchmark_state *s) { tdnnf_forward(&s->net); }

static CuMatrix init_uniform(CuMatrix *m, int64_t rows, int64_t cols) {
  CuMatrix_Init(m, rows, cols, kCuFloat);
  CuMatrix_SetRandUniform(*m);
  return *m;
}

// The lengths are spread evenly over the 200 values up to `frames`, leaving out any below
// kMinFrames.
enum { kMinFrames = 85, kLengths = 200 };

static void create_utterances(benchmark_state *s, int64_t frames) {
  create_frozen_network(s, 1);
  s->input = init_uniform(&s->owned[0], frames > kMinFrames ? frames : kMinFrames, kTdnnfWidth);
  s->output = init_uniform(&s->owned[1], 1, kTdnnfOutputs);
  s->flops = 0;
}

// Only the last frame's scores from the first run are kept for checking.
static void run_utterance(const benchmark_state *s) {
  const int64_t spare = s->input.rows - kMinFrames,
                lengths = spare < kLengths ? spare + 1 : kLengths;
  const int64_t frames = s->input.rows - s->runs * 77 % lengths;
  CuMatrix scores = tdnnf_forward_subsampled(&s->net, CuMatrix_RowRange(s->input, 0, frames));
  if (s->runs == 0)
    CuMatrix_CopyFromMat(s->output, CuMatrix_RowRange(scores, scores.rows - 1, 1), kCuNoTrans);
  CuMatrix_Free(&scores);
}

// The output is the parameters, whose scale keeps the activations near unit variance.
static void create_training(benchmark_state *s, int64_t batch) {
  s->input = init_uniform(&s->owned[0], batch * kTrainingFrames, kTrainingWidth);
  s->output = init_uniform(&s->owned[1], kTrainingParameterRows, kTrainingWidth);
  CuMatrix_SetRandn(s->output);
  CuMatrix_Scale(s->output, pow(2.0 * kTrainingWidth * kTrainingBottleneck, -0.25));
  const int64_t rows = batch * (kTrainingFrames - kTrainingLayers);
  int32_t *labels = program_calloc(rows, sizeof *labels);
  for (int64_t i = 0; i < rows; i++) labels[i] = (int32_t)(i % kTrainingWidth);
  CuVector_Init(&s->labels, rows, kCuInt32);
  CuVector_CopyFromVec(s->labels, CuVector_Wrap(labels, rows, 1, kCuInt32, kCuHost));
  free(labels);
  // Each layer has three products for each tap, except that the input needs no gradient.
  for (int layer = 0; layer < kTrainingLayers; layer++) {
    s->flops += (layer > 0 ? 3 : 2) * 2.0 * (double)batch * (kTrainingFrames - layer - 1) *
                kTrainingTaps * kTrainingWidth * kTrainingBottleneck;
  }
}

static void run_training(const benchmark_state *s) {
  training_step(s->output, s->input, s->labels);
}

static void create_gmm(benchmark_state *s, int64_t frames) {
  enum { kCepstra = 13, kSpliced = kCepstra * kGmmWindow, kFeatures = 40, kGaussians = 2048 };
  s->input = init_uniform(&s->owned[0], frames, kCepstra);
  s->output = init_uniform(&s->owned[1], 1, frames);
  CuMatrix_Scale(init_uniform(&s->gmm.transform, kFeatures, kSpliced + 1), 0.1);
  init_uniform(&s->gmm.means_invvars, kGaussians, kFeatures);
  init_uniform(&s->gmm.inv_vars, kGaussians, kFeatures);
  CuVector_Init(&s->gmm.gconsts, kGaussians, kCuFloat);
  CuVector_Init(&s->gmm.offsets, kGmmWindow, kCuInt32);
  CuVector_Sequence(s->gmm.offsets, -(kGmmWindow / 2));
  s->flops = 2.0 * (double)frames * kFeatures * (kSpliced + 2 * kGaussians);
}

static void run_gmm(const benchmark_state *s) {
  gmm_score(CuMatrix_Row(s->output, 0), s->input, &s->gmm);
}

static void create_maps(benchmark_state *s, int64_t rows, int64_t cols, int calls) {
  const CuMatrix both = init_uniform(&s->owned[0], rows + 2, cols);
  s->input = CuMatrix_RowRange(both, 0, rows);
  s->bias = CuMatrix_Row(both, rows);
  s->scale = CuMatrix_Row(both, rows + 1);
  s->output = init_uniform(&s->owned[1], rows, cols);
  s->flops = (double)(calls * rows * cols);
}

static void create_chain(benchmark_state *s, int64_t length) { create_maps(s, 1, length, 100); }

// Each call depends on the result of the call before.
static void run_chain(const benchmark_state *s) {
  const CuVector v = CuMatrix_Row(s->output, 0), x = CuMatrix_Row(s->input, 0);
  for (int i = 0; i < 25; i++) {
    CuVector_AddVec(v, 0.5, x, 1);
    CuVector_MulElements(v, s->scale);
    CuVector_ApplyFloor(v, 0.125);
    CuVector_Scale(v, 0.875);
  }
}

static void create_mixed(benchmark_state *s, int64_t side) { create_maps(s, side, side, 100); }

// The same with calls that cannot be fused, most of which read the whole of the last result.
static void run_mixed(const benchmark_state *s) {
  const CuMatrix y = s->output;
  const CuVector first = CuMatrix_Row(y, 0), second = CuMatrix_Row(y, 1);
  for (int i = 0; i < 20; i++) {
    CuVector_AddMatVec(first, 1, s->input, kCuNoTrans, second, 0);
    CuVector_ApplySoftMax(first);
    CuMatrix_LayerNormPerRow(y, y, s->scale, s->bias, 1e-5);
    CuMatrix_Tanh(y, y);
    CuVector_SumInto(CuVector_Range(second, 0, 1), first);
  }
}

static void create_five(benchmark_state *s, int64_t side) { create_maps(s, side, side, 5); }

// When these calls are fused, one pass reads the input and the output, and writes the output.
static void run_five(const benchmark_state *s) {
  CuMatrix_AddVecToRows(s->output, 1, s->bias, 1);
  CuMatrix_ApplyFloor(s->output, 0.5);
  CuMatrix_MulColsVec(s->output, s->scale);
  CuMatrix_AddMat(s->output, 0.75, s->input, kCuNoTrans);
  CuMatrix_Scale(s->output, 0.5);
}

static void create_layer(benchmark_state *s, int64_t rows) {
  enum { kInputs = 2 * kTdnnfBottleneck };
  create_maps(s, rows, kTdnnfWidth, 2 * kInputs);
  CuWeights_Init(&s->weights, init_uniform(&s->owned[2], kTdnnfWidth, kInputs),
                 format_for_the_mode());
  CuMatrix_Free(&s->owned[2]);
  init_uniform(&s->owned[2], rows, kInputs);
}

// s->input is the bypass (residual) input.
static void run_layer(const benchmark_state *s) {
  CuMatrix_CopyRowsFromVec(s->output, s->bias);
  CuMatrix_AddMatWeights(s->output, 1, s->owned[2], s->weights, 1);
  CuMatrix_ApplyFloor(s->output, 0);
  CuMatrix_MulColsVec(s->output, s->scale);
  CuMatrix_AddVecToRows(s->output, 1, s->bias, 1);
  CuMatrix_AddMat(s->output, 0.75, s->input, kCuNoTrans);
}

static void create_fbank(benchmark_state *s, int64_t seconds) {
  CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesFbank);
  options.num_mel_bins = 80, options.dither = 0;
  CuFeatureComputer_Init(&s->features, &options, CuDevice_Selected());
  s->input = init_uniform(&s->owned[0], 1, seconds * (int64_t)options.sample_frequency);
  s->output = init_uniform(&s->owned[1], CuFeatureComputer_NumFrames(&s->features, s->input.cols),
                           s->features.dim);
}

static void run_fbank(const benchmark_state *s) {
  CuMatrix_ComputeFeatures(s->output, CuMatrix_Row(s->input, 0), &s->features);
}

#ifdef CMX_HAVE_JANSSON
// The norms' scales are 1, and the other parameters keep the activations near unit variance.
static CuStatus draw_parameter(const char *name, CuMatrix m) {
  if (strstr(name, "norm.weight") != NULL) return CuMatrix_Set(m, 1);
  CuMatrix_SetRandn(m);
  return CuMatrix_Scale(m, m.cols > 1 ? 1 / sqrt((double)m.cols) : 0.1);
}

static void create_wav2vec2(benchmark_state *s, int64_t seconds) {
  static const int32_t kChannels[] = {512, 512, 512, 512, 512, 512, 512},
                       kTaps[] = {10, 3, 3, 3, 3, 2, 2}, kStrides[] = {5, 2, 2, 2, 2, 2, 2};
  static const wav2vec2_config kBase = {.prefix = "wav2vec2",
                                        .convs = PROGRAM_COUNT(kChannels),
                                        .channels = kChannels,
                                        .taps = kTaps,
                                        .strides = kStrides,
                                        .has_projection_norm = true,
                                        .conv_activation = CuMatrix_Gelu,
                                        .layers = 12,
                                        .width = 768,
                                        .heads = 12,
                                        .hidden = 3072,
                                        .position_taps = 128,
                                        .position_groups = 16,
                                        .activation = CuMatrix_Gelu,
                                        .epsilon = 1e-5,
                                        .symbols = 32};
  speech_loader l = {.device = CuDevice_Selected(), .generate = draw_parameter};
  cmx_speech_loader_set_format(&l, format_for_the_mode());
  wav2vec2_network *network = program_allocated(cmx_speech_load_array(&l, 1, sizeof *network));
  *network = cmx_wav2vec2_load_network(&l, &kBase);
  s->wav2vec2 = network, s->speech_resources = cmx_speech_loader_end(&l);
  s->input = init_uniform(&s->owned[0], 16000 * seconds, 1);
  s->output = init_uniform(&s->owned[1], 50 * seconds - 1, kBase.symbols);
}

static void run_wav2vec2(const benchmark_state *s) {
  CuMatrix logits;
  cmx_wav2vec2_forward(s->wav2vec2, s->input, &logits);
  if (s->runs == 0) CuMatrix_CopyFromMat(s->output, logits, kCuNoTrans);
  CuMatrix_Free(&logits);
}
#endif

const benchmark kBenchmarks[] = {
    {"Tdnnf", {1, 128}, 2e-3, create_network, run_network, false, false},
    {"Weights", {1, 128}, 2e-3, create_frozen_network, run_network, false, false},
    {"Lengths", {300, 1600}, 2e-3, create_utterances, run_utterance, true, false},
    {"Training", {8, 128}, 0, create_training, run_training, false, true},
    {"Layer", {8448}, 2e-3, create_layer, run_layer, false, false},
    {"Gmm", {200, 10000}, 2e-3, create_gmm, run_gmm, false, false},
    {"Chain", {256}, 0, create_chain, run_chain, false, false},
    {"Mixed", {32}, 1e-3, create_mixed, run_mixed, false, false},
    {"FiveMaps", {8192}, 0, create_five, run_five, false, false},
    {"Fbank", {10, 3600}, 0, create_fbank, run_fbank, false, false},
#ifdef CMX_HAVE_JANSSON
    {"Wav2vec2", {10}, 1e-2, create_wav2vec2, run_wav2vec2, true, false},
#endif
};
const int kBenchmarkCount = PROGRAM_COUNT(kBenchmarks);

void benchmark_state_create(benchmark_state *s, const benchmark *bench, int64_t size) {
  *s = (benchmark_state){0};
  bench->create(s, size);
}

void benchmark_state_free(benchmark_state *s) {
  tdnnf_free(&s->net);
  for (int i = 0; i < 3; i++) CuMatrix_Free(&s->owned[i]);
  CuVector_Free(&s->labels);
  CuWeights_Free(&s->weights);
  CuFeatureComputer_Free(&s->features);
#ifdef CMX_HAVE_JANSSON
  cmx_speech_free_resources(s->speech_resources);
#endif
  CuMatrix_Free(&s->gmm.transform);
  CuMatrix_Free(&s->gmm.means_invvars);
  CuMatrix_Free(&s->gmm.inv_vars);
  CuVector_Free(&s->gmm.gconsts);
  CuVector_Free(&s->gmm.offsets);
}
