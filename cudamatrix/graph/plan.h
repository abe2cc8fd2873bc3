// A program made ready to run: its temporaries have memory, and a GPU has it as one CUDA graph.
#pragma once

#include "cudamatrix/graph/program.h"
#include "cudamatrix/run/submit.h"

typedef struct {
  cmx_program program;  // a copy, with real addresses
  cmx_view arena;       // the temporaries' bytes, and then on a GPU the generator's key
  int64_t temporary_bytes;
  uint64_t *handles;  // of the user's objects, each once
  int64_t handle_count;
  void *captured;
  bool has_indexes;  // then the kernels report to one thread,
  uint64_t thread;   // which is this one
} cmx_plan;

// On failure *plan is empty.
CuStatus cmx_plan_create(cmx_plan *plan, const cmx_program *program);
CuStatus cmx_plan_run(cmx_plan *plan);

// Gives the errors that would stop this plan from being made now, but for want of memory.
CuStatus cmx_plan_check(const cmx_plan *plan);
CuStatus cmx_plan_free(cmx_plan *plan);

// Gives the program's temporaries places in one new block, and moves its operands there.
CuStatus cmx_place_temporaries(cmx_plan *plan, int64_t more_bytes);
