// Detects the optional dot-product extensions of an instruction set, such as VNNI.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cumatrix/cpu.h"
#include "matrix/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>

// isa.c has already checked that the operating system saves the vector registers.
static int detect(void) {
  unsigned last_leaf = 0, first = 0, second = 0, maker = 0, unused = 0;
  __get_cpuid_count(7, 0, &last_leaf, &unused, &first, &unused);
  if (last_leaf > 0) __get_cpuid_count(7, 1, &second, &unused, &unused, &unused);
  // On Intel CPUs the BF16 instruction takes 1.5 times as long as converting and multiplying.
  __cpuid(0, unused, maker, unused, unused);
  return (first >> 11 & 1 ? kCmxAvx512Vnni : 0) | (second >> 4 & 1 ? kCmxAvxVnni : 0) |
         (second >> 5 & 1 && maker != signature_INTEL_ebx ? kCmxAvx512Bf16 : 0);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static int detect(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? kCmxArmDotProd : 0; }
#else
static int detect(void) { return 0; }
#endif

static atomic_bool forbidden;

__attribute__((constructor)) static void read_dot_product_setting(void) {
  const char *setting = getenv("CUMATRIX_DOT_PRODUCTS");
  if (setting != NULL && strcmp(setting, "0") == 0) forbidden = true;
}

// The result is cached, because CPUID takes microseconds in a virtual machine.
bool cmx_can_use_extension(cmx_extension e) {
  static _Atomic int present = -1;
  if (present < 0) present = detect();
  return !forbidden && (present & (int)e);
}

void CuCpu_SetDotProducts(bool allowed) { forbidden = !allowed; }

bool CuCpu_UsesDotProducts(CuDtype t) { return cmx_kernels_for(kCuFloat)->uses_dot_products(t); }
