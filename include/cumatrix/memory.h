/* Memory statistics and memory pools.
 *
 * Each GPU has a private pool that starts empty, grows on demand and keeps freed memory for reuse.
 * The pool releases that memory on request, or when an allocation would otherwise fail. Pool memory
 * has no CUDA IPC handle, so to share a matrix with another process, allocate it with cudaMalloc
 * and use CuMatrix_Wrap.
 *
 * The host pool keeps freed blocks of at least 64 KiB, as far as the program's recent peak calls
 * for and up to 256 MiB. It also keeps under 2 MiB of blocks of up to 8 KiB. It releases them all
 * in the same two cases. Under AddressSanitizer it keeps nothing. */
#ifndef CUMATRIX_MEMORY_H_
#define CUMATRIX_MEMORY_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

typedef struct CuMemoryUsage {
  int64_t objects;      /* live objects that own memory */
  int64_t used_bytes;   /* memory held by those objects, including padding */
  int64_t peak_bytes;   /* the highest used_bytes so far */
  int64_t pooled_bytes; /* obtained from the GPU driver or the host allocator, in use or not */
  int64_t free_bytes;   /* memory on the device that is still free for any process */
  int64_t reserved[11];
} CuMemoryUsage;

/* Returns this process's memory statistics for the host or a GPU. */
CuStatus CuDevice_GetMemoryUsage(CuDevice d, CuMemoryUsage *usage);

/* Releases the unused memory in d's pool. On a GPU the call first waits as
 * CuDevice_SynchronizeAllStreams does, so it must not be made during a stream capture. */
CuStatus CuDevice_TrimMemory(CuDevice d);

CUMATRIX_END_API

#endif /* CUMATRIX_MEMORY_H_ */
