// The CPU back end. Tasks reach it already checked, with every operand on the host.
#pragma once

#include "base/error.h"
#include "base/task.h"

CuStatus cmx_cpu_run(const cmx_task *task);

// The primitives that are the same for every instruction set.
void cmx_cpu_fill(const cmx_task *task);
void cmx_cpu_copy(const cmx_task *task);
void cmx_cpu_random(const cmx_task *task);
void cmx_cpu_verify(const cmx_task *task);

CuStatus cmx_cpu_gemm(const cmx_task *task);

// Returns false, having done nothing, if there is no BLAS or it cannot take the task.
bool cmx_blas_gemm(const cmx_task *task);

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with cuRAND's layout of key and counter.
void cmx_philox(uint32_t bits[4], cmx_random_key key, uint64_t group);
