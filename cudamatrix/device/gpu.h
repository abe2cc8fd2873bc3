// The table of functions through which the library reaches GPUs, and the set of open GPUs. The CUDA
// back end fills in the table. Tests replace it with a fake, to cover several GPUs and busy ones.
#pragma once

#include "base/error.h"
#include "base/task/task.h"
#include "cumatrix/device.h"
#include "cumatrix/memory.h"

enum { kCmxMaxGpus = 64 };

static inline int32_t cmx_gpu_index(CuDevice gpu) { return gpu - 1; }
static inline CuDevice cmx_gpu_at(int32_t index) { return index + 1; }

// A stream on an open GPU.
typedef struct {
  CuDevice gpu;
  void *stream;
  // Distinguishes streams whose handles are equal, as those of a destroyed stream and a new one can
  // be. The default stream's identity is 0.
  uint64_t identity;
} cmx_queue;

typedef struct {
  // These four work on GPUs that are not open. `count` fails if there is no GPU.
  CuStatus (*count)(int32_t *count);
  CuStatus (*describe)(CuDevice gpu, CuDeviceProperties *properties);
  CuStatus (*probe)(CuDevice gpu, int64_t *free_bytes);  // fails as `open` would; holds nothing
  CuStatus (*open)(CuDevice gpu);

  CuStatus (*allocate)(cmx_queue queue, int64_t bytes, void **data);
  // Frees after the work on the queue or, if `used_elsewhere`, after the work on every stream.
  CuStatus (*release)(cmx_queue queue, void *data, bool used_elsewhere);
  CuStatus (*allocate_pinned)(CuDevice gpu, int64_t bytes, void **data);
  CuStatus (*release_pinned)(CuDevice gpu, void *data);
  CuStatus (*check_pointer)(CuDevice gpu, const void *data);
  CuStatus (*measure_memory)(CuDevice gpu, CuMemoryUsage *usage);  // pooled and free bytes
  CuStatus (*trim)(cmx_queue callers);

  CuStatus (*create_stream)(CuDevice gpu, void **stream);
  CuStatus (*destroy_stream)(CuDevice gpu, void *stream);
  CuStatus (*wait_for_stream)(cmx_queue queue, void *other);
  CuStatus (*synchronize)(cmx_queue queue);
  CuStatus (*synchronize_all)(cmx_queue callers);  // every stream of its GPU

  // Enqueues one task whose operands are on the GPU, or several small ones (base/task/small.h). The
  // last may return a scalar, and the call then waits for it.
  CuStatus (*run)(cmx_queue queue, const cmx_task *tasks, int count);
  // Enqueues a copy between the host and the GPU. The views have the same type and shape, and
  // either contiguous rows or a single row.
  CuStatus (*transfer)(cmx_queue queue, const cmx_view *to, const cmx_view *from);
  // Returns the public function, if any, in which the calling thread's finished work has skipped an
  // out-of-range index since the last call.
  const char *(*take_index_error)(void);

  // Captures what `work` enqueues as a CUDA graph. The back end chooses the queue's stream.
  CuStatus (*capture)(cmx_queue queue, CuStatus (*work)(cmx_queue, void *), void *context,
                      void **captured);
  // Launches a captured graph. Unless `place` is NULL, `key` is first written there.
  CuStatus (*replay)(cmx_queue queue, void *captured, cmx_random_key *place, cmx_random_key key);
  void (*release_captured)(CuDevice gpu, void *captured);
  bool (*is_capturing)(cmx_queue queue);  // by the host program; may be NULL

  // Pushes an NVTX range, or pops one if `name` is NULL. The pointer itself may be NULL.
  void (*mark_range)(const char *name);
} cmx_gpu_backend;

extern const cmx_gpu_backend *cmx_gpu;

CuStatus cmx_gpu_count(int32_t *count);
CuStatus cmx_gpu_check_exists(CuDevice gpu);

// Opens a GPU, unless it is open already. Every use of a GPU calls this first.
CuStatus cmx_gpu_open(CuDevice gpu);

// Returns the open GPUs, as one bit for each index.
uint64_t cmx_open_gpus(void);

// Fails in the forked child of a process that had used CUDA.
CuStatus cmx_gpu_check_not_forked(void);

// Returns the error for a driver that fails to initialise. CUDA does not say why, but the usual
// reason is a fork after the host program's own code used CUDA.
CuStatus cmx_gpu_driver_did_not_start(void);

// Opens the GPU and returns the calling thread's stream on it.
CuStatus cmx_thread_queue(CuDevice gpu, cmx_queue *queue);

// Enqueues tasks on the calling thread's stream, as cmx_gpu->run does.
CuStatus cmx_run_all_on_gpu(CuDevice gpu, const cmx_task *tasks, int count);
CuStatus cmx_run_on_gpu(CuDevice gpu, cmx_task task);

// Returns a unique nonzero number.
uint64_t cmx_new_identity(void);

// Fails if the host program is capturing the stream, because a wait would invalidate the capture.
CuStatus cmx_check_may_wait(cmx_queue queue);

static inline CuStatus cmx_fail_wait_in_capture(void) {
  return cmx_fail(kCuErrorRecording,
                  "the stream is being captured, and this call would wait for it");
}

// Waits for every stream of a GPU.
CuStatus cmx_synchronize_gpu(CuDevice gpu);

// Waits for the calling thread's stream on each open GPU.
CuStatus cmx_synchronize_thread(void);

// Resets an exiting thread to the default streams, because its own may have been destroyed.
void cmx_forget_streams(void);

// Every public call that has waited for a GPU ends with this.
static inline CuStatus cmx_take_index_error(void) {
  const char *function = cmx_open_gpus() != 0 ? cmx_gpu->take_index_error() : NULL;
  if (function == NULL) return kCuOk;
  return cmx_fail(kCuErrorRange, "an earlier %s skipped an index that is out of range", function);
}

bool cmx_generic_kernels(void);
