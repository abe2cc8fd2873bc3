// The kernels in simd/ are compiled once for each instruction set and precision. Each compilation
// gives one of these tables.
#pragma once

#include "base/error.h"
#include "base/task.h"

typedef struct {
  // On the calling thread. The float kernels convert among float, half and bfloat16, and from int8;
  // the double kernels between double and float.
  void (*copy_block)(const cmx_view *to, const cmx_view *from);
  // A fused task's steps, on the calling thread. Returns how many of the block's columns it did.
  int64_t (*run_steps)(const cmx_task *task, cmx_block block);
  CuStatus (*run[kCmxGemm + 1])(const cmx_task *task);  // by primitive, for those that it has
  void (*small_gemm)(const cmx_task *task);  // float or double, with no size past kCmxSmallProduct
} cmx_kernels;

enum { kCmxSmallProduct = 32 };

// The current instruction set's kernels: double ones for kCuDouble, float ones for the rest.
const cmx_kernels *cmx_kernels_for(CuDtype t);
