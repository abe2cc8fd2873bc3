/* Memory figures and the pools.
 *
 * Each GPU has a private pool that starts empty, grows on demand and keeps freed memory for reuse.
 * It gives memory back when an allocation would otherwise fail, or on request. Its memory has no
 * IPC handle: to share with another process, allocate with cudaMalloc and use CuMatrix_Wrap.
 *
 * The host's pool keeps up to 256 MiB of freed blocks, each of 64 KiB or more, and gives them back
 * in the same way. Under AddressSanitizer it keeps nothing. */
#ifndef CUMATRIX_MEMORY_H_
#define CUMATRIX_MEMORY_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

typedef struct CuMemoryUsage {
  int64_t objects;      /* live objects that own memory */
  int64_t used_bytes;   /* what they hold, padding included */
  int64_t peak_bytes;   /* the highest used_bytes so far */
  int64_t pooled_bytes; /* taken from the GPU's driver or the host's allocator, in use or not */
  int64_t free_bytes;   /* what the device has left for any process */
  int64_t reserved[11];
} CuMemoryUsage;

/* The process's figures for the host or a GPU. */
CuStatus CuDevice_GetMemoryUsage(CuDevice d, CuMemoryUsage *usage);

/* Returns the unused memory in d's pool. On a GPU it first waits as CuDevice_SynchronizeAllStreams
 * does, and so not during a capture. */
CuStatus CuDevice_TrimMemory(CuDevice d);

CUMATRIX_END_API

#endif /* CUMATRIX_MEMORY_H_ */
