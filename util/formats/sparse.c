// Kaldi's sparse matrices: a count of rows, and then each row as a sparse vector, which is its
// length and its (index, value) pairs. A vector alone reads as a matrix of one row.
#include <inttypes.h>

#include "util/formats/formats.h"
#include "util/formats/words.h"
#include "util/text.h"

static int32_t count_entries(const cmx_stored *z) {
  return (int32_t)(z->columns.size / sizeof(int32_t));
}

static CuStatus mark_row(cmx_stored *z) {
  return cmx_bytes_append(&z->row_starts, &(int32_t){count_entries(z)}, sizeof(int32_t));
}

static CuStatus set_width(cmx_stored *z, int32_t row, int32_t width) {
  if (row == 0) z->width = width;
  if (width == z->width) return kCuOk;
  return cmx_malformed("row %d has length %d, but the first has %" PRId64, row, width, z->width);
}

static CuStatus add_index(cmx_stored *z, int64_t index, int64_t *previous) {
  if (index <= *previous || index >= z->width) {
    return cmx_malformed("the index %" PRId64 " is out of order, or not from 0 to %" PRId64, index,
                         z->width - 1);
  }
  if (count_entries(z) == INT32_MAX) return cmx_malformed("there are 2^31 entries or more");
  *previous = index;
  return cmx_bytes_append(&z->columns, &(int32_t){(int32_t)index}, sizeof(int32_t));
}

static CuStatus read_binary_row(cmx_input *in, int32_t row, cmx_stored *z) {
  int32_t width = 0, count = 0, index = 0;
  CMX_TRY(cmx_read_size(in, &width));
  CMX_TRY(set_width(z, row, width));
  CMX_TRY(cmx_read_size(in, &count));
  for (int64_t i = 0, previous = -1; i < count; i++) {
    CMX_TRY(cmx_read_size(in, &index));
    CMX_TRY(add_index(z, index, &previous));
    double value = 0;
    CMX_TRY(cmx_read_real(in, true, kCuDouble, &value));
    CMX_TRY(cmx_bytes_append(&z->storage, &value, sizeof value));
  }
  return mark_row(z);
}

CuStatus cmx_read_binary_sparse(cmx_input *in, bool is_vector, cmx_stored *z) {
  int32_t rows = 1;
  if (!is_vector) CMX_TRY(cmx_read_size(in, &rows));
  CMX_TRY(mark_row(z));
  for (int32_t row = 0; row < rows; row++) {
    char token[3] = {'S', 'V', ' '};
    if (!is_vector) CMX_TRY(cmx_read_exactly(in, token, sizeof token));
    if (memcmp(token, "SV ", sizeof token) != 0)
      return cmx_malformed("row %d is not a sparse vector", row);
    CMX_TRY(read_binary_row(in, row, z));
  }
  return cmx_stored_shape(z, 1, count_entries(z), kCuDouble);
}

static CuStatus parse_size(const char *word, const char *label, int32_t *size) {
  int64_t x = 0;
  if (strncmp(word, label, strlen(label)) != 0 || !cmx_parse_int(word + strlen(label), &x) ||
      x < 0 || x > INT32_MAX) {
    return cmx_malformed("found '%.60s' where a sparse matrix has '%sN'", word, label);
  }
  *size = (int32_t)x;
  return kCuOk;
}

// `word` holds the row's first word, which has already been read.
static CuStatus read_text_row(cmx_input *in, char word[kCmxMaxWordLength + 1], int32_t row,
                              CuDtype t, cmx_stored *z) {
  int32_t width = 0, index = 0;
  CMX_TRY(parse_size(word, "dim=", &width));
  CMX_TRY(set_width(z, row, width));
  cmx_skip_space(in);
  if (!cmx_accept(in, '[')) return cmx_malformed("'[' must follow '%.60s'", word);
  for (int64_t previous = -1; cmx_skip_space(in), !cmx_accept(in, ']');) {
    CMX_TRY(cmx_next_word(in, word));
    CMX_TRY(parse_size(word, "", &index));
    CMX_TRY(add_index(z, index, &previous));
    CMX_TRY(cmx_next_word(in, word));
    CMX_TRY(cmx_append_number(word, t, &z->storage));
  }
  return mark_row(z);
}

CuStatus cmx_read_text_sparse(cmx_input *in, CuDtype t, cmx_stored *z) {
  char word[kCmxMaxWordLength + 1];
  int32_t rows = 1;
  CMX_TRY(cmx_next_word(in, word));
  const bool is_vector = word[0] == 'd';
  if (!is_vector) CMX_TRY(parse_size(word, "rows=", &rows));
  CMX_TRY(mark_row(z));
  for (int32_t row = 0; row < rows; row++) {
    if (!is_vector) CMX_TRY(cmx_next_word(in, word));
    CMX_TRY(read_text_row(in, word, row, t, z));
  }
  cmx_skip_blanks(in);
  cmx_accept_line_end(in);
  return cmx_stored_shape(z, 1, count_entries(z), t);
}

void cmx_write_sparse_row(cmx_output *out, const cmx_csr *z, int64_t row, CuDtype t,
                          CuDtype written, CuFileFlags flags) {
  const bool text = flags & kCuFileText;
  text ? cmx_put_text(out, "[ ")
       : cmx_put_binary_integer(out, z->row_starts[row + 1] - z->row_starts[row]);
  for (int64_t i = z->row_starts[row]; i < z->row_starts[row + 1]; i++) {
    const double value = cmx_load_real((const char *)z->values + i * cmx_dtype_size(t), t);
    cmx_write_integer(out, flags, z->columns[i], kCmxIntegerWidth);
    cmx_write_real(out, flags, written == kCuFloat ? (float)value : value, written);
  }
  if (text) cmx_put_text(out, "] ");
}

void cmx_write_sparse(cmx_output *out, const cmx_csr *z, int64_t width, CuDtype t,
                      CuFileFlags flags) {
  const bool text = flags & kCuFileText;
  cmx_put_text(out, text ? "rows=" : "SM ");
  cmx_write_integer(out, flags, z->rows, kCmxIntegerWidth);
  for (int64_t row = 0; row < z->rows && out->error == 0; row++) {
    cmx_put_text(out, text ? "dim=" : "SV ");
    cmx_write_integer(out, flags, width, kCmxIntegerWidth);
    cmx_write_sparse_row(out, z, row, t, t, flags);
  }
  if (text) cmx_put_text(out, "\n");
}
