// A growable byte buffer. `{0}` is an empty one, and its owner must free `data`.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/allocate.h"
#include "base/error.h"

typedef struct {
  char *data;
  size_t size, capacity;
} cmx_bytes;

// Makes room for `extra` more bytes.
static inline CuStatus cmx_bytes_reserve(cmx_bytes *b, size_t extra) {
  if (b->data != NULL && extra <= b->capacity - b->size) return kCuOk;
  const size_t capacity = b->size + (extra > b->size ? extra : b->size) + 64;
  char *grown = cmx_realloc(b->data, capacity);
  if (grown == NULL) return cmx_no_memory();
  b->data = grown;
  b->capacity = capacity;
  return kCuOk;
}

static inline CuStatus cmx_bytes_append(cmx_bytes *b, const void *data, size_t size) {
  CMX_TRY(cmx_bytes_reserve(b, size));
  memcpy(b->data + b->size, data, size);
  b->size += size;
  return kCuOk;
}

// Replaces the contents with a string, including its terminating zero.
static inline CuStatus cmx_bytes_set_text(cmx_bytes *b, const char *text) {
  b->size = 0;
  return cmx_bytes_append(b, text, strlen(text) + 1);
}
