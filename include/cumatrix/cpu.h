/* Settings of the CPU back end. They apply to the process. A BLAS keeps its own. */
#ifndef CUMATRIX_CPU_H_
#define CUMATRIX_CPU_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Lets a large call use up to `count` threads, the caller included, from 1 to 256. 0 restores the
 * default: OMP_NUM_THREADS, else the CPUs that the main thread or the caller may use, up to their
 * cgroup's quota. The helpers run on those CPUs, also if the caller is pinned to fewer. No more
 * threads run than there are CPUs. Results do not depend on the count. */
CuStatus CuCpu_SetNumThreads(int32_t count);

/* The current thread limit. */
int32_t CuCpu_NumThreads(void);

/* Forces the kernels of one instruction set: "baseline" (SSE2 or NEON), "avx2" or "avx512". NULL
 * restores the default: the one that CUMATRIX_ISA names, else the best that the CPU has. */
CuStatus CuCpu_SetInstructionSet(const char *name);

/* The name of the instruction set in use. */
const char *CuCpu_InstructionSet(void);

/* Lists the instruction sets that this build and CPU can run, best first; NULL past the end. */
const char *CuCpu_AvailableInstructionSet(int32_t index);

/* Allows or forbids the dot-product instructions that some CPUs add to their instruction set:
 * AVX-512 VNNI and BF16, AVX-VNNI, and Arm's DotProd. They start allowed, unless
 * CUMATRIX_DOT_PRODUCTS=0 is set. Intel's BF16 is never used, as it is slower than widening. */
void CuCpu_SetDotProducts(bool allowed);

/* Whether products by weights of type t, kCuInt8 or kCuBFloat16, now use such instructions. */
bool CuCpu_UsesDotProducts(CuDtype t);

CUMATRIX_END_API

#endif /* CUMATRIX_CPU_H_ */
