// Runs the verification primitive on the host.
#include "base/task/verify.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

static void verify_elements(void *context, int64_t first, int64_t last) {
  const cmx_verify_task *task = context;
  for (int64_t i = first; i < last; i++)
    cmx_verify_element(task, i / task->out.cols, i % task->out.cols);
}

CuStatus cmx_cpu_verify(const cmx_verify_task *task) {
  enum { kElementCost = 32 };
  const int64_t count = task->out.rows * task->out.cols;
  cmx_parallel_for(count, count * kElementCost * cmx_clamp(task->a.cols, 1, 1024), verify_elements,
                   (void *)task);
  return kCuOk;
}
