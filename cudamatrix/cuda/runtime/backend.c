// The CUDA back end's table of functions: it launches tasks, and returns scalar results to the
// host.
#include "base/parallel.h"
#include "base/stack.h"
#include "base/task/small.h"
#include "cudamatrix/cuda/runtime/runtime.h"
#include "cumatrix/timer.h"

// A NaN that no arithmetic produces. If a result did have these bits, the wait would only take
// longer.
static const uint64_t kNoResultYet = UINT64_C(0xfff5a5a5c3c3a5a5);

// After polling for this long, the host synchronises the stream, which also detects a failed
// kernel.
static const double kPollSeconds = 1e-3;

// The driver queues a memset in little more than half the time of a kernel launch. So a small fill
// uses one if its memory is contiguous and its value is a repeated 32-bit word.
cudaError_t cmx_cuda_fill(const cmx_cuda_target *target, const cmx_fill_task *task) {
  enum { kSmallBytes = 1 << 20 };
  cmx_view out = task->out;
  cmx_view_join_rows(&out, NULL);
  const int64_t bytes = out.cols * cmx_dtype_size(out.dtype);
  const cmx_pattern pattern = cmx_pattern_of(task->value, out.dtype);
  uint32_t words[sizeof pattern / 4];
  memcpy(words, &pattern, sizeof words);
  if (out.rows > 1 || out.col_step != 1 || bytes > kSmallBytes || bytes % 4 != 0 ||
      (uintptr_t)out.data % 4 != 0 || memcmp(words, words + 1, sizeof words - 4) != 0) {
    return cmx_cuda_fill_by_kernel(target, task);
  }
  // The driver API and the runtime API use the same error numbers.
  return (cudaError_t)cmx_driver.cuMemsetD32Async((uintptr_t)out.data, words[0], (size_t)bytes / 4,
                                                  target->stream);
}

static CuStatus open_mailbox(CuDevice gpu, cmx_cuda_mailbox **mailbox) {
  cmx_cuda_thread *thread = NULL;
  CMX_TRY(cmx_cuda_this_thread(&thread));
  if (thread->mailbox == NULL) {
    void *pinned = NULL;
    CMX_TRY(cmx_cuda_allocate_pinned(gpu, sizeof **mailbox, &pinned));
    thread->mailbox = memset(pinned, 0, sizeof **mailbox);
  }
  *mailbox = thread->mailbox;
  return kCuOk;
}

// A CUDA graph can hold programmatic dependent launches only if both the toolkit and the driver are
// 12.3 or later.
static bool uses_hopper(cmx_queue queue) {
  return cmx_cuda_gpu_of(queue.gpu)->architecture >= 90 && !cmx_generic_kernels() &&
         (cmx_min(CUDART_VERSION, cmx_driver.version) >= 12030 || !cmx_cuda_is_capturing(queue));
}

typedef struct {
  cmx_queue queue;
  cmx_cuda_target target;
  const cmx_task *tasks;
  int count;
} call;

static CuStatus set_up_index_alarm(call *c, cmx_task task, const cmx_index_form *form) {
  bool has_indexes = false;
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) has_indexes |= v->dtype == kCuInt32;
  if (!has_indexes) return kCuOk;
  cmx_cuda_mailbox *mailbox = NULL;
  CMX_TRY(open_mailbox(c->queue.gpu, &mailbox));
  c->target.alarm = (cmx_index_alarm){&mailbox->index_error, form->function};
  return kCuOk;
}

// Each macro defines the function launch_<name> for one kind of primitive.
#define DEFINE_Kernel(name)                                                          \
  static CuStatus launch_##name(call *c) {                                           \
    return cmx_cuda_launched(c->queue, cmx_cuda_##name(&c->target, c->tasks->name)); \
  }
#define DEFINE_Indexed(name)                                                         \
  static CuStatus launch_##name(call *c) {                                           \
    CMX_TRY(set_up_index_alarm(c, *c->tasks, &c->tasks->name->index));               \
    return cmx_cuda_launched(c->queue, cmx_cuda_##name(&c->target, c->tasks->name)); \
  }
#define DEFINE_Library(name)                                      \
  static CuStatus launch_##name(call *c) {                        \
    return cmx_cuda_##name(c->queue, &c->target, c->tasks->name); \
  }
#define DEFINE(Name, name, kind) DEFINE_##kind(name)
CMX_PRIMITIVES(DEFINE)

static CuStatus launch_small_tasks(call *c) {
  for (const cmx_task *t = c->tasks; t < c->tasks + c->count; t++) {
    if (t->primitive == kCmxMove) CMX_TRY(set_up_index_alarm(c, *t, &t->move->index));
  }
  return cmx_cuda_launched(c->queue, cmx_cuda_small_tasks(&c->target, c->tasks, c->count));
}

static CuStatus launch_call(const void *context) {
#define LAUNCHER(Name, name, kind) launch_##name,
  static CuStatus (*const kLaunchers[])(call *) = {CMX_PRIMITIVES(LAUNCHER)};
  call c = *(const call *)context;
  return c.count == 1 ? kLaunchers[c.tasks->primitive](&c) : launch_small_tasks(&c);
}

// NVIDIA's libraries, and the driver as it loads a kernel, need more stack than some threads have.
static CuStatus launch(cmx_queue queue, const cmx_task *tasks, int count) {
  enum { kStackBytes = 512 << 10 };
  const call c = {queue,
                  {queue.stream, cmx_cuda_gpu_of(queue.gpu), .hopper = uses_hopper(queue)},
                  tasks,
                  count};
  return cmx_call_with_stack(kStackBytes, launch_call, &c);
}

static bool poll(const volatile uint64_t *mailbox) {
  const CuTimer timer = CuTimer_Start();
  do {
    for (int i = 0; i < 64; i++) {
      if (*mailbox != kNoResultYet) return true;
      cmx_pause();
    }
  } while (CuTimer_Elapsed(timer) < kPollSeconds);
  return false;
}

// The kernel writes a scalar result directly to pinned host memory, which the host polls. A copy
// and a synchronisation would take three times as long. Polling is enough only if the result is the
// kernel's last write. A softmax writes its sum before its output, so it also synchronises.
static CuStatus launch_and_wait(cmx_queue queue, const cmx_task *given, int task_count) {
  const cmx_task task = given[task_count - 1];
  cmx_cuda_mailbox *mailbox = NULL;
  CMX_TRY(open_mailbox(queue.gpu, &mailbox));
  cmx_task_space redirected;
  cmx_view *operands = memcpy(&redirected, task.any, cmx_task_size(task));
  char *destinations[CMX_COUNT(mailbox->results)];
  int count = 0;
  for (cmx_view *v = operands; v < operands + cmx_operands_within(task); v++) {
    if (!(v->flags & kCmxScalar)) continue;
    destinations[count] = v->data;
    mailbox->results[count] = kNoResultYet;
    v->data = (char *)&mailbox->results[count++];
  }
  cmx_task tasks[kCmxMaxSmallTasks];
  memcpy(tasks, given, (size_t)task_count * sizeof *tasks);
  tasks[task_count - 1].any = &redirected;
  CMX_TRY(launch(queue, tasks, task_count));
  if (task.primitive == kCmxSoftmax && cmx_view_is_present(&task.softmax->out))
    CMX_TRY(cmx_cuda_synchronize(queue));
  for (int k = 0; k < count; k++) {
    if (!poll(&mailbox->results[k])) CMX_TRY(cmx_cuda_synchronize(queue));
    const uint64_t bits = mailbox->results[k];
    memcpy(destinations[k], &bits, sizeof bits);
  }
  return kCuOk;
}

static CuStatus run(cmx_queue queue, const cmx_task *tasks, int count) {
  const bool waits = cmx_task_is_awaited(tasks[count - 1]);
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  const CuStatus status =
      waits ? launch_and_wait(queue, tasks, count) : launch(queue, tasks, count);
  cmx_cuda_leave(guard);
  return status;
}

#define ENTRY(name) .name = cmx_cuda_##name,
const cmx_gpu_backend cmx_cuda_backend = {
    .count = cmx_cuda_count_gpus, .run = run, CMX_CUDA_ENTRIES(ENTRY)};
