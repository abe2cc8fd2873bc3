// Brackets each public operation, for the profile, NVTX ranges and the thread's interceptor.
#pragma once

#include "cudamatrix/device/interceptor.h"
#include "cumatrix/profile.h"

void cmx_start_observation(const char *function) __attribute__((cold));
void cmx_end_observation(void) __attribute__((cold));

static inline void cmx_observe_begin(const char *function) {
  if (cmx_has_hooks()) cmx_start_observation(function);
}

static inline void cmx_observe_end(void) {
  if (cmx_has_hooks()) cmx_end_observation();
}

// ---- The profile's nodes ----

extern atomic_bool cmx_profiling;

static inline bool cmx_is_profiling(void) {
  return atomic_load_explicit(&cmx_profiling, memory_order_relaxed);
}

// Waits for the thread's GPU work and ignores errors. A GPU that fails here fails the next call
// too.
void cmx_synchronize_quietly(void);

// Excludes the profile's own overhead from the total of the operation in progress.
void cmx_profile_overhead(double seconds);

// Adds a node to the profile. Its function becomes `deferred_by`, or else the operation in
// progress.
void cmx_profile_node(CuProfileNode node, const char *deferred_by);
