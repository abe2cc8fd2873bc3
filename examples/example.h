// What the larger examples share. Any error ends the program, so no call needs a check of its own.
#pragma once

#include <cumatrix/cumatrix.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLE_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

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

#define example_fail(...) (CuLog_Write(kCuLogError, __VA_ARGS__), exit(EXIT_FAILURE))

static inline void example_register_weights(CuOptions *options, const char **weights) {
  CuOptions_RegisterString(options, "weights", weights, "float, half, bfloat16 or int8");
}

static inline CuWeightFormat example_weight_format(const char *name) {
  static const char *const kNames[] = {[kCuWeightsFloat] = "float",
                                       [kCuWeightsHalf] = "half",
                                       [kCuWeightsBFloat16] = "bfloat16",
                                       [kCuWeightsInt8] = "int8"};
  for (CuWeightFormat f = 0; f < EXAMPLE_COUNT(kNames); f++) {
    if (strcmp(name, kNames[f]) == 0) return f;
  }
  example_fail("--weights must be float, half, bfloat16 or int8, not '%s'", name);
}

// ---- Memory ----

// Of floats, which are not set.
static inline CuMatrix example_matrix(int64_t rows, int64_t cols) {
  CuMatrix m = {0};
  CuMatrix_Resize(&m, rows, cols, kCuUndefined);
  return m;
}

static inline void *example_allocated(void *memory) {
  if (memory == NULL) example_fail("there is no memory");
  return memory;
}

static inline void *example_zeros(int count, size_t size) {
  return example_allocated(calloc((size_t)count + 1, size));
}

// Makes an array one longer. The value is worked out first, so that may add to the array too.
#define EXAMPLE_APPEND(array, count, value)                                               \
  do {                                                                                    \
    const __typeof__(*(array)) appended = (value);                                        \
    (array) = example_allocated(realloc(array, ((size_t)(count) + 1) * sizeof appended)); \
    (array)[(count)++] = appended;                                                        \
  } while (0)

// A string for the caller to free.
CUMATRIX_PRINTF(1, 2) static inline char *example_format(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  const int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  return example_allocated(length >= 0 ? text : NULL);
}
