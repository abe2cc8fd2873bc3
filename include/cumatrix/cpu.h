/* Settings of the CPU back end. They apply to the whole process. They do not affect the BLAS, which
 * has its own settings. */
#ifndef CUMATRIX_CPU_H_
#define CUMATRIX_CPU_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Sets how many threads a large call may use, including the calling thread, from 1 to 256. A count
 * of 0 restores the default. The default is OMP_NUM_THREADS if that is set. Otherwise it is the
 * number of CPUs that the main thread or the caller may run on, limited by the cgroup's CPU quota.
 *
 * The worker threads run on all of those CPUs, even if the caller is pinned to fewer. The library
 * never runs more threads than there are CPUs. Results do not depend on the thread count. */
CuStatus CuCpu_SetNumThreads(int32_t count);

/* Returns the current thread limit. */
int32_t CuCpu_NumThreads(void);

/* Selects the kernels of one instruction set: "baseline" (SSE2 or NEON), "avx2" or "avx512". NULL
 * restores the default, which is the value of CUMATRIX_ISA if that is set, and otherwise the best
 * instruction set that the CPU supports. */
CuStatus CuCpu_SetInstructionSet(const char *name);

/* Returns the name of the instruction set in use. */
const char *CuCpu_InstructionSet(void);

/* Enumerates the instruction sets that both this build and this CPU support, best first. Returns
 * NULL if `index` is past the end. */
const char *CuCpu_AvailableInstructionSet(int32_t index);

/* Enables or disables the dot-product extensions that some CPUs have: AVX-512 VNNI, AVX-512 BF16,
 * AVX-VNNI and Arm's DotProd. They are enabled unless the environment has CUMATRIX_DOT_PRODUCTS=0.
 * AVX-512 BF16 is never used on Intel CPUs, where it is slower than converting to float. */
void CuCpu_SetDotProducts(bool allowed);

/* Returns whether products with weights of type t (kCuInt8 or kCuBFloat16) currently use a
 * dot-product extension. */
bool CuCpu_UsesDotProducts(CuDtype t);

CUMATRIX_END_API

#endif /* CUMATRIX_CPU_H_ */
