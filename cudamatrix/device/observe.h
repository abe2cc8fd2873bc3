// The hooks round each operation, for the profile, NVTX ranges and deferring.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "cumatrix/profile.h"

// Whether any has ever been on. Until then a hook is one load and a branch. It stays set, so an
// operation that is under way when they are turned off still ends properly.
extern atomic_bool cmx_observing;

void cmx_start_observation(const char *function) __attribute__((cold));
void cmx_end_observation(void) __attribute__((cold));

// The part of those that lets the tasks of `function` wait, in a thread that defers. NULL ends
// that.
void cmx_allow_deferring(const char *function);

static inline void cmx_observe_begin(const char *function) {
  if (atomic_load_explicit(&cmx_observing, memory_order_relaxed)) cmx_start_observation(function);
}

static inline void cmx_observe_end(void) {
  if (atomic_load_explicit(&cmx_observing, memory_order_relaxed)) cmx_end_observation();
}

// ---- The profile's nodes ----

extern atomic_bool cmx_profiling;

static inline bool cmx_is_profiling(void) {
  return atomic_load_explicit(&cmx_profiling, memory_order_relaxed);
}

// For the thread's GPU work. A GPU that fails here fails the next call too.
void cmx_wait_quietly(void);

// Leaves the profile's own work out of the total of the operation under way.
void cmx_profile_overhead(double seconds);

// Counts a node, which has all but its function: that is `deferred_by`, or the one under way.
void cmx_profile_node(CuProfileNode node, const char *deferred_by);
