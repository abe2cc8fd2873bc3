// NumPy's .npy: a signature, a Python dictionary that describes the array, and raw values.
#include <inttypes.h>

#include "util/formats/formats.h"
#include "util/text.h"

static const char kSignature[] = "\x93NUMPY";
enum { kSignatureSize = 6, kMaxHeaderLength = 10000, kDataAlignment = 64 };

typedef struct {
  char order, family;  // such as '<' and 'f'
  int size, rank;
  int64_t shape[2];
  bool by_column;
} description;

// Returns the text after the key and its colon, or "" if the key is missing.
static const char *value_of(const char *header, const char *key) {
  const char *found = strstr(header, key);
  if (found == NULL) return "";
  found += strlen(key);
  return found + (found[0] != '\0') + strspn(found + (found[0] != '\0'), ": ");
}

static bool parse_shape(const char *text, description *array) {
  if (*text++ != '(') return false;
  for (text += strspn(text, " "); cmx_is_digit(*text); text += strspn(text, "L, ")) {
    char *end = NULL;
    array->shape[array->rank++ % 2] = strtoll(text, &end, 10);
    if (end - text > 17) return false;
    text = end;
  }
  return *text == ')';
}

static CuStatus parse_header(const char *header, description *array) {
  const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
  array->by_column = strncmp(order, "True", 4) == 0;
  if (strlen(type) < 5 || !(array->by_column || strncmp(order, "False", 5) == 0) ||
      !parse_shape(value_of(header, "shape"), array)) {
    return cmx_malformed("the .npy header is damaged: %.100s", header);
  }
  static const char kTypes[] = "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1 ";
  const char name[] = {type[2], type[3], ' ', '\0'};
  array->order = type[1];
  array->family = type[2];
  array->size = type[3] - '0';
  if (type[0] != type[4] || strchr("<>|=", type[1]) == NULL || strstr(kTypes, name) == NULL) {
    return cmx_fail(kCuErrorType, "the array holds %s, of type %.*s",
                    type[2] == 'c' ? "complex values" : "something other than plain numbers",
                    (int)cmx_min(20, (int64_t)strcspn(type, ",")), type);
  }
  if (array->rank == 1 || array->rank == 2) return kCuOk;
  return cmx_fail(kCuErrorType, "an array of %d dimensions is not a matrix or a vector",
                  array->rank);
}

static CuStatus read_header(cmx_input *in, description *array) {
  char start[kSignatureSize + 2], header[kMaxHeaderLength + 1];
  CMX_TRY(cmx_read_exactly(in, start, sizeof start));
  const int version = (unsigned char)start[kSignatureSize];
  if (memcmp(start, kSignature, kSignatureSize) != 0 || version < 1 || version > 3) {
    return cmx_malformed("this is not a .npy file of version 1 to 3");
  }
  uint32_t length = 0;
  CMX_TRY(cmx_read_exactly(in, &length, version == 1 ? 2 : 4));
  if (length > kMaxHeaderLength) {
    return cmx_malformed("the header is longer than the limit of %d bytes", kMaxHeaderLength);
  }
  CMX_TRY(cmx_read_exactly(in, header, length));
  header[length] = '\0';
  return parse_header(header, array);
}

static void reverse_bytes(char *data, int64_t count, int size) {
  for (char *element = data; element < data + count * size; element += size) {
    for (int i = 0; i < size / 2; i++) {
      const char byte = element[i];
      element[i] = element[size - 1 - i];
      element[size - 1 - i] = byte;
    }
  }
}

CuStatus cmx_read_npy(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  description array = {0};
  CMX_TRY(read_header(in, &array));
  const cmx_kind line = spec.kind == kCmxIntegersKind ? kCmxIntegersKind : kCmxVectorKind;
  CMX_TRY(cmx_check_kind(array.rank == 2 ? kCmxMatrixKind : line, spec.kind));
  const int64_t rows = array.rank == 2 ? array.shape[0] : 1, cols = array.shape[array.rank - 1];
  int64_t count = 0;
  if (__builtin_mul_overflow(rows, cols, &count)) count = INT64_MAX;

  const bool floating = array.family == 'f';
  cmx_bytes *raw = floating ? &object->storage : &object->scratch;
  CMX_TRY(cmx_read_items(in, count, array.size, raw));
  if (array.order == '>') reverse_bytes(raw->data, count, array.size);
  if (!floating) CMX_TRY(cmx_widen_integers(object, count, array.size, array.family == 'i'));
  const CuDtype t = !floating || array.size == 8 ? kCuDouble : array.size == 4 ? kCuFloat : kCuHalf;
  if (!array.by_column || rows == 1 || cols == 1) return cmx_stored_shape(object, rows, cols, t);
  CMX_TRY(cmx_stored_shape(object, cols, rows, t));
  object->values = cmx_view_transposed(object->values);
  return kCuOk;
}

// An entry that kaldiio wrote is "NPY", a byte that gives the width of a length, that length, and a
// .npy file of that many bytes.
CuStatus cmx_read_kaldiio_npy(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  if (!cmx_accept(in, 'N') || !cmx_accept(in, 'P') || !cmx_accept(in, 'Y'))
    return cmx_malformed("found a word where an object should start; is this an scp file?");
  uint8_t size = 0;
  uint64_t length = 0;
  CMX_TRY(cmx_read_exactly(in, &size, 1));
  if (size > sizeof length) return cmx_malformed("a length cannot have %d bytes", size);
  CMX_TRY(cmx_read_exactly(in, &length, size));
  const int64_t start = in->offset;
  CMX_TRY(cmx_read_npy(in, spec, object));
  if ((uint64_t)(in->offset - start) == length) return kCuOk;
  return cmx_malformed("the entry claims %" PRIu64 " bytes, but its array has %" PRId64, length,
                       in->offset - start);
}

void cmx_write_npy(cmx_output *out, const cmx_view *v, bool is_vector) {
  static const char *const kTypes[] = {[kCuFloat] = "<f4", [kCuDouble] = "<f8", [kCuHalf] = "<f2",
                                       [kCuInt8] = "|i1",  [kCuInt16] = "<i2",  [kCuInt32] = "<i4"};
  // As with numpy.save, the data starts at byte 128.
  enum { kHeaderSize = 2 * kDataAlignment - kSignatureSize - 4 };
  char shape[48], dictionary[kHeaderSize];
  if (is_vector) snprintf(shape, sizeof shape, "%" PRId64 ",", v->cols);
  if (!is_vector) snprintf(shape, sizeof shape, "%" PRId64 ", %" PRId64, v->rows, v->cols);
  snprintf(dictionary, sizeof dictionary,
           "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", kTypes[v->dtype], shape);
  cmx_put_text(out, kSignature);
  cmx_put(out, (char[]){1, 0, kHeaderSize, 0}, 4);
  cmx_put_format(out, "%-*s\n", kHeaderSize - 1, dictionary);
  cmx_put_elements(out, v);
}
