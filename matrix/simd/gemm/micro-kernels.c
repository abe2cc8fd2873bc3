// The micro-kernels: one loop, compiled for each arithmetic and each MR x NR.

// Without this, gcc copies the accumulators between registers around each dot-product instruction.
#ifndef __clang__
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "matrix/simd/gemm/micro-kernels.h"
#include "matrix/simd/dot.h"

// The ways to multiply. From kWidenedBytes on, the accumulators are integers, and over one K block
// they stay small enough to be exact in float.
// clang-format off
#define ARITHMETICS(X)                                              \
  X(kReals) X(kWidenedHalves) X(kWidenedBFloat16s) X(kBFloat16Dots) \
  X(kWidenedBytes) X(kBytePairs) X(kByteDots)
// clang-format on
#define ENUMERATOR(how) how,
typedef enum { ARITHMETICS(ENUMERATOR) } arithmetic;

enum { kLineVectors = kCmxCacheLine / sizeof(vec) };

// The accumulators take three quarters of the registers. With only 16 registers they take fewer if
// the arithmetic needs one for a constant.
#define NEEDS_CONSTANT(how) \
  ((how) == kWidenedBFloat16s || (how) == kWidenedBytes || (how) == kBytePairs)
#define MAX_ACCUMULATOR_LINES(how) \
  ((kVectorRegisters == 16 && NEEDS_CONSTANT(how) ? 10 : 3 * kVectorRegisters / 4) / kLineVectors)

// With more instructions for each line of B, too few loads are in flight to keep memory busy, so
// these prefetch every line. For the others that would only add traffic between the caches.
#define PREFETCHES_ALL(how) ((how) != kReals && (how) != kBFloat16Dots)

// A line of B that must be widened takes two steps, each with its own word of A.
CMX_INLINE int steps_per_line(arithmetic how) {
  return how == kWidenedHalves || how == kWidenedBFloat16s || how == kWidenedBytes ? 2 : 1;
}

CMX_INLINE vec load_words(arithmetic how, const char *line, int64_t vector, int64_t step) {
#if CMX_REAL_BITS == 32
  if (how == kWidenedHalves) {
    half_width_vec halves;
    memcpy(&halves, line + step * kCmxCacheLine / 2 + vector * (int64_t)sizeof halves,
           sizeof halves);
    return widen_halves(halves);
  }
  const vec_bits words = (vec_bits)vec_load((const real *)line + vector * kLanes, kLanes, 0);
  if (how == kWidenedBFloat16s) return (vec)(step == 0 ? words << 16 : words & 0xffff0000);
  if (how == kWidenedBytes) return (vec)(step == 0 ? (vec_u16)words & 0xff : (vec_u16)words >> 8);
  return (vec)(how == kByteDots && kByteDotsAreSigned ? words ^ kOffsetBits : words);
#else
  (void)how, (void)step;
  return vec_load((const real *)line + vector * kLanes, kLanes, 0);
#endif
}

CMX_INLINE vec add_products(arithmetic how, vec sums, vec a, vec b) {
#if CMX_REAL_BITS == 32
  if (how == kWidenedBytes) return add_int16_dots(sums, a, b);
#endif
#ifdef HAS_BYTE_PAIRS
  if (how == kBytePairs) return add_byte_dots_by_pairs(sums, a, b);
#endif
#ifdef HAS_BYTE_DOTS
  if (how == kByteDots) return add_byte_dots(sums, a, b);
#endif
#ifdef HAS_BFLOAT16_DOTS
  if (how == kBFloat16Dots) return add_bfloat16_dots(sums, a, b);
#endif
  (void)how;
  return vec_multiply_add(a, b, sums);
}

// Integer accumulators start with the correction for B's zero point.
CMX_INLINE vec initial_sums(arithmetic how, const real *a) {
  const bool has_offset = how >= kWidenedBytes && !(how == kByteDots && kByteDotsAreSigned);
  return has_offset ? (vec)((vec_bits)vec_splat(a[kRowSum]) * (real_bits)-kCmxInt8Offset)
                    : vec_splat(0);
}

// The scales of A and B are multiplied together first, because one may be huge and the other tiny.
CMX_INLINE void update_row(arithmetic how, const tile *t, int64_t r, const vec *sums, int vectors,
                           bool adds) {
  const vec alpha = vec_splat(t->alpha);
  UNROLLED for (int64_t v = 0; v < vectors; v++) {
    real *to = t->c + r * t->c_step + v * kLanes;
    vec sum = sums[v];
    if (how >= kWidenedBytes) {
      sum = __builtin_convertvector((vec_int)sum, vec) *
            (t->a[r * kPackedStride + kRowScale] * vec_load(t->b.scales + v * kLanes, kLanes, 0));
    }
    if (how == kWidenedHalves) sum *= vec_load(t->b.scales + v * kLanes, kLanes, 0);
    vec_store(to, kLanes,
              adds ? vec_multiply_add(alpha, sum, t->beta * vec_load(to, kLanes, 0)) : alpha * sum);
  }
}

// Small half weights are stored scaled up, so their sums can overflow when the true sums do not.
// This recomputes a tile whose sums are not all finite, and scales each weight first.
__attribute__((noinline)) static void recompute_nonfinite(const tile *t) {
  for (int64_t v = 0; v < (int64_t)t->panels * kLineVectors; v++) {
    const char *b = t->b.data + v / kLineVectors * t->b.panel_step;
    const vec scales = vec_load(t->b.scales + v * kLanes, kLanes, 0);
    vec sums[kMaxMr] = {0};
    for (int64_t k = 0; k < 2 * t->b.lines; k++) {
      const vec weights =
          scales * load_words(kWidenedHalves, b + k / 2 * t->b.line_step, v % kLineVectors, k % 2);
      UNROLLED for (int64_t r = 0; r < kMaxMr; r++) sums[r] = vec_multiply_add(
          vec_splat(t->a[cmx_min(r, t->rows - 1) * kPackedStride + k]), weights, sums[r]);
    }
    tile column = *t;
    column.c += v * kLanes;
    for (int r = 0; r < t->rows; r++) update_row(kReals, &column, r, &sums[r], 1, t->beta != 0);
  }
}

// A short tile is bound by memory, and uses a line soon after it arrives.
CMX_INLINE void prefetch_b(arithmetic how, uintptr_t address, int rows) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the operand
  PREFETCHES_ALL(how) && rows < kMaxMr ? __builtin_prefetch((const void *)address)
                                       : prefetch_outer(address);
}

CMX_INLINE void multiply_shaped(arithmetic how, const tile *given, int rows, int panels) {
  const int vectors = panels * kLineVectors, prefetches = PREFETCHES_ALL(how) ? panels : 1;
  vec sums[kMaxMr][kMaxNrPanels * kLineVectors];
  UNROLLED for (int64_t r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] =
        initial_sums(how, given->a + r * kPackedStride);
    UNROLLED for (int64_t p = 0; p < panels; p++)
        __builtin_prefetch(given->c + r * given->c_step + p * kPanelCols, 1);
  }
  const real *a = given->a;
  const char *b[kMaxNrPanels];
  UNROLLED for (int p = 0; p < panels; p++) {
    b[p] = given->b.data + p * given->b.panel_step;
    __asm__("" : "+r"(b[p]));  // otherwise gcc recomputes it for each line
  }
  const int64_t line_step = given->b.line_step, end = given->b.lines * line_step;
  const uintptr_t prefetch_step = (uintptr_t)given->prefetch_step,
                  prefetch_gap = (uintptr_t)given->prefetch_gap;
  uintptr_t prefetch = given->prefetch;
  for (int64_t at = 0; at != end; at += line_step, prefetch += prefetch_step) {
    UNROLLED for (int p = 0; p < prefetches; p++)
        prefetch_b(how, prefetch + p * prefetch_gap, rows);
    UNROLLED for (int step = 0; step < steps_per_line(how); step++) {
      if (step > 0) __asm__ volatile("" ::: "memory");  // reload the line instead of spilling it
      // The shorter of MR and NR is the inner loop, because its operands stay in registers.
      UNROLLED for (int outer = 0; outer < (rows < vectors ? vectors : rows); outer++) {
        UNROLLED for (int inner = 0; inner < (rows < vectors ? rows : vectors); inner++) {
          const int r = rows < vectors ? inner : outer, v = rows < vectors ? outer : inner;
          const vec words = load_words(how, b[v / kLineVectors] + at, v % kLineVectors, step);
          sums[r][v] = add_products(how, sums[r][v], vec_splat(a[r * kPackedStride + step]), words);
        }
      }
    }
    a += steps_per_line(how);
  }
  if (how == kWidenedHalves) {
    vec zeros = {0};
    UNROLLED for (int r = 0; r < rows; r++) {
      vec total = sums[r][0];
      UNROLLED for (int v = 1; v < vectors; v++) total += sums[r][v];
      zeros += total * 0;  // NaN unless the total is finite
    }
    if (vec_lanes_set((vec_bits)(zeros != 0)) != 0) return recompute_nonfinite(given);
  }
  const tile t = *given;  // a copy, so that the compiler knows the stores do not alias it
  if (t.beta != 0) {
    UNROLLED for (int r = 0; r < rows; r++) update_row(how, &t, r, sums[r], vectors, true);
  } else {
    UNROLLED for (int r = 0; r < rows; r++) update_row(how, &t, r, sums[r], vectors, false);
  }
}

#define SHAPE(how, rows, panels)                                                                \
  case (rows)*kMaxNrPanels + (panels):                                                          \
    if ((rows) * (panels) <= MAX_ACCUMULATOR_LINES(how)) multiply_shaped(how, t, rows, panels); \
    break;
#define SHAPES(how, rows) \
  SHAPE(how, rows, 1) SHAPE(how, rows, 2) SHAPE(how, rows, 3) SHAPE(how, rows, 4)

// Each build compiles only the micro-kernels that its table below refers to.
#define MICRO_KERNEL(how)                                                                         \
  CMX_UNUSED static inline void multiply_##how(const tile *t) {                                   \
    switch (t->rows * kMaxNrPanels + t->panels) {                                                 \
      SHAPES(how, 1)                                                                              \
      SHAPES(how, 2) SHAPES(how, 3) SHAPES(how, 4) SHAPES(how, 5) SHAPES(how, 6) default : break; \
    }                                                                                             \
  }
ARITHMETICS(MICRO_KERNEL)

#define ROW(how, pack_a, pack_b, a_k, b_k, type, prepacked, extension) \
  {multiply_##how,                                                     \
   CMX_SIMD(pack_a),                                                   \
   CMX_SIMD(pack_b),                                                   \
   MAX_ACCUMULATOR_LINES(how),                                         \
   a_k,                                                                \
   b_k,                                                                \
   type,                                                               \
   prepacked,                                                          \
   PREFETCHES_ALL(how),                                                \
   extension},

// The first row that fits B is used, and the last fits any B. A product without prepacked weights
// must keep its operands' precision. So it cannot use kBytePairs, or kBFloat16Dots, which flushes
// subnormal numbers, and its 16-bit elements are converted to float as they are packed.
// clang-format off
static const micro_kernel kMicroKernels[] = {
  //  arithmetic         packs A          packs B            K/word  type of B   prepacked extension
#ifdef HAS_BYTE_DOTS
  ROW(kByteDots,         pack_bytes,      pack_byte_columns, 4, 4,  kCuInt8,     false, HAS_BYTE_DOTS)
#endif
#ifdef HAS_BYTE_PAIRS
  ROW(kBytePairs,        pack_byte_pairs, pack_byte_columns, 4, 4,  kCuInt8,     true,  0)
#endif
#ifdef HAS_BFLOAT16_DOTS
  ROW(kBFloat16Dots,     pack_bfloat16s,  pack_real_columns, 2, 2,  kCuBFloat16, true,  HAS_BFLOAT16_DOTS)
#endif
#if CMX_REAL_BITS == 32
  ROW(kWidenedBytes,     pack_wide_bytes, pack_byte_columns, 2, 4,  kCuInt8,     false, 0)
  ROW(kWidenedBFloat16s, pack_reals,      pack_real_columns, 1, 2,  kCuBFloat16, true,  0)
  ROW(kWidenedHalves,    pack_reals,      pack_real_columns, 1, 2,  kCuHalf,     true,  0)
#endif
  ROW(kReals,            pack_reals,      pack_real_columns, 1, 1,  kRealType,   false, 0)
};
// clang-format on

static const micro_kernel *find_micro_kernel(CuDtype t, bool is_prepacked) {
  const micro_kernel *k = kMicroKernels;
  for (; k < &kMicroKernels[CMX_COUNT(kMicroKernels) - 1]; k++) {
    if (k->b_type == t && (is_prepacked || !k->needs_prepacked_b) &&
        (k->extension == 0 || cmx_can_use_extension(k->extension)))
      break;
  }
  return k;
}

bool CMX_SIMD(uses_dot_products)(CuDtype t) { return find_micro_kernel(t, true)->extension != 0; }

const micro_kernel *CMX_SIMD(micro_kernel_for)(const cmx_view *b) {
  return find_micro_kernel(cmx_dtype_part(b->dtype), cmx_view_is_prepacked(b));
}
