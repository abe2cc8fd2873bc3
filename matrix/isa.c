// Chooses the instruction set at run time.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "cumatrix/cpu.h"
#include "cumatrix/log.h"
#include "matrix/kernels.h"

extern const cmx_kernels cmx_kernels_baseline_32, cmx_kernels_baseline_64;

static bool always(void) { return true; }

#ifdef CMX_HAVE_X86_KERNELS
#include <cpuid.h>

extern const cmx_kernels cmx_kernels_avx2_32, cmx_kernels_avx2_64;
extern const cmx_kernels cmx_kernels_avx512_32, cmx_kernels_avx512_64;

// These match the compiler flags in m4/simd.m4.
static bool has_avx2(void) {
  unsigned a = 0, b = 0, features = 0, d = 0;
  __get_cpuid(1, &a, &b, &features, &d);
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features & bit_F16C);
}

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

static const cmx_instruction_set kBestFirst[] = {
#ifdef CMX_HAVE_X86_KERNELS
    {"avx512", has_avx512, &cmx_kernels_avx512_32, &cmx_kernels_avx512_64},
    {"avx2", has_avx2, &cmx_kernels_avx2_32, &cmx_kernels_avx2_64},
#endif
    {"baseline", always, &cmx_kernels_baseline_32, &cmx_kernels_baseline_64},
};

const cmx_instruction_set *_Atomic cmx_chosen_instruction_set;

static const cmx_instruction_set *available(int32_t index) {
  for (int i = 0; i < CMX_COUNT(kBestFirst); i++) {
    if (kBestFirst[i].runs_here() && index-- == 0) return &kBestFirst[i];
  }
  return NULL;
}

static const cmx_instruction_set *named(const char *name) {
  const cmx_instruction_set *set = available(0);
  for (int i = 1; set != NULL && strcmp(set->name, name) != 0; i++) set = available(i);
  return set;
}

const cmx_instruction_set *cmx_choose_instruction_set(void) {
  const char *setting = getenv("CUMATRIX_ISA");
  const bool forced = setting != NULL && setting[0] != '\0';
  const cmx_instruction_set *wanted = forced ? named(setting) : NULL;
  const cmx_instruction_set *set = wanted != NULL ? wanted : available(0);
  const cmx_instruction_set *earlier = NULL;
  if (!atomic_compare_exchange_strong(&cmx_chosen_instruction_set, &earlier, set)) return earlier;
  if (forced && wanted == NULL) {
    CuLog_Write(kCuLogWarning, "CUMATRIX_ISA=%s is not available; using %s", setting, set->name);
  }
  return set;
}

CuStatus CuCpu_SetInstructionSet(const char *name) {
  const cmx_instruction_set *set = name != NULL ? named(name) : NULL;
  if (name != NULL && set == NULL) {
    return cmx_report(
        __func__, cmx_fail(kCuErrorArgument, "'%s' is not available; the best on this CPU is '%s'",
                           name, CuCpu_AvailableInstructionSet(0)));
  }
  cmx_chosen_instruction_set = set;
  return kCuOk;
}

const char *CuCpu_InstructionSet(void) { return cmx_current_instruction_set()->name; }

const char *CuCpu_AvailableInstructionSet(int32_t index) {
  const cmx_instruction_set *set = index >= 0 ? available(index) : NULL;
  return set != NULL ? set->name : NULL;
}
