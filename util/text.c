// Parses integers, and trims white space.
#include "util/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
