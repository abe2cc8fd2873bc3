/* Online i-vectors, as Kaldi's ivector-extract-online2 computes them. These functions are in the
 * library cumatrix-speech, and cumatrix.h does not include this header.
 *
 *   CuIvectorExtractor_Open(&extractor, "conf/ivector_extractor.conf");
 *   CuIvectorStream_Create(&speaker, extractor);
 *   CuIvectorStream_Accept(speaker, &ivectors, features, true);
 *   CuIvectorStream_Free(speaker);
 *   CuIvectorExtractor_Close(extractor);
 *
 * Each i-vector is a small solve that starts from the one before, so the work is done on the CPU,
 * wherever the features are. Errors are reported as error.h describes. */
#ifndef CUMATRIX_IVECTOR_H_
#define CUMATRIX_IVECTOR_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* An extractor is immutable, so any number of streams and threads may use it at once. */
typedef struct CuIvectorExtractor CuIvectorExtractor;

/* Loads the extractor that a config file describes, such as Kaldi's ivector_extractor.conf. A
 * setting is either obeyed, or refused with a message that names it. On failure *extractor is NULL.
 *
 * The config names six files, and cannot run commands. A path is first tried as it is written. In
 * case the model has been moved, ever shorter tails of the path are then tried in the config's
 * folder and in that folder's parent. */
CuStatus CuIvectorExtractor_Open(CuIvectorExtractor **extractor, const char *config);

/* Releases an extractor that has no streams. Closing NULL does nothing. */
CuStatus CuIvectorExtractor_Close(CuIvectorExtractor *extractor);

typedef struct CuIvectorExtractorInfo {
  int64_t feature_dim;
  int64_t ivector_dim;
  int64_t period;        /* i-vector i is estimated from the frames up to i * period */
  int64_t right_context; /* the number of later frames that an i-vector waits for */
  int64_t reserved[4];
} CuIvectorExtractorInfo;

/* Describes an extractor. */
CuStatus CuIvectorExtractor_GetInfo(const CuIvectorExtractor *extractor,
                                    CuIvectorExtractorInfo *info);

/* The state of one speaker: the current utterance, and the adaptation state that earlier utterances
 * have left. Its memory does not grow with their length. Only one thread at a time may use it. */
typedef struct CuIvectorStream CuIvectorStream;

/* Creates the stream of a new speaker. On failure *stream is NULL. */
CuStatus CuIvectorStream_Create(CuIvectorStream **stream, const CuIvectorExtractor *extractor);

/* Accepts any number of frames, and replaces *ivectors with the i-vectors that they complete, one
 * in each row. *ivectors may be `{0}`, but must not be a view. It becomes float, on the device of
 * `features`. The features are float or double, before any CMVN. How they are cut into pieces does
 * not change the result.
 *
 * The last piece, which may be empty, ends the utterance. An utterance of n frames has then given
 * ceil(n / period) i-vectors, and the next piece begins the same speaker's next utterance.
 *
 * Features of the wrong width, or that are not finite, are refused and change nothing. If the call
 * fails after it has accepted them, as when memory runs out, the stream can only be freed. The call
 * waits for the GPU, and cannot be recorded in a graph. */
CuStatus CuIvectorStream_Accept(CuIvectorStream *stream, CuMatrix *ivectors, CuMatrix features,
                                bool is_last);

/* Releases a stream, even within an utterance. Freeing NULL does nothing. */
CuStatus CuIvectorStream_Free(CuIvectorStream *stream);

CUMATRIX_END_API

#endif /* CUMATRIX_IVECTOR_H_ */
