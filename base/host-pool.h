// A pool of host memory for objects and workspaces. The C library returns large blocks to the
// kernel, so each page would fault again on its next use. The pool keeps some of those blocks.
#pragma once

#include "base/common.h"

enum { kCmxHostAlignment = 64, kCmxMaxIdleBytes = 256 << 20 };

// Returns the allocation, or NULL. *data is set to an aligned address inside it.
void *cmx_host_allocate(int64_t bytes, bool zeroed, char **data);

// `bytes` must be the size that was passed to cmx_host_allocate.
void cmx_host_release(void *allocation, int64_t bytes);

// Maps the pages of memory that is about to be written in full. One system call costs much less
// than a page fault for each.
void cmx_host_prefault(char *data, int64_t bytes);

// Returns the size of the cached blocks that are not in use.
int64_t cmx_host_idle_bytes(void);
void cmx_host_trim(void);
