// Remembers each thread's latest plans, because planning takes as long as a launch.
#include "base/allocate.h"
#include "cudamatrix/cuda/gemm/planner.h"
#include "cudamatrix/cuda/runtime/runtime.h"

// A training step can have a hundred shapes, which recur in a cycle.
enum { kSetBits = 6, kWays = 4 };

typedef struct {
  cmx_gemm_shape shape;
  cmx_gemm_plan plan;
} entry;

struct cmx_gemm_plan_cache {
  entry sets[1 << kSetBits][kWays];
  unsigned misses;
};

static uint64_t set_of(const cmx_gemm_shape *s) {
  const int64_t fields[] = {s->m, s->n, s->k, s->b.type, s->b.is_transposed, s->reads_c};
  uint64_t hash = 0;
  for (int i = 0; i < CMX_COUNT(fields); i++)
    hash = (hash + (uint64_t)fields[i]) * 0x9e3779b97f4a7c15U;  // Fibonacci hashing
  return hash >> (64 - kSetBits);
}

static struct cmx_gemm_plan_cache *cache_of_this_thread(void) {
  cmx_cuda_thread *thread;
  if (cmx_cuda_this_thread(&thread) != kCuOk) return NULL;
  if (thread->gemm_plans == NULL) thread->gemm_plans = cmx_calloc(1, sizeof *thread->gemm_plans);
  return thread->gemm_plans;
}

// Every tile is a whole number of warps tall, so utterances of similar lengths can share a plan.
static void round_rows_up(cmx_gemm_shape *s) {
  if (s->m <= kCmxWarpRows || s->a.is_transposed || s->is_convolution || s->routine != kCmxBlasGemm)
    return;
  s->m = cmx_round_up(s->m, kCmxWarpRows);
  s->a_elements = s->m * s->k;
}

cmx_gemm_plan cmx_plan_gemm(const cmx_gemm_shape *shape) {
  cmx_gemm_shape key, *s = memcpy(&key, shape, sizeof key);
  round_rows_up(s);
  struct cmx_gemm_plan_cache *cache = cmx_always_repack ? NULL : cache_of_this_thread();
  if (cache == NULL) return cmx_choose_gemm_plan(s, NULL);
  entry *set = cache->sets[set_of(s)];
  for (const entry *e = set; e < set + kWays; e++) {
    if (memcmp(&e->shape, s, sizeof *s) == 0)  // NOLINT(*-suspicious-memory-comparison)
      return e->plan;
  }
  entry *victim = &set[cache->misses++ % kWays];
  memcpy(&victim->shape, s, sizeof *s);
  return victim->plan = cmx_choose_gemm_plan(s, NULL);
}
