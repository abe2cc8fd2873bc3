// Assigns offsets in one arena to a graph's temporaries. Temporaries whose lifetimes do not overlap
// share memory: each takes the lowest gap that fits.

#include "base/allocate.h"
#include "cudamatrix/graph/plan.h"

enum { kAlignment = 256 };  // the alignment of cudaMalloc

typedef struct {
  int64_t offset, end;
} extent;

typedef struct {
  const cmx_program *program;
  cmx_lifetime *lifetimes;
  extent *places;  // of each temporary
  extent *gaps;    // the free list, by descending offset; the first gap is unbounded
  int64_t gap_count;
  int64_t max_gap;  // an upper bound on the length of the bounded gaps
  int64_t bytes;
} arena;

static void remove_gap(arena *a, extent *gap) {
  memmove(gap, gap + 1, (size_t)(a->gaps + --a->gap_count - gap) * sizeof *gap);
}

static extent allocate_extent(arena *a, int64_t bytes) {
  extent *gap = bytes <= a->max_gap ? &a->gaps[a->gap_count - 1] : a->gaps;
  while (gap->end - gap->offset < bytes) gap--;
  if (gap == a->gaps) a->max_gap = cmx_min(a->max_gap, bytes - 1);
  const extent place = {gap->offset, gap->offset + bytes};
  gap->offset = place.end;
  if (gap->offset == gap->end) remove_gap(a, gap);
  a->bytes = cmx_max(a->bytes, place.end);
  return place;
}

static extent *lowest_gap_above(const arena *a, int64_t offset) {
  int64_t above = 0;
  for (int64_t below = a->gap_count; below - above > 1;) {
    const int64_t middle = (above + below) / 2;
    if (a->gaps[middle].offset > offset) {
      above = middle;
    } else {
      below = middle;
    }
  }
  return &a->gaps[above];
}

static void free_extent(arena *a, extent place) {
  extent *gap = lowest_gap_above(a, place.offset);
  if (gap->offset == place.end) {
    gap->offset = place.offset;
  } else {
    gap++;
    memmove(gap + 1, gap, (size_t)(a->gaps + a->gap_count++ - gap) * sizeof *gap);
    *gap = place;
  }
  if (gap + 1 < a->gaps + a->gap_count && gap[1].end == gap->offset) {
    gap->offset = gap[1].offset;
    remove_gap(a, gap + 1);
  }
  if (gap != a->gaps) a->max_gap = cmx_max(a->max_gap, gap->end - gap->offset);
}

static void choose_offsets(arena *a) {
  const cmx_program *program = a->program;
  a->gaps[a->gap_count++] = (extent){0, INT64_MAX};
  for (int64_t i = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      const int64_t t = cmx_temporary_of(program, access.view);
      if (t >= 0 && a->places[t].end == 0)
        a->places[t] = allocate_extent(a, cmx_round_up(program->temporaries[t].bytes, kAlignment));
    }
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      const int64_t t = cmx_temporary_of(program, access.view);
      if (t < 0 || a->lifetimes[t].last != i) continue;
      free_extent(a, a->places[t]);
      a->lifetimes[t].last = -1;  // the node may touch it twice
    }
  }
}

// Unused operands are moved too, because a back end may store and reread a product's sum.
static void move_operands(const arena *a, cmx_node *node, char *memory) {
  for (int i = 0; i < cmx_node_uses(node); i++) {
    cmx_view *v = cmx_node_view(node, i);
    const int64_t t = cmx_temporary_of(a->program, v);
    if (t < 0) continue;
    const int64_t offset = a->places[t].offset + (v->data - a->program->temporaries[t].data);
    if (a->places[t].end > 0) cmx_node_move_view(node, i, memory + offset);
    v->handle = 0;
  }
}

CuStatus cmx_place_temporaries(cmx_plan *plan, int64_t more_bytes) {
  const cmx_program *program = &plan->program;
  const size_t room = (size_t)program->temporary_count + 2;
  arena a = {program, cmx_find_lifetimes(program), cmx_calloc(room, sizeof(extent)),
             .gaps = cmx_calloc(room, sizeof(extent))};
  CuStatus status =
      a.lifetimes != NULL && a.places != NULL && a.gaps != NULL ? kCuOk : cmx_no_memory();
  if (status == kCuOk) {
    choose_offsets(&a);
    plan->temporary_bytes = a.bytes;
    status = cmx_create_scratch(&plan->arena, 1, a.bytes + more_bytes, kCuInt8, program->device);
  }
  for (int64_t i = 0; status == kCuOk && i < program->count; i++)
    move_operands(&a, program->nodes[i], plan->arena.data);
  free(a.lifetimes);
  free(a.places);
  free(a.gaps);
  return status;
}
