// The forward pass of wav2vec 2.0. When its calls are deferred, each GEMM fuses with the bias,
// activation and residual that follow it. Rows are frames, and columns are channels.
#include "examples/wav2vec2-model.h"

static CuMatrix new_frames(const Wav2vec2 *m, int64_t frames, int64_t channels) {
  CuMatrix x = {.dtype = m->activations};
  CuMatrix_Resize(&x, frames, channels, kCuUndefined);
  return x;
}

static void replace(CuMatrix *x, CuMatrix by) {
  CuMatrix_Free(x);
  *x = by;
}

// ---- Parts ----

static CuMatrix linear(const Wav2vec2 *m, CuMatrix x, const Wav2vec2Linear *l) {
  const CuMatrix y = new_frames(m, x.rows, l->weights.rows);
  CuMatrix_AddMatWeights(y, 1, x, l->weights, 0);
  CuMatrix_AddVecToRows(y, 1, l->bias, 1);
  return y;
}

static CuMatrix convolve(const Wav2vec2 *m, CuMatrix x, CuWeights w, int taps,
                         CuConv1dOptions options) {
  const CuMatrix y = new_frames(m, CuConv1d_NumFrames(x.rows, taps, &options), w.rows);
  CuMatrix_AddConv1d(y, 1, x, w, 0, &options);
  return y;
}

static void normalise_frames(const Wav2vec2 *m, CuMatrix x, const Wav2vec2Norm *norm) {
  CuMatrix_LayerNormPerRow(x, x, norm->scale, norm->offset, m->config.epsilon);
}

// Normalises each channel over all frames, which is a group norm with one channel in each group.
static void normalise_channels(CuMatrix x, const Wav2vec2Norm *norm) {
  CuMatrix moments = program_matrix(2, x.cols);
  const CuVector offset = CuMatrix_Row(moments, 0), scale = CuMatrix_Row(moments, 1);
  CuVector_MeanAndVariancePerCol(offset, scale, x);
  CuVector_Add(scale, 1e-5);
  CuVector_ApplyPow(scale, -0.5);
  CuVector_MulElements(scale, norm->scale);
  CuVector_MulElements(offset, scale);
  CuVector_AddVec(offset, 1, norm->offset, -1);
  CuMatrix_MulColsVec(x, scale);
  CuMatrix_AddVecToRows(x, 1, offset, 1);
  CuMatrix_Free(&moments);
}

// Sets x = norm(x + y), and takes over the memory of y.
static void add_and_normalise(const Wav2vec2 *m, CuMatrix *x, CuMatrix y,
                              const Wav2vec2Norm *norm) {
  CuMatrix_AddMat(y, 1, *x, kCuNoTrans);
  replace(x, y);
  normalise_frames(m, *x, norm);
}

// ---- Blocks ----

static CuMatrix encode_features(const Wav2vec2 *m, CuMatrix samples) {
  const Wav2vec2Config *c = &m->config;
  CuMatrix x = new_frames(m, samples.rows, 1);
  CuMatrix_CopyFromMat(x, samples, kCuNoTrans);
  for (int i = 0; i < c->convs; i++) {
    replace(&x,
            convolve(m, x, m->convs[i], c->taps[i], (CuConv1dOptions){.stride = c->strides[i]}));
    if (i == 0) normalise_channels(x, &m->channel_norm);
    CuMatrix_Gelu(x, x);
  }
  normalise_frames(m, x, &m->feature_norm);
  replace(&x, linear(m, x, &m->projection));
  return x;
}

static CuMatrix embed_positions(const Wav2vec2 *m, CuMatrix x) {
  const int taps = m->config.position_taps;
  const CuConv1dOptions centred = {
      .pad_before = taps / 2, .pad_after = (taps - 1) / 2, .groups = m->config.position_groups};
  const CuMatrix y = convolve(m, x, m->position.weights, taps, centred);
  CuMatrix_AddVecToRows(y, 1, m->position.bias, 1);
  CuMatrix_Gelu(y, y);
  return y;
}

static CuMatrix attend(const Wav2vec2 *m, CuMatrix x, const Wav2vec2Layer *layer) {
  const int64_t n = x.cols;
  CuMatrix all = linear(m, x, &layer->query_key_value), y = new_frames(m, x.rows, n);
  CuMatrix_Attention(y, CuMatrix_ColRange(all, 0, n), CuMatrix_ColRange(all, n, n),
                     CuMatrix_ColRange(all, 2 * n, n),
                     &(CuAttentionOptions){.heads = m->config.heads});
  CuMatrix_Free(&all);
  replace(&y, linear(m, y, &layer->attention_out));
  return y;
}

static CuMatrix feed_forward(const Wav2vec2 *m, CuMatrix x, const Wav2vec2Layer *layer) {
  CuMatrix y = linear(m, x, &layer->expand);
  CuMatrix_Gelu(y, y);
  replace(&y, linear(m, y, &layer->contract));
  return y;
}

CuMatrix wav2vec2_forward(const Wav2vec2 *m, CuMatrix samples) {
  CuMatrix x = encode_features(m, samples);
  add_and_normalise(m, &x, embed_positions(m, x), &m->encoder_norm);
  for (const Wav2vec2Layer *layer = m->layers; layer < m->layers + m->config.layers; layer++) {
    add_and_normalise(m, &x, attend(m, x, layer), &layer->attention_norm);
    add_and_normalise(m, &x, feed_forward(m, x, layer), &layer->final_norm);
  }
  replace(&x, linear(m, x, &m->head));
  return x;
}
