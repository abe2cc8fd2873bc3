// A sliding window on a clip, which pulls, checks and resamples its samples as they are needed.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "speech/model.h"

enum { kMaxChunk = 1 << 14 };

struct speech_audio {
  speech_job *job;
  int64_t clip;
  double expected;  // the clip's length at the model's rate, or 0 if it is unknown
  double done;      // the fraction that has been reported

  int64_t pulled;  // how many of the clip's own samples have been read
  bool has_ended;
  CuResampler resampler;  // `{0}` if the clip already has the model's rate
  CuResampleStream stream;

  float *window;  // the samples from `start` on
  int64_t start, size, capacity;
  float chunk[kMaxChunk];  // for the clip's `read` callback
};

CuStatus cmx_speech_audio_open(speech_audio **audio, speech_job *job, int64_t clip, int64_t rate) {
  const CuAudioClip *source = &job->clips[clip];
  speech_audio *a = *audio = cmx_speech_realloc(NULL, 1, sizeof *a);
  if (a == NULL) return speech_no_memory();
  memset(a, 0, offsetof(speech_audio, chunk));
  a->job = job, a->clip = clip;
  a->expected = (double)source->count * (double)rate / (double)source->rate;
  if (source->rate == rate) return kCuOk;
  const CuStatus status = CuResampler_Init(&a->resampler, source->rate, rate, NULL, kCuHost);
  if (status != kCuOk) cmx_speech_audio_close(a), *audio = NULL;
  return status;
}

void cmx_speech_audio_close(speech_audio *a) {
  if (a == NULL) return;
  CuResampleStream_Free(&a->stream);
  CuResampler_Free(&a->resampler);
  free(a->window);
  free(a);
}

// Takes the clip's next samples. At most a second is taken, which bounds the resampler's output.
static CuStatus pull(speech_audio *a, const float **samples, int64_t *count) {
  const CuAudioClip *source = &a->job->clips[a->clip];
  const int64_t wanted = speech_min(kMaxChunk, source->rate);
  if (source->read != NULL) {
    *samples = a->chunk, *count = source->read(source->context, a->chunk, wanted);
    if (*count < 0 || *count > wanted)
      return speech_fail(kCuErrorIo, "the read callback of clip %lld returned %lld",
                         (long long)a->clip, (long long)*count);
  } else {
    *count = speech_min(wanted, source->count - a->pulled);
    *samples = *count > 0 ? source->samples + a->pulled : a->chunk;
  }
  for (int64_t i = 0; i < *count; i++) {
    if (!isfinite((*samples)[i]))
      return speech_fail(kCuErrorNotFinite, "sample %lld of clip %lld is not finite",
                         (long long)(a->pulled + i), (long long)a->clip);
  }
  a->pulled += *count;
  a->has_ended = *count == 0;
  return kCuOk;
}

static CuStatus append(speech_audio *a, const float *samples, int64_t count) {
  if (count == 0) return kCuOk;
  if (a->size + count > a->capacity) {
    const int64_t capacity = 2 * (a->size + count);
    float *grown = cmx_speech_realloc(a->window, capacity, sizeof *grown);
    if (grown == NULL) return speech_no_memory();
    a->window = grown, a->capacity = capacity;
  }
  memcpy(a->window + a->size, samples, (size_t)count * sizeof *samples);
  a->size += count;
  return kCuOk;
}

static CuStatus extend(speech_audio *a) {
  const float *samples;
  int64_t count;
  SPEECH_TRY(pull(a, &samples, &count));
  if (a->resampler.input_rate == 0) return append(a, samples, count);

  const CuVector input = CuVector_WrapConst(samples, count, 1, kCuFloat, kCuHost);
  CuVector output = {0};
  CuStatus status =
      CuResampleStream_Accept(&a->stream, &output, input, a->has_ended, &a->resampler);
  if (status == kCuOk) status = CuDefer_Flush();  // the caller may be deferring
  if (status == kCuOk) status = append(a, output.data, output.dim);
  CuVector_Free(&output);
  return status;
}

static void discard_before(speech_audio *a, int64_t start) {
  const int64_t count = speech_min(start - a->start, a->size);
  if (count <= 0) return;
  a->start += count, a->size -= count;
  memmove(a->window, a->window + count, (size_t)a->size * sizeof *a->window);
}

CuStatus cmx_speech_audio_window(speech_audio *a, int64_t start, int64_t count, CuVector *samples) {
  discard_before(a, start);
  while (a->size < count && !a->has_ended) {
    SPEECH_TRY(extend(a));
    discard_before(a, start);
  }
  *samples = CuVector_WrapConst(a->size > 0 ? a->window : a->chunk, speech_min(count, a->size), 1,
                                kCuFloat, kCuHost);
  return kCuOk;
}

CuStatus cmx_speech_audio_progress(speech_audio *a, int64_t position) {
  // A clip may be longer than its estimate, so it counts as whole only when it is finished.
  const double estimate = a->expected > 0 ? fmin((double)position / a->expected, 0.99) : 0;
  const double done = position == INT64_MAX ? 1 : fmax(estimate, a->done);
  a->job->clips_done += done - a->done;
  a->done = done;
  return cmx_speech_poll(a->job);
}
