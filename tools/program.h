// The scaffold of the tools, the examples and the speed tests: options, help, device selection,
// error reporting and exit status. Any library error ends the program, so calls need no checks.
#pragma once

#include <cumatrix/cumatrix.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name, *usage;
  const char *use_gpu;  // the default of --use-gpu, or NULL for a program without that option
  int arguments;        // how many arguments follow the options
  int other_arguments;  // a second count that is also allowed, or 0
  bool last_repeats;    // the last argument may be given any number of times
  // Follows Kaldi's conventions: the command line is echoed (--print-args), help goes to stderr,
  // and an error gives status 255. Otherwise help goes to stdout, and an error gives status 1.
  bool like_kaldi;
} program_info;

// Sends the log to stderr, and returns the parser on which to register the program's own options.
CuOptions *program_start(program_info info);

// Parses the command line, answers --help and --version, and selects the device. A wrong number of
// arguments ends the program with status 1.
void program_parse(int argc, char **argv);

// Logs an error, and exits.
_Noreturn void program_fail(const char *format, ...) CUMATRIX_PRINTF(1, 2);

// Warns that a table entry is skipped, and returns false.
bool program_skip(const char *key, const char *reason);

// Frees the parser, checks that stdout was written, and returns the status for main to return.
int program_finish(bool succeeded);

// Adds --weights. Its value is read after parsing.
void program_register_weights(void);
CuWeightFormat program_weight_format(void);

// The same for a speech model. The default is "auto", which gives NULL and so lets the model
// choose.
void program_register_model_weights(void);
const CuWeightFormat *program_model_weights(void);

// ---- Memory. Running out of it ends the program. ----

#define PROGRAM_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Checks and returns the result of an allocation.
static inline void *program_allocated(void *memory) {
  if (memory == NULL) program_fail("out of memory");
  return memory;
}

// Takes a count of 0 too, for which calloc may return NULL.
static inline void *program_calloc(size_t count, size_t size) {
  return program_allocated(calloc(count > 0 ? count : 1, size));
}

// Returns a new string, which the caller frees.
char *program_format(const char *format, ...) CUMATRIX_PRINTF(1, 2);

// An uninitialised float matrix on the selected device.
CuMatrix program_matrix(int64_t rows, int64_t cols);

// Appends to a heap array. `value` is evaluated first, so it may itself append to the array.
#define PROGRAM_APPEND(array, count, value)                                               \
  do {                                                                                    \
    const __typeof__(*(array)) appended = (value);                                        \
    (array) = program_allocated(realloc(array, ((size_t)(count) + 1) * sizeof appended)); \
    (array)[(count)++] = appended;                                                        \
  } while (0)
