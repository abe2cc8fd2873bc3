// A graph's contents: tasks that own their descriptors, in the order that they run.
#pragma once

#include "cudamatrix/graph/node.h"

// Memory that was created and freed in the recording. The nodes know it by addresses that no real
// memory has, until they are copied into a plan.
typedef struct {
  char *data;
  int64_t bytes;
} cmx_temporary_block;

typedef struct {
  cmx_node **nodes;
  int64_t count;
  CuDevice device;
  int64_t draws;  // random fills, which have their own numbers in place of the generator's
  cmx_temporary_block *temporaries;  // sorted by address; shared by copies, and freed by the graph
  int64_t temporary_count;
} cmx_program;

// The place in `temporaries` of the one that holds a view, or -1.
int64_t cmx_temporary_of(const cmx_program *program, const cmx_view *v);

// The first and the last node that touch each temporary; -1 if none does. The caller frees them.
typedef struct {
  int64_t first, last;
} cmx_lifetime;

cmx_lifetime *cmx_find_lifetimes(const cmx_program *program);

// On failure *copy is empty.
CuStatus cmx_program_copy(cmx_program *copy, const cmx_program *program);
void cmx_program_free(cmx_program *program);
