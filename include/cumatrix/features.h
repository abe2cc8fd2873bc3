/* Kaldi's filterbank and MFCC features, and cepstral mean and variance normalisation.
 *
 *   CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesMfcc);
 *   CuFeatureComputer_Init(&mfcc, &options, samples.device);
 *   CuMatrix_Init(&features, CuFeatureComputer_NumFrames(&mfcc, samples.dim), mfcc.dim, kCuFloat);
 *   CuMatrix_ComputeFeatures(features, samples, &mfcc);
 *
 * Samples are float or int16, on the scale of 16-bit audio, as in Kaldi. Features are float. */
#ifndef CUMATRIX_FEATURES_H_
#define CUMATRIX_FEATURES_H_

#include "cumatrix/options.h"
#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

typedef int32_t CuFeatureKind;
enum { kCuFeaturesFbank = 0, kCuFeaturesMfcc = 1 };

/* Kaldi's options, under its names. Zero is a real setting for many of them, so start from
 * CuFeatureOptions_Default, which gives the values in brackets. */
typedef struct CuFeatureOptions {
  CuFeatureKind kind;
  double sample_frequency;        /* in Hz, like the other frequencies [16000] */
  double frame_length;            /* in milliseconds: 2 to 2^20 samples [25] */
  double frame_shift;             /* in milliseconds: 1 to 2^20 samples [10] */
  double dither;                  /* the deviation of the noise, from random.h's generator [1] */
  double preemphasis_coefficient; /* from 0 to 1 [0.97] */
  const char *window_type;        /* povey, hamming, hanning, sine, blackman, rectangular [povey] */
  double blackman_coeff;          /* [0.42] */
  int64_t num_mel_bins;           /* 3 to 4096 [23] */
  double low_freq;                /* [20] */
  double high_freq;               /* if 0 or less, from the Nyquist frequency [0] */
  double vtln_warp;               /* [1] */
  double vtln_low;                /* the warping's lower corner [100] */
  double vtln_high;               /* its upper: if negative, from the Nyquist frequency [-500] */
  double energy_floor;            /* [0] */
  int64_t num_ceps;               /* MFCC: with C0, and at most num_mel_bins [13] */
  double cepstral_lifter;         /* MFCC: 0 for none [22] */
  bool remove_dc_offset;          /* [true] */
  bool round_to_power_of_two;     /* if not, a frame's length must be even [true] */
  bool snip_edges;                /* if not, the audio is mirrored at its ends [true] */
  bool use_energy;                /* one more column [false], or for MFCC in place of C0 [true] */
  bool raw_energy;                /* take it before pre-emphasis and the window [true] */
  bool htk_compat;                /* the energy, or C0 times sqrt(2), goes last [false] */
  bool use_log_fbank;             /* filterbank [true] */
  bool use_power;                 /* filterbank: if not, the magnitude [true] */
  int64_t reserved[8];
} CuFeatureOptions;

/* Kaldi's defaults for a kind of feature. */
CuFeatureOptions CuFeatureOptions_Default(CuFeatureKind kind);

/* Adds the options of its kind to a parser, as --frame-length and so on. */
CuStatus CuFeatureOptions_Register(CuFeatureOptions *options, CuOptions *parser);

/* The window and the filters for one set of options. Read its public fields, and write none. It
 * never changes, so any threads and streams may use it at once. */
typedef struct CuFeatureComputer {
  int64_t dim;          /* columns of the features */
  int64_t frame_length; /* in samples */
  int64_t frame_shift;
  CuDevice device;
  CuFeatureOptions private_options;
  CuMatrix private_tables[6];
} CuFeatureComputer;

/* Makes a computer on a device. An impossible option is refused by its name. It cannot be recorded.
 * The old *computer is not read, and after a failure it is `{0}`. */
CuStatus CuFeatureComputer_Init(CuFeatureComputer *computer, const CuFeatureOptions *options,
                                CuDevice d);

/* Releases the memory and sets *computer to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuFeatureComputer_Free(CuFeatureComputer *computer);

/* The frames in an utterance of that many samples: 0 if they are too few. */
int64_t CuFeatureComputer_NumFrames(const CuFeatureComputer *computer, int64_t samples);

/* features = those of a whole utterance, a row for each frame, on the computer's device. Its
 * scratch memory does not grow with the utterance. */
CuStatus CuMatrix_ComputeFeatures(CuMatrix features, CuVector samples,
                                  const CuFeatureComputer *computer);

/* An utterance that arrives in pieces. `{0}` is one at its start. Read its public fields, and write
 * none. It keeps about one frame of samples. */
typedef struct CuFeatureStream {
  int64_t samples; /* taken so far */
  int64_t frames;  /* given so far */
  CuVector private_kept;
  uint64_t private_reserved[4];
} CuFeatureStream;

/* Takes a piece of any length, and replaces *features, which may be `{0}` but not a view, by the
 * frames that it completes. Without dither they are just those of CuMatrix_ComputeFeatures. The
 * last piece, which may be empty, leaves *stream as `{0}`. All of an utterance's pieces go with one
 * computer. It cannot be recorded, and a failure changes nothing. */
CuStatus CuFeatureStream_Accept(CuFeatureStream *stream, CuMatrix *features, CuVector samples,
                                bool is_last, const CuFeatureComputer *computer);

/* Drops an unfinished utterance, and sets *stream to `{0}`. */
CuStatus CuFeatureStream_Free(CuFeatureStream *stream);

/* Adds frames to Kaldi's statistics, which have 2 rows and one more column than the features: the
 * sums and then the count, over the sums of squares. Make them double, as Kaldi's are. Float
 * statistics are rounded once in each call, and so give kCuErrorType, unchanged, once they hold
 * over 16384 times the frames that are added. That check waits for a GPU. */
CuStatus CuMatrix_AccCmvnStats(CuMatrix stats, CuMatrix features);

/* Subtracts the mean in the statistics from each frame, and with `norm_vars` divides by the
 * deviation, whose square has a floor of 1e-20. A constant column becomes 0. Float statistics give
 * kCuErrorType where the deviation is under about 1/360 of the mean, since they have lost it.
 * The statistics may be on any device, and their count must be
 * 1 or more. Without `norm_vars` one row is enough. It waits for a GPU, and cannot be recorded. */
CuStatus CuMatrix_ApplyCmvn(CuMatrix features, CuMatrix stats, bool norm_vars);

CUMATRIX_END_API

#endif /* CUMATRIX_FEATURES_H_ */
