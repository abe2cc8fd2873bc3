// Runs tasks on a GPU, and brings results back to a caller who waits.
#include "base/parallel.h"
#include "base/stack.h"
#include "cudamatrix/cuda/product/gemm.h"
#include "cumatrix/timer.h"

// A NaN that no arithmetic makes. Were it ever the result, the wait would only take longer.
static const uint64_t kEmptyMailbox = UINT64_C(0xfff5a5a5c3c3a5a5);

// After this long the driver takes the wait over: it also notices a kernel that has failed.
static const double kPollSeconds = 1e-3;

// The driver queues a memset in little more than half the time of a launch. It serves small fills
// that are one run of a repeated word.
static cudaError_t fill(const cmx_cuda_target *target, const cmx_task *task) {
  enum { kSmallBytes = 1 << 20 };
  cmx_view out = task->out;
  cmx_view_join_rows(&out, NULL);
  const int64_t bytes = out.cols * cmx_dtype_size(out.dtype);
  const cmx_pattern pattern = cmx_pattern_of(task->alpha, out.dtype);
  uint32_t words[sizeof pattern / 4];
  memcpy(words, &pattern, sizeof words);
  if (out.rows > 1 || out.col_step != 1 || bytes > kSmallBytes || bytes % 4 != 0 ||
      (uintptr_t)out.data % 4 != 0 || memcmp(words, words + 1, sizeof words - 4) != 0) {
    return cmx_cuda_fill(target, task);
  }
  // The driver and the runtime number their errors alike.
  return (cudaError_t)cmx_driver.set_words((uintptr_t)out.data, words[0], (size_t)bytes / 4,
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

// A matrix times a vector, and a sum with an outer product, are bound by the memory. Our own
// kernels come nearer to its speed than cuBLAS's.
CuStatus cmx_cuda_multiply(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task) {
  const cmx_blas_routine routine = cmx_blas_routine_for(task);
  if (routine == kCmxBlasGemv && task->a.col_step == 1 && task->b.row_step == 1) {
    cmx_task dots = *task;
    dots.out = cmx_view_transposed(task->out);
    dots.b.cols = task->a.rows;
    dots.b.col_step = 0;
    return cmx_cuda_launched(queue, cmx_cuda_diag_product(target, &dots));
  }
  if (routine != kCmxBlasGer) return cmx_cuda_gemm(queue, target, task);
  const cmx_view operands[] = {task->out, task->a, task->b, task->out};
  const cmx_task outer = {kCmxMap,         kCmxMapAddProduct, .alpha = task->alpha,
                          .beta = 1,       .list = operands,  .listed = CMX_COUNT(operands),
                          .lead = operands};
  return cmx_cuda_launched(queue, cmx_cuda_map(target, &outer));
}

// Before CUDA 12.3 a graph cannot hold launches that overlap.
static bool uses_hopper(cmx_queue queue) {
  return cmx_cuda_gpu_of(queue.gpu)->architecture >= 90 && !cmx_generic_kernels() &&
         (CUDART_VERSION >= 12030 || !cmx_cuda_is_capturing(queue));
}

typedef struct {
  cmx_queue queue;
  const cmx_cuda_target *target;
  const cmx_task *task;
} library_call;

// CUDA's libraries take more stack than a small thread has.
enum { kLibraryStack = 512 << 10 };

static CuStatus call_library(const void *context) {
  const library_call *c = context;
  if (c->task->primitive == kCmxFactorise) return cmx_cuda_factorise(c->queue, c->task);
  if (c->task->primitive == kCmxSparse) return cmx_cuda_sparse(c->queue, c->target, c->task);
  if (c->task->primitive == kCmxFused) return cmx_cuda_fused(c->queue, c->target, c->task);
  return cmx_cuda_multiply(c->queue, c->target, c->task);
}

static CuStatus launch(cmx_queue queue, const cmx_task *task) {
  static cudaError_t (*const launchers[kCmxFused + 1])(const cmx_cuda_target *,
                                                       const cmx_task *) = {
      [kCmxFill] = fill,
      [kCmxCopy] = cmx_cuda_copy,
      [kCmxMap] = cmx_cuda_map,
      [kCmxRandom] = cmx_cuda_random,
      [kCmxReduce] = cmx_cuda_reduce,
      [kCmxSoftmax] = cmx_cuda_softmax,
      [kCmxCount] = cmx_cuda_count_up,
      [kCmxTriangle] = cmx_cuda_triangle,
      [kCmxPool] = cmx_cuda_pool,
      [kCmxRank] = cmx_cuda_rank,
      [kCmxNormalize] = cmx_cuda_normalize,
      [kCmxGatherRows] = cmx_cuda_gather_rows,
      [kCmxGatherColumns] = cmx_cuda_gather_columns,
      [kCmxScatter] = cmx_cuda_scatter,
      [kCmxElements] = cmx_cuda_elements,
      [kCmxDiagProduct] = cmx_cuda_diag_product,
      [kCmxCode] = cmx_cuda_code,
      [kCmxVerify] = cmx_cuda_verify,
  };
  const cmx_cuda_gpu *gpu = cmx_cuda_gpu_of(queue.gpu);
  cmx_cuda_target target = {queue.stream, gpu->pool, gpu->processors, .hopper = uses_hopper(queue)};
  if (cmx_takes_indexes(task->primitive) && cmx_view_is_present(&task->b)) {
    cmx_cuda_mailbox *mailbox = NULL;
    CMX_TRY(open_mailbox(queue.gpu, &mailbox));
    target.alarm = (cmx_index_alarm){&mailbox->index_error, task->index.function};
  }
  if (launchers[task->primitive] == NULL)
    return cmx_call_with_stack(kLibraryStack, call_library, &(library_call){queue, &target, task});
  return cmx_cuda_launched(queue, launchers[task->primitive](&target, task));
}

static bool poll(const volatile uint64_t *mailbox) {
  const CuTimer timer = CuTimer_Start();
  do {
    for (int i = 0; i < 64; i++) {
      if (*mailbox != kEmptyMailbox) return true;
      cmx_pause();
    }
  } while (CuTimer_Elapsed(timer) < kPollSeconds);
  return false;
}

// The kernel writes the result straight to pinned host memory, and the host watches for it. A copy
// and a synchronisation would take three times as long. The result must be the last thing that is
// written, but a softmax knows its sum before it normalises.
static CuStatus launch_and_wait(cmx_queue queue, const cmx_task *task) {
  cmx_cuda_mailbox *mailbox = NULL;
  CMX_TRY(open_mailbox(queue.gpu, &mailbox));
  cmx_task posted = *task;
  char *const wanted[] = {task->total.data, task->out.data};
  cmx_view *const results[] = {&posted.total, &posted.out};
  const int count = task->primitive == kCmxRank ? 2 : 1;
  for (int k = 0; k < count; k++) {
    mailbox->results[k] = kEmptyMailbox;
    results[k]->data = (char *)&mailbox->results[k];
  }
  CMX_TRY(launch(queue, &posted));
  if (task->primitive == kCmxSoftmax && cmx_view_is_present(&task->out))
    CMX_TRY(cmx_cuda_synchronize(queue));
  for (int k = 0; k < count; k++) {
    if (!poll(&mailbox->results[k])) CMX_TRY(cmx_cuda_synchronize(queue));
    const uint64_t bits = mailbox->results[k];
    memcpy(wanted[k], &bits, sizeof bits);
  }
  return kCuOk;
}

static CuStatus run(cmx_queue queue, const cmx_task *task) {
  const bool waits = cmx_view_is_present(&task->total) && task->total.device == kCuHost;
  cmx_cuda_visit visit;
  CMX_TRY(cmx_cuda_enter_queue(queue, &visit));
  const CuStatus status = waits ? launch_and_wait(queue, task) : launch(queue, task);
  cmx_cuda_leave(visit);
  return status;
}

const cmx_gpu_backend cmx_cuda_backend = {
    .count = cmx_cuda_count,
    .describe = cmx_cuda_describe,
    .probe = cmx_cuda_probe,
    .open = cmx_cuda_open,
    .allocate = cmx_cuda_allocate,
    .release = cmx_cuda_release,
    .allocate_pinned = cmx_cuda_allocate_pinned,
    .release_pinned = cmx_cuda_release_pinned,
    .check_pointer = cmx_cuda_check_pointer,
    .measure_memory = cmx_cuda_measure_memory,
    .trim = cmx_cuda_trim,
    .create_stream = cmx_cuda_create_stream,
    .destroy_stream = cmx_cuda_destroy_stream,
    .wait_for_stream = cmx_cuda_wait_for_stream,
    .synchronize = cmx_cuda_synchronize,
    .synchronize_all = cmx_cuda_synchronize_all,
    .run = run,
    .transfer = cmx_cuda_transfer,
    .take_index_error = cmx_cuda_take_index_error,
    .capture = cmx_cuda_capture,
    .replay = cmx_cuda_replay,
    .release_captured = cmx_cuda_release_captured,
    .is_capturing = cmx_cuda_is_capturing,
    .mark_range = cmx_cuda_mark_range,
};
