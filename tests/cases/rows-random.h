// The case table's random fills, checked against a plain Philox4x32-10. Each call reseeds the
// thread's generator.
#pragma once

#include "tests/cases/rows.h"

enum { kSeed = 20110 };
#define SEEDED(call) (CuRand_SeedThread(kSeed), call)

static inline void philox(uint32_t words[4], uint64_t counter) {
  uint32_t key[2] = {kSeed, 0};
  words[0] = (uint32_t)counter, words[1] = (uint32_t)(counter >> 32), words[2] = words[3] = 0;
  for (int round = 0; round < 10; round++, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
    const uint64_t low = words[0] * UINT64_C(0xD2511F53), high = words[2] * UINT64_C(0xCD9E8D57);
    words[0] = (uint32_t)(high >> 32) ^ words[1] ^ key[0], words[1] = (uint32_t)high;
    words[2] = (uint32_t)(low >> 32) ^ words[3] ^ key[1], words[3] = (uint32_t)low;
  }
}

static inline long double uniform_at(int64_t i, CuDtype t) {
  uint32_t w[4];
  philox(w, (uint64_t)i / (t == kCuDouble ? 2 : 4));
  if (t != kCuDouble) return (float)w[i % 4] * 0x1p-32F + 0x1p-33F;
  return (((uint64_t)w[i % 2 * 2] << 21 | w[i % 2 * 2 + 1] >> 11) + 1) * 0x1p-53L;
}

#define PLACE (ROW * M(0).cols + COL)
#define UNIFORM(i) uniform_at(i, c->p.type->in)

REFERENCE(normal) {
  const long double radius = TERM(sqrtl(-2 * logl(UNIFORM(PLACE & ~1)))),
                    angle = 2 * M_PIl * UNIFORM(PLACE | 1);
  return radius * (PLACE % 2 == 0 ? sinl(angle) : cosl(angle));
}

// Where the draw falls within rounding of a boundary, the neighbour on either side will do.
REFERENCE(category) {
  const long double total = SUM(i, 0, V(0).dim, EL(0, i) < 0 ? NAN : EL(0, i));
  if (!(total > 0 && total < INFINITY)) return -1;
  const long double target = uniform_at(0, kCuDouble) * total, slack = 1e-6L * total;
  if (c->whole < 0 || c->whole >= V(0).dim) return 0;
  const long double before = SUM(i, 0, c->whole, EL(0, i));
  return before - slack <= target && target <= before + EL(0, c->whole) + slack ? c->whole : -1;
}

// clang-format off
#define RANDOM_ROWS(X)                                                                             \
  X(SetRandUniform, ">N #random", NULL, 0, 1, UNIFORM(PLACE),                                      \
    SEEDED(CuVector_SetRandUniform(V(0))))                                                         \
  X(MatrixSetRandUniform, ">RxC #random", NULL, 0, 1, UNIFORM(PLACE),                              \
    SEEDED(CuMatrix_SetRandUniform(M(0))))                                                         \
  X(SetRandn, ">N #random", NULL, 4, 1, normal(x, c), SEEDED(CuVector_SetRandn(V(0))))             \
  X(MatrixSetRandn, ">RxC #random", NULL, 4, 1, normal(x, c), SEEDED(CuMatrix_SetRandn(M(0))))     \
  X(AddGaussNoise, "+RxC #random", NULL, 4, 3, TERM(OLD) + ALPHA * normal(x, c),                   \
    SEEDED(CuRand_AddGaussNoise(M(0), ALPHA)))                                                     \
  X(BinarizeProbs, ">RxC &RxC:positive #random", NULL, 0, 2,                                       \
    isnan(IN(1)) ? NAN : IN(1) >= UNIFORM(PLACE), SEEDED(CuRand_BinarizeProbs(M(0), M(1))))        \
  X(RandCategorical, "N:positive =count #random #finite-only #no-16bit", NULL, 0, 1,               \
    category(x, c),                                                                                \
    SEEDED(UNLESS_EMPTY(0, CuVector_RandCategorical(V(0), &c->whole))))
// clang-format on
