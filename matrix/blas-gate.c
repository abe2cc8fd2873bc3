// Limits the threads inside the BLAS with a semaphore, and keeps them out during a fork.
#include "matrix/blas-gate.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/allocate.h"

// Null unless the BLAS is OpenBLAS.
char *openblas_get_config(void) __attribute__((weak));
int openblas_get_num_threads(void) __attribute__((weak));
void *blas_memory_alloc(int position) __attribute__((weak));
void blas_memory_free(void *buffer) __attribute__((weak));

// There is one permit for each thread that may be inside the BLAS. A fork takes them all.
static sem_t permits;
static int capacity;
static pthread_mutex_t fork_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool forking;

static atomic_int callers, buffers_reserved;

// OpenBLAS has a fixed number of buffers: one for each caller, and for each of its own threads.
static int find_capacity(void) {
  enum { kMinCapacity = 16, kMinBuffers = 50 };
  const int64_t useful = cmx_max(kMinCapacity, 2 * sysconf(_SC_NPROCESSORS_ONLN));
  if (openblas_get_config == NULL || openblas_get_num_threads == NULL) return (int)useful;
  const char *setting = strstr(openblas_get_config(), "MAX_THREADS=");
  const int64_t max_threads = setting != NULL ? strtol(strchr(setting, '=') + 1, NULL, 10) : 1;
  const int64_t buffers = cmx_max(kMinBuffers, 2 * max_threads);
  return (int)cmx_clamp(buffers - openblas_get_num_threads(), 1, useful);
}

static void take_permit(void) {
  while (sem_wait(&permits) != 0) continue;  // retry after a signal
}

static void close_gate(void) {
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  pthread_mutex_lock(&fork_mutex);
  forking = true;
  for (int i = 0; i < capacity; i++) take_permit();
  pthread_setcancelstate(cancel_state, NULL);
}

static void open_gate(void) {
  for (int i = 0; i < capacity; i++) sem_post(&permits);
  forking = false;
  pthread_mutex_unlock(&fork_mutex);
}

// The threads that were waiting do not exist in the child.
static void open_gate_in_child(void) {
  sem_init(&permits, 0, 0);
  open_gate();
}

// OpenBLAS has registered its fork handler by now, so ours runs before OpenBLAS stops its threads.
__attribute__((constructor)) static void build_gate(void) {
  capacity = find_capacity();
  sem_init(&permits, 0, (unsigned)capacity);
  pthread_atfork(close_gate, open_gate, open_gate_in_child);
}

// OpenBLAS maps and keeps a new buffer whenever it has more concurrent callers than before. If the
// mapping fails it retries for ever. So this checks that the memory is available, and then makes
// OpenBLAS allocate the buffer at once.
static CuStatus reserve_buffer(int caller_count) {
  enum { kMaxBufferBytes = 129 << 20 };  // x86-64 has the largest
  if (caller_count <= buffers_reserved || blas_memory_alloc == NULL || blas_memory_free == NULL)
    return kCuOk;
  void *room = cmx_mmap(kMaxBufferBytes, 0);
  if (room == NULL)
    return cmx_fail(kCuErrorOutOfMemory, "the host has no room for OpenBLAS's buffer of 128 MiB");
  munmap(room, kMaxBufferBytes);
  blas_memory_free(blas_memory_alloc(0));
  buffers_reserved = caller_count;
  return kCuOk;
}

typedef struct {
  cmx_deep_call call;
  const void *context;
} blas_call;

static CuStatus call_with_buffer(const void *context) {
  const blas_call *c = context;
  CuStatus status = reserve_buffer(++callers);
  if (status == kCuOk) status = c->call(c->context);
  callers--;
  return status;
}

CuStatus cmx_call_blas(size_t stack_bytes, cmx_deep_call call, const void *context) {
  int cancel_state;  // a thread that was cancelled inside would never return its permit
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  if (forking) {  // wait, or a busy thread would always retake its permit before the fork could
    pthread_mutex_lock(&fork_mutex);
    pthread_mutex_unlock(&fork_mutex);
  }
  take_permit();
  const CuStatus status =
      cmx_call_with_stack(stack_bytes, call_with_buffer, &(blas_call){call, context});
  sem_post(&permits);
  pthread_setcancelstate(cancel_state, NULL);
  return status;
}
