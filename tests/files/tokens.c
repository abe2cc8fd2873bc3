// Token streams, on models that Kaldi wrote and on every kind of member.
#include "tests/files/support.h"

typedef struct {
  CuTokenReader *in;
  CuTokenWriter *out;
  CuDtype t;
} copier;

static void copy_token(const copier *c, const char *token) {
  CuTokenReader_ExpectToken(c->in, token);
  CuTokenWriter_WriteToken(c->out, token);
}

static void copy_vector(const copier *c) {
  CuVector v;
  CuVector_Init(&v, 0, c->t);
  CuTokenReader_ReadVector(c->in, &v);
  CuTokenWriter_WriteVector(c->out, v);
  CuVector_Free(&v);
}

static void copy_matrix(const copier *c, bool symmetric) {
  CuSpMatrix s;
  CuSpMatrix_Init(&s, 0, c->t);
  symmetric ? CuTokenReader_ReadSpMatrix(c->in, &s) : CuTokenReader_ReadMatrix(c->in, &s.full);
  symmetric ? CuTokenWriter_WriteSpMatrix(c->out, s) : CuTokenWriter_WriteMatrix(c->out, s.full);
  CuMatrix_Free(&s.full);
}

static void copy_plda(const copier *c) {
  copy_token(c, "<Plda>"), copy_vector(c), copy_matrix(c, false), copy_vector(c);
  copy_token(c, "</Plda>");
}

static void copy_gmm(const copier *c) {
  copy_token(c, "<DiagGMM>"), CuTokenWriter_EndLine(c->out);
  copy_token(c, "<GCONSTS>"), copy_vector(c);
  copy_token(c, "<WEIGHTS>"), copy_vector(c);
  copy_token(c, "<MEANS_INVVARS>"), copy_matrix(c, false);
  copy_token(c, "<INV_VARS>"), copy_matrix(c, false);
  copy_token(c, "</DiagGMM>"), CuTokenWriter_EndLine(c->out);
}

static void copy_extractor(const copier *c) {
  int32_t gaussians = 0;
  double offset = 0;
  copy_token(c, "<IvectorExtractor>");
  copy_token(c, "<w>"), copy_matrix(c, false);
  copy_token(c, "<w_vec>"), copy_vector(c);
  copy_token(c, "<M>");
  CuTokenReader_ReadInt32(c->in, &gaussians), CuTokenWriter_WriteInt32(c->out, gaussians);
  for (int i = 0; i < gaussians; i++) copy_matrix(c, false);
  copy_token(c, "<SigmaInv>");
  for (int i = 0; i < gaussians; i++) copy_matrix(c, true);
  copy_token(c, "<IvectorOffset>");
  CuTokenReader_ReadDouble(c->in, &offset), CuTokenWriter_WriteDouble(c->out, offset);
  copy_token(c, "</IvectorExtractor>");
}

static void check_copy(void (*copy)(const copier *), CuDtype t, const char *from,
                       const char *expected, bool to_text) {
  copier c = {.t = t};
  CHECK_OK(CuTokenReader_Open(&c.in, CuFile_Path(from), 0));
  CHECK_OK(CuTokenWriter_Open(&c.out, CuFile_Path("copy"), to_text ? kCuFileText : 0));
  CHECK(CuTokenReader_IsBinary(c.in) == (strstr(from, ".txt") == NULL) &&
        CuTokenWriter_IsBinary(c.out) != to_text);
  copy(&c);
  CHECK_OK(CuTokenReader_Close(c.in) | CuTokenWriter_Close(c.out));
  check_same_bytes("copy", expected);
}

TEST(kaldis_models_are_written_back_to_the_same_bytes, kOnEachDevice) {
  static const struct {
    const char *path;
    void (*copy)(const copier *);
    CuDtype t;
  } kModels[] = {{"Kaldi/plda", copy_plda, kCuDouble},
                 {"Kaldi/final.dubm", copy_gmm, kCuFloat},
                 {"Kaldi/final.ie", copy_extractor, kCuDouble}};
  enter_scratch();
  for (int i = 0; i < COUNT(kModels); i++) {
    const char *binary = kModels[i].path, *text = format("%s.txt", binary);
    check_copy(kModels[i].copy, kModels[i].t, binary, binary, false);
    check_copy(kModels[i].copy, kModels[i].t, binary, text, true);
    check_copy(kModels[i].copy, kModels[i].t, text, text, true);
  }
}

static void write_one_of_each(CuFileFlags flags) {
  CuTokenWriter *out = NULL;
  CuSparseMatrix z = {0};
  CHECK_OK(CuSparseMatrix_CopyFromMat(&z, MATRIX(1, 2, kCuFloat, 0, 7)));
  CHECK_OK(CuTokenWriter_Open(&out, CuFile_Path("each"), flags));
  CuTokenWriter_WriteToken(out, "<A>"), CuTokenWriter_WriteToken(out, "name");
  CuTokenWriter_WriteInt32(out, -5), CuTokenWriter_WriteUint32(out, UINT32_MAX),
      CuTokenWriter_WriteInt64(out, 6);
  CuTokenWriter_WriteFloat(out, 0.5F), CuTokenWriter_WriteDouble(out, 0.25),
      CuTokenWriter_WriteBool(out, true);
  CuTokenWriter_WriteVector(out, VECTOR(2, kCuInt32, 4, 4));
  CuTokenWriter_WriteIntegerPairs(out, MATRIX(2, 2, kCuInt32, 1, 2, -3, 4));
  CuTokenWriter_WriteTpMatrix(out, (CuTpMatrix){MATRIX(2, 2, kCuFloat, 1, 0, 2, 3)});
  CuTokenWriter_WriteCompressedMatrix(out, MATRIX(1, 2, kCuFloat, 8, 9), kCuCompressUint8);
  CuTokenWriter_WriteSparseMatrix(out, z), CuTokenWriter_WriteSparseMatrix(out, z);
  CuTokenWriter_WriteBytes(out, "a line\nxy", 9);
  CHECK_OK(CuTokenWriter_Close(out) | CuSparseMatrix_Free(&z));
}

static void check_scalars(CuTokenReader *in) {
  const char *token = NULL;
  int64_t wide[2];
  int32_t narrow = 0;
  float single = 0;
  double twice = 0;
  bool flag = false;
  CHECK(CuTokenReader_PeekToken(in, &token) == kCuOk && strcmp(token, "<A>") == 0 &&
        CuTokenReader_Peek(in) == '<');
  CHECK(!CuTokenReader_AcceptToken(in, "<B>") && CuTokenReader_AcceptToken(in, "<A>"));
  CHECK(CuTokenReader_PeekToken(in, &token) == kCuOk && token[0] == '\0' &&
        CuTokenReader_Peek(in) == 'n');
  CHECK(CuTokenReader_ReadToken(in, &token) == kCuOk && strcmp(token, "name") == 0);
  CuTokenReader_ReadInt64(in, &wide[0]), CuTokenReader_ReadInt64(in, &wide[1]),
      CuTokenReader_ReadInt32(in, &narrow);
  CuTokenReader_ReadDouble(in, &twice), CuTokenReader_ReadFloat(in, &single);
  CHECK_OK(CuTokenReader_ReadBool(in, &flag));
  CHECK(wide[0] == -5 && wide[1] == UINT32_MAX && narrow == 6 && twice == 0.5 && single == 0.25 &&
        flag);
}

static void check_arrays(CuTokenReader *in) {
  CuVector list = new_vector(2, kCuInt32);
  CuMatrix pairs = new_matrix(2, 2, kCuInt32), m = new_matrix(1, 2, kCuDouble);
  CuTpMatrix l = {new_matrix(2, 2, kCuDouble)};
  CuSparseMatrix z = {0};
  bool sparse[2] = {true, false};
  CuTokenReader_ReadVector(in, &list), CuTokenReader_ReadIntegerPairs(in, &pairs),
      CuTokenReader_ReadTpMatrix(in, &l);
  for (int i = 0; i < 2; i++) CHECK_OK(CuTokenReader_ReadGeneralMatrix(in, &m, &z, &sparse[i]));
  CHECK_OK(CuTokenReader_ReadSparseMatrix(in, &z));
  CHECK_VECTOR(list, 0, 4, 4);
  CHECK_MATRIX(pairs, 0, 1, 2, -3, 4);
  CHECK_MATRIX(l.full, 0, 1, 0, 2, 3);
  CHECK_MATRIX(m, 0, 8, 9);
  CHECK(!sparse[0] && sparse[1] && z.cols == 2 && vector_sum(z.values) == 7);
  CHECK_OK(CuSparseMatrix_Free(&z));
}

TEST(every_kind_of_member_is_read_back_at_any_width, kOnEachDevice) {
  enter_scratch();
  for (CuFileFlags flags = kCuFileBinary; flags <= kCuFileText; flags++) {
    CuTokenReader *in = NULL;
    const char *line = NULL;
    char bytes[3] = "";
    write_one_of_each(flags);
    CHECK_OK(CuTokenReader_Open(&in, CuFile_Path("each"), 0));
    check_scalars(in);
    check_arrays(in);
    CHECK(CuTokenReader_ReadLine(in, &line) == kCuOk && strcmp(line, "a line") == 0);
    CHECK(CuTokenReader_ReadBytes(in, bytes, 2) == kCuOk && strcmp(bytes, "xy") == 0 &&
          CuTokenReader_Peek(in) == EOF);
    CHECK_OK(CuTokenReader_Close(in));
  }
  CHECK_TEXT(
      load("each").data,
      "<A> name -5 4294967295 6 0.5 0.25 T [ 4 4 ]\n[ 1,2 -3,4 ]\n[\n1 \n2 3 ]\n [\n  8 9 ]\n"
      "rows=1 dim=2 [ 1 7 ] \nrows=1 dim=2 [ 1 7 ] \na line\nxy");
}

static CuTokenReader *opened(CuFile file) {
  CuTokenReader *in = NULL;
  CHECK_OK(CuTokenReader_Open(&in, file, 0));
  return in;
}

TEST(a_wrong_token_says_where_and_what_and_the_error_lasts, kOnHost) {
  enter_scratch();
  CuTokenReader *in = opened(CuFile_Path("Kaldi/final.dubm"));
  int32_t x = 7;
  const char *const wanted =
      "Kaldi/final.dubm, byte 22: found '<GCONSTS>' at offset 12 where '<WEIGHTS>' was wanted";
  CHECK_OK(CuTokenReader_ExpectToken(in, "<DiagGMM>"));
  CHECK_ERROR(CuTokenReader_ExpectToken(in, "<WEIGHTS>"), kCuErrorFormat, wanted);
  CHECK_ERROR(CuTokenReader_ReadInt32(in, &x), kCuErrorFormat, wanted);
  CHECK(x == 7 && CuTokenReader_Peek(in) == EOF);
  CHECK_ERROR(CuTokenReader_Close(in), kCuErrorFormat, wanted);
}

#define CHECK_REFUSED(literal, call, phrase) \
  in = opened(MEMORY(literal)), call;        \
  CHECK_ERROR(CuTokenReader_Close(in), kCuErrorFormat, phrase)

TEST(damaged_members_are_refused_with_their_cause, kOnHost) {
  CuTokenReader *in = NULL;
  CuMatrix m = {0}, pairs = {.dtype = kCuInt32};
  CuVector list = {.dtype = kCuInt32};
  int32_t x = 0;
  CHECK_REFUSED("\0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f", CuTokenReader_ReadMatrix(in, &m),
                "asks for more");
  CHECK_REFUSED("\0B\4\xff\xff\xff\x7f", CuTokenReader_ReadVector(in, &list), "asks for more");
  CHECK_REFUSED("[ 1,2 3 ]", CuTokenReader_ReadIntegerPairs(in, &pairs), "must have a comma");
  CHECK_REFUSED("2147483648", CuTokenReader_ReadInt32(in, &x), "does not fit");
  CHECK_REFUSED("\0B<A> ", CuTokenReader_ReadInt32(in, &x),
                "found '<' where an integer was wanted");
  CHECK_REFUSED("<A> 1", (CuTokenReader_AcceptToken(in, "<B>"), CuTokenReader_ReadInt32(in, &x)),
                "found '<A>' where an integer");
  CHECK_REFUSED("\n", CuTokenReader_ExpectToken(in, "<A>"),
                "line 2: looking for '<A>', the input ends");
  CHECK_REFUSED("\x1f\x8b\x08", CuTokenReader_ExpectToken(in, "<A>"), "gunzip");
  CHECK_ERROR(CuMatrix_Read(&m, MEMORY("<Plda> [ 1 ]\n [ 2 ]\n</Plda> "), 0), kCuErrorFormat,
              "as a model does");
}

TEST(a_model_as_an_editor_saves_it_reads_the_same, kOnHost) {
  CuTokenReader *in = opened(MEMORY("\xEF\xBB\xBF<A>\t[ 1 2 ]  \r\n\r\n<B>\r3\r\n</A>"));
  CuVector v = new_vector(2, kCuFloat);
  int32_t x = 0;
  CuTokenReader_ExpectToken(in, "<A>"), CuTokenReader_ReadVector(in, &v);
  CuTokenReader_ExpectToken(in, "<B>"), CuTokenReader_ReadInt32(in, &x);
  CuTokenReader_ExpectToken(in, "</A>");
  CHECK_OK(CuTokenReader_Close(in));
  CHECK(x == 3 && vector_sum(v) == 3);
}

TEST(a_stream_that_fails_or_is_abandoned_leaves_the_old_file, kOnHost) {
  enter_scratch();
  SAVE("old", "precious");
  CuTokenWriter *out = NULL;
  CHECK_OK(CuTokenWriter_Open(&out, CuFile_Path("old"), 0) || CuTokenWriter_WriteToken(out, "<A>"));
  CuTokenWriter_Abandon(out);
  CHECK_OK(CuTokenWriter_Open(&out, CuFile_Path("old"), 0));
  CHECK_ERROR(CuTokenWriter_WriteToken(out, "two words"), kCuErrorArgument, "after 'two'");
  CHECK_ERROR(CuTokenWriter_Close(out), kCuErrorArgument, "after 'two'");
  CHECK(strcmp(load("old").data, "precious") == 0 && count_files("old*") == 1);
}

TEST(htk_files_are_kaldis_and_may_be_compressed, kOnEachDevice) {
  enter_scratch();
  CuMatrix m = new_matrix(2, 3, kCuFloat), one = new_matrix(2, 1, kCuFloat);
  CHECK_OK(CuMatrix_Read(&m, CuFile_Path("Kaldi/a.htk"), kCuFileHtk));
  CHECK_MATRIX(m, 0, 1.5, -2, 3, 4, 5, 6e-3F);
  CHECK_OK(CuMatrix_WriteHtk(m, CuFile_Path("copy"), 100000, 9, 0));
  check_same_bytes("copy", "Kaldi/a.htk");
  // MFCC_C_K, with a scale of 2 and an offset of 1.
  CHECK_OK(CuMatrix_Read(
      &one, MEMORY("\0\0\0\6\0\1\x86\xa0\0\2\x14\6\x40\0\0\0\x3f\x80\0\0\0\5\xff\xfe??"),
      kCuFileHtk));
  CHECK_MATRIX(one, 0, 3, -0.5);
  CHECK_ERROR(CuMatrix_Read(&m, MEMORY("\0\0\0\1\0\0\2\x71\0\2\0\0ab"), kCuFileHtk), kCuErrorFormat,
              "does not hold real-valued features");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("copy"), kCuFileHtk), kCuErrorArgument,
              "CuMatrix_WriteHtk");
}
