// A plan is a program that is ready to run. Its temporaries have memory, and on a GPU it has been
// captured as one CUDA graph.
#pragma once

#include "cudamatrix/graph/program.h"
#include "cudamatrix/run/submit.h"

typedef struct {
  cmx_program program;  // a copy, with real addresses
  cmx_view arena;       // the temporaries, followed on a GPU by the random generator's key
  int64_t temporary_bytes;
  uint64_t *handles;  // of the user's objects, each once
  int64_t handle_count;
  void *captured;
  bool has_indexes;  // if so, the captured kernels report bad indexes to `thread`
  uint64_t thread;   // the identity of the thread that captured them
} cmx_plan;

// On failure *plan is empty.
CuStatus cmx_plan_create(cmx_plan *plan, const cmx_program *program);
CuStatus cmx_plan_run(cmx_plan *plan);

// Returns any error that would prevent creating this plan now, other than a lack of memory.
CuStatus cmx_plan_check(const cmx_plan *plan);
CuStatus cmx_plan_free(cmx_plan *plan);

// Allocates the arena, with `more_bytes` after the temporaries, and moves the operands into it.
CuStatus cmx_place_temporaries(cmx_plan *plan, int64_t more_bytes);
