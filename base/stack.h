// Runs calls that need more stack than the host program's thread may have.
#pragma once

#include "base/error.h"

enum { kCmxSpareStack = 16 << 20 };

typedef CuStatus (*cmx_deep_call)(const void *context);

// Runs `call` with at least `bytes` of stack: the thread's own if it has enough left, and otherwise
// a spare stack, which the thread keeps until it exits.
CuStatus cmx_call_with_stack(size_t bytes, cmx_deep_call call, const void *context);
