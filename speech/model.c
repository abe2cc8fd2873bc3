// The public functions, and the registry of model types.
#include "speech/model.h"

#include <string.h>

static const speech_model_type *const kModelTypes[] = {&kCmxSpeechWhisper, &kCmxSpeechWav2vec2,
                                                       &kCmxSpeechHubert};

struct CuSpeechModel {
  const speech_model_type *type;
  const void *parameters;
  speech_resource *resources;  // these include the struct itself
};

// ---- Opening ----

static const speech_model_type *find_type(speech_loader *l, speech_config config) {
  const char *names[SPEECH_COUNT(kModelTypes) + 1] = {0};
  for (int i = 0; i < SPEECH_COUNT(kModelTypes); i++) names[i] = kModelTypes[i]->name;
  if (cmx_speech_config_get(config, "model_type") == NULL)
    cmx_speech_config_fail(l, kCuErrorFormat, config, "model_type", "is missing");
  return kModelTypes[cmx_speech_config_choice(l, config, "model_type", names)];
}

// With any of these, transformers would use other weights than those in the checkpoint.
static void refuse_other_weights(speech_loader *l, speech_config config) {
  cmx_speech_config_expect(l, config, "quantization_config", "null");
  cmx_speech_config_expect(l, config, "transformers_weights", "null");
  if (cmx_speech_read_optional_config(l, "adapter_config.json").json != NULL)
    cmx_speech_load_fail(l, kCuErrorUnsupported,
                         "%s has adapter_config.json: merge the adapter into the model first",
                         l->folder);
}

static CuSpeechModel *load(speech_loader *l, const CuWeightFormat *format) {
  const speech_config config = cmx_speech_read_config(l, "config.json");
  const speech_model_type *type = find_type(l, config);
  refuse_other_weights(l, config);
  CuSpeechModel *model = cmx_speech_load_array(l, 1, sizeof *model);
  if (model == NULL) return NULL;
  if (format == NULL) format = l->device == kCuHost ? &type->default_on_cpu : &type->default_on_gpu;
  cmx_speech_loader_set_format(l, *format);
  model->type = type;
  model->parameters = type->load(l, config);
  return model;
}

CuStatus CuSpeechModel_Open(CuSpeechModel **model, const char *folder,
                            const CuSpeechModelOptions *options) {
  if (model == NULL) return CuError_Report(kCuErrorArgument, __func__, "model is a null pointer");
  *model = NULL;
  static const CuSpeechModelOptions kDefaults;
  if (options == NULL) options = &kDefaults;
  speech_loader l = {.folder = folder, .device = options->device};
  if (folder == NULL || folder[0] == '\0')
    cmx_speech_load_fail(&l, kCuErrorArgument, "folder is a null pointer or empty");
  cmx_speech_check_open(&l, SPEECH_HAS_UNKNOWN_FIELDS(options), options->weight_format);
  if (l.status != kCuOk) return l.status;

  CuSpeechModel *loaded = load(&l, options->weight_format);
  speech_resource *resources = cmx_speech_loader_end(&l);
  if (loaded != NULL && l.status == kCuOk) loaded->resources = resources, *model = loaded;
  return l.status;
}

CuStatus CuSpeechModel_Close(CuSpeechModel *model) {
  if (model != NULL) cmx_speech_free_resources(model->resources);
  return kCuOk;
}

// ---- Transcribing ----

static CuStatus check_clip(const CuAudioClip *clip, long long index) {
  if (clip->count < 0) return speech_fail(kCuErrorShape, "clip %lld has a negative count", index);
  if (clip->rate < 1 || clip->rate > INT32_MAX)
    return speech_fail(kCuErrorArgument, "clip %lld has a rate of %lld Hz", index,
                       (long long)clip->rate);
  if (clip->samples == NULL && clip->read == NULL && clip->count > 0)
    return speech_fail(kCuErrorArgument, "clip %lld has no samples and no read callback", index);
  if (SPEECH_HAS_UNKNOWN_FIELDS(clip))
    return speech_fail(kCuErrorArgument, "the reserved fields of clip %lld must be 0", index);
  return kCuOk;
}

static CuStatus check_job(const speech_job *job) {
  if (job->count < 0) return speech_fail(kCuErrorShape, "count is negative");
  if (job->count > 0 && job->clips == NULL)
    return speech_fail(kCuErrorArgument, "clips is a null pointer");
  if (job->options.beams < 0) return speech_fail(kCuErrorArgument, "beams is negative");
  if (SPEECH_HAS_UNKNOWN_FIELDS(&job->options))
    return speech_fail(kCuErrorArgument, "the options' reserved fields must be 0");
  if (CuGraph_IsRecording())
    return speech_fail(kCuErrorRecording, "transcription cannot be recorded in a graph");
  for (int64_t i = 0; i < job->count; i++) SPEECH_TRY(check_clip(&job->clips[i], i));
  return kCuOk;
}

CuStatus CuSpeechModel_Transcribe(const CuSpeechModel *model, const CuAudioClip *clips,
                                  int64_t count, const CuTranscribeOptions *options) {
  if (model == NULL) return speech_fail(kCuErrorArgument, "model is a null pointer");
  speech_job job = {.clips = clips, .count = count};
  if (options != NULL) job.options = *options;
  SPEECH_TRY(check_job(&job));
  if (count == 0) return kCuOk;
  if (job.options.language != NULL && job.options.language[0] == '\0') job.options.language = NULL;
  const CuStatus status = model->type->transcribe(model->parameters, &job);
  return status == kSpeechCancelled ? kCuOk : status;
}
