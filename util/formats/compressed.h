// What compressing and expanding share. The bytes must be Kaldi's, so every operation here rounds
// just where Kaldi's does, and the build forbids fused multiply-adds.
#pragma once

#include "util/formats/formats.h"

typedef struct {
  float low, span;
  int32_t rows, cols;
} cmx_compressed_header;

// In the format "CM" a column has four anchors, which bound three segments of its 256 codes.
enum { kCmxAnchors = 4 };
static const int kCmxAnchorCodes[kCmxAnchors] = {0, 64, 192, 255};

static inline void cmx_place_anchors(const cmx_compressed_header *header,
                                     const uint16_t codes[kCmxAnchors],
                                     float anchors[kCmxAnchors]) {
  const float step = header->span * (1.0F / UINT16_MAX);
  for (int i = 0; i < kCmxAnchors; i++) anchors[i] = header->low + step * (float)codes[i];
}

// The bytes for each column in the format "CM", "CM2" or "CM3".
static inline int64_t cmx_compressed_column_size(const char *token, int64_t rows) {
  const int64_t anchors = kCmxAnchors * sizeof(uint16_t);
  return token[2] == '2' ? 2 * rows : token[2] == '3' ? rows : anchors + rows;
}

// Four lanes, which every target has.
enum { kQuad = 4 };
typedef float float_lanes __attribute__((vector_size(16)));
