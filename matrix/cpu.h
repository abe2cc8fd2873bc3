// The CPU back end. Tasks reach it already checked, with every operand on the host.
#pragma once

#include "base/error.h"
#include "base/task.h"

// The stack for a kernel that keeps its tiles there.
enum { kCmxTileStack = 96 << 10 };

CuStatus cmx_cpu_run(const cmx_task *task);

// The primitives that are the same for every instruction set.
void cmx_cpu_fill(const cmx_task *task);
void cmx_cpu_count(const cmx_task *task);
void cmx_cpu_copy(const cmx_task *task);
void cmx_cpu_triangle(const cmx_task *task);
void cmx_cpu_verify(const cmx_task *task);
CuStatus cmx_cpu_elements(const cmx_task *task);  // and scatters of them
void cmx_cpu_code(const cmx_task *task);
CuStatus cmx_cpu_sparse(const cmx_task *task);
CuStatus cmx_cpu_factorise(const cmx_task *task);
CuStatus cmx_cpu_gemm(const cmx_task *task);
CuStatus cmx_cpu_fused(const cmx_task *task);

// A copy on the calling thread.
void cmx_copy_block(const cmx_view *to, const cmx_view *from);

// Fails if one of the task's indexes is out of range.
CuStatus cmx_cpu_check_indexes(const cmx_task *task);

// Returns false, having done nothing, if there is no BLAS or it cannot take the task.
bool cmx_blas_gemm(const cmx_task *task);
