// Chooses the math mode of float products: the thread's setting, then the command-line options,
// then the environment.
#include <stdlib.h>
#include <strings.h>

#include "cudamatrix/ops/gemm/gemm.h"
#include "cumatrix/log.h"

static _Thread_local CuMathMode thread_mode;  // kCuMathDefault leaves it to the options
bool cmx_tensor_cores_option, cmx_tf32_option;

static CuMathMode mode_named(const char *name) {
  static const char *const kNames[] = {[kCuMathFull] = "full",
                                       [kCuMathTf32] = "tf32",
                                       [kCuMathHalf] = "half",
                                       [kCuMathSplit] = "split",
                                       [kCuMathFp32] = "fp32"};
  for (CuMathMode mode = kCuMathFull; mode < CMX_COUNT(kNames); mode++) {
    if (kNames[mode] != NULL && strcasecmp(name, kNames[mode]) == 0) return mode;
  }
  return kCuMathDefault;
}

// The variable is read at the first product, by which time the program's log handler can receive
// the warning.
static CuMathMode mode_from_environment(void) {
  static _Atomic CuMathMode known;
  if (known != kCuMathDefault) return known;
  const char *setting = getenv("CUMATRIX_MATH_MODE");
  const CuMathMode named =
      setting != NULL && setting[0] != '\0' ? mode_named(setting) : kCuMathFull;
  known = named != kCuMathDefault ? named : kCuMathFull;
  if (named == kCuMathDefault) {
    CuLog_Write(kCuLogWarning,
                "CUMATRIX_MATH_MODE=%s is not full, fp32, tf32, half or split; using full",
                setting);
  }
  return known;
}

CuStatus CuDevice_SetMathMode(CuMathMode mode) {
  if (mode < kCuMathDefault || mode > kCuMathFp32 || mode == kCuMathHalfSums) {
    return cmx_report(__func__,
                      cmx_fail(kCuErrorArgument, "%d is not a mode for float products", mode));
  }
  thread_mode = mode;
  return kCuOk;
}

CuMathMode CuDevice_MathMode(void) {
  if (thread_mode != kCuMathDefault) return thread_mode;
  return cmx_tensor_cores_option ? kCuMathHalf
         : cmx_tf32_option       ? kCuMathTf32
                                 : mode_from_environment();
}
