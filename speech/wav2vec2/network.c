// The forward pass of wav2vec 2.0, and the names of its tensors.
#include "speech/wav2vec2/network.h"

// ---- The forward pass ----

static CuMatrix encode_features(speech_pass *p, const wav2vec2_network *n, CuMatrix samples) {
  const wav2vec2_config *c = &n->config;
  CuMatrix x = cmx_speech_activations(p, samples.rows, 1);
  SPEECH_RUN(p, CuMatrix_CopyFromMat(x, samples, kCuNoTrans));
  for (const wav2vec2_conv_layer *layer = n->convs; layer < n->convs + c->convs; layer++) {
    cmx_speech_replace(&x, cmx_speech_convolve(p, x, &layer->conv, 1));
    if (c->has_conv_layer_norms)
      cmx_speech_normalise(p, x, &layer->norm);
    else if (layer == n->convs)
      cmx_speech_normalise_channels(p, x, &layer->norm);
    SPEECH_RUN(p, c->conv_activation(x, x));
  }
  if (c->has_projection_norm) cmx_speech_normalise(p, x, &n->projection_norm);
  cmx_speech_replace(&x, cmx_speech_project(p, x, &n->projection));
  return x;
}

// A convolution serves as a relative position embedding.
static void add_positions(speech_pass *p, const wav2vec2_network *n, CuMatrix *x) {
  const CuMatrix y = cmx_speech_convolve(p, *x, &n->position, 1);
  SPEECH_RUN(p, n->config.conv_activation(y, y));
  SPEECH_RUN(p, CuMatrix_AddMat(y, 1, *x, kCuNoTrans));
  cmx_speech_replace(x, y);
}

static void transform_post_norm(speech_pass *p, const wav2vec2_network *n, CuMatrix x) {
  cmx_speech_normalise(p, x, &n->encoder_norm);
  for (const wav2vec2_layer *layer = n->layers; layer < n->layers + n->config.layers; layer++) {
    cmx_speech_add_self_attention(p, x, NULL, &layer->attention, 1);
    cmx_speech_normalise(p, x, &layer->attention_norm);
    cmx_speech_add_feed_forward(p, x, NULL, &layer->feed_forward);
    cmx_speech_normalise(p, x, &layer->feed_forward_norm);
  }
}

static void transform_pre_norm(speech_pass *p, const wav2vec2_network *n, CuMatrix x) {
  for (const wav2vec2_layer *layer = n->layers; layer < n->layers + n->config.layers; layer++) {
    cmx_speech_add_self_attention(p, x, &layer->attention_norm, &layer->attention, 1);
    cmx_speech_add_feed_forward(p, x, &layer->feed_forward_norm, &layer->feed_forward);
  }
  cmx_speech_normalise(p, x, &n->encoder_norm);
}

CuStatus cmx_wav2vec2_forward(const wav2vec2_network *n, CuMatrix samples, CuMatrix *logits) {
  speech_pass p = {.device = n->device, .activations = n->activations};
  CuMatrix x = encode_features(&p, n, samples);
  add_positions(&p, n, &x);
  (n->config.is_pre_norm ? transform_pre_norm : transform_post_norm)(&p, n, x);
  *logits = (CuMatrix){0};
  SPEECH_RUN(&p,
             CuMatrix_InitOn(logits, x.rows, n->config.symbols, kCuFloat, p.device, kCuUndefined));
  cmx_speech_project_into(&p, *logits, x, &n->head, 0);
  CuMatrix_Free(&x);
  return p.status;
}

// ---- Loading ----

// The first convolution stays in float: it has few weights, and should not round the samples.
static wav2vec2_conv_layer load_conv_layer(speech_loader *l, const wav2vec2_config *c, int i) {
  const double epsilon = 1e-5;  // these norms ignore layer_norm_eps
  const speech_conv_shape shape = {.outputs = c->channels[i],
                                   .inputs = i > 0 ? c->channels[i - 1] : 1,
                                   .taps = c->taps[i],
                                   .options = {.stride = c->strides[i]},
                                   .has_bias = c->has_conv_bias,
                                   .is_float = i == 0};
  cmx_speech_set_scope(l, "%s.feature_extractor.conv_layers.%d.", c->prefix, i);
  wav2vec2_conv_layer layer = {.conv = cmx_speech_load_conv(l, "conv", shape)};
  if (i == 0 || c->has_conv_layer_norms)
    layer.norm = cmx_speech_load_norm(l, "layer_norm", shape.outputs, epsilon);
  return layer;
}

static speech_conv load_position(speech_loader *l, const wav2vec2_config *c) {
  const speech_conv_shape shape = {.outputs = c->width,
                                   .inputs = c->width,
                                   .taps = c->position_taps,
                                   .options = {.pad_before = c->position_taps / 2,
                                               .pad_after = (c->position_taps - 1) / 2,
                                               .groups = c->position_groups},
                                   .has_bias = true,
                                   .is_weight_normalised = true};
  return cmx_speech_load_conv(l, "encoder.pos_conv_embed.conv", shape);
}

static wav2vec2_layer load_layer(speech_loader *l, const wav2vec2_config *c, int i) {
  wav2vec2_layer layer;
  cmx_speech_set_scope(l, "%s.encoder.layers.%d.", c->prefix, i);
  layer.attention = cmx_speech_load_attention(l, "attention", c->width, c->heads, true);
  layer.attention_norm = cmx_speech_load_norm(l, "layer_norm", c->width, c->epsilon);
  layer.feed_forward =
      cmx_speech_load_feed_forward(l, "feed_forward.intermediate_dense",
                                   "feed_forward.output_dense", c->width, c->hidden, c->activation);
  layer.feed_forward_norm = cmx_speech_load_norm(l, "final_layer_norm", c->width, c->epsilon);
  return layer;
}

wav2vec2_network cmx_wav2vec2_load_network(speech_loader *l, const wav2vec2_config *c) {
  wav2vec2_network n = {.config = *c, .device = l->device, .activations = l->activations};
  n.convs = cmx_speech_load_array(l, c->convs, sizeof *n.convs);
  n.layers = cmx_speech_load_array(l, c->layers, sizeof *n.layers);
  if (l->status != kCuOk) return n;

  const int64_t features = c->channels[c->convs - 1];
  n.head = cmx_speech_load_linear(l, "lm_head", c->symbols, c->width);
  for (int i = 0; i < c->convs; i++) n.convs[i] = load_conv_layer(l, c, i);
  cmx_speech_set_scope(l, "%s.", c->prefix);
  if (c->has_projection_norm)
    n.projection_norm =
        cmx_speech_load_norm(l, "feature_projection.layer_norm", features, c->epsilon);
  n.projection = cmx_speech_load_linear(l, "feature_projection.projection", c->width, features);
  n.position = load_position(l, c);
  n.encoder_norm = cmx_speech_load_norm(l, "encoder.layer_norm", c->width, c->epsilon);
  for (int i = 0; i < c->layers; i++) n.layers[i] = load_layer(l, c, i);
  return n;
}
