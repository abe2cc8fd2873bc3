// Random values from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with cuRAND's layout of
// key and counter. Each 64-bit lane works on one counter.
#include "matrix/blocks.h"
#include "matrix/simd/number.h"

enum {
  kPerGroup = 16 / sizeof(real),
  kCounters = VECTOR_BITS / 64,
  kBatch = kCounters * kPerGroup,  // the values made at once
  kElementCost = 16,
};

typedef uint64_t words __attribute__((vector_size(VECTOR_BITS / 8)));

// Returns the 64-bit products of the low 32 bits of each lane.
CMX_INLINE words multiply(words x, uint32_t factor) {
#if VECTOR_BITS == 512
  return (words)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi32((int)factor));
#elif VECTOR_BITS == 256
  return (words)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi32((int)factor));
#elif defined(X86)
  return (words)_mm_mul_epu32((__m128i)x, _mm_set1_epi32((int)factor));
#else
  return (x & UINT32_MAX) * factor;
#endif
}

// Only the low half of each word counts.
CMX_INLINE void draw_uniform(real *values, cmx_random_key key, uint64_t first_group) {
  words x[4] = {{0}};
  UNROLLED for (int i = 0; i < kCounters; i++) x[0][i] = first_group + (uint64_t)i;
  x[1] = x[0] >> 32, x[2] += key.fill, x[3] += key.fill >> 32;
  uint32_t k0 = (uint32_t)key.seed, k1 = (uint32_t)(key.seed >> 32);
  UNROLLED for (int round = 0; round < 10; round++, k0 += 0x9E3779B9U, k1 += 0xBB67AE85U) {
    const words product0 = multiply(x[0], 0xD2511F53U), product2 = multiply(x[2], 0xCD9E8D57U);
    x[0] = product2 >> 32 ^ x[1] ^ k0;
    x[1] = product2;
    x[2] = product0 >> 32 ^ x[3] ^ k1;
    x[3] = product0;
  }
  for (int i = 0; i < kCounters; i++) {
    UNROLLED for (int j = 0; j < kPerGroup; j++) {
      values[i * kPerGroup + j] = kPerGroup == 4
                                      ? cmx_uniform_float((uint32_t)x[j][i])
                                      : (real)cmx_uniform_double((uint32_t)x[2 * j % 4][i],
                                                                 (uint32_t)x[(2 * j + 1) % 4][i]);
    }
  }
}

#define IS_ODD(lane, unused) -(real_bits)((lane)&1)

// Box-Muller: both lanes of a pair compute its radius. Each then takes one sine, of at most a
// quarter turn.
CMX_INLINE vec make_normal(vec uniform) {
  const vec_bits odd = {EACH_LANE(IS_ODD, 0)};
  const vec partner = vec_swap(uniform, 1),
            radius = vec_sqrt(-2 * vec_log(pick(odd, partner, uniform)));
  return radius *
         sine_of_quarter_turn(pick(odd, turns_for_cosine(uniform), turns_for_sine(partner)),
                              kRealType == (int)kCuFloat);
}

// Fills n elements from (row, col) on.
static void fill_run(const cmx_random_task *task, int64_t row, int64_t col, int64_t n) {
  enum { kChunk = 16 * kBatch };
  real values[kChunk];
  for (int64_t done = 0; done < n;) {
    const int64_t place = row * task->out.cols + col + done, skipped = place % kPerGroup;
    const int64_t wanted = cmx_min(n - done, kChunk - skipped);
    int64_t made = 0;
    for (; made < skipped + wanted; made += kBatch)
      draw_uniform(values + made, task->key, (uint64_t)((place + made) / kPerGroup));
    for (int64_t i = 0; i < made && cmx_draws_normal(task->form); i += kLanes)
      vec_store(values + i, kLanes, make_normal(vec_load(values + i, kLanes, 0)));
    const span out = span_of_row(&task->out, row, col + done);
    const span a =
        cmx_view_is_present(&task->in) ? span_of_row(&task->in, row, col + done) : (span){0};
    FOR_EACH_VECTOR(0, wanted, {
      vec x = vec_load(values + skipped + i, count, 0);
      if (a.data != NULL)
        x = cmx_with_random(task->form, span_load(a, i, count, 0), vec_splat((real)task->scale), x);
      span_store(out, i, count, x);
    });
    done += wanted;
  }
}

static void fill_block(const void *context, cmx_block block) {
  for (int64_t row = block.row; row < block.row + block.rows; row++)
    fill_run(context, row, block.col, block.cols);
}

CuStatus CMX_SIMD(random)(const cmx_random_task *task) {
  cmx_random_task job = *task;
  cmx_view_join_rows(&job.out, cmx_view_is_present(&job.in) ? &job.in : NULL);
  cmx_for_each_block(job.out.rows, job.out.cols, kCmxBlockElements, kElementCost, fill_block, &job);
  return kCuOk;
}
