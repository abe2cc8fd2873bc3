// Loads each kind of layer from its tensors.
#include "speech/layers/layers.h"

typedef struct {
  char text[128];
} tensor_name;

static tensor_name join(const char *name, const char *part) {
  tensor_name joined;
  snprintf(joined.text, sizeof joined.text, "%s.%s", name, part);
  return joined;
}

// ---- Linear layers ----

speech_linear cmx_speech_load_linear(speech_loader *l, const char *name, int64_t outputs,
                                     int64_t inputs) {
  const CuWeights weights = cmx_speech_load_weights(l, join(name, "weight").text, outputs, inputs);
  return (speech_linear){weights, cmx_speech_load_vector(l, join(name, "bias").text, outputs)};
}

speech_linear cmx_speech_load_linears(speech_loader *l, const speech_linear_part *parts, int count,
                                      int64_t outputs, int64_t inputs) {
  speech_linear layer = {0};
  CuMatrix all = {0};
  for (int i = 0; i < count; i++) {
    CuMatrix m = cmx_speech_read_tensor(l, join(parts[i].name, "weight").text, outputs, inputs);
    // Memory is allocated only once a tensor has confirmed the sizes.
    if (i == 0)
      SPEECH_RUN(l,
                 CuMatrix_InitOn(&all, count * outputs, inputs, kCuFloat, l->device, kCuUndefined));
    SPEECH_RUN(l,
               CuMatrix_CopyFromMat(CuMatrix_RowRange(all, i * outputs, outputs), m, kCuNoTrans));
    CuMatrix_Free(&m);
    if (!parts[i].has_bias) continue;

    m = cmx_speech_read_tensor(l, join(parts[i].name, "bias").text, outputs, 1);
    if (layer.bias.dim == 0) layer.bias = cmx_speech_new_vector(l, count * outputs, kCuFloat);
    SPEECH_RUN(l, CuVector_CopyColFromMat(CuVector_Range(layer.bias, i * outputs, outputs), m, 0));
    CuMatrix_Free(&m);
  }
  layer.weights = cmx_speech_new_weights(l, all, 1, l->format);
  CuMatrix_Free(&all);
  return layer;
}

// ---- Convolution ----

// Returns v * g / |v|, with one norm for each tap. PyTorch has two ways to name g and v.
static CuMatrix read_weight_normalised(speech_loader *l, const char *name, int64_t rows,
                                       int64_t cols, int64_t taps) {
  static const char *const kNames[][2] = {
      {"parametrizations.weight.original0", "parametrizations.weight.original1"},
      {"weight_g", "weight_v"}};
  const char *const *names = kNames[cmx_speech_has_tensor(l, join(name, "weight_g").text)];
  CuMatrix g = cmx_speech_read_tensor(l, join(name, names[0]).text, 1, taps);
  CuMatrix v = cmx_speech_read_tensor(l, join(name, names[1]).text, rows, cols);
  CuMatrix filters = {0}, by_tap = {0};
  CuVector scale = {0};
  SPEECH_RUN(l, CuVector_InitOn(&scale, taps, kCuFloat, l->device, kCuUndefined));
  SPEECH_RUN(l, CuMatrix_InitOn(&filters, rows, cols, kCuFloat, l->device,
                                kCuUndefined | kCuStrideEqualNumCols));
  SPEECH_RUN(l, CuMatrix_CopyFromMat(filters, v, kCuNoTrans));
  if (l->status == kCuOk) by_tap = CuMatrix_Reshape(filters, rows * cols / taps, taps);
  SPEECH_RUN(l, CuVector_AddDiagMat2(scale, 1, by_tap, kCuTrans, 0));
  SPEECH_RUN(l, CuVector_ApplyPow(scale, -0.5));
  SPEECH_RUN(l, CuVector_MulElements(scale, CuMatrix_Row(g, 0)));
  SPEECH_RUN(l, CuMatrix_MulColsVec(by_tap, scale));
  CuMatrix_Free(&g), CuMatrix_Free(&v), CuVector_Free(&scale);
  return filters;
}

speech_conv cmx_speech_load_conv(speech_loader *l, const char *name, speech_conv_shape s) {
  const int64_t cols = s.inputs / speech_max(s.options.groups, 1) * s.taps;
  CuMatrix filters = s.is_weight_normalised
                         ? read_weight_normalised(l, name, s.outputs, cols, s.taps)
                         : cmx_speech_read_tensor(l, join(name, "weight").text, s.outputs, cols);
  speech_conv layer = {.shape = s};
  layer.filters.weights =
      cmx_speech_new_weights(l, filters, s.taps, s.is_float ? kCuWeightsFloat : l->format);
  CuMatrix_Free(&filters);
  if (s.has_bias)
    layer.filters.bias = cmx_speech_load_vector(l, join(name, "bias").text, s.outputs);
  return layer;
}

// ---- The parts of a transformer ----

speech_norm cmx_speech_load_norm(speech_loader *l, const char *name, int64_t dim, double epsilon) {
  const CuVector scale = cmx_speech_load_vector(l, join(name, "weight").text, dim);
  return (speech_norm){scale, cmx_speech_load_vector(l, join(name, "bias").text, dim), epsilon};
}

static CuStatus relu(CuMatrix dst, CuMatrix src) { return CuMatrix_Floor(dst, src, 0); }

speech_activation cmx_speech_config_activation(speech_loader *l, speech_config c, const char *key) {
  static const char *const kNames[] = {"gelu",  "gelu_new", "gelu_pytorch_tanh", "relu", "silu",
                                       "swish", NULL};
  static const speech_activation kFunctions[] = {
      CuMatrix_Gelu, CuMatrix_GeluTanh, CuMatrix_GeluTanh, relu, CuMatrix_Silu, CuMatrix_Silu};
  return kFunctions[cmx_speech_config_choice(l, c, key, kNames)];
}

speech_feed_forward cmx_speech_load_feed_forward(speech_loader *l, const char *in, const char *out,
                                                 int64_t width, int64_t hidden,
                                                 speech_activation activation) {
  const speech_linear first = cmx_speech_load_linear(l, in, hidden, width);
  return (speech_feed_forward){first, cmx_speech_load_linear(l, out, width, hidden), activation};
}

int64_t speech_config_heads(speech_loader *l, speech_config c, const char *key, int64_t width,
                            int64_t fallback) {
  enum { kMaxHeadWidth = 256 };
  const int64_t heads = cmx_speech_config_int(l, c, key, 1, INT32_MAX, fallback);
  if (width % heads != 0 || width / heads > kMaxHeadWidth)
    cmx_speech_config_fail(l, kCuErrorFormat, c, key,
                           "must divide the width, %lld, into heads of at most %d columns",
                           (long long)width, kMaxHeadWidth);
  return heads;
}

speech_attention cmx_speech_load_attention(speech_loader *l, const char *name, int64_t width,
                                           int64_t heads, bool has_key_bias) {
  const tensor_name q = join(name, "q_proj"), k = join(name, "k_proj"), v = join(name, "v_proj");
  const speech_linear_part parts[] = {{q.text, true}, {k.text, has_key_bias}, {v.text, true}};
  const speech_linear in = cmx_speech_load_linears(l, parts, SPEECH_COUNT(parts), width, width);
  return (speech_attention){
      in, cmx_speech_load_linear(l, join(name, "out_proj").text, width, width), heads};
}
