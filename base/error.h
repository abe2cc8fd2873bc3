// Errors travel in two steps. Whatever finds a fault states the cause with cmx_fail and returns the
// status. The public function on top publishes it with cmx_report, holding no lock. A failure that
// is handled on the way up, such as an optional GPU that is missing, never reaches the user.
#pragma once

#include "base/common.h"
#include "cumatrix/error.h"

enum { kCmxMessageSize = 1024 };

// Sets the calling thread's cause. The arguments may include cmx_cause().
void cmx_set_cause(const char *format, ...) CUMATRIX_PRINTF(1, 2) __attribute__((cold));
const char *cmx_cause(void);

// A macro, so that the compiler and the static analyser see which status comes back.
#define cmx_fail(status, ...) (cmx_set_cause(__VA_ARGS__), (CuStatus)(status))

void cmx_publish_error(const char *function, CuStatus status) __attribute__((cold));

static inline CuStatus cmx_report(const char *function, CuStatus status) {
  if (status != kCuOk) cmx_publish_error(function, status);
  return status;
}

static inline CuStatus cmx_require_pointer(const void *pointer, const char *name) {
  return pointer != NULL ? kCuOk : cmx_fail(kCuErrorArgument, "%s is a null pointer", name);
}

static inline CuStatus cmx_no_memory(void) {
  return cmx_fail(kCuErrorOutOfMemory, "the host has no memory");
}

// Whether the thread is inside a public function that calls others. Only the outermost publishes.
bool cmx_is_composing(void);
void cmx_set_composing(bool composing);

// A status and its cause, kept for later.
typedef struct {
  CuStatus status;
  char cause[kCmxMessageSize];
} cmx_failure;

CuStatus cmx_remember(cmx_failure *failure, CuStatus status);

static inline CuStatus cmx_recall(const cmx_failure *failure) {
  return failure->status == kCuOk ? kCuOk : cmx_fail(failure->status, "%s", failure->cause);
}

#define CMX_TRY(call)                 \
  do {                                \
    const CuStatus tried = (call);    \
    if (tried != kCuOk) return tried; \
  } while (0)
