#include "tools/program.h"

#include <stdarg.h>
#include <stdlib.h>

int program_failure_status = EXIT_FAILURE;
static const char *program_name;

void program_fail(const char *format, ...) {
  char message[8192];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fflush(stdout);
  CuLog_ToStderr(kCuLogError, message, (void *)program_name);
  exit(program_failure_status);
}

static void fail_on_error(CuStatus status, const char *message, void *context) {
  (void)status;
  (void)context;
  program_fail("%s", message);
}

CuOptions *program_start(const char *name, const char *usage) {
  program_name = name;
  CuLog_SetHandler(CuLog_ToStderr, (void *)name);
  CuError_SetHandler(fail_on_error, NULL);
  CuOptions *options = NULL;
  CuOptions_Create(&options, usage);
  return options;
}

void program_parse(CuOptions *options, int argc, char **argv) {
  CuOptions_Parse(options, argc, argv);
  if (CuOptions_HelpRequested(options)) {
    CuOptions_PrintUsage(options, stdout);
    exit(program_finish(options));
  }
  if (CuOptions_NumArgs(options) > 0) {
    program_fail("unexpected argument '%s': options are written --name=value (see --help)",
                 CuOptions_GetArg(options, 1));
  }
}

int program_finish(CuOptions *options) {
  CuOptions_Free(options);
  if (fflush(stdout) != 0 || ferror(stdout)) program_fail("cannot write to standard output");
  return EXIT_SUCCESS;
}
