/* Where the time goes. The settings and the totals belong to the process. */
#ifndef CUMATRIX_PROFILE_H_
#define CUMATRIX_PROFILE_H_

#include "cumatrix/error.h"
#include "cumatrix/timer.h"

CUMATRIX_BEGIN_API

/* While profiling is on, each operation waits for the thread's GPU work before and after itself,
 * and its time is added to a total under its function's name. It starts off. */
void CuDevice_SetProfiling(bool on);

/* While profiling is on, waits for the thread's GPU work and adds the timer's time to the total
 * called `name`, cut to 63 bytes. Names after the first 511 share the total "others". */
CuStatus CuDevice_AccuProfile(const char *name, CuTimer timer);

typedef struct CuProfileEntry {
  char name[64];
  int64_t calls;
  double seconds;
  int64_t reserved[6];
} CuProfileEntry;

/* Copies up to `capacity` totals, the longest first, and returns how many there are. */
int64_t CuDevice_GetProfile(CuProfileEntry *entries, int64_t capacity);

/* Forgets the totals. */
void CuDevice_ResetProfile(void);

/* Logs the 15 longest totals and the memory usage, if there are totals. See log.h. */
void CuDevice_PrintProfile(void);

/* Logs the figures of CuDevice_GetMemoryUsage for the host and each GPU in use. */
void CuDevice_PrintMemoryUsage(void);

/* While this is on, a CUDA build marks each operation as an NVTX range under its function's name,
 * for Nsight. Nothing waits. It starts off, or on if CUMATRIX_NVTX=1 is in the environment. */
void CuDevice_SetNvtxRanges(bool on);

CUMATRIX_END_API

#endif /* CUMATRIX_PROFILE_H_ */
