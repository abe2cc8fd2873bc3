/* Deferred execution, which fuses calls even when their shapes change from run to run. Put
 * CuDefer_Begin and CuDefer_End around the code. docs/graphs.md explains when to defer and when to
 * record a graph. */
#ifndef CUMATRIX_DEFER_H_
#define CUMATRIX_DEFER_H_

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

/* Starts deferring this thread's calls. Their arguments are still checked immediately, but the work
 * may run later, fused with other calls. Every function may be called, and sees the results of all
 * earlier calls. Begin and End pairs may be nested.
 *
 * A call with a wrapped operand is never deferred. Call CuDefer_Flush before anything else accesses
 * the thread's objects, such as your own pointers and kernels, a DLPack consumer or another thread.
 *
 * Calls are not deferred while a graph is being recorded. If a thread exits before CuDefer_End, its
 * pending calls run as it exits. If CuDefer_Begin fails, calls run as they did before, and there
 * must be no matching CuDefer_End. */
CuStatus CuDefer_Begin(void);

/* Runs this thread's pending calls, if there are any. On a GPU they are queued on the stream, like
 * ordinary calls.
 *
 * A deferred call can still fail when it runs, for example by running out of memory. The outputs of
 * that call, and of the calls fused with it, are then undefined. The first such error names the
 * failed call. It is returned once: by this function, by CuDefer_End, or by an earlier call that
 * needs the results. */
CuStatus CuDefer_Flush(void);

/* Runs the pending calls as CuDefer_Flush does, even in a nested pair, and closes the pair whatever
 * the status. The objects then hold what ordinary calls would have produced, up to rounding. */
CuStatus CuDefer_End(void);

CUMATRIX_END_API

#endif /* CUMATRIX_DEFER_H_ */
