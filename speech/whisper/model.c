// Loads a Whisper model from its folder.
#include "speech/whisper/model.h"

#include <math.h>

static void release_log_mel(void *computer) { CuFeatureComputer_Free(computer); }

static CuFeatureComputer *load_log_mel(speech_loader *l, const whisper_network *n) {
  const speech_config c = cmx_speech_read_preprocessor_config(l);
  const int64_t seconds = n->frames * kWhisperSamplesPerFrame / kWhisperRate;
  cmx_speech_config_int(l, c, "feature_size", n->mel_bins, n->mel_bins, n->mel_bins);
  cmx_speech_config_int(l, c, "chunk_length", seconds, seconds, seconds);
  cmx_speech_config_expect(l, c, "sampling_rate", "16000");
  cmx_speech_config_expect(l, c, "n_fft", "400");
  cmx_speech_config_expect(l, c, "hop_length", "160");
  cmx_speech_config_expect(l, c, "dither", "0.0");
  cmx_speech_config_expect(l, c, "padding_value", "0.0");
  cmx_speech_config_expect(l, c, "padding_side", "\"right\"");

  CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesWhisper);
  options.num_mel_bins = (int32_t)n->mel_bins;
  CuFeatureComputer *computer = cmx_speech_load_resource(l, sizeof *computer, release_log_mel);
  SPEECH_RUN(l, CuFeatureComputer_Init(computer, &options, l->device));
  return computer;
}

static CuVector create_text_mask(speech_loader *l, const whisper_generation *g) {
  const CuVector mask = cmx_speech_new_vector(l, g->tokens.end_of_text, kCuFloat);
  for (int64_t token = 0; token < mask.dim && l->status == kCuOk; token++) {
    if (g->suppression[token] & kWhisperSuppressAlways) {
      l->status = CuVector_SetElement(mask, token, -INFINITY);
    }
  }
  return mask;
}

static const void *load(speech_loader *l, speech_config config) {
  whisper_model *m = cmx_speech_load_array(l, 1, sizeof *m);
  if (!m) return NULL;
  m->device = l->device;
  m->uses_graph = l->device != kCuHost;
  m->encoder_batch = l->device == kCuHost ? 1 : kWhisperMaxEncoderBatch;  // one window fills a CPU
  m->activations = l->activations;
  // Reading the caches is much of a step's time, so they are 16-bit unless the weights are float.
  m->cache_type =
      l->activations == kCuFloat && l->format != kCuWeightsFloat ? kCuHalf : l->activations;

  whisper_network *n = &m->network;
  cmx_whisper_load_network(l, config, n);
  m->generation = cmx_whisper_load_generation(l, config, (int)n->vocabulary, (int)n->context);
  m->text_mask = create_text_mask(l, &m->generation);
  m->log_mel = load_log_mel(l, n);
  return m;
}

// bfloat16 and int8 are quicker on the CPU, but change a word now and then (docs/performance.md).
const speech_model_type kCmxSpeechWhisper = {.name = "whisper",
                                             .default_on_cpu = kCuWeightsHalf,
                                             .default_on_gpu = kCuWeightsHalf,
                                             .load = load,
                                             .transcribe = cmx_whisper_transcribe};
