// Checks every sample file that tests/data/files/INDEX.tsv lists. Where a row's last column has a
// regular form, it is parsed as the expected result. The other results are written out here. A row
// that nothing checks is a failure.
#include <fnmatch.h>
#include <stdlib.h>

#include "tests/files/support.h"

typedef struct {
  const char *file, *writer, *result;
  const char *folder;
  reading as;
} row;

static bool matches(const char *pattern, const char *file) {
  return fnmatch(pattern, file, FNM_EXTMATCH) == 0;
}

static reading reading_for(const char *file) {
  if (matches("@(*int-vector*|*/ali.*|*/int-truncated.ark)", file)) return kAsIntegers;
  if (matches("*/lengths.*", file)) return kAsInteger;
  if (matches("@(*/dm.*|*cmvn-stats*)", file)) return kAsDoubleMatrix;
  if (matches("*/dv.*", file)) return kAsDoubleVector;
  return matches("@(*.vec|*-vector.*|*/vectors.*|*/[fd]v[.-]*|*-1d.*|*/f2-special*|*/7-*)", file)
             ? kAsVector
             : kAsMatrix;
}

static bool is_table(const char *file) {
  return matches("*.@(ark|scp)", file) && !matches("*/global-cmvn.ark", file);
}

static const char *source(const char *file) {
  return is_table(file) ? format("%s:%s", strrchr(file, '.') + 1, file) : file;
}

static const char *in_same_folder(const row *r, const char *name) {
  return format("%s/%s", r->folder, name);
}

static void check_copy_gives(const char *from, reading as, CuFileFlags flags, const char *bytes) {
  CHECK_OK(copy_file(from, CuTable_IsSpecifier(from) ? "ark:copy" : "copy", as, flags));
  check_same_bytes("copy", bytes);
}

static const struct {
  const char *pattern, *text;
} kContents[] = {
    {"npy/expected-int.mat", "[ 1 -2 3 70000; 0 7 -8 1024; 9 -11 5 -6 ]"},
    {"npy/expected.mat", "[ 1 -2.5 0.125 300; 0 7 -0.75 1024; 9.5 -11 0.0625 -6 ]"},
    {"npy/kaldi-written.ark", "k [ 1 -2.5 0.125 300; 0 7 -0.75 1024; 9.5 -11 0.0625 -6 ]"},
    {"npy/f2-special.npy", "[ inf -inf nan 65504 5.9604645e-08 ]"},
    {"*-1d.*", "[ 1 -2.5 0.125 300 ]"},
    {"typed/expected.mat", "[ 1 -2.5 0.125 300; 0 0.0009765625 -0.75 1024; 9.5 -11 0.5 -6 ]"},
    {"typed/*-inf-nan.*", "[ inf -inf; nan 1 ]"},
    {"objects/int-vector.*", "[ 3 0 -7 2147483647 -2147483648 ]"},
    {"objects/sm-dense.bin", "[ 0 0.5 0 0 -2.25 0; 0 0 0 0 0 0; 1 0 0.125 0 0 3 ]"},
    {"@(special/empty-@(matrix|vector).*|*/zero-rows.bin|*/f4-empty.npy)", "[ ]"},
    {"special/extremes.bin", "[ 3.4028235e+38 1.1754944e-38 1.4013e-45 ]"},
    {"special/inf-nan-vector.*", "[ inf nan 3 ]"},
    {"special/inf-nan.*", "[ 1 inf; nan -2 ]"},
    {"special/negative-inf-nan.*", "[ -inf nan -0 ]"},
    {"special/no-entries.ark", ""},
    {"special/with-empty*", "a [ 1 2 ] b [ ] c [ 3 4 ]"},
    {"tables/ali.*", "utt1 4 4 10 32 0 -1; utt2; utt3 70000;"},
    {"tables/lengths.*", "utt1 169; utt2 184; utt3 140;"},
    {"tables/range-at-end.*", "k [ ]"},
    {"damaged/int-truncated.ark", "utt1 4 4 10 32 0 -1; utt2; ERROR"},
};

// "utt1 12x13, utt2 9x13", or for vectors "utt1 169, utt2 184"; and "ERROR" last if there is one.
static const char *list_shapes(const char *specifier, reading as) {
  CuTableReader *reader = NULL;
  CHECK_OK(CuTableReader_Open(&reader, specifier, 0));
  CuMatrix m = {0};
  CuVector v = {0};
  const char *list = "", *key = NULL;
  while ((as == kAsVector ? CuTableReader_NextVector(reader, &key, &v)
                          : CuTableReader_NextMatrix(reader, &key, &m)) == kCuOk &&
         key != NULL) {
    list = as == kAsVector ? format("%s, %s %d", list, key, (int)v.dim)
                           : format("%s, %s %dx%d", list, key, (int)m.rows, (int)m.cols);
  }
  CHECK_OK(CuMatrix_Free(&m) | CuVector_Free(&v));
  if (CuTableReader_Close(reader) != kCuOk) list = format("%s, ERROR", list);
  return list + 2;
}

static const struct {
  const char *pattern, *shapes;
} kShapes[] = {
    {"compressed/edges*",
     "rows1 1x3, rows2 2x3, rows3 3x3, rows4 4x3, rows5 5x3, rows8 8x3, rows9 9x3, "
     "same 10x2, tight 3x4, zeros 10x2"},
    {"tables/feats*", "utt1 12x13, utt2 9x13, utt3 15x13"},
    {"tables/vectors.ark", "spk1 6, spk2 6, spk3 6"},
    {"tables/permissive.scp", "utt1 12x13, ERROR"},
    {"damaged/blank-line.scp", "utt1 12x13, utt2 9x13"},
    {"damaged/key-only.ark", "utt1 12x13, ERROR"},
    {"damaged/truncated.ark", "utt1 12x13, utt2 9x13, ERROR"},
};

// "5x3, first -359.668457, last -12019542"
static bool check_corners(const row *r) {
  const char *corners = strstr(r->result, ", first ");
  if (corners == NULL) return false;
  char *rest = NULL;
  const int64_t rows = strtol(r->result, &rest, 10),
                cols = *rest == 'x' ? strtol(rest + 1, NULL, 10) : 1;
  const CuDtype t = r->as == kAsDoubleMatrix || r->as == kAsDoubleVector ? kCuDouble : kCuFloat;
  const double *values = NULL;
  if (r->as <= kAsDoubleMatrix) {
    const CuMatrix m = read_matrix(CuFile_Path(r->file), t);
    CHECK(m.rows == rows && m.cols == cols);
    values = matrix_values(m);
  } else {
    const CuVector v = read_vector(CuFile_Path(r->file), t);
    CHECK_EQUAL(v.dim, rows);
    values = vector_values(v);
  }
  const double first = strtod(corners + strlen(", first "), &rest),
               last = strtod(rest + strlen(", last "), NULL);
  CHECK_EQUAL(values[0], t == kCuFloat ? (float)first : first);
  CHECK_EQUAL(values[rows * cols - 1], t == kCuFloat ? (float)last : last);
  return true;
}

static bool check_refusal(const row *r) {
  if (!matches("?([Ss]uggested: )error*", r->result)) return false;
  CHECK_TEXT(show(source(r->file), r->as), "ERROR");
  CHECK(strstr(copy_error(), r->file) != NULL && strstr(copy_error(), "memory") == NULL);
  if (strstr(r->result, "names the type") != NULL) CHECK(strstr(copy_error(), "found a vector"));
  return true;
}

// Checks the rows whose expected result is another file.
static bool check_against_other_file(const row *r) {
  char other[100], original[100];
  const char *text = r->result + (strncmp(r->result, "Suggested: ", 11) == 0 ? 11 : 0);
  if (sscanf(text, "decodes to %99[^;]; compressing %99s", other, original) == 2) {
    const CuFileFlags method = (CuFileFlags)(strstr(r->file, "method")[6] - '0') * kCuCompressAuto;
    check_copy_gives(source(r->file), r->as, 0, in_same_folder(r, other));
    check_copy_gives(source(in_same_folder(r, original)), r->as, method, r->file);
  } else if (sscanf(text, "same values as %99s to 7", other) == 1) {
    check_copy_gives(source(in_same_folder(r, other)), r->as, kCuFileText, r->file);
    check_copy_gives(source(r->file), r->as, kCuFileText, r->file);
  } else if (sscanf(text, "what reading %99s as a float", other) == 1) {
    check_copy_gives(in_same_folder(r, other), r->as, 0, r->file);
  } else if (sscanf(text, "%99[^ ;]", other) == 1 && matches("*.@(mat|ark)?(.)", other)) {
    strrchr(other, other[strlen(other) - 1] == '.' ? '.' : '\0')[0] = '\0';
    const bool permissive = strstr(text, "p option") != NULL;
    check_copy_gives(permissive ? format("p,%s", source(r->file)) : source(r->file), r->as, 0,
                     in_same_folder(r, other));
  } else {
    return false;
  }
  return true;
}

static bool check_listed(const row *r) {
  bool listed = false;
  for (int i = 0; i < COUNT(kContents); i++) {
    if (!matches(kContents[i].pattern, r->file)) continue;
    CHECK_TEXT(show(source(r->file), r->as), kContents[i].text);
    listed = true;
  }
  for (int i = 0; i < COUNT(kShapes); i++) {
    if (!matches(kShapes[i].pattern, r->file)) continue;
    CHECK_TEXT(list_shapes(source(r->file), r->as), kShapes[i].shapes);
    listed = true;
  }
  if (!listed && matches("*.ark", r->file) &&
      matches("+([a-z0-9-]) +([0-9x])?([,.]*)", r->result)) {
    CHECK_TEXT(list_shapes(source(r->file), r->as),
               format("%.*s", (int)strcspn(r->result, "."), r->result));
    listed = true;
  }
  return listed;
}

static bool check_special_cases(const row *r) {
  if (strcmp(r->file, "objects/global-cmvn.ark") == 0) {
    CHECK_MATRIX(CuMatrix_Range(read_matrix(CuFile_Path(r->file), kCuFloat), 0, 2, 13, 1), 0, 493,
                 0);
    CHECK_TEXT(show(format("ark:%s", r->file), r->as), "ERROR");
    CHECK(strstr(copy_error(), "one object with no key") != NULL);
    return true;
  }
  if (matches("npy/@(f4|f8|kaldi-written).npy", r->file)) {
    check_copy_gives("npy/expected.mat", r->file[5] == '8' ? kAsDoubleMatrix : kAsMatrix,
                     kCuFileNpy, r->file);
  }
  if (matches("npy/@(f4-1d.npy|*.ark)", r->file))
    check_copy_gives(source(r->file), r->as, kCuFileNpy, r->file);
  return false;
}

// Writing an object again must reproduce Kaldi's bytes, unless Kaldi's own writing was lossy.
static void check_rewriting(const row *r) {
  if (matches("@(constructed*|NumPy*|numpy*|Python*|str*|*--compress=true*|*NumpyArray*)",
              r->writer))
    return;
  if (matches("*.scp", r->file)) return;
  check_copy_gives(source(r->file), r->as, strstr(r->file, ".txt") != NULL ? kCuFileText : 0,
                   r->file);
}

TEST(every_row_of_the_index_holds, kOnEachDevice) {
  enter_scratch();
  char *rest = load("INDEX.tsv").data;
  int count = 0;
  for (char *line = NULL; (line = strsep(&rest, "\n")) != NULL && line[0] != '\0';) {
    row r = {.file = strsep(&line, "\t")};
    if (strchr(r.file, '/') == NULL) continue;  // the heading, and the index's own row
    count++;
    if (matches("@(*packed*|*sparse*|*/[fd]p.*|*/s[mv].*|*/sm-double*)", r.file))
      continue;  // in packed.c
    strsep(&line, "\t");
    r.writer = strsep(&line, "\t");
    r.result = line;
    r.folder = format("%.*s", (int)strcspn(r.file, "/"), r.file);
    r.as = reading_for(r.file);
    if (!(check_corners(&r) + check_refusal(&r) + check_against_other_file(&r) + check_listed(&r) +
          check_special_cases(&r))) {
      FAIL("nothing checks %s", r.file);
    }
    check_rewriting(&r);
  }
  CHECK_EQUAL(count,
              count_files("{compressed,damaged,npy,objects,pipeline,special,tables,typed}/*"));
}

static CuMatrix stage(const char *name, const char *key, CuDtype t) {
  CuTableLookup *lookup = NULL;
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 0, 0, t));
  CHECK_OK(CuTableLookup_Open(&lookup, format("ark:pipeline/%s.ark", name), 0));
  CHECK_OK(CuTableLookup_FindMatrix(lookup, key, &m, NULL));
  const CuMatrix kept = matrix_from(m.rows, m.cols, t, matrix_values(m));
  CHECK_OK(CuTableLookup_Close(lookup) | CuMatrix_Free(&m));
  return kept;
}

static void check_stage(CuMatrix got, const char *name, const char *key, double absolute,
                        double relative) {
  const CuMatrix wanted = stage(name, key, got.dtype);
  CHECK(got.rows == wanted.rows && got.cols == wanted.cols);
  const double *a = matrix_values(got), *b = matrix_values(wanted);
  for (int64_t i = 0; i < got.rows * got.cols; i++)
    CHECK_NEAR(a[i], b[i], absolute + relative * fabs(b[i]));
}

// Each from Kaldi's own previous stage. tests/scripts/copy-programs.sh runs the whole, as the
// example does.
TEST(the_stages_of_the_pipeline_match_kaldis, kOnEachDevice) {
  enter_scratch();
  const CuMatrix transform = read_matrix(CuFile_Path("pipeline/transform.mat"), kCuFloat);
  for (int utterance = 1; utterance <= 3; utterance++) {
    const char *key = format("utt%d", utterance);
    const CuMatrix exact = stage("1-mfcc", key, kCuDouble), stats = new_matrix(2, 14, kCuDouble);
    CHECK_OK(CuVector_AddRowSumMat(CuVector_Range(CuMatrix_Row(stats, 0), 0, 13), 1, exact, 0));
    CHECK_OK(
        CuVector_AddDiagMat2(CuVector_Range(CuMatrix_Row(stats, 1), 0, 13), 1, exact, kCuTrans, 0));
    CHECK_OK(CuMatrix_SetElement(stats, 0, 13, (double)exact.rows));
    check_stage(stats, "2-cmvn-stats", key, 0, 1e-6);

    const CuMatrix x = stage("1-mfcc", key, kCuFloat), spliced = new_matrix(x.rows, 91, kCuFloat);
    const CuVector mean = new_vector(13, kCuFloat), variance = new_vector(13, kCuFloat);
    CHECK_OK(CuVector_MeanAndVariancePerCol(mean, variance, x));
    CHECK_OK(CuMatrix_AddVecToRows(x, -1, mean, 1));
    check_stage(x, "3-cmvn-mean-only", key, 1e-4, 0);
    CHECK_OK(CuVector_ApplyPow(variance, -0.5));
    CHECK_OK(CuMatrix_MulColsVec(x, variance));
    check_stage(x, "3-cmvn", key, 1e-4, 0);
    CHECK_OK(CuMatrix_Splice(spliced, stage("3-cmvn", key, kCuFloat),
                             VECTOR(7, kCuInt32, -3, -2, -1, 0, 1, 2, 3)));
    check_stage(spliced, "4-spliced", key, 0, 0);

    const CuMatrix y = new_matrix(x.rows, 40, kCuFloat), scores = new_matrix(x.rows, 32, kCuFloat);
    CHECK_OK(CuMatrix_CopyRowsFromVec(y, CuMatrix_Col(transform, 91)));
    CHECK_OK(CuMatrix_AddMatMat(y, 1, spliced, kCuNoTrans, CuMatrix_ColRange(transform, 0, 91),
                                kCuTrans, 1));
    check_stage(y, "5-transformed", key, 1e-4, 0);
    CHECK_OK(CuMatrix_CopyRowsFromVec(scores,
                                      read_vector(CuFile_Path("pipeline/gconsts.vec"), kCuFloat)));
    for (int power = 1; power <= 2; power++) {
      const char *weights = power == 1 ? "pipeline/means_invvars.mat" : "pipeline/inv_vars.mat";
      CHECK_OK(CuMatrix_ApplyPow(y, power));
      CHECK_OK(CuMatrix_AddMatMat(scores, power == 1 ? 1 : -0.5, y, kCuNoTrans,
                                  read_matrix(CuFile_Path(weights), kCuFloat), kCuTrans, 1));
    }
    check_stage(scores, "6-component-loglikes", key, 0, 1e-4);
  }
}
