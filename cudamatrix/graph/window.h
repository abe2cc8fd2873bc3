// The window holds the last few tasks of a thread that defers. Each task goes through the
// optimiser's passes as it moves through the window, and runs when it leaves. On a GPU, a small
// task that leaves waits for more, so that they can share a launch.
#pragma once

#include "base/task/small.h"
#include "cudamatrix/graph/optimize.h"
#include "cudamatrix/graph/spare-blocks.h"

enum {
  kCmxWindowNodes = 8,
  kCmxPendingNodes = kCmxWindowNodes + kCmxMaxSmallTasks,
  kCmxMaxHeld = 32,
};

typedef struct {
  cmx_node node;  // first, so that a pointer to it can be cast to this struct
  const char *function;
  int passes_done;
} cmx_pending;

typedef struct {
  cmx_program program;  // its device is that of the small tasks too
  cmx_node *order[kCmxWindowNodes];
  int small_count;
  cmx_node *small[kCmxMaxSmallTasks];  // these come before all of the program
  cmx_failure failure;                 // the first among the nodes that have run, until reported

  // Objects that were freed while nodes still used them.
  int held_count;
  uint64_t freed[kCmxMaxHeld];    // their stale handles, which the nodes still hold
  uint64_t held_as[kCmxMaxHeld];  // the new handles of their memory
  cmx_spare_blocks spares;

  cmx_pending slots[kCmxPendingNodes];
  cmx_node_buffer buffers[kCmxPendingNodes];
} cmx_window;

void cmx_window_init(cmx_window *w);

static inline bool cmx_window_is_empty(const cmx_window *w) {
  return w->program.count == 0 && w->small_count == 0;
}

// Keeps the task, or else runs it after everything that it depends on. `function` is the operation
// that made it, or NULL to run it eagerly.
CuStatus cmx_window_submit(cmx_window *w, const char *function, CuDevice d, cmx_task task);

// Makes the handle stale. Its memory is released after the last node that uses it.
CuStatus cmx_window_release(cmx_window *w, uint64_t handle);

// Runs all the nodes, and releases the spare blocks.
void cmx_window_flush(cmx_window *w);

// Returns the first failure among the nodes that have run since the last call.
CuStatus cmx_window_take_failure(cmx_window *w);
