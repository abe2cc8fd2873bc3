// Tables of numbers, tokens, posteriors and the user's own objects.
#include "tests/files/support.h"

static CuTableReader *reader_of(const char *specifier) {
  CuTableReader *reader = NULL;
  CHECK_OK(CuTableReader_Open(&reader, specifier, kCuFileAllowCommands));
  return reader;
}

static CuTableLookup *lookup_of(const char *specifier) {
  CuTableLookup *lookup = NULL;
  CHECK_OK(CuTableLookup_Open(&lookup, specifier, kCuFileAllowCommands));
  return lookup;
}

static CuTableWriter *writer_of(const char *specifier) {
  CuTableWriter *writer = NULL;
  CHECK_OK(CuTableWriter_Open(&writer, specifier, 0));
  return writer;
}

static const char *const kSpecifiers[] = {"ark:table", "scp:list", "ark:cat table |"};

TEST(tables_of_floats_are_read_in_order_and_by_key, kOnHost) {
  enter_scratch();
  for (int i = 0; i < 2 * COUNT(kSpecifiers); i++) {
    CuTableWriter *writer = writer_of(i % 2 ? "ark,scp,t:table,list" : "ark,scp:table,list");
    CHECK_OK(CuTableWriter_WriteFloat(writer, "a", 1.5F) ||
             CuTableWriter_WriteFloat(writer, "b", -2) || CuTableWriter_Close(writer));
    CuTableReader *reader = reader_of(kSpecifiers[i / 2]);
    CuTableLookup *lookup = lookup_of(kSpecifiers[i / 2]);
    const char *key = NULL;
    float x = 0, sum = 0;
    bool found = true;
    while (CuTableReader_NextFloat(reader, &key, &x) == kCuOk && key != NULL) sum += x;
    CHECK(CuTableLookup_FindFloat(lookup, "c", &sum, &found) == kCuOk && !found && sum == -0.5);
    CHECK(CuTableLookup_FindFloat(lookup, "a", &x, NULL) == kCuOk && x == 1.5);
    CHECK_OK(CuTableReader_Close(reader) | CuTableLookup_Close(lookup));
  }
  CHECK_TEXT(load("table").data, "a 1.5 \nb -2 \n");
}

TEST(tables_of_tokens_are_lines_as_people_save_them, kOnHost) {
  enter_scratch();
  CuTableWriter *writer = writer_of("ark:table");
  CHECK_OK(CuTableWriter_WriteToken(writer, "a", "x") ||
           CuTableWriter_WriteTokens(writer, "b", NULL, 0));
  CHECK_ERROR(CuTableWriter_WriteTokens(writer, "d", (const char *[]){"y", ""}, 2),
              kCuErrorArgument, "empty");
  CHECK_OK(CuTableWriter_WriteTokens(writer, "c", (const char *[]){"y", "z"}, 2) ||
           CuTableWriter_Close(writer));
  CHECK_TEXT(load("table").data, "a x\nb \nc y z \n");
  SAVE("saved",
       "\xEF\xBB\xBF"
       "a\tx \r\n\r\nb\r\nc  y\tz");
  for (int i = 0; i < 3; i++) {
    const char *const specifier = (const char *[]){"ark:table", "ark:saved", "ark:cat saved |"}[i];
    CuTableLookup *lookup = lookup_of(specifier);
    CuTableReader *reader = reader_of(specifier);
    const char *const *tokens = NULL, *key = NULL, *token = NULL;
    int64_t count = -1;
    CHECK(CuTableLookup_FindTokens(lookup, "c", &tokens, &count, NULL) == kCuOk && count == 2 &&
          strcmp(tokens[1], "z") == 0);
    CHECK(CuTableLookup_FindTokens(lookup, "b", &tokens, &count, NULL) == kCuOk && count == 0);
    CHECK_OK(CuTableLookup_Close(lookup));
    lookup = lookup_of(specifier);
    CHECK(CuTableLookup_FindToken(lookup, "a", &token, NULL) == kCuOk && strcmp(token, "x") == 0);
    CHECK(CuTableReader_NextToken(reader, &key, &token) == kCuOk && strcmp(token, "x") == 0);
    CHECK(CuTableReader_NextTokens(reader, &key, &tokens, &count) == kCuOk && count == 0);
    CHECK_ERROR(CuTableReader_NextToken(reader, &key, &token), kCuErrorFormat, "key 'c', line");
    CHECK(CuTableReader_Close(reader) == kCuErrorFormat && CuTableLookup_Close(lookup) == kCuOk);
  }
}

TEST(posteriors_become_sparse_matrices_and_go_back, kOnEachDevice) {
  enter_scratch();
  const CuMatrix dense = new_matrix(2, 4, kCuFloat);
  CuSparseMatrix z = {0};
  const char *key = NULL;
  for (int i = 0; i < 2; i++) {
    CuTableLookup *lookup = lookup_of(i ? "ark:Kaldi/post.ark.txt" : "ark:Kaldi/post.ark");
    CHECK_OK(CuTableLookup_FindPosterior(lookup, "silent", &z, 4, NULL) ||
             CuSparseMatrix_CopyToMat(dense, z, kCuNoTrans));
    CHECK_MATRIX(dense, 0, 0, 0, 0, 0, 0.25, 0, 0.75, 0);
    CuTableWriter *writer = writer_of(i ? "ark,t:table" : "ark:table");
    CHECK_OK(CuTableWriter_WritePosterior(writer, "k", z) || CuTableWriter_Close(writer));
    CHECK_OK(CuTableLookup_FindPosterior(lookup, "utt1", &z, 0, NULL) ||
             CuTableLookup_Close(lookup));
    CHECK(z.rows == 5 && z.cols == 3 && fabs(vector_sum(z.values) - 5) < 1e-5);
    CuTableReader *reader = reader_of("ark:table");
    CHECK_OK(CuTableReader_NextPosterior(reader, &key, &z, 0) || CuTableReader_Close(reader));
    CHECK_VECTOR(z.values, 0, 0.25, 0.75);
  }
  CHECK_TEXT(load("table").data, "k [ ] [ 0 0.25 2 0.75 ] \n");
  CuTableReader *reader = reader_of("ark:table");
  CHECK_ERROR(CuTableReader_NextPosterior(reader, &key, &z, 2), kCuErrorRange, "the id 2");
  CHECK(CuTableReader_Close(reader) == kCuErrorRange && z.cols == 3 &&
        CuSparseMatrix_Free(&z) == kCuOk);
}

static CuStatus read_count(CuTokenReader *in, void *count) {
  CuTokenReader_ExpectToken(in, "<Count>");
  CuTokenReader_ReadInt32(in, count);
  return *(int32_t *)count == 13 ? kCuErrorRange : kCuOk;
}

static CuStatus write_count(CuTokenWriter *out, const void *count) {
  CuTokenWriter_WriteToken(out, "<Count>");
  CuTokenWriter_WriteInt32(out, *(const int32_t *)count);
  return *(const int32_t *)count < 0 ? CuTokenWriter_Close(out) : CuTokenWriter_EndLine(out);
}

TEST(tables_of_the_users_objects_take_shards_and_lookups, kOnHost) {
  enter_scratch();
  for (int i = 0; i < 2 * COUNT(kSpecifiers); i++) {
    CuTableWriter *writer = writer_of(i % 2 ? "ark,scp,t:table,list" : "ark,scp:table,list");
    CHECK_ERROR(CuTableWriter_WriteObject(writer, "bad", write_count, &(int32_t){-1}),
                kCuErrorArgument, "key 'bad'");
    for (int32_t n = 0; n < 6; n++)
      CHECK_OK((n % 3 ? CuTableWriter_WriteObject : CuTableWriter_WriteLargeObject)(
          writer, format("k%d", n), write_count, &n));
    CHECK_OK(CuTableWriter_Close(writer));
    CuTableReader *reader = reader_of(kSpecifiers[i / 2]);
    CuTableLookup *lookup = lookup_of(kSpecifiers[i / 2]);
    const char *key = NULL;
    int32_t count = 0, sum = 0;
    CHECK_OK(CuTableReader_SetShard(reader, 1, 2));
    while (CuTableReader_NextObject(reader, &key, read_count, &count) == kCuOk && key != NULL)
      sum += count;
    for (int n = 3; n != 4; n = (n + 5) % 6)
      CHECK(CuTableLookup_FindObject(lookup, format("k%d", n), read_count, &count, NULL) == kCuOk &&
            count == n);
    CHECK(sum == 1 + 3 + 5 && (CuTableReader_Close(reader) | CuTableLookup_Close(lookup)) == kCuOk);
  }
}

TEST(a_large_object_that_fails_leaves_the_old_table, kOnHost) {
  enter_scratch();
  save("table", "old", 3);
  CuTableWriter *writer = writer_of("ark:table");
  CHECK_ERROR(CuTableWriter_WriteLargeObject(writer, "bad", write_count, &(int32_t){-1}),
              kCuErrorArgument, "key 'bad'");
  CHECK_ERROR(CuTableWriter_WriteInt32(writer, "next", 1), kCuErrorArgument, "refused");
  CHECK_ERROR(CuTableWriter_Close(writer), kCuErrorArgument, "refused");
  CHECK_EQUAL(load("table").size, 3);
  CHECK_EQUAL(count_files("*.part"), 0);
}

TEST(a_bad_object_is_reported_with_its_key_or_skipped, kOnHost) {
  enter_scratch();
  const char *key = NULL;
  int32_t count = 0;
  SAVE("table", "a <Other> 1\n");
  CuTableReader *reader = reader_of("ark,p:table");
  CHECK(CuTableReader_NextObject(reader, &key, read_count, &count) == kCuOk && key == NULL);
  CHECK_OK(CuTableReader_Close(reader) | CuError_TakeFirst(NULL));
  reader = reader_of("ark:table");
  CHECK_ERROR(CuTableReader_NextObject(reader, &key, read_count, &count), kCuErrorFormat,
              "key 'a', line 1: found '<Other>'");
  CuTableReader_Close(reader);
  reader = reader_of("ark:echo 'b <Count> 13' |");
  CHECK_ERROR(CuTableReader_NextObject(reader, &key, read_count, &count), kCuErrorRange,
              "refused it");
  CuTableReader_Close(reader);
}

typedef struct {
  CuMatrix features;
  CuSparseMatrix labels;
} example;

// Reads an nnet3 training example whose indexes are in Kaldi's compact form, one byte each.
static CuStatus read_example(CuTokenReader *in, void *object) {
  example *e = object;
  int32_t parts = 0, rows = 0;
  CuTokenReader_ExpectToken(in, "<Nnet3Eg>"), CuTokenReader_ExpectToken(in, "<NumIo>"),
      CuTokenReader_ReadInt32(in, &parts);
  while (parts-- > 0) {
    CuTokenReader_ExpectToken(in, "<NnetIo>"), CuTokenReader_ReadToken(in, &(const char *){NULL});
    CuTokenReader_ExpectToken(in, "<I1V>"), CuTokenReader_ReadInt32(in, &rows);
    while (rows-- > 0) CuTokenReader_ReadBytes(in, &(char){0}, 1);
    CuTokenReader_ReadGeneralMatrix(in, &e->features, &e->labels, &(bool){false});
    CuTokenReader_ExpectToken(in, "</NnetIo>");
  }
  return CuTokenReader_ExpectToken(in, "</Nnet3Eg>");
}

TEST(kaldis_training_examples_are_read, kOnEachDevice) {
  enter_scratch();
  example e = {.features = new_matrix(2, 2, kCuFloat)};
  CuTableLookup *lookup = lookup_of("ark:Kaldi/egs.ark");
  CHECK_OK(CuTableLookup_FindObject(lookup, "a-0", read_example, &e, NULL) ||
           CuTableLookup_Close(lookup));
  CHECK_MATRIX(e.features, 1e-4, 1, 2, 3, 4);
  CHECK_VECTOR(e.labels.columns, 0, 2, 0);
  CHECK_OK(CuSparseMatrix_Free(&e.labels));
}
