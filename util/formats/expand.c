// Reading compressed matrices.
#include "util/formats/compressed.h"

// Past this many rows it is quicker to decode all of a column's 256 codes than those that it uses.
enum { kRowsForTable = 32, kTableSize = 256 + kQuad };

static inline float decode(const float anchors[kCmxAnchors], int segment, int code) {
  const int first = kCmxAnchorCodes[segment], width = kCmxAnchorCodes[segment + 1] - first;
  const float rise = (anchors[segment + 1] - anchors[segment]) * (float)(code - first);
  return (float)(anchors[segment] + rise * (1.0 / width));
}

// Fills the entries after the first of a segment, whose width is a constant. Scaling by a power of
// two is exact within these bounds, so for such a width float gives what double does.
CMX_INLINE void fill_segment(const float anchors[kCmxAnchors], int segment, float *table) {
  const int first = kCmxAnchorCodes[segment], width = kCmxAnchorCodes[segment + 1] - first;
  const float start = anchors[segment], gap = anchors[segment + 1] - start;
  const bool float_is_exact = width % 2 == 0 && gap > 0x1p-100F && gap < 0x1p100F;
  const float step = gap / (float)width;
  const float_lanes steps = {1, 2, 3, 4};
  if (float_is_exact) {
    _Pragma("GCC unroll 32") for (int i = 0; i < width; i += kQuad) {
      const float_lanes values = start + step * (steps + (float)i);
      memcpy(table + first + 1 + i, &values, sizeof values);
    }
    return;
  }
  const float unaliased[] = {anchors[0], anchors[1], anchors[2], anchors[3]};
  // Whole vectors, for the compiler; the table has room.
  for (int i = 1; i <= (width + kQuad - 1) / kQuad * kQuad; i++)
    table[first + i] = decode(unaliased, segment, first + i);
}

static void fill_table(const float anchors[kCmxAnchors], float table[kTableSize]) {
  table[0] = decode(anchors, 0, 0);
  fill_segment(anchors, 0, table);
  fill_segment(anchors, 1, table);
  fill_segment(anchors, 2, table);
}

// Neighbouring columns go together, so that their values are stored at once.
CMX_INLINE void expand_group(const cmx_compressed_header *header, const uint16_t *anchor_codes,
                             const uint8_t *codes, int count, float *to) {
  const int64_t rows = header->rows, cols = header->cols;
  float anchors[kCmxAnchors], tables[kQuad][kTableSize];
  for (int c = 0; c < count; c++) {
    cmx_place_anchors(header, anchor_codes + kCmxAnchors * c, anchors);
    if (rows >= kRowsForTable) fill_table(anchors, tables[c]);
    for (int64_t r = 0; r < rows && rows < kRowsForTable; r++) {
      const int code = codes[c * rows + r];
      tables[c][code] =
          decode(anchors, (code > kCmxAnchorCodes[1]) + (code > kCmxAnchorCodes[2]), code);
    }
  }
  for (int64_t r = 0; r < rows; r++) {
    CMX_UNROLL for (int c = 0; c < count; c++) to[r * cols + c] = tables[c][codes[c * rows + r]];
  }
}

static void expand_columns(const cmx_compressed_header *header, const char *data, float *to) {
  const int64_t rows = header->rows, cols = header->cols;
  const uint16_t *anchor_codes = (const uint16_t *)data;
  const uint8_t *codes = (const uint8_t *)(anchor_codes + kCmxAnchors * cols);
  int64_t c = 0;
  for (; c + kQuad <= cols; c += kQuad) {
    expand_group(header, anchor_codes + kCmxAnchors * c, codes + c * rows, kQuad, to + c);
  }
  for (; c < cols; c++)
    expand_group(header, anchor_codes + kCmxAnchors * c, codes + c * rows, 1, to + c);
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
  if (header.rows < 0 || header.cols < 0) return cmx_malformed("a size is negative");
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
