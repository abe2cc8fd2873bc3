// What a task had to do, for the profile.
#pragma once

#include "base/task/task.h"
#include "cumatrix/profile.h"

// Fills in the node's shape, flops and bytes. The task has run, and its GPU has been waited for.
void cmx_count_traffic(CuProfileNode *node, cmx_task task);
