// The CPU's table of primitives, and those that only choose a SIMD kernel.
#include "matrix/cpu.h"

#include "base/task/map.h"
#include "matrix/kernels.h"

CuStatus cmx_cpu_random(const cmx_random_task *task) {
  return cmx_kernels_for(task->out.dtype)->random(task);
}

CuStatus cmx_cpu_map(const cmx_map_task *task) {
  const bool wide = cmx_map_needs_double(task->formula);
  return cmx_kernels_for(wide ? kCuDouble : cmx_map_subject(task)->dtype)->map(task);
}

CuStatus cmx_cpu_reduce(const cmx_reduce_task *task) {
  return cmx_kernels_for(task->a.dtype == kCuInt32 ? kCuDouble : task->a.dtype)->reduce(task);
}

CuStatus cmx_cpu_rank(const cmx_rank_task *task) {
  return cmx_kernels_for(task->in.dtype)->rank(task);
}

CuStatus cmx_cpu_softmax(const cmx_softmax_task *task) {
  return cmx_kernels_for(task->in.dtype)->softmax(task);
}

CuStatus cmx_cpu_normalize(const cmx_normalize_task *task) {
  return cmx_kernels_for(task->x.dtype)->normalize(task);
}

CuStatus cmx_cpu_layer_norm(const cmx_layer_norm_task *task) {
  return cmx_kernels_for(task->x.dtype)->layer_norm(task);
}

CuStatus cmx_cpu_fft(const cmx_fft_task *task) {
  return cmx_kernels_for(task->in.dtype)->fft(task);
}

CuStatus cmx_cpu_frames(const cmx_frames_task *task) {
  return cmx_kernels_for(kCuFloat)->frames(task);
}

CuStatus cmx_cpu_bands(const cmx_bands_task *task) {
  return cmx_kernels_for(kCuFloat)->bands(task);
}

CuStatus cmx_cpu_diag_product(const cmx_diag_product_task *task) {
  return cmx_kernels_for(task->a.dtype)->diag_product(task);
}

CuStatus cmx_cpu_run(cmx_task task) {
  switch (task.primitive) {
#define RUN(Name, name, kind) \
  case kCmx##Name: return cmx_cpu_##name(task.name);
    CMX_PRIMITIVES(RUN)
#undef RUN
  }
  __builtin_unreachable();
}
