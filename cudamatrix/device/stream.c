// Keeps each thread's current stream on each GPU, and synchronises streams.
#include "cumatrix/stream.h"

#include <stdatomic.h>

#include "cudamatrix/device/gpu.h"
#include "cudamatrix/device/interceptor.h"

static _Thread_local struct {
  void *stream;
  uint64_t identity;
} thread_streams[kCmxMaxGpus];

uint64_t cmx_new_identity(void) {
  static _Atomic uint64_t last;
  return ++last;
}

CuStatus cmx_check_may_wait(cmx_queue queue) {
  const bool captured = cmx_gpu->is_capturing != NULL && cmx_gpu->is_capturing(queue);
  return captured ? cmx_fail_wait_in_capture() : kCuOk;
}

CuStatus cmx_thread_queue(CuDevice gpu, cmx_queue *queue) {
  CMX_TRY(cmx_gpu_open(gpu));
  const int32_t index = cmx_gpu_index(gpu);
  *queue = (cmx_queue){gpu, thread_streams[index].stream, thread_streams[index].identity};
  return kCuOk;
}

static void set_stream(CuDevice gpu, void *stream) {
  const int32_t index = cmx_gpu_index(gpu);
  if (thread_streams[index].stream == stream) return;
  cmx_flush_deferred();
  thread_streams[index].stream = stream;
  thread_streams[index].identity = stream != NULL ? cmx_new_identity() : 0;
}

void cmx_forget_streams(void) { memset(thread_streams, 0, sizeof thread_streams); }

CuStatus cmx_synchronize_thread(void) {
  if (CuDevice_Enabled()) CMX_TRY(cmx_gpu_check_not_forked());
  for (uint64_t gpus = cmx_open_gpus(); gpus != 0; gpus &= gpus - 1) {
    cmx_queue queue;
    CMX_TRY(cmx_thread_queue(cmx_gpu_at(__builtin_ctzll(gpus)), &queue));
    CMX_TRY(cmx_check_may_wait(queue));
    CMX_TRY(cmx_gpu->synchronize(queue));
  }
  return kCuOk;
}

CuStatus cmx_synchronize_gpu(CuDevice gpu) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu, &queue));
  return cmx_gpu->synchronize_all(queue);
}

CuStatus CuDevice_Synchronize(void) {
  CMX_TRY(cmx_report(__func__, cmx_require_eager(NULL)));
  CMX_TRY(cmx_report(__func__, cmx_synchronize_thread()));
  return cmx_report(__func__, cmx_take_index_error());
}

CuStatus CuDevice_SynchronizeAllStreams(CuDevice d) {
  CMX_TRY(cmx_report(__func__, cmx_require_eager(NULL)));
  if (d == kCuHost) return kCuOk;
  CMX_TRY(cmx_report(__func__, cmx_synchronize_gpu(d)));
  return cmx_report(__func__, cmx_take_index_error());
}

CuStatus CuDevice_CreateStream(CuDevice gpu, void **stream) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(stream, "stream")));
  *stream = NULL;
  CMX_TRY(cmx_report(__func__, cmx_gpu_open(gpu)));
  return cmx_report(__func__, cmx_gpu->create_stream(gpu, stream));
}

CuStatus CuDevice_DestroyStream(CuDevice gpu, void *stream) {
  CMX_TRY(cmx_report(__func__, cmx_gpu_open(gpu)));
  if (stream == NULL) return kCuOk;
  CMX_TRY(cmx_report(__func__, cmx_check_may_wait((cmx_queue){.gpu = gpu, .stream = stream})));
  if (stream == CuDevice_GetStream(gpu)) set_stream(gpu, NULL);
  return cmx_report(__func__, cmx_gpu->destroy_stream(gpu, stream));
}

CuStatus CuDevice_SetStream(CuDevice gpu, void *stream) {
  CMX_TRY(cmx_report(__func__, cmx_gpu_open(gpu)));
  set_stream(gpu, stream);
  return kCuOk;
}

void *CuDevice_GetStream(CuDevice gpu) {
  return gpu > kCuHost && gpu <= kCmxMaxGpus ? thread_streams[cmx_gpu_index(gpu)].stream : NULL;
}

CuStatus CuDevice_WaitForStream(CuDevice gpu, void *other) {
  cmx_flush_deferred();
  cmx_queue queue;
  CMX_TRY(cmx_report(__func__, cmx_thread_queue(gpu, &queue)));
  return cmx_report(__func__, cmx_gpu->wait_for_stream(queue, other));
}
