// Fails each allocation of a call in turn. starvation.c has the allocator.
#pragma once

#include "tests/harness.h"

void begin_famine(void);
CuStatus end_famine(CuStatus status);
#define STARVED(call) (begin_famine(), end_famine(call))

// `attempt` makes one STARVED call, checks its outcome, and frees its results. A first run with no
// failure lets the library allocate its permanent state. Returns how many attempts failed.
int starve(const char *name, CuStatus (*attempt)(void *), void *context);

// A malloc whose leaks are noticed, but which is never made to fail.
void *tracked_malloc(size_t size);
