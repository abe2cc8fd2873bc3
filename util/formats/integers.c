// Integers in Kaldi's binary format. A tagged one follows a byte that gives its width.
#include "util/formats/formats.h"

enum { kTaggedSize = 5, kTagsBeyondChance = 3 };

static CuStatus untag(const char bytes[kTaggedSize], int32_t *x) {
  const int width = (unsigned char)bytes[0];
  memmove(x, bytes + 1, sizeof *x);
  if (width == kCmxIntegerWidth) return kCuOk;
  return cmx_fail(kCuErrorFormat, "an integer's width is given as %d bytes, not 4", width);
}

static CuStatus read_integer(cmx_input *in, int32_t *x) {
  char bytes[kTaggedSize];
  CMX_TRY(cmx_read_exactly(in, bytes, sizeof bytes));
  return untag(bytes, x);
}

CuStatus cmx_read_size(cmx_input *in, int32_t *size) {
  CMX_TRY(read_integer(in, size));
  return *size >= 0 ? kCuOk : cmx_fail(kCuErrorFormat, "a size is negative: %d", *size);
}

// A table's writer puts a width before each integer, even in a file of its own, and other writers
// do not. Given the bytes that raw integers would take, this tells which they are.
static bool are_tagged(cmx_input *in, bool in_table, const cmx_bytes *start, int32_t count) {
  if (in_table && in->holds_more) return true;
  for (size_t i = 0; i < start->size; i += kTaggedSize) {
    if (start->data[i] != kCmxIntegerWidth) return false;
  }
  if (count >= kTagsBeyondChance) return in_table || cmx_peek(in) != EOF;
  if (in_table) return cmx_peek(in) != EOF;
  const bool might_wait = in->holds_more && ftello(in->stream) < 0;
  return count > 0 && !might_wait && cmx_ends_after(in, count);
}

CuStatus cmx_read_integers(cmx_input *in, cmx_wanted wanted, cmx_stored *object) {
  cmx_bytes *bytes = &object->storage;
  int32_t count = 1;
  if (wanted.kind != kCmxIntegerKind) {
    CMX_TRY(cmx_check_kind(kCmxIntegersKind, wanted.kind));
    CMX_TRY(cmx_read_size(in, &count));
  }
  CMX_TRY(cmx_read_items(in, count, kCmxIntegerWidth, bytes));
  if (wanted.kind == kCmxIntegerKind || are_tagged(in, wanted.in_table, bytes, count)) {
    CMX_TRY(cmx_read_items(in, count, kTaggedSize - kCmxIntegerWidth, bytes));
    for (int64_t i = 0; i < count; i++)
      CMX_TRY(untag(bytes->data + kTaggedSize * i, (int32_t *)bytes->data + i));
  }
  return cmx_stored_shape(object, 1, count, kCuInt32);
}

void cmx_put_binary_integer(cmx_output *out, int64_t x) {
  char bytes[kTaggedSize] = {kCmxIntegerWidth};
  memcpy(bytes + 1, &(int32_t){(int32_t)x}, sizeof(int32_t));
  cmx_put(out, bytes, sizeof bytes);
}
