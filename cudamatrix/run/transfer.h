// Copies between devices. The bus carries the host's elements as they are; any conversion or
// transposition happens on the GPU, which is far quicker at it.
#pragma once

#include "base/error.h"
#include "base/task/primitives.h"

CuStatus cmx_copy_between_devices(const cmx_copy_task *task);
