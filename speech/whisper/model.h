// A loaded Whisper model.
#pragma once

#include "speech/model.h"
#include "speech/whisper/generation.h"
#include "speech/whisper/network.h"

typedef struct {
  whisper_network network;
  whisper_generation generation;
  CuFeatureComputer *log_mel;
  CuVector text_mask;  // -inf for each text token that is always suppressed, and otherwise 0
  CuDevice device;
  CuDtype activations, cache_type;
  bool uses_graph;    // a decoding step is a graph if so, and otherwise deferred calls
  int encoder_batch;  // the most windows to encode at once
} whisper_model;

enum { kWhisperMaxEncoderBatch = 16 };
enum { kWhisperRate = 16000, kWhisperSamplesPerFrame = 320 };  // a frame is one timestamp's step

static inline int64_t whisper_window_samples(const whisper_model *m) {
  return m->network.frames * kWhisperSamplesPerFrame;
}

// `model` is a whisper_model.
CuStatus cmx_whisper_transcribe(const void *model, speech_job *job);
