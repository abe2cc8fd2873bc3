// The device's side of decoding: the caches of a batch of windows, and a step over all their beams.
// A window occupies a slot. The slots are independent, so each may be at a different position.
#pragma once

#include "speech/whisper/model.h"
#include "speech/whisper/search.h"

typedef struct {
  const whisper_model *model;
  int slots, beams, text_count;
  whisper_cache *caches;  // for each layer
  CuMatrix logits;        // a row for each beam of each slot

  // The windows that wait to be encoded together.
  CuMatrix features;
  int waiting_slots[kWhisperMaxEncoderBatch], waiting;

  // A step copies one block of inputs to the device, and one block of scores back.
  CuMatrix inputs, host_inputs;
  CuMatrix scores, host_scores;
  CuGraph graph;
} whisper_decoder;

// Returns the bytes of device memory that each slot needs.
int64_t cmx_whisper_slot_bytes(const whisper_model *m, int beams);

// On failure, as after success, *d must be freed.
CuStatus cmx_whisper_decoder_init(whisper_decoder *d, const whisper_model *m, int slots, int beams);
void cmx_whisper_decoder_free(whisper_decoder *d);

// Gives a slot up to one window of samples on the host. They are encoded by the next step at
// latest.
CuStatus cmx_whisper_decoder_listen(whisper_decoder *d, int slot, CuVector samples);

// Feeds the last token of every beam to the network, and advances the searches, of which there is
// one for each slot. A search that has no beams is left alone.
CuStatus cmx_whisper_decoder_step(whisper_decoder *d, whisper_search *searches);
