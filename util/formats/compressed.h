// What compressing and decompressing share. The bytes must equal Kaldi's, so every operation here
// rounds exactly where Kaldi's does, and the build forbids fused multiply-adds.
#pragma once

#include "util/formats/formats.h"

typedef struct {
  float low, span;
  int32_t rows, cols;
} cmx_compressed_header;

// In the format "CM" each column stores its percentiles 0, 25, 75 and 100. They divide the column's
// 256 codes into three linear segments.
enum { kCmxPercentiles = 4 };
static const int kCmxPercentileCodes[kCmxPercentiles] = {0, 64, 192, 255};

static inline void cmx_decode_percentiles(const cmx_compressed_header *header,
                                          const uint16_t codes[kCmxPercentiles],
                                          float percentiles[kCmxPercentiles]) {
  const float step = header->span * (1.0F / UINT16_MAX);
  for (int i = 0; i < kCmxPercentiles; i++) percentiles[i] = header->low + step * (float)codes[i];
}

// The bytes for each column in the format "CM", "CM2" or "CM3".
static inline int64_t cmx_compressed_column_size(const char *token, int64_t rows) {
  const int64_t percentiles = kCmxPercentiles * sizeof(uint16_t);
  return token[2] == '2' ? 2 * rows : token[2] == '3' ? rows : percentiles + rows;
}

// Vectors have four lanes, which every target supports.
enum { kLanes = 4 };
typedef float float_lanes __attribute__((vector_size(16)));
