// The library's process-wide locks. They are kept together so that one fork handler can take them
// all, and a child never inherits a lock whose owner does not exist in the child.
#pragma once

// A thread that needs several locks must take them in this order.
typedef enum {
  kCmxLockCapture,   // a stream capture, and the calls that CUDA forbids during one
  kCmxLockGpu,       // opening GPUs and loading their libraries
  kCmxLockStorage,   // the table of owned memory
  kCmxLockHostPool,  // host memory and spare stacks that are kept for reuse
  kCmxLockSettings,  // handlers and the random generator
  kCmxLockCount
} cmx_lock_id;

void cmx_lock(cmx_lock_id id);
void cmx_unlock(cmx_lock_id id);
