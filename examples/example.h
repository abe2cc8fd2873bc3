// How the larger examples start: any error ends the program, so no call needs a check of its own.
#pragma once

#include <cumatrix/cumatrix.h>
#include <stdlib.h>

static inline void example_stop(CuStatus status, const char *message, void *name) {
  (void)status;
  CuLog_ToStderr(kCuLogError, message, name);
  exit(EXIT_FAILURE);
}

static inline CuOptions *example_options(char *name, const char *usage, const char **use_gpu) {
  CuOptions *options = NULL;
  CuError_SetHandler(example_stop, name);
  CuLog_SetHandler(CuLog_ToStderr, name);
  CuOptions_Create(&options, usage);
  CuOptions_RegisterString(options, "use-gpu", use_gpu, "yes, no, optional or wait");
  return options;
}

// Parses the command line, which must have one of two counts of arguments, and selects the device.
static inline void example_start(CuOptions *options, int argc, char **argv, int count,
                                 int other_count, const char *const *use_gpu) {
  CuOptions_Parse(options, argc, argv);
  const bool asked = CuOptions_HelpRequested(options);
  if (asked || (CuOptions_NumArgs(options) != count && CuOptions_NumArgs(options) != other_count)) {
    CuOptions_PrintUsage(options, asked ? stdout : stderr);
    exit(asked ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  CuDevice_SelectGpuId(*use_gpu);
}
