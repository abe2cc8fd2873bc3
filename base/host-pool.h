// Host memory for objects and workspaces. The C library gives large blocks back to the system, and
// each page then faults again on the next use. So some of them are kept here.
#pragma once

#include "base/common.h"

enum { kCmxHostAlignment = 64, kCmxMaxIdleBytes = 256 << 20 };

// Gives NULL, or an allocation in which *data is aligned.
void *cmx_host_allocate(int64_t bytes, bool zeroed, char **data);

// `bytes` is what was asked for.
void cmx_host_release(void *allocation, int64_t bytes);

// What is kept and not in use.
int64_t cmx_host_idle_bytes(void);
void cmx_host_trim(void);
