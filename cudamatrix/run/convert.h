// Tasks that need a conversion before a back end can run them.
#pragma once

#include "base/task/16bit.h"
#include "cudamatrix/run/create.h"

// Copies between the host and a GPU, or between two GPUs.
CuStatus cmx_copy_between_devices(const cmx_copy_task *task);

// Runs a 16-bit task that the back ends take only in float (see base/task/16bit.h). It copies the
// 16-bit operands to float scratch memory, calls `dispatch` on those, and rounds the results back.
CuStatus cmx_dispatch_widened(cmx_task task, CuStatus (*dispatch)(cmx_task));
