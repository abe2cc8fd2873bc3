// Naive convolution and attention in double, written straight from their definitions.
#include "tests/cases/networks.h"

#include <math.h>
#include <stdlib.h>

void reference_convolution(double *y, int64_t row, CuMatrix x, CuMatrix filters,
                           const CuConv1dOptions *o) {
  const int64_t channels = x.cols / o->groups;
  for (int64_t j = 0; j < filters.rows; j++) {
    long double sum = 0;
    for (int64_t tap = 0; tap * channels < filters.cols; tap++) {
      const int64_t t = row * o->stride + tap * o->dilation - o->pad_before,
                    first = j / (filters.rows / o->groups) * channels;
      for (int64_t c = 0; c < channels && t >= 0 && t < x.rows; c++)
        sum += row_in(x, t)[first + c] * row_in(filters, j)[tap * channels + c];
    }
    y[j] = (double)sum;
  }
}

static bool is_visible(int64_t position, int64_t key, const CuAttentionOptions *o) {
  return !(o->causal && key > position) &&
         !(o->left_context > 0 && key < position - o->left_context) &&
         !(o->right_context > 0 && key > position + o->right_context);
}

void reference_attention(double *out, const double *query, int64_t position, CuMatrix keys,
                         CuMatrix values, CuMatrix bias, const CuAttentionOptions *o) {
  const int64_t key_heads = o->key_heads != 0 ? o->key_heads : o->heads,
                depth = keys.cols / key_heads, width = values.cols / key_heads;
  double *weights = malloc((size_t)(keys.rows + 1) * sizeof *weights);
  if (weights == NULL) abort();
  for (int64_t h = 0; h < o->heads; h++, query += depth, out += width) {
    const int64_t key_head = h / (o->heads / key_heads);
    double peak = -INFINITY, total = 0;
    for (int64_t k = 0; k < keys.rows; k++) {
      double dot = 0;
      for (int64_t d = 0; d < depth; d++) dot += query[d] * row_in(keys, k)[key_head * depth + d];
      dot = dot * (o->scale != 0 ? o->scale : 1 / sqrt((double)depth)) +
            (bias.rows > 0 ? row_in(bias, h % bias.rows)[k] : 0);
      weights[k] = is_visible(position, k, o) ? dot : -INFINITY;
      peak = fmax(peak, weights[k]);
    }
    for (int64_t k = 0; k < keys.rows; k++) total += weights[k] = exp(weights[k] - peak);
    for (int64_t d = 0; d < width; d++) out[d] = 0;
    for (int64_t k = 0; k < keys.rows && peak > -INFINITY; k++) {
      if (!is_visible(position, k, o)) continue;
      const double probability = weights[k] / total, *value = row_in(values, k) + key_head * width;
      for (int64_t d = 0; d < width; d++) out[d] += probability * value[d];
    }
  }
  free(weights);
}

CuMatrix copy_in_doubles(CuMatrix m) {
  CuMatrix copy;
  CuMatrix_InitOn(&copy, m.rows, m.cols, kCuDouble, kCuHost, kCuUndefined);
  CuMatrix_CopyFromMat(copy, m, kCuNoTrans);
  return copy;
}
