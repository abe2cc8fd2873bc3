// The hooks through which a recording sees the calling thread's work.
#pragma once

#include <stdatomic.h>

#include "cudamatrix/device/deferral.h"
#include "cudamatrix/run/program.h"

// How many threads are recording. While none is, a hook is one load and a branch.
extern atomic_int cmx_recorders;
bool cmx_thread_is_recording(void);

static inline bool cmx_is_recording(void) {
  return atomic_load_explicit(&cmx_recorders, memory_order_relaxed) > 0 &&
         cmx_thread_is_recording();
}

// Fails, and so will the recording. `what` starts the sentence "... cannot be recorded".
CuStatus cmx_spoil_recording(const char *what) __attribute__((cold));

static const char kCmxResultToHost[] = "a result to the host",
                  kCmxChangeOfShape[] = "a change of shape";

// For an operation that cannot wait, because it touches elements itself or needs results.
static inline CuStatus cmx_unless_recording(const char *what) {
  return cmx_is_recording() ? cmx_spoil_recording(what) : cmx_catch_up();
}

typedef struct {
  cmx_program program;
  cmx_temporary_block *temporaries;  // which the program borrows
  double seconds;
} cmx_recorded;

// Fills in a zeroed `recorded`, which the caller frees whatever the status.
CuStatus cmx_end_recording(cmx_recorded *recorded);

// The rest are for a thread that is recording.

CuStatus cmx_record_task(CuDevice d, cmx_task task);
CuStatus cmx_record_creation(const cmx_view *v, int64_t bytes, bool zeroed);
void cmx_record_release(uint64_t handle);
