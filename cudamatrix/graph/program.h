// A program is the contents of a graph: its nodes, in the order that they run.
#pragma once

#include "cudamatrix/graph/node.h"

// Memory that was both created and freed during the recording. Until the nodes are copied into a
// plan, they refer to it by placeholder addresses that no real memory has.
typedef struct {
  char *data;
  int64_t bytes;
} cmx_temporary_block;

typedef struct {
  cmx_node **nodes;
  int64_t count;
  CuDevice device;
  int64_t draws;  // the number of random fills; their keys count from 0 until a replay
  cmx_temporary_block *temporaries;  // sorted by address; shared by copies, and freed by the graph
  int64_t temporary_count;
} cmx_program;

// Returns the index of the temporary that contains a view, or -1.
int64_t cmx_temporary_of(const cmx_program *program, const cmx_view *v);

// The first and the last node that access a temporary, or -1 if none does. cmx_find_lifetimes
// returns an array of these, which the caller frees.
typedef struct {
  int64_t first, last;
} cmx_lifetime;

cmx_lifetime *cmx_find_lifetimes(const cmx_program *program);

// On failure *copy is empty.
CuStatus cmx_program_copy(cmx_program *copy, const cmx_program *program);
void cmx_program_free(cmx_program *program);
