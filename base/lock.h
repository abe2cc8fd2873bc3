// The library's process-wide locks. They are kept together so that one fork handler can take them
// all, and a child never inherits a lock whose owner does not exist in the child.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define CMX_IS_SINGLE_THREADED __libc_single_threaded
#else
#define CMX_IS_SINGLE_THREADED false
#endif

// A thread that needs several locks must take them in this order.
typedef enum {
  kCmxLockCapture,   // a stream capture, and the calls that CUDA forbids during one
  kCmxLockGpu,       // opening GPUs and loading their libraries
  kCmxLockStorage,   // the table of owned memory, and the cache of small blocks
  kCmxLockHostPool,  // host memory and spare stacks that are kept for reuse
  kCmxLockSettings,  // handlers and the random generator
  kCmxLockCount
} cmx_lock_id;

// Every Init and Free holds kCmxLockStorage for a few instructions. It is a spin lock, whose
// release is a plain store, where a mutex needs a second atomic operation. Like the C library's
// mutexes, it needs none until the process has a second thread.
extern atomic_int cmx_storage_lock;
void cmx_wait_for_storage_lock(void) __attribute__((cold));

void cmx_lock_mutex(cmx_lock_id id);
void cmx_unlock_mutex(cmx_lock_id id);

static inline bool cmx_try_storage_lock(void) {
  return atomic_exchange_explicit(&cmx_storage_lock, 1, memory_order_acquire) == 0;
}

static inline void cmx_lock(cmx_lock_id id) {
  if (id != kCmxLockStorage) {
    cmx_lock_mutex(id);
  } else if (!CMX_IS_SINGLE_THREADED && !cmx_try_storage_lock()) {
    cmx_wait_for_storage_lock();
  }
}

static inline void cmx_unlock(cmx_lock_id id) {
  if (id != kCmxLockStorage) {
    cmx_unlock_mutex(id);
  } else {
    atomic_store_explicit(&cmx_storage_lock, 0, memory_order_release);
  }
}
