// Reads the network's sizes from config.json, and its tensors under transformers' names.
#include <inttypes.h>

#include "speech/whisper/network.h"

enum { kMaxSize = 1 << 20, kMaxLayers = 1024, kMinContext = 8 };

// The sizes that all the layers of the encoder, or of the decoder, share.
typedef struct {
  int64_t width, heads, hidden;
  speech_activation activation;
} layer_shape;

static int64_t read_size(speech_loader *l, speech_config c, const char *key) {
  return cmx_speech_config_int(l, c, key, 1, kMaxSize, kSpeechRequired);
}

static layer_shape read_shape(speech_loader *l, speech_config c, int64_t width, const char *heads,
                              const char *hidden) {
  layer_shape s = {.width = width};
  s.heads = speech_config_heads(l, c, heads, width, kSpeechRequired);
  s.hidden = read_size(l, c, hidden);
  s.activation = cmx_speech_config_activation(l, c, "activation_function");
  return s;
}

static speech_norm load_norm(speech_loader *l, const char *name, int64_t width) {
  return cmx_speech_load_norm(l, name, width, 1e-5);
}

static speech_conv load_conv(speech_loader *l, const char *name, int64_t outputs, int64_t inputs,
                             int64_t stride) {
  return cmx_speech_load_conv(
      l, name,
      (speech_conv_shape){.outputs = outputs,
                          .inputs = inputs,
                          .taps = 3,
                          .options = {.stride = stride, .pad_before = 1, .pad_after = 1},
                          .has_bias = true});
}

static void load_encoder_layer(speech_loader *l, layer_shape s, whisper_encoder_layer *layer) {
  layer->attention_norm = load_norm(l, "self_attn_layer_norm", s.width);
  layer->attention = cmx_speech_load_attention(l, "self_attn", s.width, s.heads, false);
  layer->feed_forward_norm = load_norm(l, "final_layer_norm", s.width);
  layer->feed_forward =
      cmx_speech_load_feed_forward(l, "fc1", "fc2", s.width, s.hidden, s.activation);
}

// Attention is much of the encoder's time, and some CPUs do it faster in bfloat16. That adds little
// error to weights that have only 8 bits themselves, as long as the residual stream stays in float.
static CuDtype choose_block_type(const speech_loader *l) {
  const bool has_8_bits = l->format == kCuWeightsBFloat16 || l->format == kCuWeightsInt8;
  const bool is_float_on_cpu = l->device == kCuHost && l->activations == kCuFloat;
  return is_float_on_cpu && has_8_bits && CuCpu_UsesDotProducts(kCuBFloat16) ? kCuBFloat16
                                                                             : l->activations;
}

static void load_encoder(speech_loader *l, speech_config c, whisper_network *n) {
  const layer_shape s = read_shape(l, c, n->width, "encoder_attention_heads", "encoder_ffn_dim");
  n->encoder.block_type = choose_block_type(l);
  cmx_speech_set_scope(l, "model.encoder.");
  n->encoder.stem[0] = load_conv(l, "conv1", n->width, n->mel_bins, 1);
  n->encoder.stem[1] = load_conv(l, "conv2", n->width, n->width, 2);
  n->encoder.positions =
      cmx_speech_load_matrix(l, "embed_positions.weight", n->frames, n->width, l->activations);
  n->encoder.final_norm = load_norm(l, "layer_norm", n->width);

  const int64_t count =
      cmx_speech_config_int(l, c, "encoder_layers", 1, kMaxLayers, kSpeechRequired);
  whisper_encoder_layer *layers = cmx_speech_load_array(l, count, sizeof *layers);
  for (int64_t i = 0; layers && i < count; i++) {
    cmx_speech_set_scope(l, "model.encoder.layers.%" PRId64 ".", i);
    load_encoder_layer(l, s, &layers[i]);
  }
  n->encoder.layers = layers;
  n->encoder.layer_count = count;
}

static void load_decoder_layer(speech_loader *l, layer_shape s, whisper_decoder_layer *layer) {
  static const speech_linear_part kKeysAndValues[] = {{"encoder_attn.k_proj", false},
                                                      {"encoder_attn.v_proj", true}};
  layer->self_attention_norm = load_norm(l, "self_attn_layer_norm", s.width);
  layer->self_attention = cmx_speech_load_attention(l, "self_attn", s.width, s.heads, false);
  layer->cross_attention_norm = load_norm(l, "encoder_attn_layer_norm", s.width);
  layer->cross_queries = cmx_speech_load_linear(l, "encoder_attn.q_proj", s.width, s.width);
  layer->cross_keys_and_values = cmx_speech_load_linears(l, kKeysAndValues, 2, s.width, s.width);
  layer->cross_out = cmx_speech_load_linear(l, "encoder_attn.out_proj", s.width, s.width);
  layer->feed_forward_norm = load_norm(l, "final_layer_norm", s.width);
  layer->feed_forward =
      cmx_speech_load_feed_forward(l, "fc1", "fc2", s.width, s.hidden, s.activation);
}

static void load_decoder(speech_loader *l, speech_config c, whisper_network *n) {
  const layer_shape s = read_shape(l, c, n->width, "decoder_attention_heads", "decoder_ffn_dim");
  cmx_speech_set_scope(l, "model.decoder.");
  n->decoder.embedding = cmx_speech_load_weights(l, "embed_tokens.weight", n->vocabulary, n->width);
  n->decoder.positions =
      cmx_speech_load_matrix(l, "embed_positions.weight", n->context, n->width, l->activations);
  n->decoder.final_norm = load_norm(l, "layer_norm", n->width);
  cmx_speech_set_scope(l, "proj_out.");
  n->decoder.output = cmx_speech_config_bool(l, c, "tie_word_embeddings", true)
                          ? n->decoder.embedding
                          : cmx_speech_load_weights(l, "weight", n->vocabulary, n->width);

  const int64_t count =
      cmx_speech_config_int(l, c, "decoder_layers", 1, kMaxLayers, kSpeechRequired);
  whisper_decoder_layer *layers = cmx_speech_load_array(l, count, sizeof *layers);
  for (int64_t i = 0; layers && i < count; i++) {
    cmx_speech_set_scope(l, "model.decoder.layers.%" PRId64 ".", i);
    load_decoder_layer(l, s, &layers[i]);
  }
  n->decoder.layers = layers;
  n->decoder.layer_count = count;
}

void cmx_whisper_load_network(speech_loader *l, speech_config c, whisper_network *n) {
  n->mel_bins = read_size(l, c, "num_mel_bins");
  n->width = read_size(l, c, "d_model");
  n->vocabulary = read_size(l, c, "vocab_size");
  n->frames = read_size(l, c, "max_source_positions");
  n->context =
      cmx_speech_config_int(l, c, "max_target_positions", kMinContext, kMaxSize, kSpeechRequired);
  cmx_speech_config_expect(l, c, "scale_embedding", "false");
  // The embedding is by far the largest tensor. Loading it first keeps the peak memory low.
  load_decoder(l, c, n);
  load_encoder(l, c, n);
}
