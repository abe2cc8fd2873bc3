// HTK's feature files: a header, and then the frames, all big-endian.
#include <endian.h>

#include "util/formats/formats.h"

typedef struct {
  uint32_t frames, period;
  uint16_t frame_bytes, kind;
} header;

// The low six bits of a parameter kind are its base kind. The three base kinds named here hold
// integers, not features.
enum { kBaseKind = 077, kWaveform = 0, kIntegerReflection = 5, kDiscrete = 10, kLastBaseKind = 12 };
enum { kCompressed = 02000, kChecksum = 010000, kQuantised = 040000 };

// A compressed file starts with a scale and an offset for each column. They count as four frames.
enum { kFramesOfScales = 4 };

static float float_at(const cmx_bytes *bytes, int64_t i) {
  float x = 0;
  memcpy(&x, &(uint32_t){be32toh(((const uint32_t *)bytes->data)[i])}, sizeof x);
  return x;
}

static CuStatus check_header(header h) {
  const int base = h.kind & kBaseKind, size = h.kind & kCompressed ? 2 : 4;
  if (h.frames > INT32_MAX || h.frame_bytes == 0 || h.frame_bytes % 2 != 0 ||
      base > kLastBaseKind || ((h.kind & kCompressed) && h.frames < kFramesOfScales))
    return cmx_malformed("this is not a big-endian HTK file");
  if (base == kWaveform || base == kIntegerReflection || base == kDiscrete || (h.kind & kQuantised))
    return cmx_malformed("the HTK file is of kind %d, which does not hold real-valued features",
                         h.kind);
  return h.frame_bytes % size == 0
             ? kCuOk
             : cmx_malformed("an HTK frame of floats cannot have %d bytes", h.frame_bytes);
}

CuStatus cmx_read_htk(cmx_input *in, cmx_stored *object) {
  header h;
  CMX_TRY(cmx_read_exactly(in, &h, sizeof h));
  h = (header){be32toh(h.frames), be32toh(h.period), be16toh(h.frame_bytes), be16toh(h.kind)};
  CMX_TRY(check_header(h));
  const bool compressed = h.kind & kCompressed;
  const int64_t cols = h.frame_bytes / (compressed ? 2 : 4),
                rows = h.frames - (compressed ? kFramesOfScales : 0);
  const cmx_bytes *stored = &object->scratch;
  CMX_TRY(cmx_read_items(in, h.frames, h.frame_bytes, &object->scratch));
  if ((h.kind & kChecksum) && cmx_peek(in) != EOF) CMX_TRY(cmx_read_exactly(in, &(uint16_t){0}, 2));
  CMX_TRY(cmx_bytes_reserve(&object->storage, sizeof(float) * rows * cols));
  float *to = (float *)object->storage.data;
  for (int64_t i = 0; i < rows * cols; i++) {
    if (compressed) {
      const int16_t code =
          (int16_t)be16toh(((const uint16_t *)stored->data)[kFramesOfScales * cols + i]);
      to[i] = ((float)code + float_at(stored, cols + i % cols)) / float_at(stored, i % cols);
    } else {
      to[i] = float_at(stored, i);
    }
  }
  return cmx_stored_shape(object, rows, rows > 0 ? cols : 0, kCuFloat);
}

CuStatus cmx_check_htk(const cmx_view *v, int32_t period, int32_t kind) {
  if (v->rows > INT32_MAX || v->cols == 0 || v->cols > INT16_MAX / 4)
    return cmx_fail(kCuErrorShape, "an HTK file has 1 to 8191 columns, and under 2^31 rows");
  if (period > 0 && kind == (uint16_t)kind && !(kind & (kCompressed | kChecksum)) &&
      check_header((header){.frame_bytes = 4, .kind = (uint16_t)kind}) == kCuOk)
    return kCuOk;
  return cmx_fail(kCuErrorArgument,
                  "the period must be positive, and the kind one of plain floats");
}

void cmx_write_htk(cmx_output *out, const cmx_view *floats, int32_t period, int32_t kind) {
  const header h = {htobe32((uint32_t)floats->rows), htobe32((uint32_t)period),
                    htobe16((uint16_t)(4 * floats->cols)), htobe16((uint16_t)kind)};
  cmx_put(out, &h, sizeof h);
  for (int64_t i = 0; i < floats->rows * floats->cols; i++) {
    uint32_t bits = 0;
    memcpy(&bits, cmx_view_at(floats, i / floats->cols, i % floats->cols), sizeof bits);
    cmx_put(out, &(uint32_t){htobe32(bits)}, sizeof bits);
  }
}
