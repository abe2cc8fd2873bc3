// The header of a safetensors file: its length in 8 bytes, and then JSON that gives each tensor's
// type, shape and place among the bytes that follow.
#pragma once

#include "cumatrix/safetensors.h"
#include "util/formats/formats.h"

enum { kCmxMaxTensorHeaderBytes = 1 << 24 };

typedef struct {
  const char *name;
  int size;
  char family;    // 'f', 'i' or 'u', as in NumPy
  CuDtype dtype;  // -1 if the library has no such type
} cmx_tensor_type;

// These look a type up by its safetensors name, and by its CuDtype. They return NULL if there is
// none.
const cmx_tensor_type *cmx_tensor_type_named(const char *name);
const cmx_tensor_type *cmx_tensor_type_for(CuDtype t);

// -1 if the shape is impossible.
int64_t cmx_count_elements(const int64_t *shape, int64_t rank);

// The info comes first, so that a pointer to one is a pointer to the other.
typedef struct {
  CuTensorInfo info;
  int64_t begin, end;
} cmx_tensor;

typedef struct {
  cmx_tensor *tensors;
  int64_t count;
  cmx_bytes strings;  // their names and types
} cmx_tensor_header;

// Whatever the status, the caller must then free the header's `tensors` and `strings.data`.
CuStatus cmx_parse_tensor_header(cmx_tensor_header *header, const cmx_bytes *text);
CuStatus cmx_format_tensor_header(cmx_bytes *text, const cmx_tensor *tensors, int64_t count);
