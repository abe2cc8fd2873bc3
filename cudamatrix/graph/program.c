// Copies and frees programs, and finds the lifetimes of their temporaries.
#include "cudamatrix/graph/program.h"

#include "base/allocate.h"

CuStatus cmx_program_copy(cmx_program *copy, const cmx_program *program) {
  *copy = *program;
  copy->count = 0;
  copy->nodes = cmx_calloc((size_t)program->count + 1, sizeof(cmx_node *));
  bool whole = copy->nodes != NULL;
  for (; whole && copy->count < program->count; copy->count++) {
    copy->nodes[copy->count] = cmx_node_from(program->nodes[copy->count]->task);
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

int64_t cmx_temporary_of(const cmx_program *program, const cmx_view *v) {
  for (int64_t low = 0, high = program->temporary_count; low < high;) {
    const int64_t middle = (low + high) / 2;
    const cmx_temporary_block *block = &program->temporaries[middle];
    if ((uintptr_t)v->data < (uintptr_t)block->data) {
      high = middle;
    } else if ((uintptr_t)v->data - (uintptr_t)block->data >= (uintptr_t)block->bytes) {
      low = middle + 1;
    } else {
      return middle;
    }
  }
  return -1;
}

cmx_lifetime *cmx_find_lifetimes(const cmx_program *program) {
  cmx_lifetime *lifetimes = cmx_calloc((size_t)program->temporary_count + 1, sizeof *lifetimes);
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
