// The window holds the last few tasks of a thread that defers. Each task goes through the
// optimiser's passes as it moves through the window, and runs when it leaves.
#pragma once

#include "cudamatrix/graph/optimize.h"

enum { kCmxWindowNodes = 8, kCmxMaxHeld = 32 };

typedef struct {
  cmx_node node;  // first, so that a pointer to it can be cast to this struct
  const char *function;
  int passes_done;
  cmx_node_buffer buffer;
} cmx_pending;

typedef struct {
  cmx_program program;
  cmx_node *order[kCmxWindowNodes];
  cmx_failure failure;  // the first among the nodes that have run, until it is reported

  // Objects that were freed while nodes still used them.
  int held_count;
  uint64_t freed[kCmxMaxHeld];    // their stale handles, which the nodes still hold
  uint64_t held_as[kCmxMaxHeld];  // the new handles of their memory

  cmx_pending slots[kCmxWindowNodes];
} cmx_window;

void cmx_window_init(cmx_window *w);

// Returns true if the window keeps the task. Otherwise everything that the task depends on has run,
// and the caller runs the task. `function` is the operation that made it, or NULL to run it
// eagerly.
bool cmx_window_offer(cmx_window *w, const char *function, CuDevice d, cmx_task task);

// Returns false if no node uses the memory. Otherwise the handle is now stale, and the window
// releases the memory after the last such node.
bool cmx_window_hold(cmx_window *w, uint64_t handle);

// Runs all the nodes.
void cmx_window_flush(cmx_window *w);
