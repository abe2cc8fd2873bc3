// What a CuFile refers to, and the parsing of locations, which are Kaldi's extended file names.
#pragma once

#include "base/error.h"
#include "base/task/view.h"
#include "cumatrix/files.h"

// The values of a CuFile's private_kind.
enum { kCmxFilePath = 1, kCmxFileStream, kCmxFileMemory, kCmxFileNewMemory };

typedef struct {
  enum { kCmxStandardStream, kCmxShellCommand, kCmxPathName } kind;
  char *text;      // the command or path alone, which the caller frees
  int64_t offset;  // -1 if there is none
} cmx_location;

CuStatus cmx_parse_location(const char *text, bool to_write, CuFileFlags flags,
                            cmx_location *place);

// The first and last index along each of `axes` axes; a last of -1 means the end.
typedef struct {
  int axes;
  int64_t first[2], last[2];
} cmx_range;

// If the location ends with a range such as [0:9], parses the range and removes it.
CuStatus cmx_split_range(char *location, cmx_range *range);

// Restricts a matrix, or a vector held as one row, to the range.
CuStatus cmx_apply_range(const cmx_range *range, bool is_vector, cmx_view *v);
