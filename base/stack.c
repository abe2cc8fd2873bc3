// Runs a call on a spare stack, as a coroutine, when the thread's own stack is too small.
#include "base/stack.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/allocate.h"
#include "base/lock.h"

// The guard is larger than any stack frame, so that no frame can skip over it.
enum { kGuardBytes = 2 << 20 };

// A stack with a coroutine that runs one call after another. On a CPU with shadow stacks,
// makecontext maps one that can never be unmapped. So each context is created only once, and when
// its thread exits it is kept for the next thread that needs one.
typedef struct spare_stack {
  struct spare_stack *next_idle;
  ucontext_t own, callers;
  bool busy;
  cmx_deep_call call;
  const void *context;
  fenv_t rounding;
  CuStatus status;
} spare_stack;

// From low addresses to high, a mapping holds the guard, the stack and the struct.
static const size_t kMappedBytes = kGuardBytes + kCmxSpareStack + sizeof(spare_stack);
static char *bottom_of(spare_stack *spare) { return (char *)spare - kCmxSpareStack; }

static spare_stack *idle_spares;  // under kCmxLockHostPool

static _Thread_local struct {
  bool measured;
  uintptr_t bottom;
  size_t bytes;
  spare_stack *spare;
} thread;

static pthread_key_t exit_key;
static bool have_exit_key;

static void retire(void *state) {
  enum { kCoroutineBytes = 64 << 10 };  // at the top, where the coroutine has its own frame
  spare_stack *spare = state;
  thread.spare = NULL;
  if (spare->busy) {  // the thread was cancelled in a call, so the coroutine is gone
    munmap(bottom_of(spare) - kGuardBytes, kMappedBytes);
    return;
  }
  madvise(bottom_of(spare), kCmxSpareStack - kCoroutineBytes, MADV_DONTNEED);
  cmx_lock(kCmxLockHostPool);
  spare->next_idle = idle_spares;
  idle_spares = spare;
  cmx_unlock(kCmxLockHostPool);
}

__attribute__((constructor)) static void watch_thread_exits(void) {
  have_exit_key = pthread_key_create(&exit_key, retire) == 0;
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

// Returns 0 in a coroutine of the host program, whose stack has an unknown size.
static size_t room_left(void) {
  if (!thread.measured) measure_own_stack();
  const size_t room = (uintptr_t)__builtin_frame_address(0) - thread.bottom;
  return room <= thread.bytes ? room : 0;
}

// This reads thread-local data only at its start, because it may later resume in another thread.
static void serve_calls(void) {
  spare_stack *spare = thread.spare;
  for (;;) {
    fesetenv(&spare->rounding);
    spare->status = spare->call(spare->context);
    swapcontext(&spare->own, &spare->callers);
  }
}

static void make_coroutine(spare_stack *spare) {
  getcontext(&spare->own);
  spare->own.uc_stack = (stack_t){.ss_sp = bottom_of(spare), .ss_size = kCmxSpareStack};
  makecontext(&spare->own, serve_calls, 0);
}

// The stack's pages cost nothing until they are touched.
static spare_stack *create_spare(void) {
  char *guard = cmx_mmap(kMappedBytes, MAP_NORESERVE | MAP_STACK);
  if (guard == NULL) return NULL;
  if (mprotect(guard, kGuardBytes, PROT_NONE) != 0) {
    munmap(guard, kMappedBytes);
    return NULL;
  }
  spare_stack *spare = (spare_stack *)(guard + kGuardBytes + kCmxSpareStack);
  make_coroutine(spare);
  return spare;
}

static void take_spare(void) {
  cmx_lock(kCmxLockHostPool);
  spare_stack *spare = idle_spares;
  if (spare != NULL) idle_spares = spare->next_idle;
  cmx_unlock(kCmxLockHostPool);
  thread.spare = spare != NULL ? spare : create_spare();
  if (thread.spare != NULL && (!have_exit_key || pthread_setspecific(exit_key, thread.spare) != 0))
    retire(thread.spare);
}

__attribute__((noinline)) static CuStatus call_on_spare_stack(cmx_deep_call call,
                                                              const void *context) {
  if (thread.spare == NULL) take_spare();
  spare_stack *spare = thread.spare;
  if (spare == NULL) return cmx_no_memory();
  spare->call = call;
  spare->context = context;
  // Without this, the switch would restore the previous call's rounding mode and signal mask.
  fegetenv(&spare->rounding);
  pthread_sigmask(SIG_BLOCK, NULL, &spare->own.uc_sigmask);
  spare->busy = true;
  swapcontext(&spare->callers, &spare->own);
  spare->busy = false;
  return spare->status;
}

CuStatus cmx_call_with_stack(size_t bytes, cmx_deep_call call, const void *context) {
  const bool on_spare = thread.spare != NULL && thread.spare->busy;
  return on_spare || room_left() >= bytes ? call(context) : call_on_spare_stack(call, context);
}
