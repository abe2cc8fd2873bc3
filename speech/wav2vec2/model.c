// Reads the settings of a wav2vec2 or HuBERT model. Absent keys have transformers' defaults.
#include "speech/wav2vec2/model.h"

enum { kMaxSize = 1 << 16, kMaxLayers = 1024, kMaxSymbols = 1 << 20 };

static void read_feature_encoder(speech_loader *l, speech_config json, wav2vec2_config *c) {
  const speech_int_list channels = cmx_speech_config_ints(l, json, "conv_dim", 1, kMaxSize);
  const speech_int_list taps = cmx_speech_config_ints(l, json, "conv_kernel", 1, kMaxSize);
  const speech_int_list strides = cmx_speech_config_ints(l, json, "conv_stride", 1, kMaxSize);
  if (channels.count < 1 || channels.count > kMaxLayers || taps.count != channels.count ||
      strides.count != channels.count)
    cmx_speech_config_fail(l, kCuErrorFormat, json, "conv_dim",
                           "must have from 1 to %d values, and conv_kernel and conv_stride as many",
                           kMaxLayers);
  c->convs = l->status == kCuOk ? channels.count : 0;
  c->channels = channels.values, c->taps = taps.values, c->strides = strides.values;
  c->has_conv_bias = cmx_speech_config_bool(l, json, "conv_bias", false);
  c->has_conv_layer_norms = cmx_speech_config_choice(l, json, "feat_extract_norm",
                                                     (const char *[]){"group", "layer", NULL});
  c->conv_activation = cmx_speech_config_activation(l, json, "feat_extract_activation");
}

static void read_transformer(speech_loader *l, speech_config json, wav2vec2_config *c) {
  c->layers = cmx_speech_config_int(l, json, "num_hidden_layers", 0, kMaxLayers, 12);
  c->width = cmx_speech_config_int(l, json, "hidden_size", 1, kMaxSize, 768);
  c->heads = speech_config_heads(l, json, "num_attention_heads", c->width, 12);
  c->hidden = cmx_speech_config_int(l, json, "intermediate_size", 1, kMaxSize, 3072);
  c->position_taps = cmx_speech_config_int(l, json, "num_conv_pos_embeddings", 1, kMaxSize, 128);
  c->position_groups =
      cmx_speech_config_int(l, json, "num_conv_pos_embedding_groups", 1, kMaxSize, 16);
  c->is_pre_norm = cmx_speech_config_bool(l, json, "do_stable_layer_norm", false);
  c->activation = cmx_speech_config_activation(l, json, "hidden_act");
  c->epsilon = cmx_speech_config_number(l, json, "layer_norm_eps", 1e-5);
  if (c->epsilon < 0)
    cmx_speech_config_fail(l, kCuErrorFormat, json, "layer_norm_eps", "must not be negative");
  if (c->width % c->position_groups != 0)
    cmx_speech_config_fail(l, kCuErrorFormat, json, "num_conv_pos_embedding_groups",
                           "must divide hidden_size");
  cmx_speech_config_expect(l, json, "add_adapter", "false");
  cmx_speech_config_expect(l, json, "adapter_attn_dim", "null");
  cmx_speech_config_expect(l, json, "conv_pos_batch_norm", "false");
}

static void measure_frames(speech_loader *l, speech_config json, const wav2vec2_config *c,
                           wav2vec2_model *m) {
  m->frame_shift = m->frame_length = 1;
  for (int64_t i = 0; i < c->convs && l->status == kCuOk; i++) {
    m->frame_length += (c->taps[i] - 1) * m->frame_shift;
    m->frame_shift *= c->strides[i];
    if (m->frame_shift > kMaxSize || m->frame_length > kMaxSize)
      cmx_speech_config_fail(l, kCuErrorUnsupported, json, "conv_stride",
                             "and conv_kernel give frames of over %d samples", kMaxSize);
  }
}

// Another processor, such as Wav2Vec2ProcessorWithLM, would decode differently.
static void expect_plain_processor(speech_loader *l, speech_config c) {
  cmx_speech_config_choice(l, c, "processor_class", (const char *[]){"Wav2Vec2Processor", NULL});
}

static void read_preprocessor(speech_loader *l, wav2vec2_model *m) {
  const speech_config json = cmx_speech_read_preprocessor_config(l);
  m->rate = cmx_speech_config_int(l, json, "sampling_rate", 1, 1 << 20, 16000);
  m->normalises_samples = cmx_speech_config_bool(l, json, "do_normalize", true);
  cmx_speech_config_expect(l, json, "feature_size", "1");
  cmx_speech_config_choice(l, json, "feature_extractor_type",
                           (const char *[]){"Wav2Vec2FeatureExtractor", NULL});
  expect_plain_processor(l, json);
  expect_plain_processor(l, cmx_speech_read_optional_config(l, "processor_config.json"));
  expect_plain_processor(l, cmx_speech_read_optional_config(l, "tokenizer_config.json"));
}

static const void *load(speech_loader *l, speech_config json, wav2vec2_config c) {
  wav2vec2_model *m = cmx_speech_load_array(l, 1, sizeof *m);
  if (m == NULL) return NULL;
  read_feature_encoder(l, json, &c);
  read_transformer(l, json, &c);
  c.symbols = cmx_speech_config_int(l, json, "vocab_size", 1, kMaxSymbols, 32);
  measure_frames(l, json, &c, m);
  read_preprocessor(l, m);
  m->vocabulary = cmx_ctc_load_vocabulary(l, c.symbols);
  m->network = cmx_wav2vec2_load_network(l, &c);
  return m;
}

static const void *load_wav2vec2(speech_loader *l, speech_config json) {
  return load(l, json, (wav2vec2_config){.prefix = "wav2vec2", .has_projection_norm = true});
}

static const void *load_hubert(speech_loader *l, speech_config json) {
  const bool has_norm = cmx_speech_config_bool(l, json, "feat_proj_layer_norm", true);
  return load(l, json, (wav2vec2_config){.prefix = "hubert", .has_projection_norm = has_norm});
}

// int8 is faster on a CPU, but CTC has many close decisions, and int8 changes a few of them.
const speech_model_type kCmxSpeechWav2vec2 = {"wav2vec2", kCuWeightsHalf, kCuWeightsHalf,
                                              load_wav2vec2, cmx_wav2vec2_transcribe};
const speech_model_type kCmxSpeechHubert = {"hubert", kCuWeightsHalf, kCuWeightsHalf, load_hubert,
                                            cmx_wav2vec2_transcribe};
