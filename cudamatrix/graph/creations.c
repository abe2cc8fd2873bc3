// Tracks the objects that a recording creates, and turns those that it frees into temporaries.
#include "cudamatrix/graph/creations.h"

#include <search.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "cudamatrix/device/storage.h"

typedef struct cmx_creation {
  uintptr_t start, end;
  uint64_t handle;
  bool freed;
  struct cmx_creation *older;
} creation;

// Two ranges that overlap compare equal.
static int by_address(const void *first, const void *second) {
  const creation *a = first, *b = second;
  return (a->start >= b->end) - (a->end <= b->start);
}

static creation *live_within(const cmx_creations *all, const void *data, int64_t bytes) {
  const creation place = {(uintptr_t)data, .end = (uintptr_t)data + (uintptr_t)bytes};
  creation *const *found = tfind(&place, &all->live, by_address);
  return found != NULL ? *found : NULL;
}

CuStatus cmx_creations_add(cmx_creations *all, const cmx_view *v, int64_t bytes) {
  // An entry that still overlaps the new memory belongs to an object that another thread has freed.
  for (const creation *gone; (gone = live_within(all, v->data, bytes)) != NULL;)
    tdelete(gone, &all->live, by_address);
  creation *c = cmx_malloc(sizeof *c);
  if (c == NULL) return cmx_no_memory();
  *c = (creation){(uintptr_t)v->data, (uintptr_t)v->data + (uintptr_t)bytes, v->handle, false,
                  all->newest};
  all->newest = c;
  return cmx_tsearch(c, &all->live, by_address) != NULL ? kCuOk : cmx_no_memory();
}

void cmx_creations_note_release(cmx_creations *all, uint64_t handle) {
  const cmx_slot *slot = cmx_storage_find(handle);
  creation *c = slot != NULL ? live_within(all, slot->data, 1) : NULL;
  if (c == NULL || c->handle != handle) return;
  tdelete(c, &all->live, by_address);
  c->freed = true;
  all->freed_count++;
}

void cmx_creations_adopt_views(const cmx_creations *all, cmx_node *node) {
  for (int i = 0; i < cmx_node_uses(node); i++) {
    cmx_view *v = cmx_node_view(node, i);
    const creation *c = v->handle == 0 && v->data != NULL ? live_within(all, v->data, 1) : NULL;
    if (c != NULL && cmx_storage_find(c->handle) != NULL) v->handle = c->handle;
  }
}

// ---- Ending the recording ----

static int by_handle(const void *first, const void *second) {
  const creation *a = first, *b = second;
  return (a->handle > b->handle) - (a->handle < b->handle);
}

static void empty_into(creation *freed, cmx_creations *all) {
  for (creation *c = all->newest, *older; c != NULL; c = older) {
    older = c->older;
    if (!c->freed) tdelete(c, &all->live, by_address);
    if (c->freed && freed != NULL) *freed++ = *c;
    free(c);
  }
  *all = (cmx_creations){0};
}

static void move_views(cmx_program *program, const creation *freed) {
  for (int64_t n = 0; n < program->count; n++) {
    for (int i = 0; i < cmx_node_uses(program->nodes[n]); i++) {
      const cmx_view *v = cmx_node_view(program->nodes[n], i);
      const creation *c = bsearch(&(creation){.handle = v->handle}, freed,
                                  (size_t)program->temporary_count, sizeof *freed, by_handle);
      if (c == NULL || v->data == NULL) continue;
      char *data = program->temporaries[c - freed].data + ((uintptr_t)v->data - c->start);
      cmx_node_move_view(program->nodes[n], i, data);
    }
  }
}

CuStatus cmx_creations_finish(cmx_creations *all, cmx_program *program) {
  const size_t count = (size_t)all->freed_count;
  creation *freed = cmx_calloc(count + 1, sizeof *freed);
  empty_into(freed, all);
  cmx_temporary_block *blocks = freed != NULL ? cmx_calloc(count + 1, sizeof *blocks) : NULL;
  if (blocks != NULL) {
    qsort(freed, count, sizeof *freed, by_handle);
    char *next = (char *)(UINT64_C(1) << 62);  // NOLINT(performance-no-int-to-ptr)
    for (size_t t = 0; t < count; t++) {
      blocks[t] = (cmx_temporary_block){next, (int64_t)(freed[t].end - freed[t].start)};
      next += cmx_round_up(blocks[t].bytes, 256);
    }
    program->temporaries = blocks;
    program->temporary_count = (int64_t)count;
    move_views(program, freed);
  }
  free(freed);
  return blocks != NULL ? kCuOk : cmx_no_memory();
}
