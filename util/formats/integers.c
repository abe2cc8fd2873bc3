// Integers and lists of integers in Kaldi's formats. In binary, an integer is called tagged if it
// is preceded by a byte that gives its width.
#include "util/formats/formats.h"

enum { kTaggedSize = 5, kMinCountToTrustTags = 3 };

static CuStatus untag(const char bytes[kTaggedSize], int32_t *x) {
  const int width = (unsigned char)bytes[0];
  memmove(x, bytes + 1, sizeof *x);
  if (width == kCmxIntegerWidth) return kCuOk;
  return cmx_malformed("an integer's width is given as %d bytes, not 4", width);
}

CuStatus cmx_read_size(cmx_input *in, int32_t *size) {
  char bytes[kTaggedSize];
  CMX_TRY(cmx_read_exactly(in, bytes, sizeof bytes));
  CMX_TRY(untag(bytes, size));
  return *size >= 0 ? kCuOk : cmx_malformed("a size is negative: %d", *size);
}

// A table's writer tags every integer, even when the entry goes to a file of its own, and other
// writers tag none. `start` holds as many bytes as untagged integers would take, from which this
// decides which they are.
static bool are_tagged(cmx_input *in, bool in_table, const cmx_bytes *start, int32_t count) {
  if (in_table && in->holds_more) return true;
  for (size_t i = 0; i < start->size; i += kTaggedSize) {
    if (start->data[i] != kCmxIntegerWidth) return false;
  }
  if (count >= kMinCountToTrustTags) return in_table || cmx_peek(in) != EOF;
  if (in_table) return cmx_peek(in) != EOF;
  const bool might_wait = in->holds_more && ftello(in->stream) < 0;
  return count > 0 && !might_wait && cmx_ends_after(in, count);
}

CuStatus cmx_read_integers(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  cmx_bytes *bytes = &object->storage;
  int32_t count = 1;
  if (spec.kind != kCmxIntegerKind) {
    CMX_TRY(cmx_check_kind(kCmxIntegersKind, spec.kind));
    CMX_TRY(cmx_read_size(in, &count));
  }
  CMX_TRY(cmx_read_items(in, count, kCmxIntegerWidth, bytes));
  if (spec.kind == kCmxIntegerKind || are_tagged(in, spec.in_table, bytes, count)) {
    CMX_TRY(cmx_read_items(in, count, kTaggedSize - kCmxIntegerWidth, bytes));
    for (int64_t i = 0; i < count; i++)
      CMX_TRY(untag(bytes->data + kTaggedSize * i, (int32_t *)bytes->data + i));
  }
  return cmx_stored_shape(object, 1, count, kCuInt32);
}

static CuStatus read_text_list(cmx_input *in, int group, cmx_bytes *values) {
  cmx_skip_space(in);
  if (!cmx_accept(in, '[')) return cmx_malformed("a list of integers must start with '['");
  while (cmx_skip_space(in) != ']') {
    for (int32_t i = 0, x = 0; i < group; i++) {
      if (i > 0 && !cmx_accept(in, ',')) return cmx_malformed("a pair must have a comma");
      CMX_TRY(cmx_read_int32(in, false, &x));
      CMX_TRY(cmx_bytes_append(values, &x, sizeof x));
    }
  }
  cmx_get(in);
  return kCuOk;
}

CuStatus cmx_read_integer_list(cmx_input *in, bool binary, int group, cmx_stored *object) {
  int32_t count = 0;
  if (binary) CMX_TRY(cmx_read_size(in, &count));
  CMX_TRY(binary ? cmx_read_items(in, count, (int64_t)group * kCmxIntegerWidth, &object->storage)
                 : read_text_list(in, group, &object->storage));
  const int64_t total = (int64_t)object->storage.size / kCmxIntegerWidth;
  return group == 1 ? cmx_stored_shape(object, 1, total, kCuInt32)
                    : cmx_stored_shape(object, total / group, group, kCuInt32);
}

void cmx_write_integer_pairs(cmx_output *out, CuFileFlags flags, const cmx_view *pairs) {
  const int64_t count = cmx_view_is_empty(pairs) ? 0 : pairs->rows;
  if (!(flags & kCuFileText)) {
    cmx_put_binary_integer(out, count);
    cmx_put_elements(out, pairs);
    return;
  }
  cmx_put_text(out, "[ ");
  for (int64_t row = 0; row < count; row++) {
    const int32_t *pair = (const int32_t *)cmx_view_at(pairs, row, 0);
    cmx_put_format(out, "%d,%d ", pair[0], pair[1]);
  }
  cmx_put_text(out, "]\n");
}

void cmx_put_binary_integer(cmx_output *out, int64_t x) {
  cmx_write_integer(out, kCuFileBinary, x, kCmxIntegerWidth);
}

CuStatus cmx_widen_integers(cmx_stored *object, int64_t count, int size, bool is_signed) {
  CMX_TRY(cmx_bytes_reserve(&object->storage, sizeof(double) * (size_t)count));
  const int unused_bits = 64 - 8 * size;
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = 0;
    memcpy(&bits, object->scratch.data + i * size, (size_t)size);
    ((double *)object->storage.data)[i] =
        is_signed ? (double)((int64_t)(bits << unused_bits) >> unused_bits) : (double)bits;
  }
  return kCuOk;
}
