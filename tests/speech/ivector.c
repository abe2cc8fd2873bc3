// Tests online i-vectors against those of Kaldi's ivector-extract-online2 in tests/data/ivector.
#include "cumatrix/ivector.h"

#include <pthread.h>

#include "tests/files/support.h"

enum { kMaxIvectors = 320, kRepeats = 5, kIvectorDim = 4 };

// The first frame and the length of each of the speaker's utterances.
static const int64_t kUtterances[][2] = {{0, 14}, {0, 130}, {20, 1}, {0, 650}, {0, 130}};

static CuMatrix read_features(void) {
  const CuMatrix once = read_matrix(CuFile_Path("ivector/feats.mat"), kCuFloat),
                 all = new_matrix(kRepeats * once.rows, once.cols, kCuFloat);
  for (int64_t row = 0; row < all.rows; row += once.rows)
    CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_RowRange(all, row, once.rows), once, kCuNoTrans));
  return all;
}

typedef struct {
  const CuIvectorExtractor *extractor;
  CuMatrix features, ivectors;  // `ivectors` is cut down to the rows that were written
  int64_t piece;
  CuStatus status;
} speaker;

static speaker new_speaker(const CuIvectorExtractor *extractor, int64_t piece) {
  return (speaker){extractor, read_features(), new_matrix(kMaxIvectors, kIvectorDim, kCuFloat),
                   piece, kCuOk};
}

// Ends each utterance with a short piece, which may be empty. Any thread may call this.
static void *speak(void *context) {
  speaker *s = context;
  CuIvectorStream *stream;
  CuMatrix some = {0};
  int64_t rows = 0;
  CuError_TakeFirst(NULL);
  CuIvectorStream_Create(&stream, s->extractor);
  for (int i = 0; i < COUNT(kUtterances); i++) {
    for (int64_t left = kUtterances[i][1]; left >= 0; left -= s->piece) {
      const bool is_last = left < s->piece;
      const int64_t first = kUtterances[i][0] + kUtterances[i][1] - left;
      CuIvectorStream_Accept(
          stream, &some, CuMatrix_RowRange(s->features, first, is_last ? left : s->piece), is_last);
      CuMatrix_CopyFromMat(CuMatrix_RowRange(s->ivectors, rows, some.rows), some, kCuNoTrans);
      rows += some.rows;
    }
  }
  s->ivectors = CuMatrix_RowRange(s->ivectors, 0, rows);
  CuMatrix_Free(&some);
  CuIvectorStream_Free(stream);
  CuDevice_Synchronize();
  s->status = CuError_TakeFirst(NULL);
  return NULL;
}

static CuMatrix extract(const CuIvectorExtractor *extractor, int64_t piece) {
  speaker s = new_speaker(extractor, piece);
  speak(&s);
  CHECK_OK(s.status);
  return s.ivectors;
}

static double distance(CuMatrix got, CuMatrix wanted) {
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(got, wanted, &difference));
  return difference.frobenius;
}

static void check_as_kaldi(CuMatrix ivectors, const char *name) {
  CuTableReader *table;
  CuMatrix wanted = {0};
  const char *key;
  int64_t rows = 0;
  CHECK_OK(CuTableReader_Open(&table, format("ark:ivector/%s.ark", name), 0));
  for (int i = 0; i < COUNT(kUtterances); i++, rows += wanted.rows) {
    CHECK_OK(CuTableReader_NextMatrix(table, &key, &wanted));
    CHECK_NEAR(distance(CuMatrix_RowRange(ivectors, rows, wanted.rows), wanted), 0, 1e-4);
  }
  CHECK_EQUAL(ivectors.rows, rows);
  CHECK_OK(CuMatrix_Free(&wanted) || CuTableReader_Close(table));
}

TEST(ivectors_are_kaldis_however_the_input_is_cut, kOnEachDevice) {
  static const char *const kConfigs[] = {"usual", "other"};
  static const int64_t kPieces[] = {1, 2, 7, 13, 65};
  enter_scratch();
  for (int i = 0; i < COUNT(kConfigs); i++) {
    CuIvectorExtractor *e;
    CHECK_OK(CuIvectorExtractor_Open(&e, format("ivector/%s.conf", kConfigs[i])));
    const CuMatrix whole = extract(e, 1000);
    check_as_kaldi(whole, kConfigs[i]);
    for (int k = 0; k < COUNT(kPieces); k++)
      CHECK_EQUAL(distance(extract(e, kPieces[k]), whole), 0);
    CHECK_OK(CuIvectorExtractor_Close(e));
  }
}

TEST(ivectors_are_the_same_when_deferred_or_on_many_threads, kOnEachDevice) {
  enter_scratch();
  CuIvectorExtractor *e = NULL;
  CHECK_OK(CuDefer_Begin() || CuIvectorExtractor_Open(&e, "ivector/usual.conf"));
  const CuMatrix deferred = extract(e, 9);
  CHECK_OK(CuDefer_End());
  check_as_kaldi(deferred, "usual");
  speaker speakers[3];
  pthread_t threads[COUNT(speakers)];
  for (int i = 0; i < COUNT(speakers); i++) speakers[i] = new_speaker(e, 1 + i);
  CHECK_OK(CuDevice_Synchronize());
  for (int i = 0; i < COUNT(speakers); i++)
    CHECK(pthread_create(&threads[i], NULL, speak, &speakers[i]) == 0);
  for (int i = 0; i < COUNT(speakers); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  for (int i = 0; i < COUNT(speakers); i++) {
    CHECK_OK(speakers[i].status);
    check_as_kaldi(speakers[i].ivectors, "usual");
  }
  CHECK_OK(CuIvectorExtractor_Close(e));
}

TEST(an_ivector_stream_refuses_bad_input_and_goes_on, kOnEachDevice) {
  enter_scratch();
  CuIvectorExtractor *e;
  CuIvectorStream *s;
  CHECK_ERROR(CuIvectorExtractor_Open(&e, NULL), kCuErrorArgument, "NULL");
  CHECK_ERROR(CuIvectorStream_Create(&s, e), kCuErrorArgument, "NULL");
  CHECK_OK(CuIvectorExtractor_Open(&e, "ivector/usual.conf") || CuIvectorStream_Create(&s, e));
  CuIvectorExtractorInfo info;
  CHECK_ERROR(CuIvectorExtractor_GetInfo(NULL, &info), kCuErrorArgument, "null");
  CHECK_OK(CuIvectorExtractor_GetInfo(e, &info));
  CHECK(info.feature_dim == 8 && info.ivector_dim == 4 && info.period == 10);
  const CuMatrix x = read_features(), bad = new_matrix(2, 8, kCuFloat);
  CuMatrix out = {0}, view = CuMatrix_RowRange(bad, 0, 1);
  CHECK_OK(CuMatrix_SetElement(bad, 1, 7, NAN));
  CHECK_OK(CuIvectorStream_Accept(s, &out, (CuMatrix){0}, true));
  CHECK_OK(CuIvectorStream_Accept(s, &out, CuMatrix_RowRange(x, 0, info.right_context), false));
  CHECK_EQUAL(out.rows, 0);
  CHECK_ERROR(CuIvectorStream_Accept(s, &out, bad, true), kCuErrorNotFinite, "a feature");
  CHECK_ERROR(CuIvectorStream_Accept(s, &out, CuMatrix_ColRange(x, 0, 7), true), kCuErrorShape,
              "takes 8");
  CHECK_ERROR(CuIvectorStream_Accept(s, &view, x, true), kCuErrorLifetime, "view");
  CHECK_ERROR(CuIvectorStream_Accept(s, NULL, x, true), kCuErrorArgument, "NULL");
  CuMatrix freed;
  CHECK_OK(CuMatrix_Init(&freed, 1, 8, kCuFloat));
  const CuMatrix stale = freed;
  CHECK_OK(CuMatrix_Free(&freed));
  CHECK_ERROR(CuIvectorStream_Accept(s, &out, stale, true), kCuErrorLifetime, "freed");
  CHECK_OK(CuIvectorStream_Accept(s, &out, CuMatrix_RowRange(x, 1, 1), false));
  CHECK_EQUAL(distance(out, CuMatrix_RowRange(extract(e, 1000), 0, 1)), 0);

  CHECK_OK(CuMatrix_Set(bad, 1e30));
  CHECK_OK(CuIvectorStream_Accept(s, &out, (CuMatrix){0}, true));
  CHECK_ERROR(CuIvectorStream_Accept(s, &out, bad, true), kCuErrorNotFinite, "log-likelihood");
  CHECK_ERROR(CuIvectorStream_Accept(s, &out, x, true), kCuErrorNotFinite, "only be freed");
  CHECK_OK(CuMatrix_Free(&out) || CuIvectorStream_Free(s) || CuIvectorExtractor_Close(e));
}

// Saves the usual config with one more line, and with the paths of another machine.
static void save_config(const char *line) {
  const char *text = format(
      "--splice-config=/gone/ivector/splice.conf\n--cmvn-config=/gone/ivector/online_cmvn.conf\n"
      "--lda-matrix=exp/ivector/final.mat\n--global-cmvn-stats=ivector/global_cmvn.stats\n"
      "--diag-ubm=ivector/final.dubm\n--ivector-extractor=ivector/final.ie\n--max-count=5\n%s\n",
      line);
  save("edited.conf", text, strlen(text));
}

TEST(an_ivector_setting_is_obeyed_or_refused_by_name, kOnHost) {
  static const struct {
    const char *line, *other_file, *phrase;
    CuStatus status;
  } kCases[] = {
      {"--greedy-ivector-extractor", "", "--greedy-ivector-extractor", kCuErrorUnsupported},
      {"--use-most-recent-ivector=true", "", "--use-most-recent-ivector", kCuErrorUnsupported},
      {"--repeat=true", "", "--repeat", kCuErrorArgument},
      {"--ivector-period=0", "", "--ivector-period", kCuErrorFormat},
      {"--min-post=0.5", "", "--min-post", kCuErrorFormat},
      {"--diag-ubm=", "", "--diag-ubm is missing", kCuErrorFormat},
      {"--diag-ubm=cat ivector/final.dubm |", "", "no such file", kCuErrorIo},
      {"--diag-ubm=Kaldi/final.dubm.txt", "", "<MEANS_INVVARS> is", kCuErrorFormat},
      {"--ivector-extractor=ivector/final.dubm", "", "<IvectorExtractor>", kCuErrorFormat},
      {"--ivector-extractor=other", "<IvectorExtractor> <w> [ 1 ]", "--use-weights",
       kCuErrorUnsupported},
      {"--cmvn-config=other", "--skip-dims=0:1", "--skip-dims", kCuErrorUnsupported},
      {"--splice-config=other", "--left-context=-1", "--left-context", kCuErrorFormat},
      {"--splice-config=other", "", "the LDA matrix is", kCuErrorFormat},
      {"--global-cmvn-stats=other", "[ 1 0\n 1 0 ]", "count of frames", kCuErrorFormat},
  };
  enter_scratch();
  CuIvectorExtractor *e;
  for (int i = 0; i < COUNT(kCases); i++) {
    save_config(kCases[i].line);
    save("other", kCases[i].other_file, strlen(kCases[i].other_file));
    CHECK_ERROR(CuIvectorExtractor_Open(&e, "edited.conf"), kCases[i].status, kCases[i].phrase);
    CHECK(e == NULL);
  }
  save_config("--use-most-recent-ivector=false");
  CHECK_OK(CuIvectorExtractor_Open(&e, "edited.conf"));
  check_as_kaldi(extract(e, 1000), "usual");
  CHECK_OK(CuIvectorExtractor_Close(e));
}

TEST(a_damaged_ivector_extractor_is_refused_or_gives_finite_ivectors, kOnHost) {
  static const char *const kFiles[][2] = {{"global-cmvn-stats", "global_cmvn.stats"},
                                          {"lda-matrix", "final.mat"},
                                          {"diag-ubm", "final.dubm"},
                                          {"ivector-extractor", "final.ie"}};
  enter_scratch();
  int refused = 0;
  for (int i = 0; i < 200; i++) {
    const blob b = load(format("ivector/%s", kFiles[i % 4][1]));
    const bool is_cut = i % 5 == 0;
    for (int k = 0; k < 3; k++) b.data[random_below((int64_t)b.size)] = (char)random_below(256);
    save("damaged-file", b.data, is_cut ? (size_t)random_below((int64_t)b.size - 4) : b.size);
    save_config(format("--%s=damaged-file", kFiles[i % 4][0]));
    CuIvectorExtractor *e;
    const CuStatus status = CuIvectorExtractor_Open(&e, "edited.conf");
    refused += status != kCuOk;
    CHECK(status == kCuErrorFormat || (status == kCuOk && !is_cut));
    if (status != kCuOk) continue;
    speaker s = new_speaker(e, 1000);
    speak(&s);
    CHECK(s.status == kCuOk ? isfinite(matrix_sum(s.ivectors))
                            : s.status == kCuErrorNotFinite || s.status == kCuErrorNotPosDef);
    CHECK_OK(CuIvectorExtractor_Close(e));
  }
  CHECK(refused > 40 && refused < 180);
}
