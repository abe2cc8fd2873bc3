// Tests online CMVN, sliding-window CMVN and energy VAD against their definitions in long double,
// and against the outputs of Kaldi's programs in tests/data/ivector.
#include "tests/files/support.h"

enum { kDim = 3 };

// Frames of wide range about a large mean, with padding between the rows.
static CuMatrix wide_frames(int64_t frames, CuDtype t) {
  double *values = new_memory((size_t)frames * (kDim + 2) * sizeof *values);
  for (int64_t i = 0; i < frames * (kDim + 2); i++)
    values[i] = random_between(9, 11) * pow(100, (double)(i % (kDim + 2) - 2));
  return CuMatrix_ColRange(matrix_from(frames, kDim + 2, t, values), 1, kDim);
}

static CuMatrix poisoned(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix(rows, cols, t);
  CHECK_OK(CuMatrix_Set(m, NAN));
  return m;
}

static CuMatrix stats_of(CuMatrix frames) {
  const CuMatrix stats = new_matrix(2, frames.cols + 1, kCuDouble);
  CHECK_OK(CuMatrix_AccCmvnStats(stats, frames));
  return stats;
}

typedef struct {
  long double count, sum, squares;
} moments;

static moments moments_of(const double *x, int64_t col, int64_t first, int64_t end) {
  moments m = {0};
  for (int64_t t = first; t < end; t++) {
    const long double value = x[t * kDim + col];
    m.count++, m.sum += value, m.squares += value * value;
  }
  return m;
}

static void borrow(moments *m, moments from, long double frames) {
  m->count += frames, m->sum += from.sum * frames / from.count;
  m->squares += from.squares * frames / from.count;
}

static void check_normalised(double got, double x, moments m, bool norm_vars) {
  const long double mean = m.sum / m.count,
                    deviation = norm_vars ? sqrtl(m.squares / m.count - mean * mean) : 1;
  const double wanted = m.count == 1 ? 0 : (double)((x - mean) / deviation);
  CHECK_NEAR(got, wanted, 2e-7 * fabs(wanted) + 1e-9);
}

TEST(online_cmvn_borrows_from_the_speaker_and_then_from_the_global_stats, kOnEachDevice) {
  for (int i = 0; i < 8; i++) {
    const int64_t frames = 130, history = i % 3 * 21, earlier = i % 2 ? 7 : 40;
    const CuDtype type = i < 4 ? kCuFloat : kCuDouble;
    const CuMatrix x = wide_frames(frames, type), y = poisoned(frames - history, kDim, type),
                   all = wide_frames(9, type), speaker = wide_frames(earlier, type);
    const CuOnlineCmvnOptions o = {50, 20, 12, .norm_means = true, .norm_vars = i & 2};
    CHECK_OK(
        CuMatrix_OnlineCmvn(y, x, stats_of(all), i > 0 ? stats_of(speaker) : (CuMatrix){0}, &o));
    const double *in = matrix_values(x), *out = matrix_values(y), *global = matrix_values(all),
                 *own = matrix_values(speaker);
    for (int64_t k = history * kDim; k < frames * kDim; k++) {
      const int64_t t = k / kDim, c = k % kDim;
      moments m = moments_of(in, c, t < 50 ? 0 : t - 49, t + 1);
      if (i > 0)
        borrow(&m, moments_of(own, c, 0, earlier), fminl(50 - m.count, fminl(20, earlier)));
      borrow(&m, moments_of(global, c, 0, 9), fminl(50 - m.count, 12));
      check_normalised(out[k - history * kDim], in[k], m, o.norm_vars);
    }
  }
}

TEST(sliding_cmvn_keeps_its_window_within_the_utterance, kOnEachDevice) {
  static const int64_t kFrames[] = {0, 1, 8, 39, 131};
  for (int i = 0; i < 4 * COUNT(kFrames); i++) {
    const int64_t frames = kFrames[i / 4];
    const CuSlidingCmvnOptions o = {41, 10, .center = i & 1, .norm_vars = i & 2};
    const CuMatrix x = wide_frames(frames, i % 3 ? kCuFloat : kCuDouble);
    const double *in = matrix_values(x);
    CHECK_OK(CuMatrix_SlidingWindowCmvn(x, x, &o));
    const double *out = matrix_values(x);
    for (int64_t k = 0; k < frames * kDim; k++) {
      const int64_t t = k / kDim;
      int64_t first = o.center ? t - 20 : t - 41, end = o.center ? t + 21 : t < 10 ? 10 : t + 1;
      while (o.center && first < 0) first++, end++;
      while (end > frames) first--, end--;
      check_normalised(out[k], in[k], moments_of(in, k % kDim, first < 0 ? 0 : first, end),
                       o.norm_vars);
    }
  }
}

TEST(vad_counts_the_loud_frames_in_a_window, kOnEachDevice) {
  const CuMatrix x = MATRIX(9, 1, kCuFloat, 9, 0, 9, 9, 0, 5, 0, 9, 4);  // the mean is 5
  const CuVector voiced = CuMatrix_Col(poisoned(9, 3, kCuFloat), 1);
  CuVadOptions o = CuVadOptions_Default();
  o.energy_threshold = 2.5;
  CHECK_OK(CuVector_ComputeVadEnergy(voiced, x, &o));
  CHECK_VECTOR(voiced, 0, 1, 0, 1, 1, 0, 0, 0, 1, 0);
  o.frames_context = 2;
  CHECK_OK(CuVector_ComputeVadEnergy(voiced, x, &o));
  CHECK_VECTOR(voiced, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0);
  o.frames_context = INT64_MAX, o.proportion_threshold = 0.4;
  CHECK_OK(CuVector_ComputeVadEnergy(voiced, x, &o));
  CHECK_EQUAL(vector_sum(voiced), 9);
}

TEST(windowed_cmvn_and_vad_name_what_they_refuse, kOnEachDevice) {
  const CuMatrix x = wide_frames(4, kCuFloat), stats = stats_of(x), none = {0};
  const CuVector voiced = new_vector(4, kCuFloat);
  CHECK_ERROR(CuMatrix_OnlineCmvn(x, x, new_matrix(2, kDim + 1, kCuDouble), none, NULL),
              kCuErrorArgument, "count in global_stats");
  CHECK_ERROR(CuMatrix_OnlineCmvn(x, x, stats, new_matrix(2, kDim, kCuDouble), NULL), kCuErrorShape,
              "speaker_stats");
  CHECK_ERROR(CuMatrix_OnlineCmvn(new_matrix(5, kDim, kCuFloat), x, stats, none, NULL),
              kCuErrorShape, "more rows");
  CHECK_ERROR(CuMatrix_SlidingWindowCmvn(x, x, &(CuSlidingCmvnOptions){0}), kCuErrorArgument,
              "cmn_window");
  CHECK_ERROR(CuVector_ComputeVadEnergy(voiced, x, &(CuVadOptions){0}), kCuErrorArgument,
              "proportion_threshold");
  CHECK_ERROR(CuVector_ComputeVadEnergy(voiced, poisoned(4, 1, kCuFloat), NULL), kCuErrorNotFinite,
              "log energy");
}

static CuMatrix fixture(const char *name) {
  return read_matrix(CuFile_Path(format("ivector/%s.mat", name)), kCuFloat);
}

static void check_as_kaldi(CuMatrix got, const char *name) {
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(got, fixture(name), &difference));
  CHECK_NEAR(difference.frobenius, 0, 1e-5);
}

TEST(windowed_cmvn_and_vad_give_kaldis_results, kOnEachDevice) {
  enter_scratch();
  const CuMatrix x = fixture("feats"), y = poisoned(x.rows, x.cols, kCuFloat),
                 global = read_matrix(CuFile_Path("ivector/global_cmvn.stats"), kCuDouble);
  CHECK_OK(CuMatrix_OnlineCmvn(y, x, global, stats_of(CuMatrix_RowRange(x, 0, 14)),
                               &(CuOnlineCmvnOptions){40, 20, 10, true, true, {0}}));
  check_as_kaldi(y, "cmvn-online");
  CHECK_OK(CuMatrix_SlidingWindowCmvn(y, x, &(CuSlidingCmvnOptions){40, 10, false, true, {0}}));
  check_as_kaldi(y, "cmvn-sliding");
  CHECK_OK(CuMatrix_SlidingWindowCmvn(y, x, &(CuSlidingCmvnOptions){40, 10, true, false, {0}}));
  check_as_kaldi(y, "cmvn-centred");
  const CuMatrix voiced = poisoned(1, x.rows, kCuFloat);
  CHECK_OK(
      CuVector_ComputeVadEnergy(CuMatrix_Row(voiced, 0), x, &(CuVadOptions){0, 1, 2, 0.6, {0}}));
  check_as_kaldi(voiced, "vad");
}
