// Scores every enrolment vector against every test vector under a PLDA model, as Kaldi's
// ivector-plda-scoring does with its default options, on the CPU or a GPU.
//
// In the model's space, with w = psi / (psi + 1), the log-likelihood ratio of u and v is the sum of
//
//   (log((1 + psi) / (1 + w)) - (v - w u)^2 / (1 + w) + v^2 / (1 + psi)) / 2.
//
// That sum splits into a dot product of u and v, a term in u alone and a term in v alone. Each
// vector gets two more columns, which hold its own term and a 1, so that one GEMM gives all the
// scores.
#include "tools/program.h"

static const char kUsage[] =
    "Usage: plda-score [options] <plda> <enrol-rspecifier> <test-rspecifier> scores.mat\n"
    "The model may also be given as three files: mean.vec transform.mat psi.vec\n"
    "The scores have a row for each enrolment vector, and a column for each test vector.";

typedef struct {
  CuMatrix transform;
  CuVector mean, psi;
  CuVector global_mean;  // this and `lda` may be empty
  CuMatrix lda;
} Model;

static void read_plda(Model *model, const char *location) {
  CuTokenReader *in = NULL;
  CuTokenReader_Open(&in, CuFile_Path(location), kCuFileAllowCommands);
  CuTokenReader_ExpectToken(in, "<Plda>");
  CuTokenReader_ReadVector(in, &model->mean);
  CuTokenReader_ReadMatrix(in, &model->transform);
  CuTokenReader_ReadVector(in, &model->psi);
  CuTokenReader_ExpectToken(in, "</Plda>");
  CuTokenReader_Close(in);
}

// Reads a table of vectors into the rows of a matrix on the host.
static CuMatrix read_rows(const char *specifier) {
  CuTableReader *reader = NULL;
  CuMatrix rows;
  CuVector v;
  const char *key = NULL;
  int64_t count = 0;
  CuMatrix_InitOn(&rows, 0, 0, kCuFloat, kCuHost, kCuUndefined);
  CuVector_InitOn(&v, 0, kCuFloat, kCuHost, kCuUndefined);
  CuTableReader_Open(&reader, specifier, kCuFileAllowCommands);
  while (CuTableReader_NextVector(reader, &key, &v) == kCuOk && key != NULL) {
    if (count == rows.rows)
      CuMatrix_Resize(&rows, 2 * count + 64, count > 0 ? rows.cols : v.dim, kCuCopyData);
    CuMatrix_CopyRowFromVec(rows, v, count++);
  }
  CuTableReader_Close(reader);
  CuVector_Free(&v);
  if (count == 0) program_fail("%s has no vectors", specifier);
  CuMatrix_Resize(&rows, count, rows.cols, kCuCopyData);
  return rows;
}

// Scales each row to a squared length of its dimension, with each square weighted.
static void normalize_length(CuMatrix rows, CuVector weights) {
  CuMatrix squares;
  CuVector scales;
  CuMatrix_Init(&squares, rows.rows, rows.cols, kCuFloat);
  CuVector_Init(&scales, rows.rows, kCuFloat);
  CuMatrix_Pow(squares, rows, 2);
  CuVector_AddMatVec(scales, 1.0 / (double)rows.cols, squares, kCuNoTrans, weights, 0);
  CuVector_ApplyPow(scales, -0.5);
  CuMatrix_MulRowsVec(rows, scales);
  CuMatrix_Free(&squares);
  CuVector_Free(&scales);
}

// Does the work of transform-vec and ivector-normalize-length. An extra column is an offset.
static void apply_lda(CuMatrix *rows, CuMatrix lda) {
  CuMatrix reduced;
  CuVector ones;
  CuMatrix_Init(&reduced, rows->rows, lda.rows, kCuFloat);
  if (lda.cols == rows->cols + 1) {
    CuMatrix_AddVecToRows(reduced, 1, CuMatrix_Col(lda, rows->cols), 0);
    lda = CuMatrix_ColRange(lda, 0, rows->cols);
  }
  CuMatrix_AddMatMat(reduced, 1, *rows, kCuNoTrans, lda, kCuTrans, 1);
  CuVector_Init(&ones, lda.rows, kCuFloat);
  CuVector_Set(ones, 1);
  normalize_length(reduced, ones);
  CuVector_Free(&ones);
  CuMatrix_Free(rows);
  *rows = reduced;
}

// Projects each vector into the model's space, normalises its length, and appends two ones.
static CuMatrix project(const char *specifier, const Model *model, CuVector total_precision) {
  const int64_t dim = model->psi.dim;
  CuMatrix given = read_rows(specifier), centred, result;
  CuMatrix_Init(&centred, given.rows, given.cols, kCuFloat);
  CuMatrix_Init(&result, given.rows, dim + 2, kCuFloat);
  const CuMatrix u = CuMatrix_ColRange(result, 0, dim);
  CuMatrix_CopyFromMat(centred, given, kCuNoTrans);
  if (model->global_mean.dim > 0) CuMatrix_AddVecToRows(centred, -1, model->global_mean, 1);
  if (model->lda.rows > 0) apply_lda(&centred, model->lda);
  CuMatrix_AddVecToRows(centred, -1, model->mean, 1);
  CuMatrix_AddMatMat(u, 1, centred, kCuNoTrans, model->transform, kCuTrans, 0);
  normalize_length(u, total_precision);
  CuMatrix_Set(CuMatrix_ColRange(result, dim, 2), 1);
  CuMatrix_Free(&given);
  CuMatrix_Free(&centred);
  return result;
}

// Sets one of the last two columns to offset - sum(weights * x^2) / 2, where x is the row's vector.
static void set_quadratic_term(CuMatrix rows, int64_t which, double offset, CuVector weights) {
  const CuVector part = CuMatrix_Col(rows, weights.dim + which);
  CuMatrix squares;
  CuMatrix_Init(&squares, rows.rows, weights.dim, kCuFloat);
  CuMatrix_Pow(squares, CuMatrix_ColRange(rows, 0, weights.dim), 2);
  CuVector_Set(part, offset);
  CuVector_AddMatVec(part, -0.5, squares, kCuNoTrans, weights, 1);
  CuMatrix_Free(&squares);
}

static CuMatrix score(const Model *model, const char *enrol_specifier, const char *test_specifier) {
  CuMatrix weights, scores;
  CuMatrix_Init(&weights, 3, model->psi.dim, kCuFloat);
  const CuVector total = CuMatrix_Row(weights, 0), w = CuMatrix_Row(weights, 1),
                 same = CuMatrix_Row(weights, 2);
  double log_total = 0, log_same = 0;
  CuVector_CopyFromVec(total, model->psi);  // 1 / (1 + psi)
  CuVector_Add(total, 1);
  CuVector_InvertElements(total);
  CuVector_AddVecVec(w, 1, model->psi, total, 0);
  CuVector_CopyFromVec(same, w);  // 1 / (1 + w)
  CuVector_Add(same, 1);
  CuVector_InvertElements(same);
  CuVector_SumLog(total, &log_total);
  CuVector_SumLog(same, &log_same);

  CuMatrix enrol = project(enrol_specifier, model, total);
  CuMatrix test = project(test_specifier, model, total);
  const CuMatrix u = CuMatrix_ColRange(enrol, 0, w.dim);
  CuMatrix_MulColsVec(u, w);
  set_quadratic_term(enrol, 0, (log_same - log_total) / 2, same);
  CuMatrix_MulColsVec(u, same);
  CuVector_AddVec(same, -1, total, 1);
  set_quadratic_term(test, 1, 0, same);

  CuMatrix_Init(&scores, enrol.rows, test.rows, kCuFloat);
  CuMatrix_AddMatMat(scores, 1, enrol, kCuNoTrans, test, kCuTrans, 0);
  CuMatrix_Free(&weights);
  CuMatrix_Free(&enrol);
  CuMatrix_Free(&test);
  return scores;
}

int main(int argc, char **argv) {
  bool binary = true;
  const char *global_mean = "", *lda = "";
  CuOptions *options = program_start(
      (program_info){"plda-score", kUsage, .use_gpu = "no", .arguments = 4, .other_arguments = 6});
  CuOptions_RegisterBool(options, "binary", &binary, "Write the scores in binary");
  CuOptions_RegisterString(options, "mean", &global_mean,
                           "A mean to subtract first, such as mean.vec");
  CuOptions_RegisterString(options, "lda", &lda,
                           "A transform to apply next, followed by length normalisation");
  program_parse(argc, argv);

  const CuFileFlags flags = kCuFileAllowCommands;
  Model model = {0};
  if (global_mean[0] != '\0') CuVector_Read(&model.global_mean, CuFile_Path(global_mean), flags);
  if (lda[0] != '\0') CuMatrix_Read(&model.lda, CuFile_Path(lda), flags);
  const int last = (int)CuOptions_NumArgs(options);
  if (last == 4) {
    read_plda(&model, CuOptions_GetArg(options, 1));
  } else {
    CuVector_Read(&model.mean, CuFile_Path(CuOptions_GetArg(options, 1)), flags);
    CuMatrix_Read(&model.transform, CuFile_Path(CuOptions_GetArg(options, 2)), flags);
    CuVector_Read(&model.psi, CuFile_Path(CuOptions_GetArg(options, 3)), flags);
  }
  const CuMatrix scores =
      score(&model, CuOptions_GetArg(options, last - 2), CuOptions_GetArg(options, last - 1));
  CuMatrix_Write(scores, CuFile_Path(CuOptions_GetArg(options, last)),
                 flags | (binary ? 0 : kCuFileText));
  return program_finish(true);
}
