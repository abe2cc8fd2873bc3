// All CPU threading goes through here. It is a small pthread pool rather than OpenMP, because
// libgomp hangs in a forked child and exits the process when it cannot start a thread.
#pragma once

#include "base/common.h"

// Processes the items in [first, last).
typedef void (*cmx_parallel_body)(void *context, int64_t first, int64_t last);

// Work below this cost finishes before a second thread could help. The unit of cost is roughly the
// time to stream one float through the cache.
enum { kCmxParallelCost = 1 << 18 };

void cmx_parallel_run(int64_t count, int64_t cost, cmx_parallel_body body, void *context);

// Calls `body` on subranges that cover [0, count). It uses several threads if `cost`, the total for
// all the items, is high enough. The result must not depend on how the range is split.
CMX_INLINE void cmx_parallel_for(int64_t count, int64_t cost, cmx_parallel_body body,
                                 void *context) {
  if (cost < kCmxParallelCost || count < 2) {
    body(context, 0, count);
  } else {
    cmx_parallel_run(count, cost, body, context);
  }
}

// Returns how many threads a job of this cost is likely to get, for callers that split work by
// thread.
int64_t cmx_parallel_threads(int64_t cost);

// Returns the number of CPUs that this process may run on, limited by its cgroup quota.
int32_t cmx_allowed_cpus(void);

// One iteration of a spin wait.
static inline void cmx_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
