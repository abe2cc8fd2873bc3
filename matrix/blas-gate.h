// Every call of the BLAS or LAPACK goes through one gate. The gate protects them from what they
// cannot survive: a fork, more threads than they have buffers for, no memory for a buffer, and a
// small stack.
#pragma once

#include "base/stack.h"

// The stack space that the BLAS and LAPACK may use. OpenBLAS keeps tables for all its threads on
// the stack, and its parallel factorisations do so at each level of their recursion.
enum { kCmxBlasStack = 1 << 20, kCmxLapackStack = 7 << 20 };

CuStatus cmx_call_blas(size_t stack_bytes, cmx_deep_call call, const void *context);
