// A recording in progress: the tasks that a thread has submitted since CuGraph_Begin.
#pragma once

#include "cudamatrix/graph/creations.h"
#include "cumatrix/timer.h"

typedef struct {
  cmx_program program;
  cmx_creations creations;
  CuTimer timer;
  cmx_failure failure;  // the first call that could not be recorded, which CuGraph_End reports
} cmx_recording;

// If any of these three fails, the graph would lack a call, so the whole recording fails too.
CuStatus cmx_record_task(cmx_recording *r, CuDevice d, cmx_task task);
CuStatus cmx_record_creation(cmx_recording *r, const cmx_view *v, int64_t bytes);
CuStatus cmx_record_refuse(cmx_recording *r, const char *what);  // see cmx_require_eager

// Moves the tasks into *program, which the caller frees, with its temporaries, whatever the status.
CuStatus cmx_record_finish(cmx_recording *r, cmx_program *program);
