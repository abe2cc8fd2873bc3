/* Resampling between any two sample rates, with the windowed sinc filter of Kaldi's LinearResample
 * and ResampleWaveform.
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

/* Options for the low-pass filter. Zero selects the default, which is shown in brackets and is the
 * same as in ResampleWaveform. */
typedef struct CuResamplerOptions {
  double filter_cutoff; /* in Hz, up to half of the lower rate [99% of that] */
  int64_t num_zeros;    /* zero crossings of the sinc on each side: more give a sharper edge [6] */
  int64_t reserved[6];
} CuResamplerOptions;

/* The polyphase filter for one pair of rates. The public fields are read-only. The object is
 * immutable, so any number of threads and streams may use it at once. */
typedef struct CuResampler {
  int64_t input_rate; /* in Hz */
  int64_t output_rate;
  CuDevice device;
  double private_half_width;
  CuMatrix private_weights;
  CuMatrix private_ranges;
  uint64_t private_reserved[4];
} CuResampler;

/* Initialises a resampler on device d. Each rate must be between 1 and 2^31 - 1, and `options` may
 * be NULL. As in Kaldi, the filter is applied even if the rates are equal.
 *
 * A filter of more than 2^25 coefficients is rejected. The default filter has about
 * 12 * max(rates) / gcd(rates) coefficients, so any two rates up to 2 MHz are accepted.
 *
 * The call cannot be recorded in a graph. The previous contents of *resampler are not read, and on
 * failure it is set to `{0}`. */
CuStatus CuResampler_Init(CuResampler *resampler, int64_t input_rate, int64_t output_rate,
                          const CuResamplerOptions *options, CuDevice d);

/* Releases the memory and sets *resampler to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuResampler_Free(CuResampler *resampler);

/* Returns the output length for an input of `samples` samples: samples * output_rate / input_rate,
 * rounded up. Returns INT64_MAX if that would overflow. */
int64_t CuResampler_NumSamples(const CuResampler *resampler, int64_t samples);

/* Resamples a whole signal, on the resampler's device. The first input sample and the first output
 * sample are at the same instant, and the input is treated as zero beyond its ends. A NaN or
 * infinity affects only the output samples whose filter covers it. The scratch memory does not grow
 * with the length of the signal. */
CuStatus CuVector_Resample(CuVector output, CuVector input, const CuResampler *resampler);

/* The state of a signal that arrives in chunks. Initialise it to `{0}`. The public fields are
 * read-only. The stream buffers no more input samples than the filter covers. */
typedef struct CuResampleStream {
  int64_t input_samples;  /* accepted so far */
  int64_t output_samples; /* produced so far */
  CuVector private_kept;
  uint64_t private_reserved[4];
} CuResampleStream;

/* Accepts a chunk of any length, and replaces *output with the samples that the chunk completes.
 * *output may be `{0}`, but must not be a view. The samples are exactly those that
 * CuVector_Resample gives, however the signal is divided.
 *
 * The last chunk, which may be empty, resets *stream to `{0}`. Use the same resampler for all the
 * chunks of a signal. The call cannot be recorded in a graph, and changes nothing if it fails. */
CuStatus CuResampleStream_Accept(CuResampleStream *stream, CuVector *output, CuVector input,
                                 bool is_last, const CuResampler *resampler);

/* Discards an unfinished signal, and sets *stream to `{0}`. */
CuStatus CuResampleStream_Free(CuResampleStream *stream);

CUMATRIX_END_API

#endif /* CUMATRIX_RESAMPLE_H_ */
