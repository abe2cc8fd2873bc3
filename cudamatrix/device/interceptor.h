// The one hook through which graph/ records or defers a thread's work. The rest of the library
// calls the thread's interceptor, if it has one, and knows nothing else about graphs.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/task/task.h"

typedef struct {
  // These replace running a task, allocating an object's memory, and releasing that memory.
  CuStatus (*submit)(CuDevice d, cmx_task task);
  CuStatus (*create)(cmx_view *v, int64_t bytes, CuInitFlags flags);
  CuStatus (*release)(uint64_t handle);
  // These implement cmx_require_eager and cmx_flush_deferred.
  CuStatus (*require_eager)(const char *what);
  void (*flush)(void);
  const char *function;  // the public operation in progress; while NULL, no task is deferred
  bool is_recording;
} cmx_interceptor;

// Nonzero if any thread has an interceptor, or if profiling or NVTX ranges have ever been on. It is
// the only mode flag that a plain call reads. It is process-wide because the profile's settings
// are, and because reading a thread-local variable costs a function call in a shared library.
extern atomic_uint cmx_hooks;
// A flag, and the unit of the interceptor count.
enum { kCmxObserverHook = 1, kCmxInterceptorHook = 2 };

static inline bool cmx_has_hooks(void) {
  return __builtin_expect(atomic_load_explicit(&cmx_hooks, memory_order_relaxed) != 0, false);
}

extern _Thread_local cmx_interceptor *cmx_thread_interceptor;

// Installs the calling thread's interceptor, or with NULL removes it.
void cmx_set_interceptor(cmx_interceptor *interceptor);

// Returns NULL unless the calling thread is recording or deferring.
static inline cmx_interceptor *cmx_get_interceptor(void) {
  return cmx_has_hooks() ? cmx_thread_interceptor : NULL;
}

static inline bool cmx_is_recording(void) {
  const cmx_interceptor *hook = cmx_get_interceptor();
  return hook != NULL && hook->is_recording;
}

// Names the public operation whose tasks may be deferred from now on, or with NULL ends that. An
// operation that is called by another keeps the outer name.
static inline void cmx_set_operation(const char *function) {
  cmx_interceptor *hook = cmx_get_interceptor();
  if (hook != NULL && !cmx_is_composing()) hook->function = function;
}

// Call this before the host reads or writes elements, or does anything else that a graph cannot
// replay. It runs the deferred tasks, returns the first error among them, and makes the rest of the
// operation run eagerly. In a recording it fails with "<what> cannot be recorded in a graph", and
// the recording fails too, unless `what` is NULL.
static inline CuStatus cmx_require_eager(const char *what) {
  const cmx_interceptor *hook = cmx_get_interceptor();
  return hook != NULL ? hook->require_eager(what) : kCuOk;
}

static const char kCmxResultToHost[] = "a result to the host",
                  kCmxChangeOfShape[] = "a change of shape";

// Runs the deferred tasks. An error among them is kept for the next cmx_require_eager.
static inline void cmx_flush_deferred(void) {
  const cmx_interceptor *hook = cmx_get_interceptor();
  if (hook != NULL) hook->flush();
}
