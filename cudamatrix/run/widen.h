// Tasks in half or bfloat16 that the back ends take only in float (base/task/16bit.h).
#pragma once

#include "base/task/16bit.h"

// Copies such operands to scratch memory in float, has `dispatch` do the task on those, and rounds
// the results back.
CuStatus cmx_dispatch_widened(cmx_task task, CuStatus (*dispatch)(cmx_task));
