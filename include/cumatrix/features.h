/* Kaldi's filterbank and MFCC features, Whisper's log-mel spectrogram, and cepstral mean and
 * variance normalisation (CMVN).
 *
 *   CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesMfcc);
 *   CuFeatureComputer_Init(&mfcc, &options, samples.device);
 *   CuMatrix_Init(&features, CuFeatureComputer_NumFrames(&mfcc, samples.dim), mfcc.dim, kCuFloat);
 *   CuMatrix_ComputeFeatures(features, samples, &mfcc);
 *
 * Samples are float or int16. As in Kaldi, both are on the scale of 16-bit audio, except that
 * Whisper's float samples run from -1 to 1. Features are float. */
#ifndef CUMATRIX_FEATURES_H_
#define CUMATRIX_FEATURES_H_

#include "cumatrix/options.h"
#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* kCuFeaturesWhisper gives the input of a Whisper model. Frame t is centred on sample
 * t * frame_shift, the window is periodic, and the filters are Slaney's. Each feature is
 * (log10(energy) + 4) / 4, with a floor 80 dB below the utterance's greatest energy. Whisper
 * expects 30 seconds, so pad shorter audio with zeros. */
typedef int32_t CuFeatureKind;
enum { kCuFeaturesFbank = 0, kCuFeaturesMfcc = 1, kCuFeaturesWhisper = 2 };

/* Kaldi's feature options, with Kaldi's names. Zero is a meaningful value for many of them, so
 * start from CuFeatureOptions_Default, which sets the values shown in brackets. */
typedef struct CuFeatureOptions {
  CuFeatureKind kind;
  double sample_frequency;        /* in Hz, as are the other frequencies [16000] */
  double frame_length;            /* in milliseconds; must be 2 to 2^20 samples [25] */
  double frame_shift;             /* in milliseconds; must be 1 to 2^20 samples [10] */
  double dither;                  /* standard deviation of the noise, drawn as in random.h [1] */
  double preemphasis_coefficient; /* from 0 to 1 [0.97] */
  const char *window_type;        /* povey, hamming, hanning, sine, blackman, rectangular [povey] */
  double blackman_coeff;          /* [0.42] */
  int64_t num_mel_bins;           /* 3 to 4096 [23] */
  double low_freq;                /* [20] */
  double high_freq;               /* if 0 or less, an offset from the Nyquist frequency [0] */
  double vtln_warp;               /* [1] */
  double vtln_low;                /* lower inflection point of the VTLN warping [100] */
  double vtln_high;               /* upper point; if negative, an offset from Nyquist [-500] */
  double energy_floor;            /* [0] */
  int64_t num_ceps;               /* MFCC only: includes C0; at most num_mel_bins [13] */
  double cepstral_lifter;         /* MFCC only: 0 turns liftering off [22] */
  bool remove_dc_offset;          /* [true] */
  bool round_to_power_of_two;     /* if false, the frame length must be even [true] */
  bool snip_edges;                /* if false, the audio is reflected at its ends [true] */
  bool use_energy;                /* filterbank: adds a column [false]; MFCC: replaces C0 [true] */
  bool raw_energy;                /* measure energy before pre-emphasis and windowing [true] */
  bool htk_compat;                /* put the energy, or C0 times sqrt(2), last [false] */
  bool use_log_fbank;             /* filterbank only [true] */
  bool use_power;                 /* filterbank only: if false, use the magnitude [true] */
  int64_t reserved[8];
} CuFeatureOptions;

/* Returns the default options for a kind of feature. Whisper's differ from those in brackets, and
 * have 80 mel bins. Set num_mel_bins to 128 for large-v3 and later models. */
CuFeatureOptions CuFeatureOptions_Default(CuFeatureKind kind);

/* Registers the options that apply to options->kind with a parser, as --frame-length and so on. */
CuStatus CuFeatureOptions_Register(CuFeatureOptions *options, CuOptions *parser);

/* The precomputed window and filters for one set of options. The public fields are read-only. The
 * object is immutable, so any number of threads and streams may use it at once. */
typedef struct CuFeatureComputer {
  int64_t dim;          /* the number of feature columns */
  int64_t frame_length; /* in samples */
  int64_t frame_shift;  /* in samples */
  CuDevice device;
  CuFeatureOptions private_options;
  CuMatrix private_tables[6];
} CuFeatureComputer;

/* Initialises a feature computer on device d. If an option is invalid, the error names it. The call
 * cannot be recorded in a graph. The previous contents of *computer are not read, and on failure it
 * is set to `{0}`. */
CuStatus CuFeatureComputer_Init(CuFeatureComputer *computer, const CuFeatureOptions *options,
                                CuDevice d);

/* Releases the memory and sets *computer to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuFeatureComputer_Free(CuFeatureComputer *computer);

/* Returns the number of frames in an utterance of `samples` samples, which is 0 if the utterance is
 * too short. */
int64_t CuFeatureComputer_NumFrames(const CuFeatureComputer *computer, int64_t samples);

/* Computes the features of a whole utterance, one row for each frame, on the computer's device. The
 * scratch memory does not grow with the length of the utterance.
 *
 * Whisper's features are the exception: the call makes a float copy of the samples, waits for the
 * GPU, and cannot be recorded in a graph. */
CuStatus CuMatrix_ComputeFeatures(CuMatrix features, CuVector samples,
                                  const CuFeatureComputer *computer);

/* The state of an utterance that arrives in chunks. Initialise it to `{0}`. The public fields are
 * read-only. The stream buffers about one frame of samples. */
typedef struct CuFeatureStream {
  int64_t samples; /* samples accepted so far */
  int64_t frames;  /* frames produced so far */
  CuVector private_kept;
  uint64_t private_reserved[4];
} CuFeatureStream;

/* Accepts a chunk of any length, and replaces *features with the frames that the chunk completes.
 * *features may be `{0}`, but must not be a view. Without dither, the frames are exactly those that
 * CuMatrix_ComputeFeatures gives.
 *
 * The last chunk, which may be empty, resets *stream to `{0}`. Use the same computer for all the
 * chunks of an utterance. The call cannot be recorded in a graph, and changes nothing if it
 * fails. It refuses Whisper's features, whose floor depends on the whole utterance. */
CuStatus CuFeatureStream_Accept(CuFeatureStream *stream, CuMatrix *features, CuVector samples,
                                bool is_last, const CuFeatureComputer *computer);

/* Discards an unfinished utterance, and sets *stream to `{0}`. */
CuStatus CuFeatureStream_Free(CuFeatureStream *stream);

/* Accumulates frames into CMVN statistics in Kaldi's layout. `stats` has 2 rows, and one more
 * column than `features`. The first row holds the sums followed by the frame count, and the second
 * holds the sums of squares.
 *
 * Make the statistics double, as Kaldi does. Float statistics are rounded once in each call, so
 * once their count exceeds 16384 times the number of frames being added, the call returns
 * kCuErrorType and leaves them unchanged. That check waits for the GPU. */
CuStatus CuMatrix_AccCmvnStats(CuMatrix stats, CuMatrix features);

/* Subtracts the mean given by `stats` from each frame. With `norm_vars`, it also divides by the
 * standard deviation, after flooring the variance at 1e-20. A constant column becomes 0.
 *
 * The statistics may be on any device, and their count must be at least 1. Without `norm_vars`,
 * their first row is enough. Float statistics give kCuErrorType if a standard deviation is below
 * about 1/360 of its mean, because rounding has then destroyed it. The call waits for the GPU, and
 * cannot be recorded in a graph. */
CuStatus CuMatrix_ApplyCmvn(CuMatrix features, CuMatrix stats, bool norm_vars);

CUMATRIX_END_API

#endif /* CUMATRIX_FEATURES_H_ */
