// Finds a graph's edges: which nodes read the results of which others.
#include <stdlib.h>

#include "base/allocate.h"
#include "cudamatrix/graph/graph.h"
#include "cudamatrix/operand/view-tree.h"

typedef struct {
  const cmx_view *view;
  int64_t node;
} store;

typedef struct {
  store *stores;          // in the order that they run
  cmx_view_tree visible;  // the stores that have run and have not been overwritten
  int64_t *found;
  int64_t *last_readers;  // for each node, its last reader's index plus 1
  int64_t edges;
  void (*visit)(void *context, int64_t from, int64_t to);
  void *context;
} edge_search;

// Returns the number of stores. `stores` may be NULL.
static int64_t list_stores(const cmx_program *program, store *stores) {
  int64_t count = 0;
  for (int64_t i = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      if (!(access.how & kCmxWrites)) continue;
      if (stores != NULL) stores[count] = (store){access.view, i};
      count++;
    }
  }
  return count;
}

static cmx_view view_of_store(const void *stores, int64_t i) {
  return *((const store *)stores)[i].view;
}

static int latest_first(const void *a, const void *b) {
  return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

static void link_to_writers(edge_search *search, const cmx_view *read, int64_t reader) {
  const int64_t count = cmx_view_tree_search(&search->visible, read, search->found);
  qsort(search->found, (size_t)count, sizeof *search->found, latest_first);
  for (int64_t i = 0; i < count; i++) {
    const store *s = &search->stores[search->found[i]];
    if (!cmx_views_overlap(s->view, read)) continue;
    if (search->last_readers[s->node] != reader + 1) {
      search->last_readers[s->node] = reader + 1;
      search->edges++;
      if (search->visit != NULL) search->visit(search->context, s->node, reader);
    }
    if (cmx_view_covers(s->view, read)) return;
  }
}

static void run_store(edge_search *search, int64_t next) {
  const cmx_view *written = search->stores[next].view;
  const int64_t count = cmx_view_tree_search(&search->visible, written, search->found);
  for (const int64_t *old = search->found; old < search->found + count; old++) {
    if (cmx_view_covers(written, search->stores[*old].view))
      cmx_view_tree_show(&search->visible, *old, false);
  }
  cmx_view_tree_show(&search->visible, next, true);
}

static CuStatus find_edges(edge_search *search, const cmx_program *program) {
  if (search->stores == NULL || search->found == NULL || search->last_readers == NULL)
    return cmx_no_memory();
  const int64_t count = list_stores(program, search->stores);
  CMX_TRY(cmx_view_tree_create(&search->visible, count, view_of_store, search->stores));
  for (int64_t i = 0, next = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      if (access.how & kCmxReads) link_to_writers(search, access.view, i);
    }
    while (next < count && search->stores[next].node == i) run_store(search, next++);
  }
  return kCuOk;
}

CuStatus cmx_visit_edges(const cmx_program *program,
                         void (*visit)(void *context, int64_t from, int64_t to), void *context,
                         int64_t *count) {
  const size_t room = (size_t)list_stores(program, NULL) + 1;
  edge_search search = {.stores = cmx_calloc(room, sizeof(store)),
                        .found = cmx_calloc(room, sizeof(int64_t)),
                        .last_readers = cmx_calloc((size_t)program->count + 1, sizeof(int64_t)),
                        .visit = visit,
                        .context = context};
  const CuStatus status = find_edges(&search, program);
  cmx_view_tree_free(&search.visible);
  free(search.stores);
  free(search.found);
  free(search.last_readers);
  *count = search.edges;
  return status;
}
