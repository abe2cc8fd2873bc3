// The CPU back end. Tasks reach it already checked, with every operand on the host.
#pragma once

#include "base/error.h"
#include "base/task.h"

// The stack for a kernel that keeps its tiles there.
enum { kCmxTileStack = 96 << 10 };

CuStatus cmx_cpu_run(cmx_task task);

#define CMX_DECLARE(Name, name, kind) CuStatus cmx_cpu_##name(const cmx_##name##_task *task);
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE

// A copy on the calling thread.
void cmx_copy_block(const cmx_view *to, const cmx_view *from);

// Returns false, having done nothing, if there is no BLAS or it cannot take the task.
bool cmx_blas_gemm(const cmx_gemm_task *task);
