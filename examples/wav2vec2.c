// Transcribes speech with a wav2vec2 model in Hugging Face's format. The network is in
// wav2vec2-forward.c.
#include <jansson.h>

#include "examples/wav2vec2-model.h"
#include "tools/audio.h"

static const char kUsage[] =
    "Transcribes an audio file of any sample rate. The folder must hold config.json, vocab.json "
    "and\n"
    "model.safetensors, from a model such as facebook/wav2vec2-base-960h.\n"
    "It reads " AUDIO_FORMATS
    ".\n\n"
    "Usage: wav2vec2 [options] <model-folder> <audio-file>";

enum { kSampleRate = 16000 };

// ---- The model's files ----

static json_t *read_json(const char *folder, const char *name) {
  char *path = program_format("%s/%s", folder, name);
  json_error_t error;
  json_t *json = json_load_file(path, 0, &error);
  if (json == NULL) program_fail("cannot read %s: %s", path, error.text);
  free(path);
  return json;
}

static int size_from(const json_t *value, const char *key, int max) {
  const json_int_t size = json_integer_value(value);
  if (size < 1 || size > max)
    program_fail("in config.json, %s must be a whole number from 1 to %d", key, max);
  return (int)size;
}

static void require(const json_t *config, const char *key, json_t *supported) {
  if (!json_equal(json_object_get(config, key), supported))
    program_fail("in config.json, %s must be %s: only the base form is supported", key,
                 json_dumps(supported, JSON_ENCODE_ANY));
  json_decref(supported);
}

static Wav2vec2Config parse_config(const json_t *json) {
  enum { kMaxDimension = 1 << 16 };
#define SIZE(key, max) size_from(json_object_get(json, key), key, max)
#define SIZE_OF_CONV(key, i) \
  size_from(json_array_get(json_object_get(json, key), (size_t)(i)), key, kMaxDimension)
  require(json, "model_type", json_string("wav2vec2"));
  require(json, "feat_extract_norm", json_string("group"));
  require(json, "feat_extract_activation", json_string("gelu"));
  require(json, "hidden_act", json_string("gelu"));
  require(json, "do_stable_layer_norm", json_false());
  require(json, "conv_bias", json_false());
  Wav2vec2Config c = {.convs = SIZE("num_feat_extract_layers", kWav2vec2MaxConvs),
                      .layers = SIZE("num_hidden_layers", kWav2vec2MaxLayers),
                      .width = SIZE("hidden_size", kMaxDimension),
                      .heads = SIZE("num_attention_heads", kMaxDimension),
                      .inner_width = SIZE("intermediate_size", kMaxDimension),
                      .position_taps = SIZE("num_conv_pos_embeddings", kMaxDimension),
                      .position_groups = SIZE("num_conv_pos_embedding_groups", kMaxDimension),
                      .symbols = SIZE("vocab_size", kMaxDimension),
                      .epsilon = json_number_value(json_object_get(json, "layer_norm_eps"))};
  for (int i = 0; i < c.convs; i++) {
    c.channels[i] = SIZE_OF_CONV("conv_dim", i);
    c.taps[i] = SIZE_OF_CONV("conv_kernel", i);
    c.strides[i] = SIZE_OF_CONV("conv_stride", i);
  }
  return c;
}

// Newer versions of PyTorch store weight_g and weight_v under other names.
static void read_parameter(void *tensors, const char *name, CuMatrix m) {
  const char *suffix = strstr(name, "weight_");
  char *stored = suffix == NULL || CuSafetensors_Find(tensors, name) != NULL
                     ? program_format("%s", name)
                     : program_format("%.*sparametrizations.weight.original%d",
                                      (int)(suffix - name), name, strcmp(suffix, "weight_v") == 0);
  CuMatrix view =
      CuMatrix_RowRange(m, 0, m.rows);  // a view cannot be resized, so the shape is checked
  CuSafetensors_ReadMatrix(tensors, stored, &view);
  free(stored);
}

static void read_model(Wav2vec2 *model, const char *folder, const json_t *config,
                       CuWeightFormat format) {
  const Wav2vec2Config sizes = parse_config(config);
  char *path = program_format("%s/model.safetensors", folder);
  CuSafetensors *tensors;
  CuSafetensors_Open(&tensors, CuFile_Path(path));
  wav2vec2_load(model, &sizes, format, read_parameter, tensors);
  CuSafetensors_Close(tensors);
  free(path);
}

// ---- Audio in, text out ----

// Returns the mean of the channels as a row on the host, scaled so that full scale is 1.
static CuMatrix read_mono(const char *path, int *rate) {
  audio recording = {0};
  CuTokenReader *in;
  CuTokenReader_Open(&in, CuFile_Path(path), 0);
  audio_read(in, &recording);
  CuTokenReader_Close(in);
  if (recording.warning != NULL) CuLog_Write(kCuLogWarning, "%s: %s.", path, recording.warning);

  const CuMatrix stored = recording.samples;
  CuMatrix channels, mono;
  CuMatrix_InitOn(&channels, stored.rows, stored.cols, kCuFloat, kCuHost, kCuStrideEqualNumCols);
  CuMatrix_CopyFromMat(channels, stored, kCuNoTrans);
  CuMatrix_InitOn(&mono, 1, stored.rows, kCuFloat, kCuHost, kCuSetZero);
  CuVector_AddColSumMat(CuMatrix_Row(mono, 0), 1.0 / 32768 / (double)stored.cols, channels, 0);
  *rate = recording.rate;
  CuMatrix_Free(&channels);
  audio_free(&recording);
  return mono;
}

static void resample(CuMatrix *row, int rate) {
  CuResampler resampler;
  CuMatrix resampled;
  CuResampler_Init(&resampler, rate, kSampleRate, NULL, kCuHost);
  CuMatrix_InitOn(&resampled, 1, CuResampler_NumSamples(&resampler, row->cols), kCuFloat, kCuHost,
                  kCuUndefined);
  CuVector_Resample(CuMatrix_Row(resampled, 0), CuMatrix_Row(*row, 0), &resampler);
  CuMatrix_Swap(row, &resampled);
  CuMatrix_Free(&resampled), CuResampler_Free(&resampler);
}

// Returns a column of samples at the model's rate, with a mean of 0 and a variance of 1.
static CuMatrix read_audio(const char *path) {
  int rate;
  CuMatrix mono = read_mono(path, &rate);
  if (rate != kSampleRate) resample(&mono, rate);
  CuMatrix_LayerNormPerRow(mono, mono, (CuVector){0}, (CuVector){0}, 1e-7);
  const CuMatrix samples = program_matrix(mono.cols, 1);
  CuMatrix_CopyFromMat(samples, mono, kCuTrans);
  CuMatrix_Free(&mono);
  return samples;
}

static const char *symbol_numbered(json_t *vocabulary, int32_t id) {
  const char *symbol;
  json_t *number;
  json_object_foreach(vocabulary, symbol, number) {
    if (json_integer_value(number) == id) return symbol;
  }
  program_fail("vocab.json has no symbol numbered %d", id);
}

// Greedy CTC decoding takes each frame's best symbol, and drops repeats and blanks. "|" ends a
// word.
static void print_transcript(CuMatrix logits, json_t *vocabulary, json_int_t blank) {
  CuVector best, on_host;
  CuVector_Init(&best, logits.rows, kCuInt32);
  CuVector_InitOn(&on_host, logits.rows, kCuInt32, kCuHost, kCuUndefined);
  CuMatrix_FindRowMaxId(best, logits);
  CuVector_CopyFromVec(on_host, best);
  const int32_t *ids = on_host.data;
  bool has_begun = false, needs_space = false;
  for (int64_t t = 0; t < logits.rows; t++) {
    if (ids[t] == blank || (t > 0 && ids[t] == ids[t - 1])) continue;
    const char *symbol = symbol_numbered(vocabulary, ids[t]);
    const bool is_bar = strcmp(symbol, "|") == 0;
    if (!is_bar) printf("%s%s", needs_space ? " " : "", symbol);
    has_begun |= !is_bar, needs_space = is_bar && has_begun;
  }
  printf("\n");
  CuVector_Free(&best), CuVector_Free(&on_host);
}

int main(int argc, char **argv) {
  const char *logits_file = "";
  CuOptions *options =
      program_start((program_info){"wav2vec2", kUsage, .use_gpu = "optional", .arguments = 2});
  program_register_weights();
  CuOptions_RegisterString(options, "logits", &logits_file,
                           "A file to write the logits to, as text");
  program_parse(argc, argv);

  static Wav2vec2 model;
  const char *folder = CuOptions_GetArg(options, 1);
  json_t *config = read_json(folder, "config.json"), *vocabulary = read_json(folder, "vocab.json");
  CuMatrix samples = read_audio(CuOptions_GetArg(options, 2));
  read_model(&model, folder, config, program_weight_format());

  const CuTimer timer = CuTimer_Start();
  CuDefer_Begin();
  CuMatrix logits = wav2vec2_forward(&model, samples);
  CuDefer_End();
  print_transcript(logits, vocabulary, json_integer_value(json_object_get(config, "pad_token_id")));
  CuLog_Write(1, "The network took %.3f s.", CuTimer_Elapsed(timer));
  if (logits_file[0] != '\0') CuMatrix_Write(logits, CuFile_Path(logits_file), kCuFileText);

  CuMatrix_Free(&logits), CuMatrix_Free(&samples);
  wav2vec2_free(&model);
  json_decref(config), json_decref(vocabulary);
  return program_finish(true);
}
