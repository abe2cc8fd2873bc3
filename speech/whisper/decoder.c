#include "speech/whisper/decoder.h"

#include <stdlib.h>

static speech_pass pass_for(const whisper_model *m) {
  return (speech_pass){.device = m->device, .activations = m->activations};
}

static int64_t rows_of(const whisper_decoder *d) { return (int64_t)d->slots * d->beams; }

static CuStatus first_failure(CuStatus a, CuStatus b) { return a != kCuOk ? a : b; }

// ---- Encoding ----

static int64_t feature_rows(const whisper_decoder *d, int64_t windows) {
  return windows * 2 * d->model->network.frames;
}

static CuStatus encode_waiting_windows(whisper_decoder *d) {
  if (d->waiting == 0) return kCuOk;
  speech_pass p = pass_for(d->model);
  SPEECH_TRY(CuDefer_Begin());
  cmx_whisper_encode(&p, &d->model->network,
                     CuMatrix_RowRange(d->features, 0, feature_rows(d, d->waiting)), d->caches,
                     d->waiting_slots, d->waiting);
  d->waiting = 0;
  return first_failure(p.status, CuDefer_End());
}

CuStatus cmx_whisper_decoder_listen(whisper_decoder *d, int slot, CuVector samples) {
  const whisper_model *m = d->model;
  const CuMatrix features =
      CuMatrix_RowRange(d->features, feature_rows(d, d->waiting), feature_rows(d, 1));
  CuVector padded;
  SPEECH_TRY(CuVector_InitOn(&padded, whisper_window_samples(m), kCuFloat, m->device, kCuSetZero));
  CuStatus status = CuVector_CopyFromVec(CuVector_Range(padded, 0, samples.dim), samples);
  if (status == kCuOk) status = CuMatrix_ComputeFeatures(features, padded, m->log_mel);
  CuVector_Free(&padded);
  SPEECH_TRY(status);
  d->waiting_slots[d->waiting++] = slot;
  return d->waiting == m->encoder_batch ? encode_waiting_windows(d) : kCuOk;
}

// ---- The blocks of inputs and scores, which have one layout on the device and on the host ----

static CuMatrix take_columns(CuMatrix *rest, int64_t count) {
  const CuMatrix first = CuMatrix_ColRange(*rest, 0, count);
  *rest = CuMatrix_ColRange(*rest, count, rest->cols - count);
  return first;
}

// Greedy search never reorders the KV cache, so it needs no table of rows.
static int64_t key_row_count(const whisper_decoder *d) {
  return d->beams > 1 ? rows_of(d) * d->model->network.context : 0;
}

static int64_t input_count(const whisper_decoder *d) {
  return (2 + 3) * rows_of(d) + 2 * (int64_t)d->slots + key_row_count(d);
}

static whisper_step_inputs inputs_in(const whisper_decoder *d, CuMatrix block) {
  const int64_t rows = rows_of(d);
  whisper_step_inputs in;
  in.token_ranges = CuMatrix_Reshape(take_columns(&block, 2 * rows), rows, 2);
  in.audio_ranges = CuMatrix_Reshape(take_columns(&block, 2 * (int64_t)d->slots), d->slots, 2);
  in.tokens = CuMatrix_Row(take_columns(&block, rows), 0);
  in.positions = CuMatrix_Row(take_columns(&block, rows), 0);
  in.cache_rows = CuMatrix_Row(take_columns(&block, rows), 0);
  in.key_rows = CuMatrix_Row(block, 0);
  return in;
}

// The fields of whisper_scores, with a row for each beam. Floats hold the tokens exactly.
typedef struct {
  CuMatrix log_sum, text_logits, text_tokens, special;
} score_columns;

static int64_t score_count(const whisper_decoder *d) {
  const whisper_generation *g = &d->model->generation;
  return 1 + 2 * d->text_count + g->vocabulary - g->tokens.end_of_text;
}

static score_columns scores_in(const whisper_decoder *d, CuMatrix block) {
  score_columns s;
  s.log_sum = take_columns(&block, 1);
  s.text_logits = take_columns(&block, d->text_count);
  s.text_tokens = take_columns(&block, d->text_count);
  s.special = block;
  return s;
}

// ---- The step on the device, which never waits for the host ----

static void select_scores(speech_pass *p, const whisper_decoder *d) {
  const score_columns out = scores_in(d, d->scores);
  CuMatrix special = d->logits, tokens = {0};
  const CuMatrix text = take_columns(&special, d->model->text_mask.dim);
  SPEECH_RUN(p, CuVector_LogSumExpPerRow(CuMatrix_Col(out.log_sum, 0), d->logits));
  SPEECH_RUN(p, CuMatrix_CopyFromMat(out.special, special, kCuNoTrans));
  SPEECH_RUN(p, CuMatrix_AddVecToRows(text, 1, d->model->text_mask, 1));
  SPEECH_RUN(p,
             CuMatrix_InitOn(&tokens, text.rows, d->text_count, kCuInt32, p->device, kCuUndefined));
  SPEECH_RUN(p, CuMatrix_TopKPerRow(out.text_logits, tokens, text));
  SPEECH_RUN(p, CuMatrix_CopyFromMat(out.text_tokens, tokens, kCuNoTrans));
  CuMatrix_Free(&tokens);
}

static CuStatus predict(const whisper_decoder *d) {
  speech_pass p = pass_for(d->model);
  const whisper_step_inputs in = inputs_in(d, d->inputs);
  cmx_whisper_decode(&p, &d->model->network, &in, d->caches, d->logits);
  select_scores(&p, d);
  return p.status;
}

static CuStatus record_graph(whisper_decoder *d) {
  SPEECH_TRY(CuGraph_Begin());
  const CuStatus status = predict(d);
  SPEECH_TRY(first_failure(status, CuGraph_End(&d->graph)));
  return CuGraph_Optimize(d->graph);
}

static CuStatus run_step(const whisper_decoder *d) {
  if (d->model->uses_graph) return CuGraph_Replay(d->graph);
  SPEECH_TRY(CuDefer_Begin());
  const CuStatus status = predict(d);
  return first_failure(status, CuDefer_End());
}

// ---- The step on the host ----

static void set_range(CuMatrix ranges, int64_t row, int64_t first, int64_t count) {
  int32_t *range = (int32_t *)ranges.data + 2 * row;
  range[0] = (int32_t)first;
  range[1] = (int32_t)(first + count);
}

static void set_index(CuVector indexes, int64_t i, int64_t value) {
  ((int32_t *)indexes.data)[i] = (int32_t)value;
}

// Each beam has `context` rows of the KV cache. A hypothesis leaves each token in the rows of the
// beam that it occupied then, so reordering the beams copies nothing. An unused beam attends to
// nothing and stores nothing.
static void write_inputs(const whisper_decoder *d, const whisper_step_inputs *in, int64_t slot,
                         const whisper_search *s) {
  const int64_t context = d->model->network.context, frames = d->model->network.frames;
  set_range(in->audio_ranges, slot, slot * frames, s->beam_count > 0 ? frames : 0);
  for (int beam = 0; beam < d->beams; beam++) {
    const whisper_hypothesis *h = &s->beams[beam];
    const int64_t row = slot * d->beams + beam, length = beam < s->beam_count ? h->length : 0;
    set_range(in->token_ranges, row, row * context, length);
    set_index(in->tokens, row, length > 0 ? h->entries[length - 1].token : 0);
    set_index(in->positions, row, length - 1);
    set_index(in->cache_rows, row, length > 0 ? row * context + length - 1 : -1);
    for (int64_t i = 0; in->key_rows.dim > 0 && i < length; i++) {
      set_index(in->key_rows, row * context + i,
                (slot * d->beams + h->entries[i].beam) * context + i);
    }
  }
}

static const float *row_of(CuMatrix m, int64_t row) {
  return (const float *)m.data + row * m.stride;
}

static CuStatus advance_search(const whisper_decoder *d, int64_t slot, whisper_search *s) {
  const score_columns columns = scores_in(d, d->host_scores);
  whisper_scores scores[kWhisperMaxBeams];
  for (int beam = 0; beam < s->beam_count; beam++) {
    const int64_t row = slot * d->beams + beam;
    scores[beam] = (whisper_scores){.log_sum = *row_of(columns.log_sum, row),
                                    .special = row_of(columns.special, row),
                                    .text_logits = row_of(columns.text_logits, row),
                                    .text_tokens = row_of(columns.text_tokens, row),
                                    .text_count = d->text_count};
  }
  return cmx_whisper_search_advance(s, scores);
}

CuStatus cmx_whisper_decoder_step(whisper_decoder *d, whisper_search *searches) {
  SPEECH_TRY(encode_waiting_windows(d));
  const whisper_step_inputs in = inputs_in(d, d->host_inputs);
  for (int slot = 0; slot < d->slots; slot++) write_inputs(d, &in, slot, &searches[slot]);
  SPEECH_TRY(CuMatrix_CopyFromMatAsync(d->inputs, d->host_inputs, kCuNoTrans));
  SPEECH_TRY(run_step(d));
  SPEECH_TRY(CuMatrix_CopyFromMatAsync(d->host_scores, d->scores, kCuNoTrans));
  SPEECH_TRY(d->model->device == kCuHost ? CuDefer_Flush() : CuDevice_Synchronize());
  for (int slot = 0; slot < d->slots; slot++) {
    if (searches[slot].beam_count > 0) SPEECH_TRY(advance_search(d, slot, &searches[slot]));
  }
  return kCuOk;
}

// ---- Creating and freeing ----

int64_t cmx_whisper_slot_bytes(const whisper_model *m, int beams) {
  const whisper_network *n = &m->network;
  return n->decoder.layer_count * (n->frames + beams * n->context) * 2 * n->width *
         CuDtype_Size(m->cache_type);
}

// The caches start as zeros, because attention is slow if it meets a masked key that is not finite.
static CuStatus create_caches(whisper_decoder *d) {
  const whisper_model *m = d->model;
  const whisper_network *n = &m->network;
  d->caches = cmx_speech_realloc(NULL, n->decoder.layer_count, sizeof *d->caches);
  if (!d->caches) return speech_no_memory();
  for (int64_t i = 0; i < n->decoder.layer_count; i++) d->caches[i] = (whisper_cache){0};
  for (whisper_cache *c = d->caches; c < d->caches + n->decoder.layer_count; c++) {
    SPEECH_TRY(CuMatrix_InitOn(&c->tokens, rows_of(d) * n->context, 2 * n->width, m->cache_type,
                               m->device, kCuSetZero));
    SPEECH_TRY(CuMatrix_InitOn(&c->audio, d->slots * n->frames, 2 * n->width, m->cache_type,
                               m->device, kCuSetZero));
  }
  return kCuOk;
}

static CuStatus create_block(CuMatrix *block, CuMatrix *on_host, int64_t rows, int64_t cols,
                             CuDtype t, CuDevice device) {
  SPEECH_TRY(CuMatrix_InitOn(block, rows, cols, t, device, kCuSetZero));
  return CuMatrix_InitOn(on_host, rows, cols, t, kCuHost,
                         device == kCuHost ? kCuSetZero : kCuPinned);
}

CuStatus cmx_whisper_decoder_init(whisper_decoder *d, const whisper_model *m, int slots,
                                  int beams) {
  *d = (whisper_decoder){.model = m,
                         .slots = slots,
                         .beams = beams,
                         .text_count = cmx_whisper_search_text_count(&m->generation, beams)};
  SPEECH_TRY(create_caches(d));
  SPEECH_TRY(CuMatrix_InitOn(&d->features, feature_rows(d, speech_min(slots, m->encoder_batch)),
                             m->network.mel_bins, kCuFloat, m->device, kCuUndefined));
  SPEECH_TRY(CuMatrix_InitOn(&d->logits, rows_of(d), m->network.vocabulary, kCuFloat, m->device,
                             kCuUndefined));
  SPEECH_TRY(create_block(&d->inputs, &d->host_inputs, 1, input_count(d), kCuInt32, m->device));
  SPEECH_TRY(
      create_block(&d->scores, &d->host_scores, rows_of(d), score_count(d), kCuFloat, m->device));
  return m->uses_graph ? record_graph(d) : kCuOk;
}

void cmx_whisper_decoder_free(whisper_decoder *d) {
  CuGraph_Free(&d->graph);
  for (int64_t i = 0; d->caches && i < d->model->network.decoder.layer_count; i++) {
    CuMatrix_Free(&d->caches[i].tokens);
    CuMatrix_Free(&d->caches[i].audio);
  }
  free(d->caches);
  CuMatrix_Free(&d->features);
  CuMatrix_Free(&d->logits);
  CuMatrix_Free(&d->inputs);
  CuMatrix_Free(&d->host_inputs);
  CuMatrix_Free(&d->scores);
  CuMatrix_Free(&d->host_scores);
  *d = (whisper_decoder){0};
}
