// Owns what a model allocates while it loads.
#include "speech/loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct speech_resource {
  speech_resource *next;
  void (*release)(void *resource);
  max_align_t data[];
};

void cmx_speech_check_open(speech_loader *l, bool has_unknown_fields,
                           const CuWeightFormat *format) {
  if (has_unknown_fields)
    cmx_speech_load_fail(l, kCuErrorArgument, "the options' reserved fields must be 0");
  if (format != NULL && (*format < kCuWeightsFloat || *format > kCuWeightsInt8))
    cmx_speech_load_fail(l, kCuErrorArgument, "%d is not a weight format", *format);
  if (CuGraph_IsRecording())
    cmx_speech_load_fail(l, kCuErrorRecording,
                         "a model cannot be opened while a graph is recorded");
}

void cmx_speech_loader_set_format(speech_loader *l, CuWeightFormat format) {
  l->format = format;
  if (l->device == kCuHost || format == kCuWeightsFloat)
    l->activations = kCuFloat;
  else
    l->activations = format == kCuWeightsBFloat16 ? kCuBFloat16 : kCuHalf;
}

speech_resource *cmx_speech_loader_end(speech_loader *l) {
  // Other threads may use the model, on other streams.
  SPEECH_RUN(l, CuDefer_Flush());
  if (l->device != kCuHost) SPEECH_RUN(l, CuDevice_Synchronize());
  cmx_speech_free_resources(l->temporary);
  if (l->status == kCuOk) return l->kept;
  cmx_speech_free_resources(l->kept);
  return NULL;
}

void cmx_speech_free_resources(speech_resource *first) {
  for (speech_resource *next; first != NULL; first = next) {
    next = first->next;
    if (first->release != NULL) first->release(first->data);
    free(first);
  }
}

void cmx_speech_load_fail(speech_loader *l, CuStatus status, const char *format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const char *function = l->function != NULL ? l->function : "CuSpeechModel_Open";
  SPEECH_RUN(l, CuError_Report(status, function, "%s", text));
}

void cmx_speech_load_no_memory(speech_loader *l) {
  cmx_speech_load_fail(l, kCuErrorOutOfMemory, "the host has no memory");
}

static void *add_resource(speech_loader *l, speech_resource **list, size_t size,
                          void (*release)(void *)) {
  if (l->status != kCuOk) return NULL;
  speech_resource *r = size < SIZE_MAX / 2 ? cmx_speech_realloc(NULL, 1, sizeof *r + size) : NULL;
  if (r == NULL) {
    cmx_speech_load_no_memory(l);
    return NULL;
  }
  r->next = *list, r->release = release;
  *list = r;
  return memset(r->data, 0, size);
}

void *cmx_speech_load_resource(speech_loader *l, size_t size, void (*release)(void *)) {
  return add_resource(l, &l->kept, size, release);
}

void *cmx_speech_load_temporary(speech_loader *l, size_t size, void (*release)(void *)) {
  return add_resource(l, &l->temporary, size, release);
}

void *cmx_speech_load_array(speech_loader *l, int64_t count, size_t size) {
  size_t bytes;
  return cmx_speech_load_resource(l, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes,
                                  NULL);
}

void cmx_speech_append(speech_loader *l, speech_list *list, const void *item, size_t size) {
  void *added = l->status == kCuOk ? cmx_speech_extend(list, 1, size) : NULL;
  if (added != NULL)
    memcpy(added, item, size);
  else
    cmx_speech_load_no_memory(l);
}

char *cmx_speech_load_path(speech_loader *l, const char *file) {
  const size_t size = strlen(l->folder) + strlen(file) + 2;
  char *path = cmx_speech_load_temporary(l, size, NULL);
  if (path != NULL) snprintf(path, size, "%s/%s", l->folder, file);
  return path;
}

// ---- Objects of the core ----

static void free_vector(void *v) { CuVector_Free(v); }
static void free_matrix(void *m) { CuMatrix_Free(m); }
static void free_weights(void *w) { CuWeights_Free(w); }

CuVector cmx_speech_new_vector(speech_loader *l, int64_t dim, CuDtype t) {
  CuVector *v = cmx_speech_load_resource(l, sizeof *v, free_vector);
  if (v == NULL) return (CuVector){0};
  l->status = CuVector_InitOn(v, dim, t, l->device, kCuSetZero);
  return *v;
}

CuMatrix cmx_speech_new_matrix(speech_loader *l, int64_t rows, int64_t cols, CuDtype t) {
  CuMatrix *m = cmx_speech_load_resource(l, sizeof *m, free_matrix);
  if (m == NULL) return (CuMatrix){0};
  l->status = CuMatrix_InitOn(m, rows, cols, t, l->device, kCuSetZero);
  return *m;
}

CuWeights cmx_speech_new_weights(speech_loader *l, CuMatrix m, int64_t taps,
                                 CuWeightFormat format) {
  CuWeights *w = cmx_speech_load_resource(l, sizeof *w, free_weights);
  if (w == NULL) return (CuWeights){0};
  l->status = taps > 1 ? CuWeights_InitConv1d(w, m, taps, format) : CuWeights_Init(w, m, format);
  return *w;
}
