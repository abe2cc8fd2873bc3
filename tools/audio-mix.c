// Gives a recording to the speech library, mixed to mono.
#include <string.h>

#include "tools/audio-containers.h"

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

// The signs are chosen for each block, because an edited recording may change phase part way.
static void mix_block(audio *a) {
  const int64_t frames = a->samples.rows;
  a->mixed.size = a->next_mixed = 0;
  if (frames == 0) return;
  float *sum = (float *)bytes_reserve(&a->mixed, 2 * (size_t)frames * sizeof *sum),
        *channel = sum + frames;
  read_channel(sum, a->samples, 0);
  for (int64_t c = 1; c < a->samples.cols; c++) {
    read_channel(channel, a->samples, c);
    const float sign = would_cancel(sum, channel, frames) ? -1 : 1;
    for (int64_t i = 0; i < frames; i++) sum[i] += sign * channel[i];
  }
  a->mixed.size = (size_t)frames * sizeof *sum;
}

static int64_t read_mono(void *recording, float *samples, int64_t capacity) {
  audio *a = recording;
  if (a->next_mixed == a->mixed.size) {
    if (!audio_decode_block(a)) return -1;
    mix_block(a);
  }
  const size_t left = a->mixed.size - a->next_mixed, room = (size_t)capacity * sizeof *samples,
               size = left < room ? left : room;
  if (size > 0) memcpy(samples, a->mixed.data + a->next_mixed, size);
  a->next_mixed += size;
  return (int64_t)(size / sizeof *samples);
}

CuAudioClip audio_clip(audio *recording) {
  audio_rewind(recording);
  recording->mixed.size = recording->next_mixed = 0;
  return (CuAudioClip){
      .count = recording->frames, .rate = recording->rate, .read = read_mono, .context = recording};
}
