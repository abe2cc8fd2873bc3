// Mixes a recording's channels to mono.
#include "tools/audio.h"
#include "tools/program.h"

static void read_channel(float *to, CuMatrix samples, int64_t channel) {
  const float scale = 0x1p-15F / (float)samples.cols;
  for (int64_t i = 0, at = channel; i < samples.rows; i++, at += samples.stride) {
    to[i] = scale * (samples.dtype == kCuInt16 ? (float)((const int16_t *)samples.data)[at]
                                               : ((const float *)samples.data)[at]);
  }
}

// Whether x + y has less than half the variance that it would have if the two were independent.
static bool would_cancel(const float *x, const float *y, int64_t count) {
  double sum_x = 0, sum_y = 0, squares = 0, products = 0;
  for (int64_t i = 0; i < count; i++) {
    const double a = x[i], b = y[i];
    sum_x += a, sum_y += b, squares += a * a + b * b, products += a * b;
  }
  const double n = (double)count, variances = squares - (sum_x * sum_x + sum_y * sum_y) / n,
               covariance = products - sum_x * sum_y / n;
  return variances + 2 * covariance < variances / 2;
}

// The signs are chosen for each second, because an edited recording may change phase part way.
float *audio_mix(const audio *recording) {
  const int64_t frames = recording->samples.rows, second = recording->rate;
  float *mono = program_calloc((size_t)frames, sizeof *mono),
        *channel = program_calloc((size_t)second, sizeof *channel);
  for (int64_t first = 0; first < frames; first += second) {
    const CuMatrix part = CuMatrix_RowRange(recording->samples, first,
                                            frames - first < second ? frames - first : second);
    float *sum = mono + first;
    read_channel(sum, part, 0);
    for (int64_t c = 1; c < part.cols; c++) {
      read_channel(channel, part, c);
      const float sign = would_cancel(sum, channel, part.rows) ? -1 : 1;
      for (int64_t i = 0; i < part.rows; i++) sum[i] += sign * channel[i];
    }
  }
  free(channel);
  return mono;
}
