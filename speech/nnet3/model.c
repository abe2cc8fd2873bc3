// The public functions that open and describe an nnet3 model.
#include "speech/nnet3/model.h"

#include "speech/nnet3/graph.h"
#include "speech/nnet3/times.h"

static void free_shared(void *resource) {
  nnet3_shared *shared = resource;
  pthread_mutex_destroy(&shared->states.lock);
}

static CuVector keep_priors(speech_loader *l, CuVector stored) {
  float *priors = cmx_speech_load_array(l, stored.dim, sizeof *priors);
  if (priors == NULL || stored.dim == 0) return (CuVector){0};
  SPEECH_RUN(l,
             CuVector_CopyFromVec(CuVector_Wrap(priors, stored.dim, 1, kCuFloat, kCuHost), stored));
  return CuVector_WrapConst(priors, stored.dim, 1, kCuFloat, kCuHost);
}

static CuNnet3Model *load(speech_loader *l, CuFile file, CuFileFlags flags,
                          const CuNnet3ModelOptions *options) {
  const nnet3_stored_model *stored = cmx_nnet3_read(l, file, flags);
  nnet3_graph *graph = stored ? cmx_nnet3_build_graph(l, stored, options->use_priors) : NULL;
  CuNnet3Model *model = cmx_speech_load_array(l, 1, sizeof *model);
  if (graph == NULL || model == NULL) return NULL;
  nnet3_network *net = &model->net;
  net->subsampling = speech_max(options->frame_subsampling_factor, 1);
  cmx_nnet3_schedule(graph, net);
  cmx_nnet3_analyse_times(l, net);
  net->info.priors = keep_priors(l, stored->priors);

  model->shared = cmx_speech_load_resource(l, sizeof *model->shared, free_shared);
  if (model->shared == NULL) return NULL;
  model->shared->states = (nnet3_states){.device = l->device, .dim = net->state_dim};
  pthread_mutex_init(&model->shared->states.lock, NULL);
  return model;
}

CuStatus CuNnet3Model_Open(CuNnet3Model **model, CuFile file, CuFileFlags flags,
                           const CuNnet3ModelOptions *options) {
  if (model == NULL) return CuError_Report(kCuErrorArgument, __func__, "model is a null pointer");
  *model = NULL;
  static const CuNnet3ModelOptions kDefaults;
  if (options == NULL) options = &kDefaults;
  speech_loader l = {
      .function = __func__, .device = options->device, .format = options->weight_format};
  cmx_speech_check_open(&l, SPEECH_HAS_UNKNOWN_FIELDS(options), &options->weight_format);
  if (options->frame_subsampling_factor < 0 || options->frame_subsampling_factor > kNnet3MaxOffset)
    cmx_speech_load_fail(&l, kCuErrorArgument, "frame_subsampling_factor must be from 0 to 10000");
  CuDeviceProperties unused;  // a model need not have parameters that would show a wrong device
  SPEECH_RUN(&l, CuDevice_GetProperties(l.device, &unused));
  if (l.status != kCuOk) return l.status;

  CuNnet3Model *loaded = load(&l, file, flags, options);
  speech_resource *resources = cmx_speech_loader_end(&l);
  if (loaded != NULL && l.status == kCuOk) loaded->resources = resources, *model = loaded;
  return l.status;
}

CuStatus CuNnet3Model_Close(CuNnet3Model *model) {
  if (model == NULL) return kCuOk;
  const long long streams = model->shared->streams;
  if (streams > 0)
    return CuError_Report(kCuErrorLifetime, __func__, "%lld of its streams are not freed", streams);
  cmx_speech_free_resources(model->resources);
  return kCuOk;
}

CuStatus CuNnet3Model_GetInfo(const CuNnet3Model *model, CuNnet3ModelInfo *info) {
  if (model == NULL || info == NULL)
    return CuError_Report(kCuErrorArgument, __func__, "model or info is a null pointer");
  *info = model->net.info;
  return kCuOk;
}
