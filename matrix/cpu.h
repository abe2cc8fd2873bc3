// The CPU back end. Tasks reach it already checked, with every operand on the host.
#pragma once

#include "base/error.h"
#include "base/task/task.h"

// The stack space for a kernel that keeps its tiles on the stack.
enum { kCmxTileStack = 96 << 10 };

#define CMX_DECLARE(Name, name, kind) CuStatus cmx_cpu_##name(const cmx_##name##_task *task);
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE

static inline CuStatus cmx_cpu_run(cmx_task task) {
  switch (task.primitive) {
#define CMX_RUN(Name, name, kind) \
  case kCmx##Name: return cmx_cpu_##name(task.name);
    CMX_PRIMITIVES(CMX_RUN)
#undef CMX_RUN
  }
  __builtin_unreachable();
}

// Copies on the calling thread only.
void cmx_copy_block(const cmx_view *to, const cmx_view *from);

// Returns whether the build has a BLAS that supports the task. cmx_blas_gemm may still return
// false, having written nothing.
bool cmx_blas_can_multiply(const cmx_gemm_task *task);
bool cmx_blas_gemm(const cmx_gemm_task *task);
