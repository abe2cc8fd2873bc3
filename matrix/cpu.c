// Forwards the primitives that need nothing more to the current instruction set's kernels.
#include "matrix/cpu.h"

#include "matrix/short-vectors.h"

// Defines a primitive that runs the SIMD kernel of its name, in the precision that suits `dtype`.
#define FORWARD(name, dtype)                               \
  CuStatus cmx_cpu_##name(const cmx_##name##_task *task) { \
    return cmx_kernels_for(dtype)->name(task);             \
  }

// The same for a primitive that has a kernel for short vectors too.
#define FORWARD_UNLESS_SHORT(name, dtype)                                             \
  CuStatus cmx_cpu_##name(const cmx_##name##_task *task) {                            \
    return cmx_run_if_short(name, task) ? kCuOk : cmx_kernels_for(dtype)->name(task); \
  }

FORWARD(random, task->out.dtype)
FORWARD_UNLESS_SHORT(map,
                     cmx_map_needs_double(task->formula) ? kCuDouble : cmx_map_subject(task)->dtype)
FORWARD_UNLESS_SHORT(reduce, task->a.dtype == kCuInt32 ? kCuDouble : task->a.dtype)
FORWARD(rank, task->in.dtype)
FORWARD_UNLESS_SHORT(softmax, task->in.dtype)
FORWARD(normalize, task->x.dtype)
FORWARD(layer_norm, task->x.dtype)
FORWARD(rotary, kCuFloat)
FORWARD(fft, task->in.dtype)
FORWARD(frames, kCuFloat)
FORWARD(bands, kCuFloat)
FORWARD(diag_product, task->a.dtype)
