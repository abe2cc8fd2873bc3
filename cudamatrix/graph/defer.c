// Which of a thread's tasks wait in its window, and from when until when.
#include "cumatrix/defer.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "cudamatrix/device/deferral.h"
#include "cudamatrix/device/gpu.h"
#include "cudamatrix/device/observe.h"
#include "cudamatrix/graph/fuse.h"
#include "cudamatrix/graph/window.h"
#include "cumatrix/stream.h"

typedef struct {
  cmx_deferral hooks;  // first, so that they lead to the rest
  int64_t depth;
  cmx_window window;
} deferral;

static deferral *current(void) { return (deferral *)cmx_thread_deferral; }

// Wrapped memory is the caller's again as soon as the call returns.
static bool owns_all(cmx_task task) {
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (v->data != NULL && v->handle == 0) return false;
  }
  return true;
}

// A task that cannot fuse would gain nothing by waiting, and overtakes those that it can.
static bool take(CuDevice d, cmx_task task) {
  deferral *thread = current();
  const char *function = thread->hooks.function;
  if (function != NULL && cmx_can_fuse(task) && owns_all(task)) {
    cmx_window_add(&thread->window, function, d, task);
    return true;
  }
  if (cmx_window_blocks(&thread->window, task)) cmx_window_flush(&thread->window);
  return false;
}

static bool hold(uint64_t handle) { return cmx_window_hold(&current()->window, handle); }
static void flush(void) { cmx_window_flush(&current()->window); }

static void stop(void) {
  free(current());
  cmx_thread_deferral = NULL;
  cmx_deferrers--;
}

static pthread_key_t exit_key;
static bool have_exit_key;

// The thread may have destroyed its streams on the way out. So the calls go on the default stream,
// and two waits keep them in order with the work before and after them.
static CuStatus catch_up_without_streams(const cmx_program *pending) {
  const bool had_stream = pending->count > 0 && CuDevice_GetStream(pending->device) != NULL;
  cmx_forget_streams();
  if (had_stream)
    cmx_synchronize_gpu(pending->device);  // a GPU that fails here fails the calls too
  const CuStatus status = cmx_catch_up();
  if (had_stream) cmx_wait_quietly();
  return status;
}

// It does not matter which destructors have run before this one. Whatever state the calls need is
// made again, and POSIX then runs its destructor again.
static void end_with_thread(CMX_UNUSED void *unused) {
  if (current() == NULL) return;
  const CuStatus status = catch_up_without_streams(&current()->window.program);
  stop();
  cmx_report("CuDefer_End", status);  // for the error handler
}

// exit runs no thread's destructors. CUDA's libraries may have shut down by now, so calls on a GPU
// stay pending, and run if a later handler asks for their results.
static void flush_at_exit(void) {
  if (current() != NULL && current()->window.program.device == kCuHost) CuDefer_Flush();
}

__attribute__((constructor)) static void watch_thread_exits(void) {
  have_exit_key = pthread_key_create(&exit_key, end_with_thread) == 0;
}

// This waits for the first CuDefer_Begin, so as to run before the handlers registered until then.
static void watch_process_exit(void) { atexit(flush_at_exit); }

static CuStatus start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process_exit);
  if (!have_exit_key || pthread_setspecific(exit_key, &exit_key) != 0)
    return cmx_fail(kCuErrorOutOfMemory, "the host has no room for more thread-specific data");
  deferral *thread = cmx_malloc(sizeof *thread);
  if (thread == NULL) return cmx_no_memory();
  thread->hooks = (cmx_deferral){take, hold, flush, .function = NULL};
  thread->depth = 0;
  cmx_window_open(&thread->window, &thread->hooks.late);
  cmx_thread_deferral = &thread->hooks;
  cmx_deferrers++;
  cmx_observing = true;
  return kCuOk;
}

CuStatus CuDefer_Begin(void) {
  if (current() == NULL) CMX_TRY(cmx_report(__func__, start()));
  current()->depth++;
  return kCuOk;
}

CuStatus CuDefer_Flush(void) { return cmx_report(__func__, cmx_catch_up()); }

CuStatus CuDefer_End(void) {
  if (current() == NULL)
    return cmx_report(__func__, cmx_fail(kCuErrorArgument, "this thread is not deferring"));
  const CuStatus status = cmx_catch_up();
  if (--current()->depth == 0) stop();
  return cmx_report(__func__, status);
}
