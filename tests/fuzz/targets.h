// A target for each parser. None opens a file or runs a command that its input names.
#pragma once

#include <stddef.h>

typedef struct {
  const char *name;
  const char *(*run)(const char *data, size_t size);  // returns the broken guarantee, or NULL
} fuzz_target;

extern const fuzz_target kFuzzTargets[];  // ends with a null name

// This target is apart from the list, because it needs the speech library.
const char *fuzz_nnet3(const char *data, size_t size);
