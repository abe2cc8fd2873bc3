// Loads the network's parameters, by the names that Hugging Face gives them.
#include "examples/wav2vec2-model.h"

typedef struct {
  Wav2vec2Source source;
  void *context;
  CuWeightFormat format;
  char scope[64];  // the prefix of the parameters' names
} loader;

static void fetch(const loader *l, const char *part, const char *kind, CuMatrix m) {
  char *name = program_format("%s%s.%s", l->scope, part, kind);
  l->source(l->context, name, m);
  free(name);
}

static CuVector load_vector(const loader *l, const char *part, const char *kind, int64_t dim) {
  CuVector v;
  CuMatrix column = program_matrix(dim, 1);
  fetch(l, part, kind, column);
  CuVector_Init(&v, dim, kCuFloat);
  CuVector_CopyColFromMat(v, column, 0);
  CuMatrix_Free(&column);
  return v;
}

static Wav2vec2Norm load_norm(const loader *l, const char *part, int64_t dim) {
  return (Wav2vec2Norm){load_vector(l, part, "weight", dim), load_vector(l, part, "bias", dim)};
}

// Concatenates linear layers that share an input, so that they run as one GEMM.
static Wav2vec2Linear load_linears(const loader *l, const char *const *parts, int count,
                                   int64_t outputs, int64_t inputs) {
  Wav2vec2Linear linear;
  CuMatrix m = program_matrix(count * outputs, inputs), bias = program_matrix(m.rows, 1);
  for (int i = 0; i < count; i++) {
    fetch(l, parts[i], "weight", CuMatrix_RowRange(m, i * outputs, outputs));
    fetch(l, parts[i], "bias", CuMatrix_RowRange(bias, i * outputs, outputs));
  }
  CuWeights_Init(&linear.weights, m, l->format);
  CuVector_Init(&linear.bias, m.rows, kCuFloat);
  CuVector_CopyColFromMat(linear.bias, bias, 0);
  CuMatrix_Free(&m), CuMatrix_Free(&bias);
  return linear;
}

static Wav2vec2Linear load_linear(const loader *l, const char *part, int64_t outputs,
                                  int64_t inputs) {
  return load_linears(l, &part, 1, outputs, inputs);
}

// The first convolution stays in float: it has few weights, and should not round the samples.
static void load_convs(Wav2vec2 *m, loader *l) {
  const Wav2vec2Config *c = &m->config;
  for (int i = 0; i < c->convs; i++) {
    CuMatrix filters =
        program_matrix(c->channels[i], (int64_t)c->taps[i] * (i > 0 ? c->channels[i - 1] : 1));
    snprintf(l->scope, sizeof l->scope, "wav2vec2.feature_extractor.conv_layers.%d.", i);
    fetch(l, "conv", "weight", filters);
    CuWeights_InitConv1d(&m->convs[i], filters, c->taps[i], i > 0 ? l->format : kCuWeightsFloat);
    if (i == 0) m->channel_norm = load_norm(l, "layer_norm", c->channels[0]);
    CuMatrix_Free(&filters);
  }
}

// The positional convolution uses weight normalisation: it is stored as a direction v, and a norm g
// for each tap.
static Wav2vec2Linear load_position(const loader *l, const Wav2vec2Config *c) {
  const char *part = "encoder.pos_conv_embed.conv";
  const int64_t taps = c->position_taps, channels = c->width / c->position_groups;
  Wav2vec2Linear position = {.bias = load_vector(l, part, "bias", c->width)};
  CuMatrix v, lengths = program_matrix(2, taps);
  CuMatrix_InitOn(&v, c->width, channels * taps, kCuFloat, CuDevice_Selected(),
                  kCuStrideEqualNumCols);
  fetch(l, part, "weight_v", v);
  fetch(l, part, "weight_g", CuMatrix_RowRange(lengths, 0, 1));
  const CuMatrix by_tap = CuMatrix_Reshape(v, c->width * channels, taps);
  const CuVector scale = CuMatrix_Row(lengths, 1);
  CuVector_AddDiagMat2(scale, 1, by_tap, kCuTrans, 0);
  CuVector_ApplyPow(scale, -0.5);
  CuVector_MulElements(scale, CuMatrix_Row(lengths, 0));
  CuMatrix_MulColsVec(by_tap, scale);
  CuWeights_InitConv1d(&position.weights, v, taps, l->format);
  CuMatrix_Free(&v), CuMatrix_Free(&lengths);
  return position;
}

static Wav2vec2Layer load_layer(const loader *l, const Wav2vec2Config *c) {
  static const char *const kInputs[] = {"attention.q_proj", "attention.k_proj", "attention.v_proj"};
  return (Wav2vec2Layer){
      load_linears(l, kInputs, PROGRAM_COUNT(kInputs), c->width, c->width),
      load_linear(l, "attention.out_proj", c->width, c->width),
      load_linear(l, "feed_forward.intermediate_dense", c->inner_width, c->width),
      load_linear(l, "feed_forward.output_dense", c->width, c->inner_width),
      load_norm(l, "layer_norm", c->width),
      load_norm(l, "final_layer_norm", c->width)};
}

void wav2vec2_load(Wav2vec2 *m, const Wav2vec2Config *c, CuWeightFormat format,
                   Wav2vec2Source source, void *context) {
  static const CuDtype kOnGpu[] = {[kCuWeightsFloat] = kCuFloat,
                                   [kCuWeightsHalf] = kCuHalf,
                                   [kCuWeightsBFloat16] = kCuBFloat16,
                                   [kCuWeightsInt8] = kCuHalf};
  loader l = {source, context, format, ""};
  *m = (Wav2vec2){*c, .activations = CuDevice_Selected() == kCuHost ? kCuFloat : kOnGpu[format]};
  m->head = load_linear(&l, "lm_head", c->symbols, c->width);
  load_convs(m, &l);
  snprintf(l.scope, sizeof l.scope, "wav2vec2.");
  m->feature_norm = load_norm(&l, "feature_projection.layer_norm", c->channels[c->convs - 1]);
  m->projection =
      load_linear(&l, "feature_projection.projection", c->width, c->channels[c->convs - 1]);
  m->position = load_position(&l, c);
  m->encoder_norm = load_norm(&l, "encoder.layer_norm", c->width);
  for (int i = 0; i < c->layers; i++) {
    snprintf(l.scope, sizeof l.scope, "wav2vec2.encoder.layers.%d.", i);
    m->layers[i] = load_layer(&l, c);
  }
}

static void free_linear(Wav2vec2Linear *l) { CuWeights_Free(&l->weights), CuVector_Free(&l->bias); }
static void free_norm(Wav2vec2Norm *n) { CuVector_Free(&n->scale), CuVector_Free(&n->offset); }

void wav2vec2_free(Wav2vec2 *m) {
  for (int i = 0; i < m->config.convs; i++) CuWeights_Free(&m->convs[i]);
  free_norm(&m->channel_norm), free_norm(&m->feature_norm), free_norm(&m->encoder_norm);
  free_linear(&m->projection), free_linear(&m->position), free_linear(&m->head);
  for (Wav2vec2Layer *l = m->layers; l < m->layers + m->config.layers; l++) {
    free_linear(&l->query_key_value), free_linear(&l->attention_out);
    free_linear(&l->expand), free_linear(&l->contract);
    free_norm(&l->attention_norm), free_norm(&l->final_norm);
  }
}
