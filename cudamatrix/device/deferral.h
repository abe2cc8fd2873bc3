// The hooks through which a thread that defers its calls sees its work: see graph/defer.c.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/task/task.h"

typedef struct {
  // Says whether it keeps the task. If not, all that the task depends on has run.
  bool (*take)(CuDevice d, cmx_task task);
  // Says whether pending tasks use the memory, in which case it sees to the release.
  bool (*hold)(uint64_t handle);
  void (*flush)(void);
  const char *function;  // the operation under way, for as long as its tasks may wait
  cmx_failure late;      // of a task that ran after its call had returned
} cmx_deferral;

// How many threads are deferring. While none is, a hook is one load and a branch.
extern atomic_int cmx_deferrers;
extern _Thread_local cmx_deferral *cmx_thread_deferral;

// NULL unless the thread is deferring.
static inline cmx_deferral *cmx_deferring(void) {
  return atomic_load_explicit(&cmx_deferrers, memory_order_relaxed) > 0 ? cmx_thread_deferral
                                                                        : NULL;
}

static inline void cmx_flush(void) {
  if (cmx_deferring() != NULL) cmx_thread_deferral->flush();
}

CuStatus cmx_catch_up_with(cmx_deferral *deferral);

// For an operation that needs results. It flushes, gives any late error, and has the rest of the
// operation's tasks run at once.
static inline CuStatus cmx_catch_up(void) {
  return cmx_deferring() != NULL ? cmx_catch_up_with(cmx_thread_deferral) : kCuOk;
}
