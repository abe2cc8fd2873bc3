// Reads and decompresses Kaldi's compressed matrices.
#include "util/formats/compressed.h"

// From this many rows on, it is faster to decode all 256 codes of a column than only those that
// occur.
enum { kRowsForTable = 32, kTableSize = 256 + kLanes };

static inline float decode(const float percentiles[kCmxPercentiles], int segment, int code) {
  const int first = kCmxPercentileCodes[segment], width = kCmxPercentileCodes[segment + 1] - first;
  const float rise = (percentiles[segment + 1] - percentiles[segment]) * (float)(code - first);
  return (float)(percentiles[segment] + rise * (1.0 / width));
}

// Fills a segment of the table, except its first entry. The segment's width is a compile-time
// constant. If that is a power of two, dividing by it is exact within the bounds below, so float
// arithmetic gives the same result as double.
CMX_INLINE void fill_segment(const float percentiles[kCmxPercentiles], int segment, float *table) {
  const int first = kCmxPercentileCodes[segment], width = kCmxPercentileCodes[segment + 1] - first;
  const float start = percentiles[segment], gap = percentiles[segment + 1] - start;
  const bool float_is_exact = width % 2 == 0 && gap > 0x1p-100F && gap < 0x1p100F;
  const float step = gap / (float)width;
  const float_lanes steps = {1, 2, 3, 4};
  if (float_is_exact) {
    _Pragma("GCC unroll 32") for (int i = 0; i < width; i += kLanes) {
      const float_lanes values = start + step * (steps + (float)i);
      memcpy(table + first + 1 + i, &values, sizeof values);
    }
    return;
  }
  const float unaliased[] = {percentiles[0], percentiles[1], percentiles[2], percentiles[3]};
  // The count is rounded up so that the compiler can vectorise the loop. The table has room for
  // that.
  for (int i = 1; i <= (width + kLanes - 1) / kLanes * kLanes; i++)
    table[first + i] = decode(unaliased, segment, first + i);
}

static void fill_table(const float percentiles[kCmxPercentiles], float table[kTableSize]) {
  table[0] = decode(percentiles, 0, 0);
  fill_segment(percentiles, 0, table);
  fill_segment(percentiles, 1, table);
  fill_segment(percentiles, 2, table);
}

// Decodes several adjacent columns together, so that each row's values are stored at once.
CMX_INLINE void expand_group(const cmx_compressed_header *header, const uint16_t *percentile_codes,
                             const uint8_t *codes, int count, float *to) {
  const int64_t rows = header->rows, cols = header->cols;
  float percentiles[kCmxPercentiles], tables[kLanes][kTableSize];
  for (int c = 0; c < count; c++) {
    cmx_decode_percentiles(header, percentile_codes + kCmxPercentiles * c, percentiles);
    if (rows >= kRowsForTable) fill_table(percentiles, tables[c]);
    for (int64_t r = 0; r < rows && rows < kRowsForTable; r++) {
      const int code = codes[c * rows + r];
      tables[c][code] = decode(
          percentiles, (code > kCmxPercentileCodes[1]) + (code > kCmxPercentileCodes[2]), code);
    }
  }
  for (int64_t r = 0; r < rows; r++) {
    CMX_UNROLL for (int c = 0; c < count; c++) to[r * cols + c] = tables[c][codes[c * rows + r]];
  }
}

static void expand_columns(const cmx_compressed_header *header, const char *data, float *to) {
  const int64_t rows = header->rows, cols = header->cols;
  const uint16_t *percentile_codes = (const uint16_t *)data;
  const uint8_t *codes = (const uint8_t *)(percentile_codes + kCmxPercentiles * cols);
  int64_t c = 0;
  for (; c + kLanes <= cols; c += kLanes) {
    expand_group(header, percentile_codes + kCmxPercentiles * c, codes + c * rows, kLanes, to + c);
  }
  for (; c < cols; c++)
    expand_group(header, percentile_codes + kCmxPercentiles * c, codes + c * rows, 1, to + c);
}

CMX_INLINE void expand_uniform(const cmx_compressed_header *header, const void *data,
                               bool two_bytes, float *to) {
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
    expand_uniform(&header, object->scratch.data, true, to);
  } else {
    expand_uniform(&header, object->scratch.data, false, to);
  }
  return cmx_stored_shape(object, header.rows, header.cols, kCuFloat);
}
