// All CPU threading goes through here. It is a small pthread pool rather than OpenMP, because
// libgomp hangs in a forked child and exits the process when it cannot start a thread.
#pragma once

#include "base/common.h"

// Does the items in [first, last).
typedef void (*cmx_parallel_body)(void *context, int64_t first, int64_t last);

// Work below this cost is over before another thread could help. The unit is roughly the time to
// stream one float through the cache.
enum { kCmxParallelCost = 1 << 18 };

void cmx_parallel_share(int64_t count, int64_t cost, cmx_parallel_body body, void *context);

// Covers [0, count) with calls to `body`, on several threads if `cost`, that of all the items
// together, makes it worthwhile. How the range is cut must not affect the result.
CMX_INLINE void cmx_parallel_for(int64_t count, int64_t cost, cmx_parallel_body body,
                                 void *context) {
  if (cost < kCmxParallelCost || count < 2) {
    body(context, 0, count);
  } else {
    cmx_parallel_share(count, cost, body, context);
  }
}

// How many threads such a job is likely to get, for work that is best cut into that many parts.
int64_t cmx_parallel_threads(int64_t cost);

// The CPUs that this process may run on, or as many as its quota pays for.
int32_t cmx_allowed_cpus(void);

// One turn of a busy wait.
static inline void cmx_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
