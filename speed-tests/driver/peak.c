// Measures a CPU core's peak rate with a loop of FMAs, and works out a GPU's from its architecture.
#include "speed-tests/driver/peak.h"

#include <string.h>

#include "base/common.h"
#include "cumatrix/cpu.h"
#include "speed-tests/driver/timing.h"

// Enough independent chains to fill the pipelines, and few enough for 16 registers.
enum { kChains = 12, kIterations = 10000 };

static volatile float factor = 0.5F, result;

#define CHAINS(name, target, lanes, multiply_add)                                         \
  target static void name(CMX_UNUSED void *context, CMX_UNUSED int64_t index) {           \
    typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));           \
    const vector half = (vector){0} + factor;                                             \
    vector x[kChains];                                                                    \
    CMX_UNROLL for (int i = 0; i < kChains; i++) x[i] = half + (float)i;                  \
    for (int iteration = 0; iteration < kIterations; iteration++) {                       \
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
  return 2.0 * lanes * kChains * kIterations / time_work(&(timed_work){.call = run}, 0.1).median;
}

double peak_flops_of_a_core(void) {
#if defined(__x86_64__)
  if (strcmp(CuCpu_InstructionSet(), "avx512") == 0) return rate_of(run_avx512, 16);
  if (strcmp(CuCpu_InstructionSet(), "avx2") == 0) return rate_of(run_avx2, 8);
#endif
  return rate_of(run_baseline, 4);
}

// FMAs per cycle on one SM, from NVIDIA's descriptions of each architecture. The figure for half is
// that of the tensor cores, and so is the figure for double on GPUs with FP64 tensor cores.
typedef struct {
  int capability;
  double in_float, in_double, in_half;
} architecture;

static architecture architecture_of(const CuDeviceProperties *gpu) {
  static const architecture kKnown[] = {
      {70, 64, 32, 512},    {75, 64, 2, 512},     {80, 64, 64, 1024}, {86, 128, 2, 512},
      {90, 128, 128, 2048}, {100, 128, 64, 4096}, {120, 128, 2, 512}};
  int i = CMX_COUNT(kKnown) - 1;
  while (i > 0 && kKnown[i].capability > 10 * gpu->compute_major + gpu->compute_minor) i--;
  return kKnown[i];
}

double peak_flops_of_a_gpu(const CuDeviceProperties *gpu, double hertz) {
  return 2 * architecture_of(gpu).in_float * gpu->processors * hertz;
}

static CuDtype multiplied_type(const problem *p) {
  static const CuDtype kOfFormat[] = {kCuFloat, kCuHalf, kCuBFloat16, kCuInt8};
  if (operation_takes_weights(p->op)) return kOfFormat[p->variant];
  return p->type->in == kCuComplexInt8     ? kCuInt8
         : p->type->in == kCuComplexDouble ? kCuDouble
                                           : p->type->in;
}

static double over_float_on_a_gpu(architecture a, const problem *p) {
  const CuDtype t = multiplied_type(p);
  const bool has_weights = operation_takes_weights(p->op);
  const double half = a.in_half / a.in_float;
  if (t == kCuDouble) return a.in_double / a.in_float;
  if (t == kCuInt8 && !has_weights) return 2 * half;
  if (t == kCuInt8 || is_16bit(t) || p->type->mode == kCuMathHalf) return half;
  if (p->type->mode == kCuMathTf32) return half / 2;
  const bool splits = has_weights || operation_has_trait(p->op, "#split");
  if (splits || p->type->mode == kCuMathSplit) return half / 3;
  return t == kCuFloat && p->type->mode == kCuMathFull ? fmax(1, half / 6) : 1;
}

double peak_over_float(const CuDeviceProperties *device, const problem *p) {
  if (device->compute_major > 0) return over_float_on_a_gpu(architecture_of(device), p);
  const CuDtype t = multiplied_type(p);
  if (t == kCuInt8) return CuCpu_UsesDotProducts(t) ? 4 : 2;
  return t == kCuDouble ? 0.5 : t == kCuBFloat16 && CuCpu_UsesDotProducts(t) ? 2 : 1;
}
