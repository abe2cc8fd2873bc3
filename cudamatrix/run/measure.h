// Times one task for the profile, and counts its flops and bytes.
#pragma once

#include "base/task/task.h"
#include "cudamatrix/device/observe.h"

// Both wait for the thread's GPU work. `deferred_by` is NULL for a task of the operation in
// progress.
CuTimer cmx_start_measuring(void);
void cmx_end_measuring(CuTimer timer, cmx_task task, const char *deferred_by);

// Fills in the node's shape, flops and bytes. The task must have finished, also on a GPU.
void cmx_count_traffic(CuProfileNode *node, cmx_task task);
