// Error handling and host memory for the speech library.
//
// The core reports its own errors, so a failed call's status is only passed up. Long runs of calls,
// such as loading and forward passes, keep their first failure in a `status` field and skip all
// later calls. Their code can then be read without an error check on every line.
#pragma once

#include <stddef.h>

#include "cumatrix/cumatrix.h"
#include "cumatrix/nnet3.h"
#include "cumatrix/speech.h"

#define SPEECH_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define SPEECH_TRY(call)              \
  do {                                \
    const CuStatus tried = (call);    \
    if (tried != kCuOk) return tried; \
  } while (0)

// Evaluates `call` and keeps its status, unless `owner` has already failed.
#define SPEECH_RUN(owner, call) ((void)((owner)->status == kCuOk && ((owner)->status = (call))))

// Like realloc, for `count` elements. If memory is short, it empties the core's pool and tries
// again. It returns NULL on failure, and reports nothing.
void *cmx_speech_realloc(void *old, int64_t count, size_t size);

// A growing array. `{0}` is empty, and its owner frees `items`.
typedef struct {
  void *items;
  int64_t count, capacity;
} speech_list;

// Adds `count` uninitialised items of `size` bytes, and returns the first. The items may move. On
// failure it returns NULL, changes nothing and reports nothing.
void *cmx_speech_extend(speech_list *list, int64_t count, size_t size);

// Whether a public struct's reserved fields are not all zero.
#define SPEECH_HAS_UNKNOWN_FIELDS(s) (!speech_is_zero((s)->reserved, SPEECH_COUNT((s)->reserved)))

static inline bool speech_is_zero(const int64_t *values, int count) {
  while (count > 0 && values[count - 1] == 0) count--;
  return count == 0;
}

static inline int64_t speech_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t speech_max(int64_t a, int64_t b) { return a > b ? a : b; }
