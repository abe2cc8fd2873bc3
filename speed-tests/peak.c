#include "speed-tests/peak.h"

#include <string.h>

#include "base/common.h"
#include "cumatrix/cpu.h"
#include "speed-tests/timing.h"

// Enough independent chains to fill the pipelines, and few enough for 16 registers.
enum { kChains = 12, kTurns = 10000 };

static volatile float factor = 0.5F, result;

#define CHAINS(name, target, lanes, multiply_add)                                         \
  target static void name(CMX_UNUSED void *context, CMX_UNUSED int64_t index) {           \
    typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));           \
    const vector half = (vector){0} + factor;                                             \
    vector x[kChains];                                                                    \
    CMX_UNROLL for (int i = 0; i < kChains; i++) x[i] = half + (float)i;                  \
    for (int turn = 0; turn < kTurns; turn++) {                                           \
      CMX_UNROLL for (int i = 0; i < kChains; i++) x[i] = multiply_add(x[i], half, half); \
    }                                                                                     \
    CMX_UNROLL for (int i = 1; i < kChains; i++) x[0] += x[i];                            \
    for (int i = 0; i < (lanes); i++) result += x[0][i];                                  \
  }

#if defined(__x86_64__)
#include <immintrin.h>
CHAINS(run_avx512, __attribute__((target("avx512f"))), 16, _mm512_fmadd_ps)
CHAINS(run_avx2, __attribute__((target("avx2,fma"))), 8, _mm256_fmadd_ps)
#endif

#if defined(__aarch64__)
#include <arm_neon.h>
#define MULTIPLY_ADD(sum, a, b) vfmaq_f32(sum, a, b)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif
CHAINS(run_baseline, , 4, MULTIPLY_ADD)

static double rate_of(void (*run)(void *, int64_t), int lanes) {
  return 2.0 * lanes * kChains * kTurns / time_work(&(timed_work){.call = run}, 0.1).median;
}

double peak_flops_of_a_core(void) {
#if defined(__x86_64__)
  if (strcmp(CuCpu_InstructionSet(), "avx512") == 0) return rate_of(run_avx512, 16);
  if (strcmp(CuCpu_InstructionSet(), "avx2") == 0) return rate_of(run_avx2, 8);
#endif
  return rate_of(run_baseline, 4);
}
