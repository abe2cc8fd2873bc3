// What a type of model provides, and what it may call while it transcribes.
#pragma once

#include "speech/config.h"

// One call of CuSpeechModel_Transcribe. The clips and options have been checked for misuse.
typedef struct {
  const CuAudioClip *clips;
  int64_t count;
  CuTranscribeOptions options;  // `language` is NULL rather than ""
  double clips_done;            // including fractions of clips
} speech_job;

// The registry in model.c lists these.
typedef struct {
  const char *name;  // the value of model_type in config.json
  CuWeightFormat default_on_cpu, default_on_gpu;
  // Returns the model, which it allocates from the loader. Failure is recorded in the loader.
  const void *(*load)(speech_loader *l, speech_config config);
  // Transcribes all the job's clips. Many threads may call it at once.
  CuStatus (*transcribe)(const void *model, speech_job *job);
} speech_model_type;

extern const speech_model_type kCmxSpeechWhisper, kCmxSpeechWav2vec2, kCmxSpeechHubert;

// A status that unwinds the job like an error when the caller cancels. The caller never sees it.
enum { kSpeechCancelled = -1 };

// Reports an error of CuSpeechModel_Transcribe, and returns `status`.
#define speech_fail(status, ...) \
  (CuError_Report(status, "CuSpeechModel_Transcribe", __VA_ARGS__), (CuStatus)(status))
#define speech_no_memory() speech_fail(kCuErrorOutOfMemory, "the host has no memory")

// Delivers a segment, after trimming the spaces around `text` in place. The text must be valid
// UTF-8. A segment with no text is dropped.
void cmx_speech_deliver(const speech_job *job, int64_t clip, double start, double end, char *text,
                        const char *language);

// Reports the progress so far. Returns kSpeechCancelled if the caller cancels.
CuStatus cmx_speech_poll(const speech_job *job);

// ---- Audio ----

// A sliding window on one clip, at the model's sample rate. Positions count samples at that rate.
typedef struct speech_audio speech_audio;

// On failure *audio is NULL, which cmx_speech_audio_close accepts.
CuStatus cmx_speech_audio_open(speech_audio **audio, speech_job *job, int64_t clip, int64_t rate);
void cmx_speech_audio_close(speech_audio *audio);

// Sets *samples to a read-only float view, on the host, of `count` samples from `start` on. The
// view is shorter, or empty, only if the clip ends first. It is valid until the next call. Earlier
// samples are discarded, so `start` must never decrease.
CuStatus cmx_speech_audio_window(speech_audio *audio, int64_t start, int64_t count,
                                 CuVector *samples);

// Records that the clip is transcribed up to `position`, and calls cmx_speech_poll. Pass INT64_MAX
// when the clip is finished.
CuStatus cmx_speech_audio_progress(speech_audio *audio, int64_t position);
