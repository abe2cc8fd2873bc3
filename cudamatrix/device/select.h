// The device on which new objects are created.
#pragma once

#include <stdatomic.h>

#include "cumatrix/device.h"

extern atomic_bool cmx_gpu_was_selected;  // by any thread, at any time

// CuDevice_Selected, without the cost of reading a thread-local variable in a program that only
// uses the CPU.
static inline CuDevice cmx_selected_device(void) {
  return cmx_gpu_was_selected ? CuDevice_Selected() : kCuHost;
}
