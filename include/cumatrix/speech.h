/* Speech recognition with Whisper, wav2vec2 and HuBERT models in Hugging Face's format. These
 * functions are in a separate library, cumatrix-speech, and are built if Jansson is installed.
 * cumatrix.h does not include this header.
 *
 *   CuSpeechModel_Open(&model, "whisper-base", NULL);
 *   CuSpeechModel_Transcribe(model, &clip, 1, &(CuTranscribeOptions){.on_segment = print});
 *   CuSpeechModel_Close(model);
 *
 * Errors are reported as error.h describes. In an options struct, zero selects the default. */
#ifndef CUMATRIX_SPEECH_H_
#define CUMATRIX_SPEECH_H_

#include "cumatrix/weights.h"

CUMATRIX_BEGIN_API

/* A model is immutable, so any number of threads may transcribe with it at once. */
typedef struct CuSpeechModel CuSpeechModel;

typedef struct CuSpeechModelOptions {
  CuDevice device; /* where the model runs; the default is the CPU */
  /* The format to store the weights in. NULL selects the fastest format that normally gives the
   * same transcript as float. */
  const CuWeightFormat *weight_format;
  int64_t reserved[8];
} CuSpeechModelOptions;

/* Loads a model from a folder that holds config.json, the tokenizer's files, and either
 * model.safetensors or its shards. `model_type` in config.json selects the architecture. A setting
 * that would change the result is either obeyed, or refused with kCuErrorUnsupported and a message
 * that names it. `options` may be NULL. On failure *model is NULL. */
CuStatus CuSpeechModel_Open(CuSpeechModel **model, const char *folder,
                            const CuSpeechModelOptions *options);

/* Releases a model that no thread is using. Closing NULL does nothing. */
CuStatus CuSpeechModel_Close(CuSpeechModel *model);

/* Writes up to `capacity` samples of a clip, and returns their number. Returns 0 at the end of the
 * clip, or -1 to fail the transcription with kCuErrorIo. */
typedef int64_t (*CuAudioReader)(void *context, float *samples, int64_t capacity);

/* One channel of audio on the host. Full scale is from -1 to 1, and every sample must be finite. */
typedef struct CuAudioClip {
  const float *samples;
  int64_t count;
  int64_t rate; /* in Hz; the library resamples to the model's rate */

  /* If set, this supplies the audio instead of `samples`, so that a long recording need not be in
   * memory. `count` is then only an estimate for reporting progress, and may be 0. */
  CuAudioReader read;
  void *context;
  int64_t reserved[4];
} CuAudioClip;

/* A piece of a transcript. The strings are valid only during the callback. */
typedef struct CuSpeechSegment {
  int64_t clip;         /* the index of the clip */
  double start, end;    /* in seconds from the start of the clip */
  const char *text;     /* valid UTF-8; never empty, and with no space at either end */
  const char *language; /* a code such as "en", or "" if the model does not report one */
  int64_t reserved[6];
} CuSpeechSegment;

/* Receives each segment when it is ready. The segments of a clip arrive in order, but those of
 * different clips may be interleaved. A clip without speech has no segments. */
typedef void (*CuSegmentHandler)(void *context, const CuSpeechSegment *segment);

/* Receives the fraction of the work that is done, from 0 to 1, with an equal share for each clip.
 * Returns true to continue, or false to cancel the transcription. */
typedef bool (*CuProgressHandler)(void *context, double fraction);

/* Receives the logits of a clip's next frames from wav2vec2 or HuBERT, with a row for each frame.
 * They are float, on the model's device, and valid only during the call. Whisper never calls it. */
typedef void (*CuLogitsHandler)(void *context, int64_t clip, CuMatrix logits);

typedef struct CuTranscribeOptions {
  /* A model that cannot obey one of these four returns kCuErrorUnsupported. */
  const char *language; /* a code such as "en"; by default Whisper detects each clip's language */
  bool translate;       /* translate the speech to English */
  int64_t beams;        /* the beam width; 1 is greedy search, the default of most models */
  /* Makes Whisper predict the times of its segments. Without this, a segment may span a whole
   * window of 30 s. wav2vec2 and HuBERT always give times, to the nearest frame. */
  bool timestamps;

  /* The callbacks are optional. They run on the calling thread, and receive `context`. */
  CuSegmentHandler on_segment;
  CuProgressHandler on_progress;
  CuLogitsHandler on_logits;
  void *context;
  int64_t reserved[8];
} CuTranscribeOptions;

/* Transcribes `count` clips. The memory needed does not grow with their length. The call stops at
 * the first error, and the segments that were already delivered remain correct. Cancelling is not
 * an error: no more callbacks run, and the call returns kCuOk. The call waits for the GPU, and
 * cannot be recorded in a graph. `options` may be NULL. */
CuStatus CuSpeechModel_Transcribe(const CuSpeechModel *model, const CuAudioClip *clips,
                                  int64_t count, const CuTranscribeOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_SPEECH_H_ */
