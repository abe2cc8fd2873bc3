// Kaldi's posteriors, which are pairs of an id and a weight for each frame. In binary, the frames
// and each frame's pairs are preceded by their count. In text, each frame is in brackets, and all
// the frames are on one line.
#include "util/tables/entries.h"

typedef struct {
  int64_t max_cols;  // 0 for any number
  int32_t frames;
  int64_t cols;
  cmx_bytes cells, weights;  // an int32 frame and id, and a double, for each pair
} posterior;

static CuStatus parse_pair(cmx_input *in, bool binary, posterior *p) {
  int32_t cell[2] = {p->frames};
  double weight = 0;
  CMX_TRY(cmx_read_int32(in, binary, &cell[1]));
  if (cell[1] < 0 || (p->max_cols > 0 && cell[1] >= p->max_cols))
    return cmx_fail(kCuErrorRange, "the id %d is not a valid column", cell[1]);
  p->cols = cmx_max(p->cols, cell[1] + INT64_C(1));
  CMX_TRY(cmx_read_real(in, binary, kCuFloat, &weight));
  CMX_TRY(cmx_bytes_append(&p->cells, cell, sizeof cell));
  return cmx_bytes_append(&p->weights, &weight, sizeof weight);
}

static CuStatus parse_binary(cmx_input *in, posterior *p) {
  int32_t frames = 0, pairs = 0;
  CMX_TRY(cmx_read_size(in, &frames));
  for (; p->frames < frames; p->frames++) {
    CMX_TRY(cmx_read_size(in, &pairs));
    while (pairs-- > 0) CMX_TRY(parse_pair(in, true, p));
  }
  return kCuOk;
}

static CuStatus parse_text(cmx_input *in, posterior *p) {
  for (; cmx_skip_blanks(in) != EOF && !cmx_accept_line_end(in); p->frames++) {
    if (p->frames == INT32_MAX) return cmx_malformed("there are 2^31 frames or more");
    if (!cmx_accept(in, '[')) return cmx_unexpected_byte(cmx_peek(in), "the '[' of a frame");
    while (cmx_skip_blanks(in) != ']') CMX_TRY(parse_pair(in, false, p));
    cmx_get(in);
  }
  return kCuOk;
}

static CuStatus parse(cmx_input *in, void *context) {
  posterior *p = context;
  bool binary = false;
  p->cells.size = p->weights.size = 0;
  p->frames = 0;
  p->cols = p->max_cols;
  CMX_TRY(cmx_read_header(in, &binary));
  return binary ? parse_binary(in, p) : parse_text(in, p);
}

static CuStatus get(cmx_entry_request request, CuSparseMatrix *z, int64_t cols) {
  CMX_TRY(cmx_check_destination(cmx_into(kCmxSparseKind, z), 0, true, &(cmx_read_spec){0}));
  if (cols < 0 || cols > INT32_MAX)
    return cmx_fail(kCuErrorShape, "cols must be from 0 to 2^31 - 1");
  posterior p = {.max_cols = cols};
  bool found = false;
  CuStatus status = cmx_table_get(request, parse, &p, &found);
  const int64_t count = (int64_t)(p.weights.size / sizeof(double));
  if (found) {
    status = CuSparseMatrix_CopyFromPairs(
        z, p.frames, p.cols, CuMatrix_Wrap(p.cells.data, count, 2, 2, kCuInt32, kCuHost),
        CuVector_Wrap(p.weights.data, count, 1, kCuDouble, kCuHost));
  }
  free(p.cells.data);
  free(p.weights.data);
  return status;
}

CuStatus CuTableReader_NextPosterior(CuTableReader *reader, const char **key, CuSparseMatrix *z,
                                     int64_t cols) {
  return CMX_COMPOSE(get(cmx_next_request(reader, key), z, cols), kCmxNoArguments);
}

CuStatus CuTableLookup_FindPosterior(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                     int64_t cols, bool *found) {
  return CMX_COMPOSE(get(cmx_find_request(lookup, key, found), z, cols), kCmxNoArguments);
}

static void put_frames(cmx_output *out, CuFileFlags flags, const cmx_outgoing *object) {
  const cmx_csr z = cmx_csr_of(&object->row_starts, &object->columns, &object->values);
  const bool text = flags & kCuFileText;
  cmx_write_header(out, flags);
  if (!text) cmx_put_binary_integer(out, cmx_max(z.rows, 0));
  for (int64_t row = 0; row < z.rows; row++)
    cmx_write_sparse_row(out, &z, row, object->values.dtype, kCuFloat, flags);
  if (text) cmx_put_text(out, "\n");
}

static CuStatus produce(cmx_output *out, CuFileFlags flags, const void *z) {
  cmx_outgoing object;
  const CuStatus status = cmx_prepare_outgoing(&object, cmx_sparse_source(z), flags);
  if (status == kCuOk) put_frames(out, flags, &object);
  return cmx_release_outgoing(&object, status);
}

CuStatus CuTableWriter_WritePosterior(CuTableWriter *writer, const char *key, CuSparseMatrix z) {
  return cmx_report(__func__,
                    cmx_table_write(writer, key, (cmx_source){.produce = produce, .context = &z}));
}
