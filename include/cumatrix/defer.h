/* Fusion for code whose shapes change: put CuDefer_Begin and CuDefer_End round it. docs/graphs.md
 * says when to defer, and when to record a graph. */
#ifndef CUMATRIX_DEFER_H_
#define CUMATRIX_DEFER_H_

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

/* From now on this thread's calls are checked at once, as always, but may run later, fused. Every
 * call is allowed, and sees the results of those before it. Pairs of Begin and End nest.
 *
 * A call with a wrapped operand is never put off. Anything else that touches the thread's objects
 * needs CuDefer_Flush first: your own pointers and kernels, a DLPack consumer, or another thread.
 *
 * Nothing is put off in a recording. A thread that ends before CuDefer_End runs its pending calls
 * as it ends. If Begin fails, calls run as before and no End is due. */
CuStatus CuDefer_Begin(void);

/* Runs this thread's pending calls, if any. On a GPU they are then queued, like plain calls.
 *
 * A deferred call can still fail when it runs, for want of memory, say. What it and the calls fused
 * with it write is then unset. The first such error names the call, and is returned once: here, by
 * CuDefer_End, or by an earlier call that needs results. */
CuStatus CuDefer_Flush(void);

/* Does as CuDefer_Flush, in an inner pair too, and ends the pair whatever the status. The objects
 * are then as plain calls would have left them, to rounding. */
CuStatus CuDefer_End(void);

CUMATRIX_END_API

#endif /* CUMATRIX_DEFER_H_ */
