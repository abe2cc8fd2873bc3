// A graph's contents: tasks that own their descriptors, in the order that they run.
#pragma once

#include "base/fusion.h"
#include "cudamatrix/run/submit.h"

typedef struct {
  cmx_task task;    // it points into the rest
  cmx_view *views;  // its list; for a batch, all that the products touch
  CuMatrix *members;
  cmx_batch batch;
  cmx_fusion *fusion;
} cmx_node;

// Memory that was created and freed in the recording. The nodes know it by these addresses, which
// are no longer memory, until they are copied into a plan.
typedef struct {
  char *data;
  int64_t bytes;
  uint64_t handle;
} cmx_temporary_block;

typedef struct {
  cmx_node **nodes;
  int64_t count;
  CuDevice device;
  int64_t draws;  // random fills, which have their own numbers in place of the generator's
  const cmx_temporary_block *temporaries;  // in order of address; borrowed
  int64_t temporary_count;
} cmx_program;

// NULL if there is no memory.
cmx_node *cmx_node_from(const cmx_task *task);
void cmx_node_free(cmx_node *node);
int64_t cmx_node_bytes(const cmx_node *node);
const char *cmx_node_name(const cmx_node *node);

// A write that does not read sets every element.
enum { kCmxReads = 1, kCmxWrites = 2 };

typedef struct {
  cmx_view *view;
  int how;  // 0 if the node does not touch it
} cmx_access;

cmx_access cmx_node_access(cmx_node *node, int64_t i);

enum { kCmxFixedOperands = 4 };

#define CMX_FOR_EACH_ACCESS(access, node)                                                          \
  for (int64_t access##_i = 0; access##_i < kCmxFixedOperands + (node)->task.listed; access##_i++) \
    for (cmx_access access = cmx_node_access(node, access##_i); access.how != 0; access.how = 0)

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

// On failure the program is fit only to be freed.
CuStatus cmx_program_optimize(cmx_program *program);

// Calls `visit`, if it is not NULL, with each node and each earlier one whose result it reads.
// Gives the number of such pairs.
CuStatus cmx_visit_edges(const cmx_program *program,
                         void (*visit)(void *context, int64_t from, int64_t to), void *context,
                         int64_t *count);
