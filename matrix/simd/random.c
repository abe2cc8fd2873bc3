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

// Turns two random words into two floats or one double, as cmx_uniform_float or cmx_uniform_double
// does.
CMX_INLINE words uniform_of(words a, words b) {
#if CMX_REAL_BITS == 32
  const vec_bits bits = (vec_bits)((a & UINT32_MAX) | b << 32);
  return (words)(__builtin_convertvector(bits, vec) * 0x1p-32F + 0x1p-33F);
#else
  const vec_int whole = (vec_int)(((a & UINT32_MAX) << 21 | (b & UINT32_MAX) >> 11) + 1);
  return (words)(__builtin_convertvector(whole, vec) * 0x1p-53);
#endif
}

// Takes 64 bits from each of two vectors in turn. `start` is the position of the result's lane 0.
#define PER_WORD (64 / CMX_REAL_BITS)
#define WORDS_IN_TURN(lane, start)                                                            \
  (((lane) + (start)) / PER_WORD % 2 * LANES + ((lane) + (start)) / PER_WORD / 2 * PER_WORD + \
   (lane) % PER_WORD)

// Only the low half of each word counts.
CMX_INLINE void draw_uniform(real *values, cmx_random_key key, uint64_t first_group) {
  static const uint64_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7};
  words groups;
  memcpy(&groups, kCounting, sizeof groups);
  groups += first_group;
  words x[4] = {groups, groups >> 32, (words){0} + key.fill, (words){0} + (key.fill >> 32)};
  uint32_t k0 = (uint32_t)key.seed, k1 = (uint32_t)(key.seed >> 32);
  UNROLLED for (int round = 0; round < 10; round++, k0 += 0x9E3779B9U, k1 += 0xBB67AE85U) {
    const words product0 = multiply(x[0], 0xD2511F53U), product2 = multiply(x[2], 0xCD9E8D57U);
    x[0] = product2 >> 32 ^ x[1] ^ k0;
    x[1] = product2;
    x[2] = product0 >> 32 ^ x[3] ^ k1;
    x[3] = product0;
  }
  const words first = uniform_of(x[0], x[1]), second = uniform_of(x[2], x[3]);
  vec_store(values, kLanes, VEC_SHUFFLE((vec)first, (vec)second, WORDS_IN_TURN, 0));
  vec_store(values + kLanes, kLanes, VEC_SHUFFLE((vec)first, (vec)second, WORDS_IN_TURN, kLanes));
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

// Writes n values, from (row, col) on.
CMX_INLINE void store_run(const cmx_random_task *task, int64_t row, int64_t col, const real *values,
                          int64_t n) {
  const span out = span_of_row(&task->out, row, col);
  const span a = cmx_view_is_present(&task->in) ? span_of_row(&task->in, row, col) : (span){0};
  FOR_EACH_VECTOR(0, n, {
    vec x = vec_load(values + i, count, 0);
    if (a.data != NULL)
      x = cmx_with_random(task->form, span_load(a, i, count, 0), vec_splat((real)task->scale), x);
    span_store(out, i, count, x);
  });
}

// A block is whole rows or part of one row, so its values are consecutive.
static void fill_block(const void *context, cmx_block block) {
  enum { kChunk = 16 * kBatch };
  const cmx_random_task *task = context;
  const int64_t cols = task->out.cols, first = block.row * cols + block.col,
                end = first + block.rows * block.cols;
  int64_t row = block.row, col = block.col;
  real values[kChunk];
  for (int64_t start = first - first % kPerGroup; start < end; start += kChunk) {
    const int64_t wanted = cmx_min(end - start, kChunk);
    for (int64_t made = 0; made < wanted; made += kBatch)
      draw_uniform(values + made, task->key, (uint64_t)((start + made) / kPerGroup));
    for (int64_t i = 0; i < wanted && cmx_draws_normal(task->form); i += kLanes)
      vec_store(values + i, kLanes, make_normal(vec_load(values + i, kLanes, 0)));
    for (int64_t used = cmx_max(0, first - start); used < wanted;) {
      const int64_t n = cmx_min(wanted - used, cols - col);
      store_run(task, row, col, values + used, n);
      used += n, col += n;
      if (col == cols) row++, col = 0;
    }
  }
}

CuStatus CMX_SIMD(random)(const cmx_random_task *task) {
  cmx_random_task job = *task;
  cmx_view_join_rows(&job.out, cmx_view_is_present(&job.in) ? &job.in : NULL);
  cmx_for_each_block(job.out.rows, job.out.cols, kCmxBlockElements, kElementCost, fill_block, &job);
  return kCuOk;
}
