// Implements the fake GPUs.
#include "tests/runtime/fake-backend.h"

#include <stdlib.h>

#include "base/task/small.h"
#include "cudamatrix/device/gpu.h"
#include "matrix/cpu.h"
#include "tests/harness.h"

fake fakes[kGpus];

static fake *fake_of(CuDevice gpu) { return &fakes[cmx_gpu_index(gpu)]; }

static CuStatus busy(CuDevice gpu) {
  return cmx_fail(kCuErrorGpuBusy, "GPU %d is busy", cmx_gpu_index(gpu));
}

static CuStatus count(int32_t *gpus) {
  *gpus = kGpus;
  return kCuOk;
}

static CuStatus describe(CuDevice gpu, CuDeviceProperties *properties) {
  *properties = (CuDeviceProperties){.name = "Fake GPU", .memory_bytes = fake_of(gpu)->free_bytes};
  return kCuOk;
}

static CuStatus probe(CuDevice gpu, int64_t *free_bytes) {
  if (fake_of(gpu)->unusable)
    return cmx_fail(kCuErrorNoGpu, "GPU %d is too old", cmx_gpu_index(gpu));
  if (fake_of(gpu)->busy_probes-- > 0) return busy(gpu);
  *free_bytes = fake_of(gpu)->free_bytes;
  return kCuOk;
}

static CuStatus open_gpu(CuDevice gpu) {
  return cmx_gpu_index(gpu) == kContested ? busy(gpu) : kCuOk;
}

// A GPU's addresses are moved by this much, to where nothing is mapped.
static const intptr_t kAddressOffset = (intptr_t)1 << 52;

static void *moved(void *address, intptr_t offset) {
  return (void *)((intptr_t)address + offset);  // NOLINT(performance-no-int-to-ptr)
}

static void move_operands(cmx_task task, intptr_t offset) {
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (v->device != kCuHost && v->data != NULL) ((cmx_view *)v)->data = moved(v->data, offset);
  }
  const cmx_batch *batch = task.primitive == kCmxGemm ? task.gemm->batch : NULL;
  for (int64_t i = 0; batch != NULL && batch->out.list != NULL && i < batch->count; i++) {
    const CuMatrix *members[] = {&batch->out.list[i], &batch->a.list[i], &batch->b.list[i]};
    for (int k = 0; k < COUNT(members); k++)
      ((CuMatrix *)members[k])->data = moved(members[k]->data, offset);
  }
}

static CuStatus run_on_host(cmx_task task) {
  move_operands(task, -kAddressOffset);
  const CuStatus status = cmx_cpu_run(task);
  move_operands(task, kAddressOffset);
  return status;
}

// New memory holds NaN.
static CuStatus allocate(cmx_queue queue, int64_t bytes, void **data) {
  void *memory = fake_of(queue.gpu)->full ? NULL : malloc((size_t)bytes);
  if (memory == NULL) return cmx_fail(kCuErrorOutOfMemory, "the GPU is full");
  fake_of(queue.gpu)->allocations++;
  fake_of(queue.gpu)->allocations_ever++;
  *data = moved(memset(memory, 0xff, (size_t)bytes), kAddressOffset);
  return kCuOk;
}

static CuStatus release(cmx_queue queue, void *data, bool used_elsewhere) {
  (void)used_elsewhere;
  fake_of(queue.gpu)->allocations--;
  free(moved(data, -kAddressOffset));
  return kCuOk;
}

static CuStatus check_pointer(CMX_UNUSED CuDevice gpu, const void *data) {
  return (intptr_t)data >= kAddressOffset ? kCuOk
                                          : cmx_fail(kCuErrorArgument, "not a GPU's memory");
}

static CuStatus create_stream(CuDevice gpu, void **stream) {
  (void)gpu;
  *stream = malloc(1);
  return kCuOk;
}

static CuStatus destroy_stream(CuDevice gpu, void *stream) {
  (void)gpu;
  free(stream);
  return kCuOk;
}

static CuStatus synchronize(cmx_queue queue) {
  (void)queue;
  return kCuOk;
}

static CuStatus run(cmx_queue queue, const cmx_task *tasks, int task_count) {
  fake_of(queue.gpu)->launches++;
  CHECK(task_count >= 1 && task_count <= kCmxMaxSmallTasks);
  for (const cmx_task *task = tasks; task < tasks + task_count; task++) {
    CHECK(task_count == 1 || cmx_task_is_small(*task));
    CMX_FOR_EACH_OPERAND(v, cmx_operands_of(*task))
      CHECK(!cmx_view_is_present(v) || (v->flags & kCmxScalar) || v->device == queue.gpu);
    fake_of(queue.gpu)->tasks++;
    CMX_TRY(run_on_host(*task));
  }
  return kCuOk;
}

static CuStatus transfer(cmx_queue queue, const cmx_view *to, const cmx_view *from) {
  CHECK(to->dtype == from->dtype && (to->device == kCuHost ? from : to)->device == queue.gpu);
  CHECK((to->device == kCuHost) != (from->device == kCuHost));
  return run_on_host(CMX_TASK(&(cmx_copy_task){.to = *to, .from = *from}));
}

static CuStatus measure_memory(CuDevice gpu, CuMemoryUsage *usage) {
  usage->free_bytes = fake_of(gpu)->free_bytes;
  return kCuOk;
}

static const char *no_index_error(void) { return NULL; }  // the CPU reports them at once

void install_fakes(fake first, fake second, fake third, fake contested) {
  static const cmx_gpu_backend kFakeBackend = {.count = count,
                                               .describe = describe,
                                               .probe = probe,
                                               .open = open_gpu,
                                               .allocate = allocate,
                                               .release = release,
                                               .check_pointer = check_pointer,
                                               .measure_memory = measure_memory,
                                               .create_stream = create_stream,
                                               .destroy_stream = destroy_stream,
                                               .synchronize = synchronize,
                                               .synchronize_all = synchronize,
                                               .run = run,
                                               .transfer = transfer,
                                               .take_index_error = no_index_error};
  cmx_gpu = &kFakeBackend;
  memcpy(fakes, (fake[kGpus]){first, second, third, contested}, sizeof fakes);
}

// Lets a whole program's GPU cases run where there is no GPU.
__attribute__((constructor)) static void install_if_asked(void) {
  const fake unusable = {.unusable = true};
  if (getenv("CUMATRIX_FAKE_GPU") != NULL)
    install_fakes((fake){.free_bytes = INT32_MAX}, unusable, unusable, unusable);
}
