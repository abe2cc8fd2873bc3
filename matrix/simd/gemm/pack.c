// Packs K blocks of A and B for the micro-kernels. Packing also converts, transposes and quantises.
#include "matrix/simd/gemm/hadamard.h"
#include "matrix/simd/gemm/micro-kernels.h"

static void copy_into(real *to, int64_t step, const cmx_view *from) {
  cmx_view rows = cmx_view_tight(to, from->rows, from->cols, kRealType, kCuHost);
  rows.row_step = step;
  CMX_SIMD(copy_block)(&rows, from);
}

void CMX_SIMD(pack_reals)(real *to, const cmx_view *a, CMX_UNUSED real *scratch) {
  copy_into(to, kPackedStride, a);
  if (a->cols % 2 == 0) return;
  // Pads K to even.
  for (int64_t row = 0; row < a->rows; row++) to[row * kPackedStride + a->cols] = 0;
}

void CMX_SIMD(pack_real_columns)(real *to, int64_t cols, const cmx_view *b,
                                 CMX_UNUSED real *scratch) {
  if (b->cols < cols) memset(to, 0, (size_t)(b->rows * cols) * sizeof(real));
  // Transposed B goes one panel at a time, which is as many streams as the prefetcher can follow.
  const int64_t width = cmx_view_is_transposed(b) ? kPanelCols : cols;
  for (int64_t col = 0; col < b->cols; col += width) {
    const cmx_view some =
        cmx_view_block(b, (cmx_block){0, b->rows, col, cmx_min(width, b->cols - col)});
    copy_into(to + col, cols, &some);
  }
}

#if CMX_REAL_BITS == 32

// ---- Rows of A in bfloat16 and int8 ----

// Up to kRowGroup rows. Short rows are quantised together, to overlap the latency of their scales.
enum { kRowGroup = 4 };

typedef struct {
  const real *values;
  int64_t count, length, step;
  int64_t following;  // how many rows after the first may be prefetched
  bool exact;         // the values are integers in int8's range, which need no scale
} real_rows;

typedef void pack_group(real *to, const real_rows *from);

CMX_INLINE void pack_each_row(pack_group *pack, real *to, const cmx_view *a, real *scratch) {
  enum { kScratchRows = 4 * kRowGroup };
  const bool native = span_is_native(span_of_row(a, 0, 0));
  for (int64_t row = 0; row < a->rows; row += kRowGroup) {
    if (!native && row % kScratchRows == 0) {
      const cmx_view some =
          cmx_view_block(a, (cmx_block){row, cmx_min(kScratchRows, a->rows - row), 0, a->cols});
      copy_into(scratch, a->cols, &some);
    }
    const real *values =
        native ? (const real *)a->data + row * a->row_step : scratch + row % kScratchRows * a->cols;
    pack(to + row * kPackedStride,
         &(real_rows){values, cmx_min(kRowGroup, a->rows - row), a->cols,
                      native ? a->row_step : a->cols, native ? a->rows - row - 1 : 0,
                      a->dtype == kCuInt8});
  }
}

static void bfloat16_rows(real *to, const real_rows *from) {
  for (int64_t row = 0; row < from->count; row++, to += kPackedStride) {
    const real *values = from->values + row * from->step;
    FOR_EACH_VECTOR(0, from->length, {
      const half_width_vec rounded = demote(vec_load(values + i, count, 0), kCuBFloat16);
      memcpy(to + i / 2, &rounded, sizeof rounded);
    });
  }
}

void CMX_SIMD(pack_bfloat16s)(real *to, const cmx_view *a, real *scratch) {
  pack_each_row(bfloat16_rows, to, a, scratch);
}

typedef enum {
  kBytes,
  kWideBytes,  // as int16: the even positions of each four, and then the odd ones
  kBytePairs,  // scaled so that no pair's products can saturate int16
} byte_form;

// For two values x and y and any weights from 0 to 255, the sum of their products is at most 255 *
// max(|x|, |y|, |x + y|). So with kBytePairs, x + y must also fit in a byte.
CMX_INLINE real largest_pair(const real *values, int64_t length, real absmax) {
  vec largest = vec_splat(absmax);
  for (int64_t i = 0; i < length; i += kLanes) {
    const vec x = vec_load(values + i, kLanes, 0);
    largest = max_abs(largest, vec_abs(x + vec_swap(x, 1)));
  }
  return largest_lane(largest);
}

#define EVEN_THEN_ODD(lane, unused) ((lane) / 4 * 4 + (lane) % 2 * 2 + (lane) % 4 / 2)

CMX_INLINE void store_bytes(byte_form form, real *to, int64_t i, vec_bits bytes) {
  if (form == kWideBytes) {
    const half_width_vec wide = __builtin_convertvector(
        (vec_bits)VEC_SHUFFLE((vec)bytes, (vec)bytes, EVEN_THEN_ODD, 0), half_width_vec);
    memcpy(to + i / 2, &wide, sizeof wide);
    return;
  }
#if VECTOR_BITS == 256  // gcc would convert one lane at a time
  const __m128i wide = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)bytes),
                                       _mm256_extracti128_si256((__m256i)bytes, 1));
  const __m128i demoted = _mm_packs_epi16(wide, wide);
#else
  typedef uint8_t vec_bytes __attribute__((vector_size(kLanes)));
  const vec_bytes demoted = __builtin_convertvector(bytes, vec_bytes);
#endif
  memcpy(to + i / 4, &demoted, kLanes);
}

#if VECTOR_BITS > 128
// Narrowing four vectors together takes half the instructions. The packs work within 128 bits, so
// the words must then be put back in order.
#define IN_ORDER(lane, unused) ((lane) % (LANES / 4) * 4 + (lane) / (LANES / 4))
CMX_INLINE vec narrow_to_bytes(const vec_bits v[4]) {
  const vec words = (vec)X86_INTEGER(packs_epi16, X86_INTEGER(packs_epi32, v[0], v[1]),
                                     X86_INTEGER(packs_epi32, v[2], v[3]));
  return VEC_SHUFFLE(words, words, IN_ORDER, 0);
}
#endif

CMX_INLINE void round_row(byte_form form, real *to, const real *values, int64_t length,
                          real factor) {
  vec_bits sum = {0};
  int64_t done = 0;
#if VECTOR_BITS > 128
  for (; form != kWideBytes && done + 4 * kLanes <= length; done += 4 * kLanes) {
    vec_bits v[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) v[i] =
        round_product(vec_load(values + done + i * kLanes, kLanes, 0), vec_splat(factor));
    sum += (v[0] + v[1]) + (v[2] + v[3]);
    vec_store(to + done / 4, kLanes, narrow_to_bytes(v));
  }
#endif
  FOR_EACH_VECTOR(done, length, {
    const vec_bits bytes = round_product(vec_load(values + i, count, 0), vec_splat(factor));
    sum += bytes;
    store_bytes(form, to, i, bytes);
  });
  UNROLLED for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    sum += (vec_bits)vec_swap((vec)sum, distance);
  }
  memcpy(&to[kRowSum], &sum, sizeof(real));
}

// Rotates a row into `rotated` and sets its scale. Returns the factor that then quantises it.
CMX_INLINE real rotate_row(byte_form form, real *rotated, real *scale, const real_rows *from,
                           int64_t row) {
  const real largest_byte = 126.999F;  // no rounding mode takes this past 127
  const real *values = from->values + row * from->step;
  real absmax =
      CMX_SIMD(rotate)(rotated, values, from->length, 1, row < from->following ? from->step : 0);
  const real gain = gain_for(absmax);
  if (gain != 1) absmax = CMX_SIMD(rotate)(rotated, values, from->length, gain, 0);
  if (form == kBytePairs) absmax = largest_pair(rotated, rotated_length(from->length), absmax);
  *scale = absmax == 0         ? 1
           : absmax <= FLT_MAX ? cmx_int8_scale(absmax / (largest_byte * gain))
                               : NAN;
  return 1 / (*scale * gain);
}

CMX_INLINE void byte_rows(byte_form form, real *to, const real_rows *from) {
  if (from->exact) {
    for (int64_t row = 0; row < from->count; row++, to += kPackedStride) {
      to[kRowScale] = 1;
      round_row(form, to, from->values + row * from->step, from->length, 1);
    }
    return;
  }
  const int64_t length = rotated_length(from->length);
  _Alignas(vec) real rotated[kMaxKc];
  real factors[kRowGroup];
  for (int64_t row = 0; row < from->count;) {
    int64_t count = 0;
    for (; row + count < from->count && (count + 1) * length <= kMaxKc; count++) {
      factors[count] =
          rotate_row(form, rotated + count * length, to + (row + count) * kPackedStride + kRowScale,
                     from, row + count);
    }
    for (int64_t i = 0; i < count; i++, row++)
      round_row(form, to + row * kPackedStride, rotated + i * length, length, factors[i]);
  }
}

#define BYTE_PACKER(name, form)                                                           \
  static void name##_rows(real *to, const real_rows *from) { byte_rows(form, to, from); } \
  void CMX_SIMD(name)(real * to, const cmx_view *a, real *scratch) {                      \
    pack_each_row(name##_rows, to, a, scratch);                                           \
  }
BYTE_PACKER(pack_bytes, kBytes)
BYTE_PACKER(pack_wide_bytes, kWideBytes)
BYTE_PACKER(pack_byte_pairs, kBytePairs)

// ---- Columns of B in int8 ----

// A column that is contiguous along K and aligned already consists of the right words.
static bool is_in_words(const cmx_view *b) {
  return b->row_step == 1 && ((int64_t)(uintptr_t)b->data | b->col_step | b->rows) % 4 == 0;
}

static void gather_words(real *to, int64_t cols, const cmx_view *b, real *scratch) {
  if (is_in_words(b)) {
    cmx_view words = cmx_view_tight(b->data, b->cols, b->rows / 4, kCuFloat, kCuHost);
    words.row_step = b->col_step / 4;
    words = cmx_view_transposed(words);
    CMX_SIMD(pack_real_columns)(to, cols, &words, NULL);
    return;
  }
  CMX_SIMD(pack_real_columns)(scratch, cols, b, NULL);
  for (int64_t k = 0; k < b->rows; k += 4) {
    for (int64_t col = 0; col < cols; col += kLanes) {
      vec_bits words = {0};
      UNROLLED for (int i = 0; i < 4; i++) {
        if (k + i == b->rows) break;
        const vec x = vec_load(scratch + (k + i) * cols + col, kLanes, 0);
        words |= ((vec_bits) __builtin_convertvector(x, vec_int) & 0xff) << 8 * i;
      }
      vec_store(to + k / 4 * cols + col, kLanes, (vec)words);
    }
  }
}

void CMX_SIMD(pack_byte_columns)(real *to, int64_t cols, const cmx_view *b, real *scratch) {
  enum { kPiece = 64 };  // K positions that fit in the L1 cache as reals
  for (int64_t k = 0; k < b->rows; k += kPiece) {
    const cmx_view piece =
        cmx_view_block(b, (cmx_block){k, cmx_min(kPiece, b->rows - k), 0, b->cols});
    real *words = to + k / 4 * cols;
    gather_words(words, cols, &piece, scratch);
    for (int64_t i = 0; i < cmx_ceil_div(piece.rows, 4) * cols; i += kLanes)
      vec_store(words + i, kLanes, (vec)((vec_bits)vec_load(words + i, kLanes, 0) ^ kOffsetBits));
  }
}

#endif
