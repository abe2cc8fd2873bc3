// The innermost step of the built-in product: a tile of sums held in registers.
//
// Packed operands are `real`s. For int8 each 32 bits of them instead hold two terms as int16, which
// one instruction multiplies and adds.
#pragma once

#include "matrix/simd/simd.h"

enum {
  kTileRows = 6,
  kTileVectors = VECTOR_BITS == 512 ? 4 : 2,  // AVX-512 has twice the registers
  kTileCols = kTileVectors * kLanes,
  kBlockDepth = 1024 / sizeof(real),   // few enough pairs of int8 that their sum is exact in float
  kPackedStep = kBlockDepth + kLanes,  // not a power of two, which would crowd the cache's sets
};

typedef enum { kRealsToReal, kPairsToReal, kPairsToInt32 } arithmetic;

// The part of c that a tile updates: c = alpha * sums + beta * c.
typedef struct {
  real *data;
  int64_t step, rows, cols;
  double alpha, beta;
} tile_target;

#if CMX_REAL_BITS == 32
typedef int32_t vec_int __attribute__((vector_size(sizeof(vec))));

CMX_INLINE vec pair_up(vec first, vec second) {
  return (vec)(((vec_bits) __builtin_convertvector(first, vec_int) & 0xffff) |
               (vec_bits) __builtin_convertvector(second, vec_int) << 16);
}

CMX_INLINE vec add_pair_products(vec sums, vec a, vec b) {
#if VECTOR_BITS == 512
  const vec_int products = (vec_int)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif VECTOR_BITS == 256
  const vec_int products = (vec_int)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
  const vec_int products = (vec_int)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
  const vec_int low_a = (vec_int)((vec_bits)a << 16) >> 16,
                low_b = (vec_int)((vec_bits)b << 16) >> 16;
  const vec_int products = low_a * low_b + ((vec_int)a >> 16) * ((vec_int)b >> 16);
#endif
  return (vec)((vec_int)sums + products);
}

CMX_INLINE void update_from_pairs(real *to, int64_t count, vec sums, const tile_target *c,
                                  arithmetic how) {
  if (how == kPairsToReal) {
    vec_update(to, count, (real)c->alpha * __builtin_convertvector((vec_int)sums, vec),
               (real)c->beta);
    return;
  }
  vec_bits result = (uint32_t)(int32_t)c->alpha * (vec_bits)sums;  // unsigned, so that it wraps
  if (c->beta != 0) result += (uint32_t)(int32_t)c->beta * (vec_bits)vec_load(to, count, 0);
  vec_store(to, count, (vec)result);
}
#else
// int8 goes to the float kernels.
#define pair_up(first, second) ((first) + (second))
#define add_pair_products(sums, a, b) (sums)
#define update_from_pairs(...) __builtin_unreachable()
#endif

CMX_INLINE void multiply_tile_as(arithmetic how, const tile_target *c, const real *a, const real *b,
                                 int64_t depth) {
  vec sums[kTileRows][kTileVectors];
  UNROLLED for (int r = 0; r < kTileRows; r++) {
    UNROLLED for (int v = 0; v < kTileVectors; v++) sums[r][v] = vec_splat(0);
  }
  for (int64_t k = 0; k < depth; k++) {
    UNROLLED for (int64_t r = 0; r < kTileRows; r++) {
      UNROLLED for (int64_t v = 0; v < kTileVectors; v++) {
        const vec x = vec_splat(a[r * kPackedStep + k]),
                  y = vec_load(b + k * kTileCols + v * kLanes, kLanes, 0);
        sums[r][v] = how == kRealsToReal ? sums[r][v] + x * y : add_pair_products(sums[r][v], x, y);
      }
    }
  }
  UNROLLED for (int64_t r = 0; r < kTileRows; r++) {
    UNROLLED for (int64_t v = 0; v < kTileVectors; v++) {
      const int64_t count = cmx_min(kLanes, c->cols - v * kLanes);
      if (r >= c->rows || count <= 0) continue;
      real *to = c->data + r * c->step + v * kLanes;
      if (how == kRealsToReal) {
        vec_update(to, count, (real)c->alpha * sums[r][v], (real)c->beta);
      } else {
        update_from_pairs(to, count, sums[r][v], c, how);
      }
    }
  }
}

static void multiply_tile(arithmetic how, const tile_target *c, const real *a, const real *b,
                          int64_t depth) {
  if (CMX_REAL_BITS == 64 || how == kRealsToReal) {
    multiply_tile_as(kRealsToReal, c, a, b, depth);
  } else if (how == kPairsToReal) {
    multiply_tile_as(kPairsToReal, c, a, b, depth);
  } else {
    multiply_tile_as(kPairsToInt32, c, a, b, depth);
  }
}
