// Presents a table's entry as a token stream, which is valid for one call of the user's function.
#pragma once

#include "cumatrix/table.h"
#include "util/object.h"

typedef struct {
  CuEntryReader read;
  void *object;
} cmx_user_reader;

typedef struct {
  CuEntryWriter write;
  const void *object;
} cmx_user_writer;

// The parser of a cmx_destination and the `produce` of a cmx_source. Their contexts are the two
// structs above.
CuStatus cmx_parse_user_entry(cmx_input *input, void *context);
CuStatus cmx_write_user_entry(cmx_output *output, CuFileFlags flags, const void *context);
