/* Kaldi's filterbank and MFCC features, Whisper's log-mel spectrogram, cepstral mean and variance
 * normalisation (CMVN), and voice activity detection (VAD).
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

/* The remaining functions work on a moving window of frames. Their options have Kaldi's names, and
 * NULL selects the defaults in brackets. The output has the type and device of the features, which
 * are float or double. The sums are in double, and the scratch memory is a few copies of the
 * features. The calls wait for the GPU, and cannot be recorded in a graph. */

typedef struct CuOnlineCmvnOptions {
  int64_t cmn_window;     /* the length of the window, which ends with the current frame [600] */
  int64_t speaker_frames; /* the most frames that the speaker's statistics stand in for [600] */
  int64_t global_frames;  /* the most frames that the global statistics stand in for [200] */
  bool norm_means;        /* if false, the features are only copied [true] */
  bool norm_vars;         /* [false] */
  int64_t reserved[4];
} CuOnlineCmvnOptions;

/* Returns the default options of online CMVN. */
CuOnlineCmvnOptions CuOnlineCmvnOptions_Default(void);

/* Registers the options with a parser, as --cmn-window and so on. */
CuStatus CuOnlineCmvnOptions_Register(CuOnlineCmvnOptions *options, CuOptions *parser);

/* Normalises each frame by the window that ends with it, like Kaldi's apply-cmvn-online. Early in
 * an utterance, the window is filled up from `speaker_stats` and then from `global_stats`. Both are
 * as CuMatrix_AccCmvnStats makes them, and on any device. `speaker_stats` covers the speaker's
 * earlier utterances, and may be `{0}`.
 *
 * dst receives the last dst.rows frames, and may be `features` itself. To normalise an utterance in
 * pieces, pass each piece together with the cmn_window frames before it, or as many as exist. */
CuStatus CuMatrix_OnlineCmvn(CuMatrix dst, CuMatrix features, CuMatrix global_stats,
                             CuMatrix speaker_stats, const CuOnlineCmvnOptions *options);

typedef struct CuSlidingCmvnOptions {
  int64_t cmn_window;     /* the window's length; without `center`, 1 less than that [600] */
  int64_t min_cmn_window; /* without `center`, the first windows look ahead to this length [100] */
  bool center;            /* centre the window on the frame, instead of ending it there [false] */
  bool norm_vars;         /* the variance is floored at 1e-10 [false] */
  int64_t reserved[4];
} CuSlidingCmvnOptions;

/* Returns the default options of sliding-window CMVN. */
CuSlidingCmvnOptions CuSlidingCmvnOptions_Default(void);

/* Normalises each frame of a whole utterance by a window of frames, like Kaldi's
 * apply-cmvn-sliding. A centred window is shifted to stay within the utterance. dst may be
 * `features` itself. */
CuStatus CuMatrix_SlidingWindowCmvn(CuMatrix dst, CuMatrix features,
                                    const CuSlidingCmvnOptions *options);

/* A frame is loud if its log energy exceeds energy_threshold + energy_mean_scale * the utterance's
 * mean log energy. It is voiced if enough of the frames around it are loud. */
typedef struct CuVadOptions {
  double energy_threshold;     /* [5] */
  double energy_mean_scale;    /* [0.5] */
  int64_t frames_context;      /* the number of frames on each side that are counted [0] */
  double proportion_threshold; /* the share of the counted frames that must be loud [0.6] */
  int64_t reserved[4];
} CuVadOptions;

/* Returns the default options of energy VAD. */
CuVadOptions CuVadOptions_Default(void);

/* voiced[t] = 1 if frame t is voiced, else 0, like Kaldi's compute-vad. The first column of
 * `features` is the log energy, and must be finite. */
CuStatus CuVector_ComputeVadEnergy(CuVector voiced, CuMatrix features, const CuVadOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_FEATURES_H_ */
