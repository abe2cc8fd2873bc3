// Parses Kaldi's extended file names: paths, pipes, offsets and ranges.
#include "util/location.h"

#include <inttypes.h>

#include "base/allocate.h"
#include "cumatrix/log.h"
#include "cumatrix/table.h"
#include "util/text.h"

// A range that comes from segment times can end a frame or two past the features, so Kaldi allows
// this many extra rows.
enum { kRowSlack = 3 };

CuFile CuFile_Path(const char *location) { return (CuFile){kCmxFilePath, location, 0, {0}}; }
CuFile CuFile_Stream(FILE *stream) { return (CuFile){kCmxFileStream, stream, 0, {0}}; }

CuFile CuFile_Memory(const void *data, size_t size) {
  return (CuFile){kCmxFileMemory, size == 0 ? "" : data, size, {0}};
}

CuFile CuFile_NewMemory(char **data, size_t *size) {
  return (CuFile){kCmxFileNewMemory, size != NULL ? data : NULL, 0, {(void *)data, size}};
}

bool CuTable_IsSpecifier(const char *text) {
  const char *colon = text != NULL ? strchr(text, ':') : NULL;
  for (const char *word = text; colon != NULL && word < colon; word += strcspn(word, ",:") + 1) {
    if (strcspn(word, ",:") == 3 && (!strncmp(word, "ark", 3) || !strncmp(word, "scp", 3)))
      return true;
  }
  return false;
}

static CuStatus keep_text(cmx_location *place, const char *text, size_t length) {
  place->text = cmx_strndup(text, length);
  return place->text != NULL ? kCuOk : cmx_no_memory();
}

static CuStatus parse_path(const char *text, bool to_write, cmx_location *place) {
  const size_t length = strlen(text);
  if (strchr(text, '|') != NULL) {
    return cmx_fail(kCuErrorArgument, "in '%.200s', a command to %s must %s with '|'", text,
                    to_write ? "write to" : "read from", to_write ? "start" : "end");
  }
  if (cmx_is_space(text[0]) || cmx_is_space(text[length - 1])) {
    return cmx_fail(kCuErrorArgument, "'%.200s' starts or ends with white space", text);
  }
  if (CuTable_IsSpecifier(text)) {
    return cmx_fail(kCuErrorArgument, "'%.200s' names a table, where a file is wanted", text);
  }
  place->kind = kCmxPathName;
  const char *colon = strrchr(text, ':');
  if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, "0123456789")] != '\0') {
    return keep_text(place, text, length);
  }
  if (to_write) return cmx_fail(kCuErrorArgument, "cannot write at the offset in '%.200s'", text);
  if (!cmx_parse_int(colon + 1, &place->offset)) {
    return cmx_fail(kCuErrorArgument, "the offset in '%.200s' is too large", text);
  }
  return keep_text(place, text, (size_t)(colon - text));
}

CuStatus cmx_parse_location(const char *text, bool to_write, CuFileFlags flags,
                            cmx_location *place) {
  *place = (cmx_location){.kind = kCmxStandardStream, .offset = -1};
  const size_t length = strlen(text);
  if (length == 0 || strcmp(text, "-") == 0) {
    const char *name = to_write ? "standard output" : "standard input";
    return keep_text(place, name, strlen(name));
  }
  if (text[to_write ? 0 : length - 1] != '|') return parse_path(text, to_write, place);
  if (!(flags & kCuFileAllowCommands)) {
    return cmx_fail(kCuErrorArgument, "'%.200s' is a shell command, and those are not allowed",
                    text);
  }
  place->kind = kCmxShellCommand;
  const size_t blanks = to_write ? strspn(text + 1, " ") : length > 1 && text[length - 2] == ' ';
  return keep_text(place, to_write ? text + 1 + blanks : text, length - 1 - blanks);
}

static bool parse_axis(char *text, int64_t *first, int64_t *last) {
  const char *start = strsep(&text, ":");
  if (text == NULL) return false;
  if (start[0] == '\0' && text[0] == '\0') return true;
  return cmx_parse_int(start, first) && cmx_parse_int(text, last) && *first >= 0 && *first <= *last;
}

CuStatus cmx_split_range(char *location, cmx_range *range) {
  *range = (cmx_range){.last = {-1, -1}};
  char *open = strrchr(location, '[');
  if (open == NULL || open[strlen(open) - 1] != ']') return kCuOk;
  char inside[100];
  const size_t length = strlen(open) - 2;
  bool is_valid = length < sizeof inside;
  snprintf(inside, sizeof inside, "%.*s", is_valid ? (int)length : 0, open + 1);
  for (char *rest = inside; is_valid && rest != NULL; range->axes++) {
    const int axis = range->axes;
    is_valid = axis < 2 && parse_axis(strsep(&rest, ","), &range->first[axis], &range->last[axis]);
  }
  if (!is_valid || open == location) {
    return cmx_fail(kCuErrorRange,
                    "'%.100s' is not a range after a location: write [first:last], "
                    "[first:last,first:last] or [:,first:last]",
                    open);
  }
  *open = '\0';
  return kCuOk;
}

static CuStatus apply_axis(const cmx_range *range, int axis, int64_t size, const char *unit,
                           int64_t *count) {
  const int64_t first = range->first[axis], last = range->last[axis];
  if (first > size || last >= size + (axis == 0 ? kRowSlack : 0)) {
    return cmx_fail(kCuErrorRange, "the range %" PRId64 ":%" PRId64 " goes past the %" PRId64 " %s",
                    first, last, size, unit);
  }
  if (last >= size) {
    CuLog_Write(kCuLogWarning, "The range %" PRId64 ":%" PRId64 " is cut to the %" PRId64 " %s",
                first, last, size, unit);
  }
  *count = (last < 0 || last >= size ? size : last + 1) - first;
  return kCuOk;
}

CuStatus cmx_apply_range(const cmx_range *range, bool is_vector, cmx_view *v) {
  if (is_vector && range->axes > 1) return cmx_fail(kCuErrorRange, "a vector has only one axis");
  const cmx_view whole = is_vector ? cmx_view_transposed(*v) : *v;
  cmx_block block = {.row = range->first[0], .col = range->first[1]};
  CMX_TRY(apply_axis(range, 0, whole.rows, is_vector ? "elements" : "rows", &block.rows));
  CMX_TRY(apply_axis(range, 1, whole.cols, "columns", &block.cols));
  if (block.rows == 0 || block.cols == 0) block.row = block.col = 0;
  const cmx_view part = cmx_view_block(&whole, block);
  *v = is_vector ? cmx_view_transposed(part) : part;
  return kCuOk;
}
