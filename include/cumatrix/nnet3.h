/* Kaldi's nnet3 models at test time: TDNN, TDNN-F, CNN, LSTM, GRU, attention and x-vector models.
 * These functions are in the library cumatrix-speech. cumatrix.h does not include this header.
 *
 *   CuNnet3Model_Open(&model, CuFile_Path("final.mdl"), 0, NULL);
 *   CuNnet3Stream_Create(&stream, model, NULL);
 *   CuNnet3Piece piece = {.stream = stream, .features = features, .is_last = true};
 *   CuNnet3Stream_Advance(&piece, 1, &scores);
 *
 * Errors are reported as error.h describes. In an options struct, zero selects the default. */
#ifndef CUMATRIX_NNET3_H_
#define CUMATRIX_NNET3_H_

#include "cumatrix/files.h"
#include "cumatrix/weights.h"

CUMATRIX_BEGIN_API

/* A model is immutable, so any number of threads may run streams with it at once. */
typedef struct CuNnet3Model CuNnet3Model;

typedef struct CuNnet3ModelOptions {
  CuDevice device;              /* where the model runs; the default is the CPU */
  CuWeightFormat weight_format; /* the default is float */
  /* Output only every nth frame. It is 3 for chain models, and may be up to 10000. */
  int64_t frame_subsampling_factor;
  bool use_priors; /* subtract the log priors from the output, if the model has priors */
  int64_t reserved[8];
} CuNnet3ModelOptions;

/* Loads a final.mdl or final.raw, in binary or text. Only the nodes that the node "output" needs
 * are kept. If one of them has a component or descriptor that is not supported, the call returns
 * kCuErrorUnsupported with a message that names it. `options` may be NULL. On failure *model is
 * NULL. */
CuStatus CuNnet3Model_Open(CuNnet3Model **model, CuFile file, CuFileFlags flags,
                           const CuNnet3ModelOptions *options);

/* Releases a model. If any of its streams has not been freed, the call returns kCuErrorLifetime and
 * the model stays open. Closing NULL does nothing. */
CuStatus CuNnet3Model_Close(CuNnet3Model *model);

typedef struct CuNnet3ModelInfo {
  int64_t feature_dim, output_dim;
  int64_t ivector_dim; /* 0 if the output does not depend on an i-vector */
  /* The frames that an output needs before and after its own. */
  int64_t left_context, right_context;
  bool is_recurrent;
  /* A recurrence runs backwards in time, as in a BLSTM. A stream then has no output, and keeps
   * every frame, until its last piece. */
  bool is_bidirectional;
  CuVector priors; /* a read-only float view on the host; empty if the model has none */
  int64_t reserved[8];
} CuNnet3ModelInfo;

/* Describes a model. */
CuStatus CuNnet3Model_GetInfo(const CuNnet3Model *model, CuNnet3ModelInfo *info);

/* The state of one utterance. Only one thread at a time may use a stream. On a GPU, a thread that
 * takes over a stream must first wait for the previous thread's CUDA stream, as stream.h describes.
 */
typedef struct CuNnet3Stream CuNnet3Stream;

typedef struct CuNnet3StreamOptions {
  /* By default the first and last frames are repeated to give every frame its context. An x-vector
   * stream does not pad, and its last piece gives the output for time 0, or none if the utterance
   * is too short. Its statistics cover as many frames as the model's pooling does, usually 10000.
   */
  bool is_xvector;
  int64_t reserved[8];
} CuNnet3StreamOptions;

/* Creates a stream. `options` may be NULL. On failure *stream is NULL. */
CuStatus CuNnet3Stream_Create(CuNnet3Stream **stream, const CuNnet3Model *model,
                              const CuNnet3StreamOptions *options);

/* Releases a stream, whether or not its utterance has ended. The call may wait for the GPU, so
 * reuse a stream for the next utterance. Freeing NULL does nothing. */
CuStatus CuNnet3Stream_Free(CuNnet3Stream *stream);

/* The next frames of one stream. The features and the i-vector may be on any device. A GPU
 * needs the fewest copies if they are on the host in all of a call's pieces. */
typedef struct CuNnet3Piece {
  CuNnet3Stream *stream;
  CuMatrix features; /* a row for each frame; there may be none */
  /* The i-vector for these frames, unless there are no frames or the model needs no i-vector. */
  CuVector ivector;
  bool is_last; /* ends the utterance, and leaves the stream ready for another */

  /* To compute a chunk of a longer utterance, as nnet3-compute does, pass its context with it. This
   * many rows at the start of an utterance's first frames, and at the end of its last piece, then
   * get no outputs of their own. */
  int64_t context_before, context_after;

  int64_t output_row, output_rows; /* set by the call: this piece's rows of the output */
  int64_t reserved[4];
} CuNnet3Piece;

/* Advances `count` different streams of one model, which share their matrix products. *output is
 * replaced by a float matrix on the model's device, with all the outputs that the pieces complete,
 * in the order of the pieces. It must be `{0}` or own its memory, and the caller frees it.
 *
 * Apart from rounding, the outputs do not depend on how an utterance is cut into pieces. The
 * working memory grows with the number of frames in the call, so pass a long utterance in pieces.
 *
 * An utterance has no outputs at all if it is too short to give a statistics layer any input.
 *
 * If the arguments are rejected, nothing changes. After any other failure, *output is unchanged and
 * the streams are ready for new utterances. The call cannot be recorded in a graph. */
CuStatus CuNnet3Stream_Advance(CuNnet3Piece *pieces, int64_t count, CuMatrix *output);

CUMATRIX_END_API

#endif /* CUMATRIX_NNET3_H_ */
