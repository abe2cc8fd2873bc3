/* Convolution in time, forward only. Rows are frames, and columns are channels. */
#ifndef CUMATRIX_CONV_H_
#define CUMATRIX_CONV_H_

#include "cumatrix/weights.h"

CUMATRIX_BEGIN_API

/* Zero means the usual. None may be negative or above 2^20. */
typedef struct CuConv1dOptions {
  int64_t stride;     /* frames from one output to the next [1] */
  int64_t dilation;   /* frames from one tap to the next [1] */
  int64_t pad_before; /* frames of zeros */
  int64_t pad_after;
  int64_t groups; /* they share the inputs' and the outputs' channels equally [1] */
  int64_t reserved[8];
} CuConv1dOptions;

/* CuWeights_Init for a filter as PyTorch stores it: a row of m has all the taps of one input
 * channel, and then those of the next. *w gets them in the order that CuMatrix_AddConv1d takes. */
CuStatus CuWeights_InitConv1d(CuWeights *w, CuMatrix m, int64_t taps, CuWeightFormat f);

/* The frames that come out for that many going in: 0 if they are too few, and -1 if an argument is
 * impossible. `options` may be NULL, here and below. */
int64_t CuConv1d_NumFrames(int64_t frames, int64_t taps, const CuConv1dOptions *options);

/* y = alpha * the convolution + beta * y. A row of w is one output's filter: its weights for the
 * group's channels at the first tap, then at the second, and so on, as in Kaldi's TDNN. Tap i of
 * row t is at row t * stride + i * dilation - pad_before of x. It makes no unfolded copy of x.
 * Types, accuracy and fusion are those of CuMatrix_AddMatWeights. Sizes are below 2^29. */
CuStatus CuMatrix_AddConv1d(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta,
                            const CuConv1dOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_CONV_H_ */
