// Runs the nnet3 models of tests/data/nnet3, and reads Kaldi's outputs.
#include "tests/speech/nnet3-support.h"

const nnet3_fixture kNnet3Fixtures[] = {{"cnn-tdnn.raw", 3},  {"tdnn-lstm.raw", 3},
                                        {"blstm.raw", 3},     {"lstm-unfused.raw", 3},
                                        {"opgru.raw", 3},     {"attention.raw", 3},
                                        {"priors.mdl", 1},    {"fixed-scale.raw", 1},
                                        {"sad-stats.raw", 3}, {"gru.raw", 3},
                                        {"columns.raw", 1},   {"padding.raw", 3},
                                        {"window.raw", 3},    {NULL, 0}};

const char *const kUtteranceKeys[] = {"long", "short", "one"};

CuNnet3Model *open_fixture(nnet3_fixture f) {
  const CuNnet3ModelOptions options = {
      .device = CuDevice_Selected(), .frame_subsampling_factor = f.subsampling, .use_priors = true};
  CuNnet3Model *model;
  CHECK_OK(CuNnet3Model_Open(&model, CuFile_Path(format("nnet3/%s", f.name)), 0, &options));
  return model;
}

// Frees *m, and returns a copy that lasts until the test ends.
static CuMatrix keep(CuMatrix *m) {
  const CuMatrix copy = new_matrix(m->rows, m->cols, kCuFloat);
  CHECK_OK(CuMatrix_CopyFromMat(copy, *m, kCuNoTrans) || CuMatrix_Free(m));
  return copy;
}

static CuTableLookup *open_archive(const char *name) {
  CuTableLookup *table;
  CHECK_OK(CuTableLookup_Open(&table, format("ark:nnet3/%s.ark", name), 0));
  return table;
}

CuMatrix matrix_entry(const char *archive, const char *key) {
  CuTableLookup *table = open_archive(archive);
  CuMatrix m = {0};
  bool found = false;
  CHECK_OK(CuTableLookup_FindMatrix(table, key, &m, &found) || CuTableLookup_Close(table));
  CHECK(found);
  return keep(&m);
}

CuVector vector_entry(const char *archive, const char *key) {
  CuTableLookup *table = open_archive(archive);
  CuVector v = {0};
  bool found = false;
  CHECK_OK(CuTableLookup_FindVector(table, key, &v, &found) || CuTableLookup_Close(table));
  const CuVector copy = new_vector(v.dim, kCuFloat);
  CHECK(found && CuVector_CopyFromVec(copy, v) == kCuOk && CuVector_Free(&v) == kCuOk);
  return copy;
}

CuMatrix kaldis_output(nnet3_fixture f, const char *key) {
  return matrix_entry(format("%.*s.out", (int)strcspn(f.name, "."), f.name), key);
}

CuNnet3Piece utterance_of(const char *key) {
  return (CuNnet3Piece){.features = matrix_entry("feats", key),
                        .ivector = vector_entry("ivectors", key),
                        .is_last = true};
}

CuNnet3Piece part_of(CuNnet3Piece utterance, int64_t row, int64_t rows, bool is_last) {
  utterance.features = rows > 0 ? CuMatrix_RowRange(utterance.features, row, rows) : (CuMatrix){0};
  utterance.is_last = is_last;
  return utterance;
}

CuMatrix advance(CuNnet3Piece piece) {
  CuMatrix output = {0};
  CHECK_OK(CuNnet3Stream_Advance(&piece, 1, &output));
  CHECK(piece.output_row == 0 && piece.output_rows == output.rows);
  return keep(&output);
}

// The last piece is short, and is empty if `size` divides the length.
CuMatrix advance_in_pieces(CuNnet3Piece utterance, int64_t size) {
  const int64_t frames = utterance.features.rows;
  CuMatrix all = {0}, some = {0};
  int64_t rows = 0;
  for (int64_t left = frames; left >= 0; left -= size) {
    CuNnet3Piece piece = part_of(utterance, frames - left, left < size ? left : size, left < size);
    CHECK_OK(CuNnet3Stream_Advance(&piece, 1, &some));
    if (left == frames) all = new_matrix(frames, some.cols, kCuFloat);
    CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_RowRange(all, rows, some.rows), some, kCuNoTrans));
    rows += some.rows;
  }
  CHECK_OK(CuMatrix_Free(&some));
  return CuMatrix_RowRange(all, 0, rows);
}

CuMatrix compute(const CuNnet3Model *model, CuNnet3Piece utterance, int64_t size) {
  CHECK_OK(CuNnet3Stream_Create(&utterance.stream, model, NULL));
  const CuMatrix output = advance_in_pieces(utterance, size);
  CHECK_OK(CuNnet3Stream_Free(utterance.stream));
  return output;
}

double distance(CuMatrix got, CuMatrix wanted) {
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(got, wanted, &difference));
  return difference.frobenius;
}

void check_output(const char *what, CuMatrix got, CuMatrix wanted) {
  if (got.rows != wanted.rows)
    FAIL("%s has %lld rows, not %lld", what, (long long)got.rows, (long long)wanted.rows);
  if (!(distance(got, wanted) <= 1e-4)) FAIL("%s is off by %g", what, distance(got, wanted));
}
