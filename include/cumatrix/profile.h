/* Where the time goes. The settings and the totals belong to the process. */
#ifndef CUMATRIX_PROFILE_H_
#define CUMATRIX_PROFILE_H_

#include "cumatrix/error.h"
#include "cumatrix/timer.h"
#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* While profiling is on, each operation waits for the thread's GPU work before and after itself,
 * and its time is added to a total under its function's name. It starts off. The time of
 * deferred calls that fuse goes to the first of them. */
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

/* The same time in finer parts. A node is what a device does in one pass: a simple call, a part of
 * a longer one, or calls that were fused by deferring or in a graph. Like nodes of one shape are
 * added up. Those after the first 511 kinds share a node whose function is "others". */
typedef struct CuProfileNode {
  char function[64]; /* the call, the first of deferred ones, or CuGraph_Replay */
  char work[256];    /* such as "Softmax" or "Product+Combine+Floor" */
  int64_t rows, cols;
  int64_t terms; /* in each sum of a dense product; attention's keys in its longest sequence */
  CuDtype dtype;
  CuDevice device;
  int64_t calls; /* this and the next three are sums */
  double seconds;
  double flops; /* of products, attention and FFTs; else 0 */
  double bytes; /* if each element that the node uses is read or written once */

  /* The rest of the shape. Each is 0 where it does not apply, as `terms` is. */
  int64_t batch;   /* the products of a batch, or attention's sequences */
  int64_t heads;   /* of attention */
  int64_t entries; /* the elements that are picked by index, ranked or stored in a sparse matrix */
  int64_t reserved[5];
} CuProfileNode;

/* Copies up to `capacity` nodes, the longest first, and returns how many there are. */
int64_t CuDevice_GetProfileNodes(CuProfileNode *nodes, int64_t capacity);

/* Logs the 30 longest nodes, with their shapes, GFLOPS and GB/s. */
void CuDevice_PrintProfileNodes(void);

/* Forgets the totals and the nodes. */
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
