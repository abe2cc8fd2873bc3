// The sizes of the convolution and attention problems, which their speed tests and cuDNN share.
#pragma once

#include <stdint.h>

// Positions in a problem's `sizes`.
enum { kConvFrames, kConvInputs, kConvOutputs, kConvTaps, kConvStride, kConvGroups };
enum { kAttentionSequences, kAttentionQueries, kAttentionKeys, kAttentionHeads, kAttentionDepth };

// With a stride of 1, each end is padded by half the kernel size ("same" padding).
static inline int64_t conv_padding(const int64_t *sizes) {
  return sizes[kConvStride] == 1 ? sizes[kConvTaps] / 2 : 0;
}
