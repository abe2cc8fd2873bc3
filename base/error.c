// Keeps each thread's error state, and passes errors to the program's handler.
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/lock.h"

static _Thread_local struct {
  char cause[kCmxMessageSize];
  char latest[kCmxMessageSize];
  char first[kCmxMessageSize];
  CuStatus first_status;
  bool in_handler, composing;
} thread;

static CuErrorHandler installed_handler;
static void *installed_context;

void cmx_set_cause(const char *format, ...) {
  char text[kCmxMessageSize];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(thread.cause, text, strlen(text) + 1);
}

const char *cmx_cause(void) { return thread.cause; }

bool cmx_is_composing(void) { return thread.composing; }
void cmx_set_composing(bool composing) { thread.composing = composing; }

CuStatus cmx_save_failure(cmx_failure *failure, CuStatus status) {
  failure->status = status;
  if (status != kCuOk) memcpy(failure->cause, thread.cause, strlen(thread.cause) + 1);
  return status;
}

void cmx_publish_error(const char *function, CuStatus status) {
  if (thread.composing) return;
  char message[kCmxMessageSize];  // a copy, since the handler may cause more errors
  snprintf(message, sizeof message, "%.60s: %.960s", function, thread.cause);
  const size_t size = strlen(message) + 1;
  if (thread.first_status == kCuOk) {
    thread.first_status = status;
    memcpy(thread.first, message, size);
  }
  memcpy(thread.latest, message, size);

  cmx_lock(kCmxLockSettings);
  const CuErrorHandler handler = installed_handler;
  void *context = installed_context;
  cmx_unlock(kCmxLockSettings);
  if (handler == NULL || thread.in_handler) return;
  thread.in_handler = true;
  handler(status, message, context);
  thread.in_handler = false;
  memcpy(thread.latest, message, size);
}

CuStatus CuError_Report(CuStatus status, const char *function, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(thread.cause, sizeof thread.cause, format != NULL ? format : "an error", arguments);
  va_end(arguments);
  return cmx_report(function != NULL ? function : __func__, status);
}

const char *CuError_Message(void) { return thread.latest; }

CuStatus CuError_TakeFirst(const char **message) {
  const CuStatus status = thread.first_status;
  if (message != NULL) *message = status == kCuOk ? "" : thread.first;
  thread.first_status = kCuOk;
  return status;
}

void CuError_SetHandler(CuErrorHandler handler, void *context) {
  cmx_lock(kCmxLockSettings);
  installed_handler = handler;
  installed_context = context;
  cmx_unlock(kCmxLockSettings);
}

const char *CuStatus_Name(CuStatus status) {
#define NAME(constant) [constant] = #constant
  static const char *const names[] = {
      NAME(kCuOk),
      NAME(kCuErrorArgument),
      NAME(kCuErrorShape),
      NAME(kCuErrorType),
      NAME(kCuErrorDevice),
      NAME(kCuErrorRange),
      NAME(kCuErrorOverlap),
      NAME(kCuErrorReadOnly),
      NAME(kCuErrorLifetime),
      NAME(kCuErrorOutOfMemory),
      NAME(kCuErrorNoGpu),
      NAME(kCuErrorGpuBusy),
      NAME(kCuErrorCuda),
      NAME(kCuErrorFork),
      NAME(kCuErrorIo),
      NAME(kCuErrorFormat),
      NAME(kCuErrorNotFinite),
      NAME(kCuErrorNotPosDef),
      NAME(kCuErrorSingular),
      NAME(kCuErrorNoConvergence),
      NAME(kCuErrorUnsupported),
      NAME(kCuErrorRecording),
  };
#undef NAME
  return status >= 0 && status < CMX_COUNT(names) ? names[status] : "unknown";
}
