// Passes log messages to the program's handler.
#include "cumatrix/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/error.h"
#include "base/lock.h"

static CuLogHandler installed_handler;
static void *installed_context;
static _Atomic int32_t current_verbosity;

void CuLog_SetHandler(CuLogHandler handler, void *context) {
  cmx_lock(kCmxLockSettings);
  installed_handler = handler;
  installed_context = context;
  cmx_unlock(kCmxLockSettings);
}

void CuLog_ToStderr(int32_t level, const char *message, void *context) {
  const char *program = context != NULL ? context : "cumatrix";
  if (message == NULL) return;
  if (level > kCuLogInfo) {
    fprintf(stderr, "VLOG[%d] (%s) %s\n", level, program, message);
  } else {
    const char *kind = level == kCuLogInfo ? "LOG" : level == kCuLogWarning ? "WARNING" : "ERROR";
    fprintf(stderr, "%s (%s) %s\n", kind, program, message);
  }
}

void CuLog_SetVerbosity(int32_t verbosity) { current_verbosity = verbosity; }

int32_t CuLog_Verbosity(void) { return current_verbosity; }

void CuLog_Write(int32_t level, const char *format, ...) {
  if (level > current_verbosity || format == NULL) return;
  cmx_lock(kCmxLockSettings);
  const CuLogHandler handler = installed_handler;
  void *context = installed_context;
  cmx_unlock(kCmxLockSettings);
  if (handler == NULL) return;

  char message[kCmxMessageSize];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  handler(level, message, context);
}
