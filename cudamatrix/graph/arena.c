// Temporaries that are never needed at once share memory. Each takes the lowest gap that fits.
#include <stdlib.h>

#include "cudamatrix/graph/plan.h"

enum { kAlignment = 256 };  // as a GPU allocates

typedef struct {
  int64_t offset, end;
  int64_t next;  // the temporary in use that is next above, or -1
} place;

typedef struct {
  const cmx_program *program;
  const cmx_lifetime *lifetimes;
  place *places;
  int64_t lowest, bytes;
} arena;

static void find_gap(arena *a, int64_t t) {
  const int64_t bytes = cmx_round_up(a->program->temporaries[t].bytes, kAlignment);
  int64_t *link = &a->lowest, offset = 0;
  while (*link >= 0) {
    place *other = &a->places[*link];
    if (a->lifetimes[*link].last < a->lifetimes[t].first) {
      *link = other->next;
    } else if (other->offset - offset < bytes) {
      offset = other->end;
      link = &other->next;
    } else {
      break;
    }
  }
  a->places[t] = (place){offset, offset + bytes, *link};
  *link = t;
  a->bytes = cmx_max(a->bytes, offset + bytes);
}

static void choose_places(arena *a) {
  for (int64_t i = 0; i < a->program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, a->program->nodes[i]) {
      const int64_t t = cmx_temporary_of(a->program, access.view);
      if (t >= 0 && a->places[t].end == 0) find_gap(a, t);
    }
  }
}

// Operands that a node does not touch move too: a back end may read a product's stored sum.
static void move_operands(const arena *a, cmx_node *node, char *memory) {
  for (int64_t i = 0; i < kCmxFixedOperands + node->task.listed; i++) {
    cmx_view *v = cmx_node_access(node, i).view;
    const int64_t t = cmx_temporary_of(a->program, v);
    if (t < 0) continue;
    if (a->places[t].end > 0)
      v->data = memory + a->places[t].offset + (v->data - a->program->temporaries[t].data);
    v->handle = 0;
    if (node->members != NULL && i >= kCmxFixedOperands)
      node->members[i - kCmxFixedOperands].data = v->data;
  }
}

CuStatus cmx_place_temporaries(cmx_plan *plan, int64_t more_bytes) {
  const cmx_program *program = &plan->program;
  cmx_lifetime *lifetimes = cmx_find_lifetimes(program);
  arena a = {program, lifetimes, calloc((size_t)program->temporary_count + 1, sizeof(place)), -1,
             0};
  CuStatus status = lifetimes != NULL && a.places != NULL ? kCuOk : cmx_no_memory();
  if (status == kCuOk) {
    choose_places(&a);
    plan->temporary_bytes = a.bytes;
    status = cmx_create_scratch(&plan->arena, 1, a.bytes + more_bytes, kCuInt8, program->device);
  }
  for (int64_t i = 0; status == kCuOk && i < program->count; i++)
    move_operands(&a, program->nodes[i], plan->arena.data);
  free(lifetimes);
  free(a.places);
  return status;
}
