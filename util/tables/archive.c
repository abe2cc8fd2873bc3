// Reads the keys that precede the objects in an archive.
#include "util/tables/tables.h"
#include "util/text.h"

static CuStatus explain_bad_start(const char *key, size_t length, int next, int after) {
  char start[32];
  const int size = snprintf(start, sizeof start, "%.20s%c%c", key, next, after);
  CMX_TRY(cmx_refuse_foreign_format(start, (size_t)size));
  if ((length == 0 && next == '\0') || strcmp(key, "[") == 0 || strcmp(key, "\x93NUMPY") == 0) {
    return cmx_malformed("this is one object with no key, not an archive: name it without 'ark:'");
  }
  return kCuOk;
}

static CuStatus read_key(cmx_input *in, char key[kCmxMaxKeyLength + 1]) {
  const bool is_first = in->offset == 0;
  size_t length = 0;
  key[0] = '\0';
  cmx_skip_stray_zeros(in);
  cmx_skip_space(in);
  while (cmx_belongs_in_token(cmx_peek(in))) {
    if (length == kCmxMaxKeyLength)
      return cmx_malformed("a key is longer than the limit of %d bytes", kCmxMaxKeyLength);
    key[length++] = (char)cmx_get(in);
    key[length] = '\0';
    if (length == 3 && cmx_skip_byte_order_mark(key) != key) {
      key[length = 0] = '\0';
      cmx_skip_space(in);
    }
  }
  const int next = cmx_peek(in);
  const bool ends_line = next == '\n' || next == '\r';  // not consumed: it may end an empty list
  if (!ends_line) cmx_get(in);
  if (is_first) CMX_TRY(explain_bad_start(key, length, next, cmx_peek(in)));
  if (next == EOF && length == 0) return in->error == 0 ? kCuOk : kCuErrorIo;
  if (next == EOF) return cmx_malformed("the archive is cut short inside the key '%.100s'", key);
  if (next == ' ' || next == '\t' || ends_line) return kCuOk;
  return cmx_malformed(
      "the byte 0x%02x is where a key should be: the archive is damaged, "
      "or holds another kind of object",
      next);
}

CuStatus cmx_read_key(cmx_input *in, char key[kCmxMaxKeyLength + 1]) {
  return cmx_input_locate(in, NULL, read_key(in, key));
}
