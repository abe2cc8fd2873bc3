#include "cudamatrix/run/record.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "cudamatrix/run/creations.h"
#include "cumatrix/graph.h"
#include "cumatrix/timer.h"

enum { kMaxNodes = 1 << 16 };

typedef struct {
  cmx_program program;
  cmx_creations creations;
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
  current = cmx_calloc(1, sizeof *current);
  if (current == NULL) return cmx_report(__func__, cmx_no_memory());
  if (have_exit_key) pthread_setspecific(exit_key, &exit_key);
  current->timer = CuTimer_Start();
  cmx_recorders++;
  return kCuOk;
}

// An array doubles whenever its count reaches a power of two. NULL leaves it as it was.
static void *with_room(void *array, int64_t count, size_t size) {
  return (count & (count - 1)) != 0 ? array : cmx_realloc(array, (size_t)(2 * count + 1) * size);
}

CuStatus cmx_record_task(CuDevice d, cmx_task task) {
  cmx_program *program = &current->program;
  if (cmx_task_is_awaited(task)) return cmx_spoil_recording(kCmxResultToHost);
  if (program->count > 0 && d != program->device)
    return cmx_spoil_recording("work on a second device");
  if (program->count == kMaxNodes) return cmx_spoil_recording("more than 65536 nodes");
  cmx_node **nodes = with_room(program->nodes, program->count, sizeof(cmx_node *));
  if (nodes == NULL) return spoil(cmx_no_memory());
  program->nodes = nodes;
  cmx_node *node = cmx_node_from(task);
  if (node == NULL) return spoil(cmx_no_memory());
  if (task.primitive == kCmxRandom)
    ((cmx_random_task *)node->storage)->key = (cmx_random_key){.fill = (uint64_t)program->draws++};
  cmx_creations_adopt_views(&current->creations, node);
  program->device = d;
  nodes[program->count++] = node;
  return kCuOk;
}

CuStatus cmx_record_creation(const cmx_view *v, int64_t bytes, bool zeroed) {
  const CuStatus added = cmx_creations_add(&current->creations, v, bytes);
  if (added != kCuOk) return spoil(added);
  return zeroed ? cmx_record_task(v->device, CMX_TASK(&(cmx_fill_task){.out = *v})) : kCuOk;
}

void cmx_record_release(uint64_t handle) {
  cmx_creations_note_release(&current->creations, handle);
}

CuStatus cmx_end_recording(cmx_recorded *recorded) {
  recording *ended = current;
  if (ended == NULL) return cmx_fail(kCuErrorRecording, "this thread is not recording");
  current = NULL;
  cmx_recorders--;
  recorded->program = ended->program;
  CuStatus status =
      cmx_creations_finish(&ended->creations, &recorded->program, &recorded->temporaries);
  if (status == kCuOk) status = cmx_recall(&ended->failure);
  recorded->seconds = CuTimer_Elapsed(ended->timer);
  free(ended);
  return status;
}
