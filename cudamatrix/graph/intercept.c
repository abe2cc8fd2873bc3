// The interceptor of a thread that records or defers. It routes the thread's work to its recording,
// if there is one, and otherwise to its window of deferred tasks.
#include <pthread.h>

#include "base/allocate.h"
#include "cudamatrix/graph/graph.h"
#include "cudamatrix/graph/record.h"
#include "cudamatrix/graph/window.h"
#include "cumatrix/defer.h"
#include "cumatrix/stream.h"

static _Thread_local struct {
  cmx_interceptor interceptor;
  cmx_recording *recording;
  cmx_window *window;  // stays empty during a recording
  int64_t depth;       // of nested CuDefer_Begin calls
} thread;

// ---- The hooks ----

static void flush(void) {
  if (thread.window != NULL) cmx_window_flush(thread.window);
}

static CuStatus require_eager(const char *what) {
  if (thread.recording != NULL && what != NULL) return cmx_record_refuse(thread.recording, what);
  if (thread.window == NULL) return kCuOk;
  flush();
  thread.interceptor.function = NULL;
  return cmx_window_take_failure(thread.window);
}

// A scalar from a GPU does not end deferral, because it gives the host no access to any elements.
static CuStatus submit(CuDevice d, cmx_task task) {
  const bool records = thread.recording != NULL;
  if ((records || d == kCuHost) && cmx_task_is_awaited(task))
    CMX_TRY(require_eager(kCmxResultToHost));
  return records ? cmx_record_task(thread.recording, d, task)
                 : cmx_window_submit(thread.window, thread.interceptor.function, d, task);
}

// Zeroing is submitted as a task, so that it is replayed, fused or eliminated. A recording also
// zeroes at once, because the object may be used before the first replay.
static CuStatus create(cmx_view *v, int64_t bytes, CuInitFlags flags) {
  const bool zeroed = !(flags & kCuUndefined), records = thread.recording != NULL;
  if (records || !cmx_take_spare_block(&thread.window->spares, v, bytes)) {
    CMX_TRY(cmx_storage_create(v->device, bytes, zeroed && records, flags & kCuPinned, &v->data,
                               &v->handle));
  }
  CuStatus status = records ? cmx_record_creation(thread.recording, v, bytes) : kCuOk;
  if (status == kCuOk && zeroed) status = submit(v->device, CMX_TASK(&(cmx_fill_task){.out = *v}));
  if (status == kCuOk) return kCuOk;
  cmx_storage_release(v->handle);
  v->data = NULL;
  v->handle = 0;
  return status;
}

static CuStatus release(uint64_t handle) {
  if (thread.recording == NULL) return cmx_window_release(thread.window, handle);
  cmx_creations_note_release(&thread.recording->creations, handle);
  return cmx_storage_release(handle);
}

static void set_mode(cmx_recording *recording, cmx_window *window) {
  thread.recording = recording;
  thread.window = window;
  thread.interceptor = (cmx_interceptor){submit,        create, release,
                                         require_eager, flush,  .is_recording = recording != NULL};
  cmx_set_interceptor(recording != NULL || window != NULL ? &thread.interceptor : NULL);
}

static void stop_deferring(void) {
  free(thread.window);
  thread.depth = 0;
  set_mode(thread.recording, NULL);
}

CuStatus cmx_end_recording(cmx_program *program, double *seconds) {
  cmx_recording *recording = thread.recording;
  if (recording == NULL) return cmx_fail(kCuErrorRecording, "this thread is not recording");
  set_mode(NULL, thread.window);
  const CuStatus status = cmx_record_finish(recording, program);
  *seconds = CuTimer_Elapsed(recording->timer);
  free(recording);
  return status;
}

// ---- Thread and process exit ----

// An exiting thread may already have destroyed its streams. So its deferred tasks go on the default
// stream, and two waits keep them in order with the work before and after them.
static CuStatus flush_without_streams(const cmx_window *pending) {
  const CuDevice d = pending->program.device;
  const bool had_stream = !cmx_window_is_empty(pending) && CuDevice_GetStream(d) != NULL;
  cmx_forget_streams();
  if (had_stream) cmx_synchronize_gpu(d);  // on an error, the tasks will fail too
  const CuStatus status = require_eager(NULL);
  if (had_stream) cmx_synchronize_quietly();
  return status;
}

// The order of thread-exit destructors does not matter here. Any state that the tasks need is
// created again, and POSIX then runs its destructor again.
static void on_thread_exit(CMX_UNUSED void *unused) {
  if (thread.window != NULL) {
    const CuStatus status = flush_without_streams(thread.window);
    stop_deferring();
    cmx_report("CuDefer_End", status);  // for the error handler
  }
  if (thread.recording == NULL) return;
  cmx_forget_streams();
  cmx_program abandoned = {0};
  cmx_end_recording(&abandoned, &(double){0});
  free(abandoned.temporaries);
  cmx_program_free(&abandoned);
}

static pthread_key_t exit_key;
static bool have_exit_key;

__attribute__((constructor)) static void create_exit_key(void) {
  have_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static bool watch_thread_exit(void) {
  return have_exit_key && pthread_setspecific(exit_key, &exit_key) == 0;
}

// exit() runs no thread-exit destructors. CUDA's libraries may have shut down by now, so tasks on a
// GPU stay pending, and run only if a later exit handler asks for their results.
static void on_process_exit(void) {
  if (thread.window != NULL && thread.window->program.device == kCuHost) CuDefer_Flush();
}

// The first CuDefer_Begin registers the handler, so that it runs before those registered earlier.
static void watch_process_exit(void) { atexit(on_process_exit); }

// ---- The public functions ----

CuStatus CuGraph_Begin(void) {
  if (thread.recording != NULL)
    return cmx_report(__func__, cmx_fail(kCuErrorRecording, "this thread is recording already"));
  flush();
  cmx_recording *recording = cmx_calloc(1, sizeof *recording);
  if (recording == NULL) return cmx_report(__func__, cmx_no_memory());
  watch_thread_exit();
  recording->timer = CuTimer_Start();
  set_mode(recording, thread.window);
  return kCuOk;
}

bool CuGraph_IsRecording(void) { return thread.recording != NULL; }

static CuStatus start_deferring(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process_exit);
  if (!watch_thread_exit())
    return cmx_fail(kCuErrorOutOfMemory, "the host has no room for more thread-specific data");
  cmx_window *window = cmx_malloc(sizeof *window);
  if (window == NULL) return cmx_no_memory();
  cmx_window_init(window);
  set_mode(thread.recording, window);
  return kCuOk;
}

CuStatus CuDefer_Begin(void) {
  if (thread.window == NULL) CMX_TRY(cmx_report(__func__, start_deferring()));
  thread.depth++;
  return kCuOk;
}

CuStatus CuDefer_Flush(void) { return cmx_report(__func__, require_eager(NULL)); }

CuStatus CuDefer_End(void) {
  if (thread.window == NULL)
    return cmx_report(__func__, cmx_fail(kCuErrorArgument, "this thread is not deferring"));
  const CuStatus status = require_eager(NULL);
  if (--thread.depth == 0) stop_deferring();
  return cmx_report(__func__, status);
}
