// The CUDA state that belongs to one host thread, and its reuse after that thread exits.
#include <pthread.h>

#include "base/allocate.h"
#include "base/lock.h"
#include "cudamatrix/cuda/runtime/runtime.h"

_Thread_local cmx_cuda_thread *cmx_cuda_thread_state;
static cmx_cuda_thread *idle_threads;  // guarded by kCmxLockGpu, as is exit_key
static pthread_key_t exit_key;
static bool have_exit_key;

static void retire(void *state) {
  cmx_cuda_thread *thread = state;
  cmx_cuda_thread_state = NULL;
  cmx_lock(kCmxLockGpu);
  thread->next_idle = idle_threads;
  idle_threads = thread;
  cmx_unlock(kCmxLockGpu);
}

static cmx_cuda_thread *take_thread_state(void) {
  if (!have_exit_key) have_exit_key = pthread_key_create(&exit_key, retire) == 0;
  cmx_cuda_thread *thread = idle_threads != NULL ? idle_threads : cmx_calloc(1, sizeof *thread);
  if (thread == NULL) return NULL;
  idle_threads = thread->next_idle;
  if (have_exit_key) pthread_setspecific(exit_key, thread);
  return thread;
}

CuStatus cmx_cuda_this_thread(cmx_cuda_thread **thread) {
  if (cmx_cuda_thread_state == NULL) {
    cmx_lock(kCmxLockGpu);
    cmx_cuda_thread_state = take_thread_state();
    cmx_unlock(kCmxLockGpu);
    cmx_cuda_take_index_error();  // discards an error left by the state's previous thread
  }
  *thread = cmx_cuda_thread_state;
  return *thread != NULL ? kCuOk : cmx_no_memory();
}

const char *cmx_cuda_take_index_error(void) {
  cmx_cuda_mailbox *mailbox = cmx_cuda_thread_state != NULL ? cmx_cuda_thread_state->mailbox : NULL;
  const char *function = mailbox != NULL ? mailbox->index_error : NULL;
  if (function != NULL) mailbox->index_error = NULL;
  return function;
}
