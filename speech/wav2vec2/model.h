// A wav2vec2 or HuBERT model, with all that it needs to turn samples into text.
#pragma once

#include "speech/wav2vec2/ctc.h"
#include "speech/wav2vec2/network.h"

typedef struct {
  wav2vec2_network network;
  ctc_vocabulary vocabulary;
  int64_t rate;
  bool normalises_samples;
  int64_t frame_shift, frame_length;  // in samples; the length is the convolutions' receptive field
} wav2vec2_model;

CuStatus cmx_wav2vec2_transcribe(const void *model, speech_job *job);
