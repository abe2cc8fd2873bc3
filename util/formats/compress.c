// Compresses a matrix into Kaldi's formats CM, CM2 and CM3. A column's quartiles are needed only as
// 16-bit codes, so they are found one bit at a time by counting. Unlike sorting, that has no
// branches to mispredict.
#include "base/allocate.h"
#include "util/formats/compressed.h"

enum { kMinRowsForPerColumn = 9, kCodesAtOnce = 8 };
typedef int16_t code_lanes __attribute__((vector_size(16)));
typedef int32_t int_lanes __attribute__((vector_size(16)));

static float_lanes splat(float x) { return (float_lanes){x, x, x, x}; }

static float_lanes choose(int_lanes mask, float_lanes yes, float_lanes no) {
  return (float_lanes)((mask & (int_lanes)yes) | (~mask & (int_lanes)no));
}

// Lanes past the end of the data repeat its last element.
CMX_INLINE float_lanes load(const float *from, int64_t step, int64_t left) {
  if (left >= kLanes) return (float_lanes){from[0], from[step], from[2 * step], from[3 * step]};
  const float last = from[(left - 1) * step];
  return (float_lanes){from[0], left > 1 ? from[step] : last, last, last};
}

static float_lanes at_least(float_lanes x, float_lanes low) { return choose(x > low, x, low); }
static float_lanes at_most(float_lanes x, float_lanes high) { return choose(x < high, x, high); }

// Rounds numbers that are not negative, upwards if the fraction is above `threshold`.
static int_lanes round_above(float_lanes x, float threshold) {
  const int_lanes whole = __builtin_convertvector(x, int_lanes);
  return whole - (x - __builtin_convertvector(whole, float_lanes) > threshold);
}

// Kaldi adds 0.499 in double and truncates. The float 0.501 is just below the true 0.501.
CMX_INLINE int_lanes quantise(const cmx_compressed_header *header, float_lanes x, float top) {
  const float_lanes fraction =
      at_most(at_least((x - header->low) / header->span, splat(0)), splat(1));
  return round_above(fraction * top, 0.501F);
}

static float first_zero(const cmx_view *v) {
  for (int64_t i = 0;; i++) {
    const float x = (float)cmx_view_get(v, i / v->cols, i % v->cols);
    if (x == 0) return x;
  }
}

static CuStatus choose_range(const cmx_view *v, CuFileFlags method, cmx_compressed_header *header) {
  float_lanes lows = splat(INFINITY), highs = -lows;
  int_lanes ordered = {-1, -1, -1, -1};
  for (int64_t r = 0; r < v->rows; r++) {
    const float *row = (const float *)cmx_view_at(v, r, 0);
    for (int64_t c = 0; c < v->cols; c += kLanes) {
      const float_lanes x = load(row + c, 1, v->cols - c);
      lows = at_most(x, lows);
      highs = at_least(x, highs);
      ordered &= x <= INFINITY;
    }
  }
  float low = INFINITY, high = -INFINITY;
  for (int i = 0; i < kLanes; i++) {
    if (!ordered[i]) return cmx_fail(kCuErrorArgument, "a NaN cannot be compressed");
    low = fminf(low, lows[i]);
    high = fmaxf(high, highs[i]);
  }
  if (low == 0) low = first_zero(v);  // for its sign
  if (low == high) high = (float)(low + (1 + fabs((double)low)));
  header->low = method == kCuCompressInt16 ? INT16_MIN : method >= kCuCompressUint8 ? 0 : low;
  header->span = method == kCuCompressInt16   ? UINT16_MAX
                 : method == kCuCompressUint8 ? UINT8_MAX
                 : method == kCuCompressUnit  ? 1
                                              : high - low;
  if (isfinite(header->span)) return kCuOk;
  return cmx_fail(kCuErrorArgument, "values from %g to %g cannot be compressed", low, high);
}

// This may write up to three codes past the end of the data, so every buffer has room to spare.
CMX_INLINE void store(char *to, int_lanes codes, int size) {
  typedef uint16_t shorts __attribute__((vector_size(2 * kLanes)));
  typedef uint8_t bytes __attribute__((vector_size(kLanes)));
  const shorts two_each = __builtin_convertvector(codes, shorts);
  const bytes one_each = __builtin_convertvector(codes, bytes);
  memcpy(to, size == 2 ? (const void *)&two_each : &one_each, (size_t)size * kLanes);
}

CMX_INLINE void compress_uniform(const cmx_view *v, cmx_compressed_header header, int size,
                                 char *to) {
  for (int64_t r = 0; r < v->rows; r++, to += v->cols * size) {
    const float *row = (const float *)cmx_view_at(v, r, 0);
    for (int64_t c = 0; c < v->cols; c += kLanes) {
      const float_lanes x = load(row + c, 1, v->cols - c);
      store(to + c * size, quantise(&header, x, size == 2 ? UINT16_MAX : UINT8_MAX), size);
    }
  }
}

static int64_t add_lanes(code_lanes counts) {
  int total = 0;
  for (int i = 0; i < kCodesAtOnce; i++) total += counts[i];
  return total;
}

// Finds the codes that have the given ranks in sorted order. The codes are offset to be signed, and
// the array is padded with the largest code.
static void select_ranks(const int16_t *codes, int64_t count, const int64_t ranks[2],
                         int found[2]) {
  const int64_t longest_run = INT16_MAX * (int64_t)kCodesAtOnce;  // before a lane's count overflows
  found[0] = found[1] = INT16_MIN;
  for (int bit = 1 << 15; bit > 0; bit /= 2) {
    const int16_t lower = (int16_t)(found[0] + bit), upper = (int16_t)(found[1] + bit);
    int64_t below[2] = {0, 0};
    for (int64_t start = 0; start < count; start += longest_run) {
      code_lanes under_lower = {0}, under_upper = {0}, x;
      for (int64_t i = start; i < cmx_min(count, start + longest_run); i += kCodesAtOnce) {
        memcpy(&x, codes + i, sizeof x);
        under_lower -= x < lower;
        under_upper -= x < upper;
      }
      below[0] += add_lanes(under_lower);
      below[1] += add_lanes(under_upper);
    }
    for (int i = 0; i < 2; i++) found[i] += below[i] <= ranks[i] ? bit : 0;
  }
}

// `column` and `codes` are workspace, each with room for kCodesAtOnce extra elements.
static void choose_percentiles(const float *from, int64_t step, cmx_compressed_header header,
                               float *column, int16_t *codes,
                               uint16_t percentiles[kCmxPercentiles]) {
  const int64_t rows = header.rows;
  float_lanes lows = splat(INFINITY), highs = -lows;
  for (int64_t r = 0; r < rows; r += kLanes) {
    const float_lanes x = load(from + r * step, step, rows - r);
    memcpy(column + r, &x, sizeof x);
    store((char *)(codes + r), quantise(&header, x, UINT16_MAX) + INT16_MIN, 2);
    lows = at_most(x, lows);
    highs = at_least(x, highs);
  }
  for (int i = 0; i < kCodesAtOnce; i++) codes[rows + i] = INT16_MAX;

  // With fewer than five rows, the percentiles are the sorted values themselves, as many as there
  // are.
  int middle[2];
  select_ranks(codes, rows, rows < 5 ? (int64_t[]){1, 2} : (int64_t[]){rows / 4, rows / 4 * 3},
               middle);
  const float_lanes ends = {fminf(fminf(lows[0], lows[1]), fminf(lows[2], lows[3])),
                            fmaxf(fmaxf(highs[0], highs[1]), fmaxf(highs[2], highs[3]))};
  const int_lanes end_codes = quantise(&header, ends, UINT16_MAX);
  const int picks[] = {end_codes[0], middle[0] - INT16_MIN, middle[1] - INT16_MIN, end_codes[1]};
  for (int i = 0; i < kCmxPercentiles; i++) {
    percentiles[i] = (uint16_t)cmx_min(
        cmx_max(i < rows ? picks[i] : 0, i > 0 ? percentiles[i - 1] + 1 : 0), UINT16_MAX - 3 + i);
  }
}

static void encode_column(const float *column, int64_t rows,
                          const float percentiles[kCmxPercentiles], char *to) {
  const float_lanes at[] = {splat(percentiles[0]), splat(percentiles[1]), splat(percentiles[2]),
                            splat(percentiles[3])};
  for (int64_t r = 0; r < rows; r += kLanes) {
    const float_lanes x = load(column + r, 1, kLanes);
    const int_lanes first = x < at[1], last = ~(x < at[2]), middle = ~(first | last);
    const float_lanes start = choose(first, at[0], choose(last, at[2], at[1]));
    const float_lanes end = choose(first, at[1], choose(last, at[3], at[2]));
    const int_lanes base = (middle & kCmxPercentileCodes[1]) | (last & kCmxPercentileCodes[2]);
    const int_lanes top = (first & kCmxPercentileCodes[1]) | (middle & kCmxPercentileCodes[2]) |
                          (last & kCmxPercentileCodes[3]);
    const float_lanes width = __builtin_convertvector(top - base, float_lanes);
    const float_lanes steps = (x - start) / (end - start) * width;
    // Two percentiles can be equal. On x86, Kaldi's conversion then gives INT_MIN, so that it
    // stores `base`.
    const float_lanes usable = choose((steps > 0) & (steps < 0x1p31F), steps, splat(0));
    store(to + r, base + round_above(at_most(usable, width), 0x1.fffffep-2F), 1);
  }
}

static CuStatus compress_columns(const cmx_view *v, cmx_compressed_header header, char *to) {
  const size_t padded = (size_t)v->rows + kCodesAtOnce;
  float *column = cmx_malloc(padded * (sizeof(float) + sizeof(int16_t)));
  if (column == NULL) return cmx_no_memory();
  uint16_t codes[kCmxPercentiles];
  float percentiles[kCmxPercentiles];
  for (int64_t c = 0; c < v->cols; c++) {
    choose_percentiles((const float *)v->data + c, v->row_step, header, column,
                       (int16_t *)(column + padded), codes);
    memcpy(to + c * sizeof codes, codes, sizeof codes);
    cmx_decode_percentiles(&header, codes, percentiles);
    encode_column(column, v->rows, percentiles, to + v->cols * sizeof codes + c * v->rows);
  }
  free(column);
  return kCuOk;
}

CuStatus cmx_compress(const cmx_view *floats, CuFileFlags method, cmx_bytes *bytes) {
  cmx_compressed_header header = {0};
  if (cmx_view_is_empty(floats)) {
    CMX_TRY(cmx_bytes_append(bytes, "CM ", 3));
    return cmx_bytes_append(bytes, &header, sizeof header);
  }
  if (method == kCuCompressAuto) {
    method = floats->rows >= kMinRowsForPerColumn ? kCuCompressSpeech : kCuCompressTwoByte;
  }
  header.rows = (int32_t)floats->rows;
  header.cols = (int32_t)floats->cols;
  CMX_TRY(choose_range(floats, method, &header));
  const bool by_column = method == kCuCompressSpeech;
  const bool two_bytes = method == kCuCompressTwoByte || method == kCuCompressInt16;
  const char *token = by_column ? "CM " : two_bytes ? "CM2 " : "CM3 ";
  const size_t size = (size_t)(floats->cols * cmx_compressed_column_size(token, floats->rows));
  CMX_TRY(cmx_bytes_append(bytes, token, strlen(token)));
  CMX_TRY(cmx_bytes_append(bytes, &header, sizeof header));
  CMX_TRY(cmx_bytes_reserve(bytes, size + sizeof(int_lanes)));
  char *to = bytes->data + bytes->size;
  bytes->size += size;
  if (by_column) return compress_columns(floats, header, to);
  if (two_bytes) compress_uniform(floats, header, 2, to);
  if (!two_bytes) compress_uniform(floats, header, 1, to);
  return kCuOk;
}
