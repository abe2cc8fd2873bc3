#include "cudamatrix/run/record.h"

#include <pthread.h>
#include <stdlib.h>

#include "cumatrix/graph.h"
#include "cumatrix/timer.h"

enum { kMostNodes = 1 << 16 };

// Freed memory is held until the end, so that no two objects of a recording share an address.
typedef struct {
  cmx_temporary_block block;
  CuDevice device;
  uint64_t held_as;  // 0 until it is freed
} creation;

typedef struct {
  cmx_program program;
  creation *creations;
  int64_t creation_count;
  CuTimer timer;
  cmx_failure failure;
} recording;

atomic_int cmx_recorders;
static _Thread_local recording *current;

bool cmx_thread_is_recording(void) { return current != NULL; }
bool CuGraph_IsRecording(void) { return current != NULL; }

// The graph would lack a call, so there must be no graph.
static CuStatus spoil(CuStatus status) {
  if (current->failure.status == kCuOk) cmx_remember(&current->failure, status);
  return status;
}

CuStatus cmx_spoil_recording(const char *what) {
  return spoil(cmx_fail(kCuErrorRecording, "%s cannot be recorded in a graph", what));
}

static pthread_key_t exit_key;
static bool have_exit_key;

static void abandon_recording(CMX_UNUSED void *unused) {
  if (current == NULL) return;
  cmx_forget_streams();
  cmx_recorded recorded = {0};
  cmx_end_recording(&recorded);
  cmx_program_free(&recorded.program);
  free(recorded.temporaries);
}

__attribute__((constructor)) static void watch_thread_exits(void) {
  have_exit_key = pthread_key_create(&exit_key, abandon_recording) == 0;
}

CuStatus CuGraph_Begin(void) {
  if (current != NULL)
    return cmx_report(__func__, cmx_fail(kCuErrorRecording, "this thread is recording already"));
  cmx_flush();
  current = calloc(1, sizeof *current);
  if (current == NULL) return cmx_report(__func__, cmx_no_memory());
  if (have_exit_key) pthread_setspecific(exit_key, &exit_key);
  current->timer = CuTimer_Start();
  cmx_recorders++;
  return kCuOk;
}

// An array doubles whenever its count reaches a power of two. NULL leaves it as it was.
static void *with_room(void *array, int64_t count, size_t size) {
  return (count & (count - 1)) != 0 ? array : realloc(array, (size_t)(2 * count + 1) * size);
}

CuStatus cmx_record_task(CuDevice d, cmx_task task) {
  cmx_program *program = &current->program;
  if (cmx_task_is_awaited(task)) return cmx_spoil_recording(kCmxResultToHost);
  if (program->count > 0 && d != program->device)
    return cmx_spoil_recording("work on a second device");
  if (program->count == kMostNodes) return cmx_spoil_recording("more than 65536 nodes");
  cmx_node **nodes = with_room(program->nodes, program->count, sizeof(cmx_node *));
  if (nodes == NULL) return spoil(cmx_no_memory());
  program->nodes = nodes;
  cmx_node *node = cmx_node_from(task);
  if (node == NULL) return spoil(cmx_no_memory());
  if (task.primitive == kCmxRandom)
    ((cmx_random_task *)node->storage)->key = (cmx_random_key){.fill = (uint64_t)program->draws++};
  program->device = d;
  nodes[program->count++] = node;
  return kCuOk;
}

CuStatus cmx_record_creation(const cmx_view *v, int64_t bytes, bool zeroed) {
  creation *creations = with_room(current->creations, current->creation_count, sizeof *creations);
  if (creations == NULL) return spoil(cmx_no_memory());
  current->creations = creations;
  if (zeroed) CMX_TRY(cmx_record_task(v->device, CMX_TASK(&(cmx_fill_task){.out = *v})));
  cmx_storage_find(v->handle)->creation = current->creation_count;
  creations[current->creation_count++] = (creation){{v->data, bytes, v->handle}, v->device, 0};
  return kCuOk;
}

bool cmx_record_release(uint64_t handle) {
  const cmx_slot *slot = cmx_storage_find(handle);
  if (slot == NULL || slot->creation >= current->creation_count) return false;
  creation *c = &current->creations[slot->creation];
  return c->block.handle == handle && (c->held_as = cmx_storage_rename(handle)) != 0;
}

static int by_address(const void *a, const void *b) {
  const uintptr_t first = (uintptr_t)((const cmx_temporary_block *)a)->data,
                  second = (uintptr_t)((const cmx_temporary_block *)b)->data;
  return (first > second) - (first < second);
}

CuStatus cmx_end_recording(cmx_recorded *recorded) {
  recording *ended = current;
  if (ended == NULL) return cmx_fail(kCuErrorRecording, "this thread is not recording");
  current = NULL;
  cmx_recorders--;
  cmx_program *program = &recorded->program;
  *program = ended->program;
  recorded->temporaries = calloc((size_t)ended->creation_count + 1, sizeof *recorded->temporaries);
  for (int64_t i = 0; i < ended->creation_count; i++) {
    const creation *c = &ended->creations[i];
    if (c->held_as == 0) continue;
    cmx_storage_release(c->held_as);  // a GPU that fails here fails the next call too
    if (recorded->temporaries != NULL && c->device == program->device)
      recorded->temporaries[program->temporary_count++] = c->block;
  }
  program->temporaries = recorded->temporaries;
  if (recorded->temporaries != NULL)
    qsort(recorded->temporaries, (size_t)program->temporary_count, sizeof *recorded->temporaries,
          by_address);
  recorded->seconds = CuTimer_Elapsed(ended->timer);
  const CuStatus status =
      recorded->temporaries != NULL ? cmx_recall(&ended->failure) : cmx_no_memory();
  free(ended->creations);
  free(ended);
  return status;
}
