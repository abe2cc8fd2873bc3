/* One-dimensional convolution over time, forward pass only. Rows are frames, and columns are
 * channels. */
#ifndef CUMATRIX_CONV_H_
#define CUMATRIX_CONV_H_

#include "cumatrix/weights.h"

CUMATRIX_BEGIN_API

/* Zero selects the default, which is shown in brackets. Every field must be between 0 and 2^20. */
typedef struct CuConv1dOptions {
  int64_t stride;     /* input frames between consecutive outputs [1] */
  int64_t dilation;   /* input frames between consecutive filter taps [1] */
  int64_t pad_before; /* frames of zeros before the input [0] */
  int64_t pad_after;  /* frames of zeros after the input [0] */
  int64_t groups;     /* divides the input and output channels into equal groups [1] */
  /* Divides the rows of x and of y equally among a batch of sequences [1]. Each sequence is padded
   * and convolved by itself. */
  int64_t sequences;
  int64_t reserved[7];
} CuConv1dOptions;

/* Like CuWeights_Init, for filters in PyTorch's layout: each row of m holds all the taps of the
 * first input channel, then those of the second, and so on. The weights are reordered into the
 * layout that CuMatrix_AddConv1d expects. */
CuStatus CuWeights_InitConv1d(CuWeights *w, CuMatrix m, int64_t taps, CuWeightFormat f);

/* Returns the number of output frames for `frames` input frames, both counted over all sequences.
 * It is 0 if a sequence is too short, and -1 if an argument is invalid. `options` may be NULL. */
int64_t CuConv1d_NumFrames(int64_t frames, int64_t taps, const CuConv1dOptions *options);

/* y = alpha * (x convolved with w) + beta * y. `options` may be NULL.
 *
 * Each row of w is the filter of one output channel. As in Kaldi's TDNN, it holds the weights for
 * the group's input channels at the first tap, then those at the second tap, and so on. For output
 * frame t, tap i reads frame t * stride + i * dilation - pad_before of the same sequence. No
 * unfolded (im2col) copy of x is made.
 *
 * Types, accuracy and fusion are the same as for CuMatrix_AddMatWeights. All sizes must be below
 * 2^29. */
CuStatus CuMatrix_AddConv1d(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta,
                            const CuConv1dOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_CONV_H_ */
