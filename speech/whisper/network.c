// Whisper's forward passes: a pre-norm Transformer, with two convolutions in front of the encoder.
#include "speech/whisper/network.h"

// ---- The encoder ----

static CuMatrix embed_audio(speech_pass *p, const whisper_network *n, CuMatrix features,
                            int count) {
  CuMatrix x = cmx_speech_activations(p, features.rows, features.cols);
  SPEECH_RUN(p, CuMatrix_CopyFromMat(x, features, kCuNoTrans));
  for (int i = 0; i < SPEECH_COUNT(n->encoder.stem); i++) {
    cmx_speech_replace(&x, cmx_speech_convolve(p, x, &n->encoder.stem[i], count));
    SPEECH_RUN(p, CuMatrix_Gelu(x, x));
  }
  SPEECH_RUN(p, CuMatrix_AddMatBlocks(x, 1, n->encoder.positions, kCuNoTrans));
  return x;
}

static void project_into_cache(speech_pass *p, CuMatrix cache, CuMatrix x,
                               const speech_linear *layer) {
  if (cache.dtype == x.dtype) {
    cmx_speech_project_into(p, cache, x, layer, 0);
  } else {
    CuMatrix y = cmx_speech_project(p, x, layer);
    SPEECH_RUN(p, CuMatrix_CopyFromMat(cache, y, kCuNoTrans));
    CuMatrix_Free(&y);
  }
}

void cmx_whisper_encode(speech_pass *p, const whisper_network *n, CuMatrix features,
                        const whisper_cache *caches, const int *slots, int count) {
  CuMatrix x = embed_audio(p, n, features, count);
  const CuDtype residual_type = p->activations;
  p->activations = n->encoder.block_type;
  for (int64_t i = 0; i < n->encoder.layer_count; i++) {
    const whisper_encoder_layer *l = &n->encoder.layers[i];
    cmx_speech_add_self_attention(p, x, &l->attention_norm, &l->attention, count);
    cmx_speech_add_feed_forward(p, x, &l->feed_forward_norm, &l->feed_forward);
  }
  p->activations = residual_type;
  cmx_speech_normalise(p, x, &n->encoder.final_norm);
  for (int64_t i = 0; i < n->decoder.layer_count; i++) {
    for (int w = 0; w < count && p->status == kCuOk; w++) {
      project_into_cache(p, CuMatrix_RowRange(caches[i].audio, slots[w] * n->frames, n->frames),
                         CuMatrix_RowRange(x, w * n->frames, n->frames),
                         &n->decoder.layers[i].cross_keys_and_values);
    }
  }
  CuMatrix_Free(&x);
}

// ---- The decoder ----

static void add_cached_attention(speech_pass *p, CuMatrix x, const whisper_decoder_layer *l,
                                 CuMatrix cache, const whisper_step_inputs *in) {
  CuMatrix qkv =
      cmx_speech_normalise_and_project(p, x, &l->self_attention_norm, &l->self_attention.in);
  if (p->status == kCuOk) {
    const CuMatrix queries = CuMatrix_ColRange(qkv, 0, x.cols),
                   keys_and_values = CuMatrix_ColRange(qkv, x.cols, 2 * x.cols);
    p->status = CuMatrix_CopyToRows(cache, keys_and_values, in->cache_rows);
    cmx_speech_add_attention(
        p, x, queries, cache, &l->self_attention.out,
        &(CuAttentionOptions){.heads = l->self_attention.heads,
                              .key_ranges = in->token_ranges,
                              .key_rows = in->key_rows.dim ? &in->key_rows : NULL});
  }
  CuMatrix_Free(&qkv);
}

static void add_cross_attention(speech_pass *p, CuMatrix x, const whisper_decoder_layer *l,
                                CuMatrix audio, const whisper_step_inputs *in) {
  CuMatrix queries =
      cmx_speech_normalise_and_project(p, x, &l->cross_attention_norm, &l->cross_queries);
  cmx_speech_add_attention(
      p, x, queries, audio, &l->cross_out,
      &(CuAttentionOptions){.heads = l->self_attention.heads, .key_ranges = in->audio_ranges});
  CuMatrix_Free(&queries);
}

void cmx_whisper_decode(speech_pass *p, const whisper_network *n, const whisper_step_inputs *in,
                        const whisper_cache *caches, CuMatrix logits) {
  CuMatrix x = cmx_speech_activations(p, in->tokens.dim, n->width);
  SPEECH_RUN(p, CuMatrix_CopyRowsFromWeights(x, n->decoder.embedding, in->tokens));
  SPEECH_RUN(p, CuMatrix_AddRows(x, 1, n->decoder.positions, in->positions));
  for (int64_t i = 0; i < n->decoder.layer_count; i++) {
    const whisper_decoder_layer *l = &n->decoder.layers[i];
    add_cached_attention(p, x, l, caches[i].tokens, in);
    add_cross_attention(p, x, l, caches[i].audio, in);
    cmx_speech_add_feed_forward(p, x, &l->feed_forward_norm, &l->feed_forward);
  }
  cmx_speech_normalise(p, x, &n->decoder.final_norm);
  SPEECH_RUN(p, CuMatrix_AddMatWeights(logits, 1, x, n->decoder.output, 0));
  CuMatrix_Free(&x);
}
