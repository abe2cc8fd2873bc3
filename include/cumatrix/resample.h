/* Resampling between any two rates with a windowed sinc, as Kaldi's LinearResample and
 * ResampleWaveform do it.
 *
 *   CuResampler_Init(&resampler, 44100, 16000, NULL, input.device);
 *   CuVector_Init(&output, CuResampler_NumSamples(&resampler, input.dim), kCuFloat);
 *   CuVector_Resample(output, input, &resampler);
 *
 * Input samples are float or int16, on any scale. Output samples are float, on the same scale. */
#ifndef CUMATRIX_RESAMPLE_H_
#define CUMATRIX_RESAMPLE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* The low-pass filter. Zero selects the default in brackets, which is ResampleWaveform's. */
typedef struct CuResamplerOptions {
  double filter_cutoff; /* in Hz, up to half of the lower rate [99% of that] */
  int64_t num_zeros;    /* zero crossings of the sinc on each side: more give a sharper edge [6] */
  int64_t reserved[6];
} CuResamplerOptions;

/* The polyphase filter for one pair of rates. Read its public fields, and write none. It never
 * changes, so any threads and streams may use it at once. */
typedef struct CuResampler {
  int64_t input_rate; /* in Hz */
  int64_t output_rate;
  CuDevice device;
  double private_half_width;
  CuMatrix private_weights;
  CuMatrix private_ranges;
  uint64_t private_reserved[4];
} CuResampler;

/* Makes a resampler on a device. Each rate is from 1 to 2^31 - 1, and `options` may be NULL. Equal
 * rates still apply the filter, as in Kaldi. A filter of over 2^25 weights is refused; the default
 * has about 12 times the higher rate over the rates' greatest common divisor, so any rates up to
 * 2 MHz fit. It cannot be recorded. The old *resampler is not read, and after a failure it is
 * `{0}`. */
CuStatus CuResampler_Init(CuResampler *resampler, int64_t input_rate, int64_t output_rate,
                          const CuResamplerOptions *options, CuDevice d);

/* Releases the memory and sets *resampler to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuResampler_Free(CuResampler *resampler);

/* The length of the output for that many input samples: their number times output_rate over
 * input_rate, rounded up. It is INT64_MAX if that would overflow. */
int64_t CuResampler_NumSamples(const CuResampler *resampler, int64_t samples);

/* output = a whole signal at the output rate, on the resampler's device. The first samples of the
 * two are at the same time, and the input is taken to be zero beyond its ends. A NaN or infinity
 * reaches only the output samples whose filter covers it. Scratch memory does not grow with the
 * signal. */
CuStatus CuVector_Resample(CuVector output, CuVector input, const CuResampler *resampler);

/* A signal that arrives in pieces. `{0}` is one at its start. Read its public fields, and write
 * none. It keeps no more input samples than the filter covers. */
typedef struct CuResampleStream {
  int64_t input_samples;  /* taken so far */
  int64_t output_samples; /* given so far */
  CuVector private_kept;
  uint64_t private_reserved[4];
} CuResampleStream;

/* Takes a piece of any length, and replaces *output, which may be `{0}` but not a view, by the
 * samples that the piece completes. They are exactly those of CuVector_Resample, however the signal
 * is cut. The last piece, which may be empty, leaves *stream as `{0}`. All of a signal's pieces go
 * with one resampler. It cannot be recorded, and a failure changes nothing. */
CuStatus CuResampleStream_Accept(CuResampleStream *stream, CuVector *output, CuVector input,
                                 bool is_last, const CuResampler *resampler);

/* Drops an unfinished signal, and sets *stream to `{0}`. */
CuStatus CuResampleStream_Free(CuResampleStream *stream);

CUMATRIX_END_API

#endif /* CUMATRIX_RESAMPLE_H_ */
