// An error is handled in two steps. The code that finds it sets its cause with cmx_fail and returns
// the status. The public function then publishes it with cmx_report, while holding no lock. A
// failure that is dealt with in between, such as a missing optional GPU, never reaches the user.
#pragma once

#include "base/common.h"
#include "cumatrix/error.h"

enum { kCmxMessageSize = 1024 };

// Sets the calling thread's cause. The arguments may include cmx_cause().
void cmx_set_cause(const char *format, ...) CUMATRIX_PRINTF(1, 2) __attribute__((cold));
const char *cmx_cause(void);

// This is a macro so that the compiler and the static analyser can see which status it returns.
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

// Whether the thread is inside a public function that calls other public functions. Only the
// outermost one publishes an error.
bool cmx_is_composing(void);
void cmx_set_composing(bool composing);

// A status and its cause, kept for later.
typedef struct {
  CuStatus status;
  char cause[kCmxMessageSize];
} cmx_failure;

CuStatus cmx_save_failure(cmx_failure *failure, CuStatus status);

static inline CuStatus cmx_restore_failure(const cmx_failure *failure) {
  return failure->status == kCuOk ? kCuOk : cmx_fail(failure->status, "%s", failure->cause);
}

#define CMX_TRY(call)                 \
  do {                                \
    const CuStatus tried = (call);    \
    if (tried != kCuOk) return tried; \
  } while (0)
