#include "base/stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

// Larger than any frame, so that none can step over it.
enum { kGuardBytes = 2 << 20, kMappedBytes = kGuardBytes + kCmxSpareStack };

static _Thread_local struct {
  bool measured;
  uintptr_t bottom;
  size_t bytes;
  bool on_spare;
  cmx_deep_call call;  // these three belong to the call on the spare stack
  const void *context;
  CuStatus status;
} thread;

static pthread_key_t spare_key;
static bool have_spare_key;

static void unmap(void *spare) { munmap(spare, kMappedBytes); }

__attribute__((constructor)) static void create_spare_key(void) {
  have_spare_key = pthread_key_create(&spare_key, unmap) == 0;
}

static void measure_own_stack(void) {
  pthread_attr_t attributes;
  void *bottom = NULL;
  thread.measured = true;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  pthread_attr_getstack(&attributes, &bottom, &thread.bytes);
  pthread_attr_destroy(&attributes);
  thread.bottom = (uintptr_t)bottom;
}

// A coroutine runs outside the thread's stack, on one whose size is unknown.
static size_t room_left(void) {
  if (!thread.measured) measure_own_stack();
  const size_t room = (uintptr_t)__builtin_frame_address(0) - thread.bottom;
  return room <= thread.bytes ? room : 0;
}

// Its pages cost nothing until they are used.
static char *spare_stack(void) {
  if (!have_spare_key) return NULL;
  char *spare = pthread_getspecific(spare_key);
  if (spare != NULL) return spare;
  spare = mmap(NULL, kMappedBytes, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (spare == MAP_FAILED) return NULL;
  if (mprotect(spare + kGuardBytes, kCmxSpareStack, PROT_READ | PROT_WRITE) == 0 &&
      pthread_setspecific(spare_key, spare) == 0)
    return spare;
  unmap(spare);
  return NULL;
}

static void make_call(void) {
  thread.on_spare = true;
  thread.status = thread.call(thread.context);
  thread.on_spare = false;
}

__attribute__((noinline)) static CuStatus call_on_spare_stack(void) {
  ucontext_t here, there;
  getcontext(&there);
  char *spare = spare_stack();
  if (spare == NULL) return cmx_no_memory();
  there.uc_stack = (stack_t){.ss_sp = spare + kGuardBytes, .ss_size = kCmxSpareStack};
  there.uc_link = &here;
  makecontext(&there, make_call, 0);
  swapcontext(&here, &there);
  return thread.status;
}

CuStatus cmx_call_with_stack(size_t bytes, cmx_deep_call call, const void *context) {
  if (thread.on_spare || room_left() >= bytes) return call(context);
  thread.call = call;
  thread.context = context;
  return call_on_spare_stack();
}
