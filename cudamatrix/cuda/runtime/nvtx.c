// Marks NVTX ranges. NVTX is header-only, and does nothing unless a profiler is attached.
#include "cudamatrix/cuda/runtime/runtime.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

void cmx_cuda_mark_range(const char *name) { name != NULL ? nvtxRangePushA(name) : nvtxRangePop(); }
#else
void cmx_cuda_mark_range(const char *name) { (void)name; }
#endif
