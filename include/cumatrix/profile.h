/* The built-in profiler. Its settings and totals are shared by the whole process. */
#ifndef CUMATRIX_PROFILE_H_
#define CUMATRIX_PROFILE_H_

#include "cumatrix/error.h"
#include "cumatrix/timer.h"
#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Turns profiling on or off; it is off by default. While it is on, each operation waits for the
 * thread's GPU work before and after it runs, and its time is added to a total under its function's
 * name. When deferred calls are fused, their time is charged to the first of them. */
void CuDevice_SetProfiling(bool on);

/* If profiling is on, waits for the thread's GPU work and adds the timer's elapsed time to the
 * total called `name`. Names are truncated to 63 bytes. After 511 distinct names, further names
 * share one total called "others". */
CuStatus CuDevice_AccuProfile(const char *name, CuTimer timer);

typedef struct CuProfileEntry {
  char name[64];
  int64_t calls;
  double seconds;
  int64_t reserved[6];
} CuProfileEntry;

/* Copies up to `capacity` totals into `entries`, longest first, and returns how many totals
 * exist. */
int64_t CuDevice_GetProfile(CuProfileEntry *entries, int64_t capacity);

/* A finer breakdown of the same time. A node is the work that a device does in one pass: a simple
 * call, one part of a composite call, or several calls that were fused by deferring or in a graph.
 * Nodes with the same work and shape are summed. After 511 distinct nodes, further ones share a
 * node whose function is "others". */
typedef struct CuProfileNode {
  char function[64]; /* the function, the first of the deferred calls, or CuGraph_Replay */
  char work[256];    /* such as "Softmax" or "Product+Combine+Floor" */
  int64_t rows, cols;
  int64_t terms; /* K of a dense product; for attention, the keys in the longest sequence */
  CuDtype dtype;
  CuDevice device;
  int64_t calls; /* this field and the next three are totals over all the calls */
  double seconds;
  double flops; /* counted for products, attention and FFTs; otherwise 0 */
  double bytes; /* assumes that each element that the node uses is read or written once */

  /* The remaining dimensions. Like `terms`, each is 0 where it does not apply. */
  int64_t batch;   /* the number of products in a batch, or of sequences in attention */
  int64_t heads;   /* the number of attention heads */
  int64_t entries; /* elements selected by index, ranked, or stored in a sparse matrix */

  /* How a GPU ran the node's product, such as "wgmma fp16x3 128x128 split-K=2 pack=B". It is empty
   * for other nodes. docs/gemm.md explains the words. */
  char plan[40];
} CuProfileNode;

/* Copies up to `capacity` nodes into `nodes`, longest first, and returns how many nodes exist. */
int64_t CuDevice_GetProfileNodes(CuProfileNode *nodes, int64_t capacity);

/* Logs the 30 nodes that took longest, with their shapes, GFLOPS and GB/s. */
void CuDevice_PrintProfileNodes(void);

/* Clears the totals and the nodes. */
void CuDevice_ResetProfile(void);

/* Logs the 15 largest totals and the memory usage, or nothing if there are no totals. See log.h for
 * where the output goes. */
void CuDevice_PrintProfile(void);

/* Logs the results of CuDevice_GetMemoryUsage for the host and for each GPU in use. */
void CuDevice_PrintMemoryUsage(void);

/* Turns NVTX ranges on or off. While they are on, a CUDA build marks each operation for Nsight with
 * a range named after its function. This adds no synchronisation. They are off by default, unless
 * the environment has CUMATRIX_NVTX=1. */
void CuDevice_SetNvtxRanges(bool on);

CUMATRIX_END_API

#endif /* CUMATRIX_PROFILE_H_ */
