// Captures and launches CUDA graphs. cuBLAS calls can be added to a graph only by stream capture,
// so all work is added that way.
#include "base/lock.h"
#include "cudamatrix/cuda/runtime/runtime.h"

static _Thread_local bool capturing;

bool cmx_cuda_exclude_captures(void) {
  if (!capturing) cmx_lock(kCmxLockCapture);
  return !capturing;
}

void cmx_cuda_allow_captures(void) { cmx_unlock(kCmxLockCapture); }

// The relaxed capture mode lets the program's other threads allocate, and lets cuBLAS initialise.
static CuStatus record(cmx_queue queue, CuStatus (*work)(cmx_queue, void *), void *context,
                       cudaGraph_t *graph) {
  CMX_TRY(cmx_cuda_status(queue.gpu, "begin a capture",
                          cudaStreamBeginCapture(queue.stream, cudaStreamCaptureModeRelaxed)));
  const CuStatus status = work(queue, context);
  const cudaError_t error = cudaStreamEndCapture(queue.stream, graph);
  if (status == kCuOk) return cmx_cuda_status(queue.gpu, "capture a graph", error);
  cudaGetLastError();
  return status;
}

CuStatus cmx_cuda_capture(cmx_queue queue, CuStatus (*work)(cmx_queue, void *), void *context,
                          void **captured) {
  cudaGraph_t graph = NULL;
  cudaGraphExec_t ready = NULL;
  const cmx_cuda_guard guard = cmx_cuda_enter(queue.gpu);
  queue.stream = cmx_cuda_gpu_of(queue.gpu)->capture_stream;
  cmx_lock(kCmxLockCapture);
  capturing = true;
  CuStatus status = record(queue, work, context, &graph);
  capturing = false;
  cmx_unlock(kCmxLockCapture);
  if (status == kCuOk)
    status = cmx_cuda_status(queue.gpu, "prepare a graph", cudaGraphInstantiate(&ready, graph, 0));
  if (graph != NULL) cudaGraphDestroy(graph);
  cmx_cuda_leave(guard);
  *captured = ready;
  return status;
}

CuStatus cmx_cuda_replay(cmx_queue queue, void *captured, cmx_random_key *place,
                         cmx_random_key key) {
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  cudaError_t error = cudaSuccess;
  if (place != NULL)
    error = cmx_cuda_write_key(&(cmx_cuda_target){.stream = queue.stream}, place, key);
  if (error == cudaSuccess) error = cudaGraphLaunch(captured, queue.stream);
  return cmx_cuda_finish(guard, queue.gpu, "launch a graph", error);
}

// No wait is needed: CUDA frees a graph only after its launches have finished.
void cmx_cuda_release_captured(CuDevice gpu, void *captured) {
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  if (cudaGraphExecDestroy(captured) != cudaSuccess) cudaGetLastError();
  cmx_cuda_leave(guard);
}

// The legacy default stream cannot be captured.
bool cmx_cuda_is_capturing(cmx_queue queue) {
  if (queue.stream == NULL) return false;
  const cmx_cuda_guard guard = cmx_cuda_enter(queue.gpu);
  const bool captured = cmx_cuda_in_capture(queue.stream);
  cmx_cuda_leave(guard);
  return captured;
}
