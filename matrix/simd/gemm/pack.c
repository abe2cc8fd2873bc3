// Packs slabs of the factors for the micro-kernels. That also converts, transposes and quantises.
#include "matrix/simd/dot.h"
#include "matrix/simd/gemm/method.h"

static void copy_into(real *to, int64_t step, const cmx_view *from) {
  cmx_view rows = cmx_view_tight(to, from->rows, from->cols, kRealType, kCuHost);
  rows.row_step = step;
  CMX_SIMD(copy_block)(&rows, from);
}

void CMX_SIMD(pack_reals)(real *to, const cmx_view *a, CMX_UNUSED real *spare) {
  copy_into(to, kPackedStep, a);
  if (a->cols % 2 == 0) return;
  for (int64_t row = 0; row < a->rows; row++) to[row * kPackedStep + a->cols] = 0;  // for pairs
}

void CMX_SIMD(pack_real_columns)(real *to, int64_t cols, const cmx_view *b,
                                 CMX_UNUSED real *spare) {
  if (b->cols < cols) memset(to, 0, (size_t)(b->rows * cols) * sizeof(real));
  // A panel's columns are as many streams as the prefetcher can follow.
  const int64_t width = cmx_view_is_transposed(b) ? kPanelCols : cols;
  for (int64_t col = 0; col < b->cols; col += width) {
    const cmx_view some =
        cmx_view_block(b, (cmx_block){0, b->rows, col, cmx_min(width, b->cols - col)});
    copy_into(to + col, cols, &some);
  }
}

#if CMX_REAL_BITS == 32

// ---- Rows of narrow terms ----

// `exact` says that the terms are int8 values.
typedef void pack_row(real *to, const real *terms, int64_t length, bool exact);

CMX_INLINE void pack_each_row(pack_row *pack, real *to, const cmx_view *a, real *spare) {
  enum { kSpareRows = 16 };
  const bool native = span_is_native(span_of_row(a, 0, 0));
  for (int64_t row = 0; row < a->rows; row++) {
    if (!native && row % kSpareRows == 0) {
      const cmx_view some =
          cmx_view_block(a, (cmx_block){row, cmx_min(kSpareRows, a->rows - row), 0, a->cols});
      copy_into(spare, a->cols, &some);
    }
    pack(to + row * kPackedStep,
         native ? (const real *)a->data + row * a->row_step : spare + row % kSpareRows * a->cols,
         a->cols, a->dtype == kCuInt8);
  }
}

static void bfloat16_row(real *to, const real *terms, int64_t length, CMX_UNUSED bool exact) {
  FOR_EACH_VECTOR(0, length, {
    const narrow_vec rounded = narrow(vec_load(terms + i, count, 0), kCuBFloat16);
    memcpy(to + i / 2, &rounded, sizeof rounded);
  });
}

void CMX_SIMD(pack_bfloat16s)(real *to, const cmx_view *a, real *spare) {
  pack_each_row(bfloat16_row, to, a, spare);
}

typedef enum {
  kBytes,
  kWideBytes,  // as int16: the even terms of each four, and then the odd ones
  kBytePairs,  // scaled so that no pair's products can saturate int16
} byte_form;

// Of two sizes, by their bits. So NaN wins, and the result is ready a cycle later.
CMX_INLINE vec larger_size(vec a, vec b) {
#if VECTOR_BITS > 128
  return (vec)X86_INTEGER(max_epi32, a, b);
#else
  return vec_select((vec_bits)((vec_int)a > (vec_int)b), a, b);
#endif
}

// A pair's products with weights from 0 to 255 add up to no more than 255 times the largest of its
// two terms and their sum. So for pairs the sums must fit in a byte too.
CMX_INLINE real scale_for(byte_form form, const real *terms, int64_t length) {
  const real largest_byte = 126.999F;               // which no rounding mode takes past 127
  const real room = form == kBytePairs ? 0.5F : 1;  // keeps the sums finite
  vec peak = {0};
  FOR_EACH_VECTOR(0, length, {
    const vec x = room * vec_load(terms + i, count, 0);
    const vec size =
        form == kBytePairs ? larger_size(vec_abs(x), vec_abs(x + vec_swap(x, 1))) : vec_abs(x);
    peak = larger_size(peak, size);
  });
  UNROLLED for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    peak = larger_size(peak, vec_swap(peak, distance));
  }
  if (peak[0] == 0) return 1;
  return peak[0] <= FLT_MAX ? cmx_int8_scale(peak[0] / (room * largest_byte)) : NAN;
}

#define EVEN_THEN_ODD(lane, unused) ((lane) / 4 * 4 + (lane) % 2 * 2 + (lane) % 4 / 2)

CMX_INLINE void store_bytes(byte_form form, real *to, int64_t i, vec_bits bytes) {
  if (form == kWideBytes) {
    const narrow_vec wide = __builtin_convertvector(
        (vec_bits)VEC_SHUFFLE((vec)bytes, (vec)bytes, EVEN_THEN_ODD, 0), narrow_vec);
    memcpy(to + i / 2, &wide, sizeof wide);
    return;
  }
#if VECTOR_BITS == 256  // gcc would take a lane at a time
  const __m128i wide = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)bytes),
                                       _mm256_extracti128_si256((__m256i)bytes, 1));
  const __m128i narrowed = _mm_packs_epi16(wide, wide);
#else
  typedef uint8_t vec_bytes __attribute__((vector_size(kLanes)));
  const vec_bytes narrowed = __builtin_convertvector(bytes, vec_bytes);
#endif
  memcpy(to + i / 4, &narrowed, kLanes);
}

CMX_INLINE void byte_row(byte_form form, real *to, const real *terms, int64_t length, bool exact) {
  const real scale = exact ? 1 : scale_for(form, terms, length);
  const real lift = scale < FLT_MIN ? 0x1p32F : 1;  // a subnormal has no reciprocal in float
  const vec per_unit = vec_splat(1 / (scale * lift));
  const vec rounder = vec_splat(0x1.8p23F);  // adding it leaves the nearest integer in the low bits
  vec_bits sum = {0};
  FOR_EACH_VECTOR(0, length, {
    const vec x = lift * vec_load(terms + i, count, 0);
    const vec_bits bytes = (vec_bits)vec_multiply_add(x, per_unit, rounder) - (vec_bits)rounder;
    sum += bytes;
    store_bytes(form, to, i, bytes);
  });
  UNROLLED for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    sum += (vec_bits)vec_swap((vec)sum, distance);
  }
  to[kRowScale] = scale;
  memcpy(&to[kRowSum], &sum, sizeof(real));
}

#define BYTE_PACKER(name, form)                                                     \
  static void name##_row(real *to, const real *terms, int64_t length, bool exact) { \
    byte_row(form, to, terms, length, exact);                                       \
  }                                                                                 \
  void CMX_SIMD(name)(real * to, const cmx_view *a, real *spare) {                  \
    pack_each_row(name##_row, to, a, spare);                                        \
  }
BYTE_PACKER(pack_bytes, kBytes)
BYTE_PACKER(pack_wide_bytes, kWideBytes)
BYTE_PACKER(pack_byte_pairs, kBytePairs)

// ---- Columns of bytes ----

// A column whose terms are contiguous and aligned is made of the right words already.
static bool is_in_words(const cmx_view *b) {
  return b->row_step == 1 && ((int64_t)(uintptr_t)b->data | b->col_step | b->rows) % 4 == 0;
}

static void gather_words(real *to, int64_t cols, const cmx_view *b, real *spare) {
  if (is_in_words(b)) {
    cmx_view words = cmx_view_tight(b->data, b->cols, b->rows / 4, kCuFloat, kCuHost);
    words.row_step = b->col_step / 4;
    words = cmx_view_transposed(words);
    CMX_SIMD(pack_real_columns)(to, cols, &words, NULL);
    return;
  }
  CMX_SIMD(pack_real_columns)(spare, cols, b, NULL);
  for (int64_t term = 0; term < b->rows; term += 4) {
    for (int64_t col = 0; col < cols; col += kLanes) {
      vec_bits words = {0};
      UNROLLED for (int i = 0; i < 4; i++) {
        if (term + i == b->rows) break;
        const vec x = vec_load(spare + (term + i) * cols + col, kLanes, 0);
        words |= ((vec_bits) __builtin_convertvector(x, vec_int) & 0xff) << 8 * i;
      }
      vec_store(to + term / 4 * cols + col, kLanes, (vec)words);
    }
  }
}

void CMX_SIMD(pack_byte_columns)(real *to, int64_t cols, const cmx_view *b, real *spare) {
  enum { kPiece = 64 };  // terms that stay in the first-level cache as reals
  for (int64_t term = 0; term < b->rows; term += kPiece) {
    const cmx_view piece =
        cmx_view_block(b, (cmx_block){term, cmx_min(kPiece, b->rows - term), 0, b->cols});
    real *words = to + term / 4 * cols;
    gather_words(words, cols, &piece, spare);
    for (int64_t i = 0; i < cmx_ceil_div(piece.rows, 4) * cols; i += kLanes)
      vec_store(words + i, kLanes, (vec)((vec_bits)vec_load(words + i, kLanes, 0) ^ kOffsetBits));
  }
}

#endif
