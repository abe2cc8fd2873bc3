// Calls that need more stack than the host program's thread may have.
#pragma once

#include "base/error.h"

enum { kCmxSpareStack = 16 << 20 };

typedef CuStatus (*cmx_deep_call)(const void *context);

// Makes the call where it has `bytes` of stack: on the thread's own if that has room, and otherwise
// on a spare one, which the thread keeps until it ends.
CuStatus cmx_call_with_stack(size_t bytes, cmx_deep_call call, const void *context);
