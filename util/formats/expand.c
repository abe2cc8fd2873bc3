// Reading compressed matrices.
#include "util/formats/compressed.h"

// Past this many rows it is quicker to decode all of a column's 256 codes and look values up.
enum { kRowsForTable = 64 };

static inline float decode(const float anchors[kCmxAnchors], int segment, int code) {
  const int first = kCmxAnchorCodes[segment], width = kCmxAnchorCodes[segment + 1] - first;
  const float rise = (anchors[segment + 1] - anchors[segment]) * (float)(code - first);
  return (float)(anchors[segment] + rise * (1.0 / width));
}

static void expand_column(const float anchors[kCmxAnchors], const uint8_t *codes, int64_t rows,
                          float *to, int64_t stride) {
  if (rows < kRowsForTable) {
    for (int64_t r = 0; r < rows; r++) {
      const int segment = (codes[r] > kCmxAnchorCodes[1]) + (codes[r] > kCmxAnchorCodes[2]);
      to[r * stride] = decode(anchors, segment, codes[r]);
    }
    return;
  }
  // Whole multiples of 64 let the compiler vectorise; the last entry is never used.
  float table[257] = {decode(anchors, 0, 0)};
  for (int code = 1; code <= 64; code++) table[code] = decode(anchors, 0, code);
  for (int code = 65; code <= 192; code++) table[code] = decode(anchors, 1, code);
  for (int code = 193; code <= 256; code++) table[code] = decode(anchors, 2, code);
  CMX_UNROLL for (int64_t r = 0; r < rows; r++) to[r * stride] = table[codes[r]];
}

static void expand_columns(const cmx_compressed_header *header, const char *data, float *to) {
  const int64_t rows = header->rows, cols = header->cols;
  const uint16_t *anchor_codes = (const uint16_t *)data;
  const uint8_t *codes = (const uint8_t *)(anchor_codes + kCmxAnchors * cols);
  for (int64_t c = 0; c < cols; c++) {
    float anchors[kCmxAnchors];
    cmx_place_anchors(header, anchor_codes + kCmxAnchors * c, anchors);
    expand_column(anchors, codes + c * rows, rows, to + c, cols);
  }
}

CMX_INLINE void expand_evenly(const cmx_compressed_header *header, const void *data, bool two_bytes,
                              float *to) {
  const int64_t count = (int64_t)header->rows * header->cols;
  const float low = header->low;
  const float step = (float)(header->span * (1.0 / (two_bytes ? UINT16_MAX : UINT8_MAX)));
  CMX_UNROLL for (int64_t i = 0; i < count; i++) {
    to[i] =
        low + (float)(two_bytes ? ((const uint16_t *)data)[i] : ((const uint8_t *)data)[i]) * step;
  }
}

CuStatus cmx_read_compressed(cmx_input *in, const char *token, cmx_stored *object) {
  cmx_compressed_header header;
  CMX_TRY(cmx_read_exactly(in, &header, sizeof header));
  if (header.rows < 0 || header.cols < 0) return cmx_fail(kCuErrorFormat, "a size is negative");
  const bool by_column = token[2] == '\0', two_bytes = token[2] == '2';
  const int64_t column_size = cmx_compressed_column_size(token, header.rows);
  in->may_have_stray_zeros = header.cols == 0;
  CMX_TRY(cmx_read_items(in, header.cols, column_size, &object->scratch));
  if (header.rows == 0 || header.cols == 0) return cmx_stored_shape(object, 0, 0, kCuFloat);

  CMX_TRY(cmx_bytes_reserve(&object->storage, sizeof(float) * header.rows * header.cols));
  float *to = (float *)object->storage.data;
  if (by_column) {
    expand_columns(&header, object->scratch.data, to);
  } else if (two_bytes) {
    expand_evenly(&header, object->scratch.data, true, to);
  } else {
    expand_evenly(&header, object->scratch.data, false, to);
  }
  return cmx_stored_shape(object, header.rows, header.cols, kCuFloat);
}
