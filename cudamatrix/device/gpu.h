// The table through which the library reaches GPUs, and the record of those in use. CUDA fills the
// table in; the tests also fill it with a fake, to cover several GPUs and busy ones.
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
  // Tells streams apart even where their handles are equal, as those of a destroyed stream and its
  // successor can be. The default stream's is 0.
  uint64_t identity;
} cmx_queue;

typedef struct {
  // These work on GPUs that are not open. `count` fails rather than give 0.
  CuStatus (*count)(int32_t *count);
  CuStatus (*describe)(CuDevice gpu, CuDeviceProperties *properties);
  CuStatus (*probe)(CuDevice gpu, int64_t *free_bytes);  // fails as `open` would; holds nothing
  CuStatus (*open)(CuDevice gpu);

  CuStatus (*allocate)(cmx_queue queue, int64_t bytes, void **data);
  // Releases after the queue's work or, if `used_elsewhere`, after that of every stream.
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

  // Queues a task whose operands are on the GPU. If it has a result for the caller, waits.
  CuStatus (*run)(cmx_queue queue, cmx_task task);
  // Queues a copy between the host and the GPU. The views have one type and shape, and either
  // contiguous rows or a single row.
  CuStatus (*transfer)(cmx_queue queue, const cmx_view *to, const cmx_view *from);
  // The function, if any, in which the calling thread's finished work has skipped an index since
  // this was last asked.
  const char *(*take_index_error)(void);

  // Keeps what `work` queues, to be replayed. The queue's stream is the back end's to choose.
  CuStatus (*capture)(cmx_queue queue, CuStatus (*work)(cmx_queue, void *), void *context,
                      void **captured);
  // Unless `place` is NULL, the key is written there first.
  CuStatus (*replay)(cmx_queue queue, void *captured, cmx_random_key *place, cmx_random_key key);
  void (*release_captured)(CuDevice gpu, void *captured);
  bool (*is_capturing)(cmx_queue queue);  // for the host program; NULL means never

  // Opens a range for a profiler, or with NULL closes the innermost. It may be NULL.
  void (*mark_range)(const char *name);
} cmx_gpu_backend;

extern const cmx_gpu_backend *cmx_gpu;

CuStatus cmx_gpu_count(int32_t *count);
CuStatus cmx_gpu_check_exists(CuDevice gpu);

// Takes a GPU into use if it is not yet. Every use of one passes through here first.
CuStatus cmx_gpu_open(CuDevice gpu);

// The open GPUs, a bit for each index.
uint64_t cmx_open_gpus(void);

// Fails in the forked child of a process that had used CUDA.
CuStatus cmx_gpu_check_not_forked(void);

// The error for a driver that will not initialise. CUDA does not say why, but a fork is the usual
// reason: the parent used CUDA through the host program's own code.
CuStatus cmx_gpu_driver_did_not_start(void);

// Opens the GPU and gives the calling thread's stream on it.
CuStatus cmx_thread_queue(CuDevice gpu, cmx_queue *queue);

// Queues a task on that stream, and waits if the caller does.
CuStatus cmx_run_on_gpu(CuDevice gpu, cmx_task task);

// A number that is never given twice, nor 0.
uint64_t cmx_new_identity(void);

// Fails if the host program is capturing the stream. A wait would ruin its capture.
CuStatus cmx_check_may_wait(cmx_queue queue);

static inline CuStatus cmx_would_ruin_capture(void) {
  return cmx_fail(kCuErrorRecording,
                  "the stream is being captured, and this call would wait for it");
}

// Waits for every stream of a GPU.
CuStatus cmx_synchronize_gpu(CuDevice gpu);

// Waits for the calling thread's stream on each open GPU.
CuStatus cmx_synchronize_thread(void);

// For a thread that is ending, whose streams may have been destroyed by now.
void cmx_forget_streams(void);

// Every public call that has waited for a GPU ends with this.
static inline CuStatus cmx_take_index_error(void) {
  const char *function = cmx_open_gpus() != 0 ? cmx_gpu->take_index_error() : NULL;
  if (function == NULL) return kCuOk;
  return cmx_fail(kCuErrorRange, "an earlier %s skipped an index that is out of range", function);
}

bool cmx_generic_kernels(void);
