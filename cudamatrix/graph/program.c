// Questions about a whole program.
#include "cudamatrix/graph/program.h"

#include <stdlib.h>

CuStatus cmx_program_copy(cmx_program *copy, const cmx_program *program) {
  *copy = *program;
  copy->count = 0;
  copy->nodes = calloc((size_t)program->count + 1, sizeof(cmx_node *));
  bool whole = copy->nodes != NULL;
  for (; whole && copy->count < program->count; copy->count++) {
    copy->nodes[copy->count] = cmx_node_from(&program->nodes[copy->count]->task);
    whole = copy->nodes[copy->count] != NULL;
  }
  if (whole) return kCuOk;
  cmx_program_free(copy);
  return cmx_no_memory();
}

void cmx_program_free(cmx_program *program) {
  for (int64_t i = 0; i < program->count; i++) cmx_node_free(program->nodes[i]);
  free(program->nodes);
  *program = (cmx_program){0};
}

// A wrapped view has no handle. One with another handle is of memory that was there before.
int64_t cmx_temporary_of(const cmx_program *program, const cmx_view *v) {
  for (int64_t low = 0, high = program->temporary_count; low < high;) {
    const int64_t middle = (low + high) / 2;
    const cmx_temporary_block *block = &program->temporaries[middle];
    if ((uintptr_t)v->data < (uintptr_t)block->data) {
      high = middle;
    } else if ((uintptr_t)v->data - (uintptr_t)block->data >= (uintptr_t)block->bytes) {
      low = middle + 1;
    } else {
      return v->handle == 0 || v->handle == block->handle ? middle : -1;
    }
  }
  return -1;
}

cmx_lifetime *cmx_find_lifetimes(const cmx_program *program) {
  cmx_lifetime *lifetimes = calloc((size_t)program->temporary_count + 1, sizeof *lifetimes);
  if (lifetimes == NULL) return NULL;
  for (int64_t t = 0; t < program->temporary_count; t++) lifetimes[t] = (cmx_lifetime){-1, -1};
  for (int64_t i = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      const int64_t t = cmx_temporary_of(program, access.view);
      if (t >= 0) lifetimes[t] = (cmx_lifetime){lifetimes[t].first < 0 ? i : lifetimes[t].first, i};
    }
  }
  return lifetimes;
}

// ---- Edges ----

typedef struct {
  uintptr_t start, end;  // so that most are passed over without a look at the view
  const cmx_view *view;
  int64_t node;
} store;

static int64_t count_stores(const cmx_program *program) {
  int64_t count = 0;
  for (int64_t i = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) count += (access.how & kCmxWrites) != 0;
  }
  return count;
}

typedef struct {
  store *stores;
  int64_t stored, edges;
  int64_t *last_readers;  // of each node, counting from 1
  void (*visit)(void *context, int64_t from, int64_t to);
  void *context;
} edge_search;

static void link_to_writers(edge_search *search, const cmx_view *read, int64_t reader) {
  const uintptr_t start = (uintptr_t)read->data, end = start + cmx_view_reach(read);
  for (int64_t i = search->stored - 1; i >= 0; i--) {
    const store *s = &search->stores[i];
    if (s->end <= start || end <= s->start || !cmx_views_overlap(s->view, read)) continue;
    if (search->last_readers[s->node] != reader + 1) {
      search->last_readers[s->node] = reader + 1;
      search->edges++;
      if (search->visit != NULL) search->visit(search->context, s->node, reader);
    }
    if (cmx_view_covers(s->view, read)) return;
  }
}

CuStatus cmx_visit_edges(const cmx_program *program,
                         void (*visit)(void *context, int64_t from, int64_t to), void *context,
                         int64_t *count) {
  edge_search search = {calloc((size_t)count_stores(program) + 1, sizeof(store)),
                        .last_readers = calloc((size_t)program->count + 1, sizeof(int64_t)),
                        .visit = visit, .context = context};
  const bool has_room = search.stores != NULL && search.last_readers != NULL;
  for (int64_t i = 0; has_room && i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      if (access.how & kCmxReads) link_to_writers(&search, access.view, i);
    }
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      const uintptr_t start = (uintptr_t)access.view->data;
      if (access.how & kCmxWrites)
        search.stores[search.stored++] =
            (store){start, start + cmx_view_reach(access.view), access.view, i};
    }
  }
  free(search.stores);
  free(search.last_readers);
  *count = search.edges;
  return has_room ? kCuOk : cmx_no_memory();
}
