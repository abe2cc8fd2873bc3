// Calls that need more stack than the host program's thread may have.
#pragma once

#include "base/error.h"

enum { kCmxSpareStack = 16 << 20 };

// Makes the call where it has `bytes` of stack: on the thread's own if that has room, and otherwise
// on a spare one, which the thread keeps until it ends. It fails only if there is no memory for
// that.
CuStatus cmx_call_with_stack(size_t bytes, void (*call)(const void *context), const void *context);
