#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool cmx_parse_bool(const char *text, bool *value) {
  static const char *const kFalseThenTrue[] = {"false", "true", "f", "t", "0", "1"};
  for (int i = 0; i < CMX_COUNT(kFalseThenTrue); i++) {
    if (strcasecmp(text, kFalseThenTrue[i]) != 0) continue;
    *value = i % 2 == 1;
    return true;
  }
  return false;
}

bool cmx_parse_int(const char *text, int64_t *value) {
  char *end = NULL;
  errno = 0;
  *value = strtoll(text, &end, 10);
  return end != text && *end == '\0' && errno == 0;
}

char *cmx_trim(char *text) {
  while (cmx_is_space(*text)) text++;
  size_t length = strlen(text);
  while (length > 0 && cmx_is_space(text[length - 1])) length--;
  text[length] = '\0';
  return text;
}

static void normalise_lines(char *text) {
  const char *from = cmx_skip_byte_order_mark(text);
  for (; *from != '\0'; from++) {
    if (from[0] == '\r' && from[1] == '\n') continue;
    *text++ = (char)(*from == '\r' ? '\n' : *from);
  }
  *text = '\0';
}

static CuStatus read_all(const char *path, size_t max_bytes, char *text) {
  FILE *file = fopen(path, "rbe");
  if (file == NULL) return cmx_fail(kCuErrorIo, "cannot open '%s': %s", path, strerror(errno));
  const size_t length = fread(text, 1, max_bytes + 1, file);
  const int error = ferror(file) ? errno : 0;
  fclose(file);
  if (error != 0) return cmx_fail(kCuErrorIo, "cannot read '%s': %s", path, strerror(error));
  if (length > max_bytes) {
    return cmx_fail(kCuErrorIo, "'%s' is longer than the limit of %zu bytes", path, max_bytes);
  }
  text[length] = '\0';
  if (strlen(text) == length) return kCuOk;
  return cmx_fail(kCuErrorIo, "'%s' is UTF-16 or binary; save it as UTF-8 text", path);
}

CuStatus cmx_read_text_file(const char *path, size_t max_bytes, char **text) {
  *text = malloc(max_bytes + 1);
  if (*text == NULL) return cmx_fail(kCuErrorOutOfMemory, "there is no memory to read '%s'", path);
  const CuStatus status = read_all(path, max_bytes, *text);
  if (status == kCuOk) {
    normalise_lines(*text);
  } else {
    free(*text);
    *text = NULL;
  }
  return status;
}
