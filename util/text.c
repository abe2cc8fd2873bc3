#include "util/text.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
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

// Returns the thread's earlier locale. The C locale is static in glibc and musl: this cannot fail.
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }
static void leave_c_locale(locale_t earlier) { freelocale(uselocale(earlier)); }

bool cmx_parse_double(const char *text, double *value) {
  char *end = NULL;
  const locale_t earlier = enter_c_locale();
  errno = 0;
  *value = strtod(text, &end);
  const bool overflowed = errno == ERANGE && isinf(*value);
  leave_c_locale(earlier);
  return end != text && *end == '\0' && !overflowed;
}

void cmx_format_number(char text[kCmxNumberSize], double value, CuDtype t) {
  const locale_t earlier = enter_c_locale();
  for (int digits = t == kCuDouble || t == kCuInt32 ? 15 : 6; digits <= 17; digits++) {
    snprintf(text, kCmxNumberSize, "%.*g", digits, isnan(value) ? fabs(value) : value);
    union {
      double d;
      float f;
      int32_t i;
      uint16_t h;
    } element;
    cmx_store_real(&element, t, strtod(text, NULL));
    if (cmx_load_real(&element, t) == value || isnan(value)) break;
  }
  leave_c_locale(earlier);
}

char *cmx_trim(char *text) {
  static const char kSpace[] = " \t\r\n\v\f";
  text += strspn(text, kSpace);
  size_t length = strlen(text);
  while (length > 0 && strchr(kSpace, text[length - 1]) != NULL) length--;
  text[length] = '\0';
  return text;
}

static void normalise_lines(char *text) {
  const char *from = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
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
