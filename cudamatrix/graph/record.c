// Appends tasks to a recording, and refuses those that a graph cannot hold.
#include "cudamatrix/graph/record.h"

#include "base/allocate.h"

enum { kMaxNodes = 1 << 16 };

static CuStatus keep_first_failure(cmx_recording *r, CuStatus status) {
  if (r->failure.status == kCuOk) cmx_save_failure(&r->failure, status);
  return status;
}

CuStatus cmx_record_refuse(cmx_recording *r, const char *what) {
  return keep_first_failure(r,
                            cmx_fail(kCuErrorRecording, "%s cannot be recorded in a graph", what));
}

// Doubles an array whenever its count reaches a power of two. On NULL the old array is intact.
static void *grow(void *array, int64_t count, size_t size) {
  return (count & (count - 1)) != 0 ? array : cmx_realloc(array, (size_t)(2 * count + 1) * size);
}

CuStatus cmx_record_task(cmx_recording *r, CuDevice d, cmx_task task) {
  cmx_program *program = &r->program;
  if (program->count > 0 && d != program->device)
    return cmx_record_refuse(r, "work on a second device");
  if (program->count == kMaxNodes) return cmx_record_refuse(r, "more than 65536 nodes");
  cmx_node **nodes = grow(program->nodes, program->count, sizeof(cmx_node *));
  if (nodes == NULL) return keep_first_failure(r, cmx_no_memory());
  program->nodes = nodes;
  cmx_node *node = cmx_node_from(task);
  if (node == NULL) return keep_first_failure(r, cmx_no_memory());
  if (task.primitive == kCmxRandom)
    ((cmx_random_task *)node->storage)->key = (cmx_random_key){.fill = (uint64_t)program->draws++};
  cmx_creations_adopt_views(&r->creations, node);
  program->device = d;
  nodes[program->count++] = node;
  return kCuOk;
}

CuStatus cmx_record_creation(cmx_recording *r, const cmx_view *v, int64_t bytes) {
  return keep_first_failure(r, cmx_creations_add(&r->creations, v, bytes));
}

CuStatus cmx_record_finish(cmx_recording *r, cmx_program *program) {
  *program = r->program;
  CMX_TRY(cmx_creations_finish(&r->creations, program));
  return cmx_restore_failure(&r->failure);
}
