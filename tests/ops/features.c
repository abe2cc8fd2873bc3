// Tests features against their definition in long double. tests/scripts/speech.sh compares them
// with Kaldi's.
#include <float.h>

#include "tests/files/support.h"

static const long double kPi = 3.141592653589793238462643383279502884L;

// ---- The reference ----

static long double mel_of(long double hertz) { return 1127 * logl(1 + hertz / 700); }

static void reference_frame(long double *x, const double *samples, int64_t count, int64_t first,
                            int64_t n) {
  long double mean = 0;
  for (int64_t i = 0; i < n; i++) {
    const int64_t at = ((first + i) % (2 * count) + 2 * count) % (2 * count);
    mean += (x[i] = samples[at < count ? at : 2 * count - 1 - at]) / n;
  }
  for (int64_t i = 0; i < n; i++) x[i] -= mean;
}

// The log energy, and then the log mel energies, with a Hamming window.
static void reference_row(long double *row, long double *x, int64_t n, const CuFeatureOptions *o) {
  int64_t padded = o->round_to_power_of_two ? 1 : n;
  while (padded < n) padded *= 2;
  memset(row, 0, (size_t)(1 + o->num_mel_bins) * sizeof *row);
  for (int64_t i = n - 1; i >= 0; i--) {
    row[0] += x[i] * x[i];
    x[i] = (x[i] - 0.97L * x[i > 0 ? i - 1 : 0]) * (0.54L - 0.46L * cosl(2 * kPi * i / (n - 1)));
  }
  const long double low = mel_of(20), width = (mel_of(8000) - low) / (o->num_mel_bins + 1);
  for (int64_t k = 0; k < padded / 2; k++) {
    const long double twiddle_re = cosl(2 * kPi * k / padded),
                      twiddle_im = sinl(2 * kPi * k / padded),
                      place = (mel_of(16000.0L * k / padded) - low) / width;
    long double re = 0, im = 0;
    for (int64_t i = 0; i < n; i++) {
      const long double next = re * twiddle_re - im * twiddle_im + x[i];
      im = re * twiddle_im + im * twiddle_re, re = next;
    }
    for (int64_t j = 1; j <= o->num_mel_bins; j++)
      row[j] += fmaxl(0, 1 - fabsl(place - j)) * (re * re + im * im);
  }
  for (int64_t j = 0; j <= o->num_mel_bins; j++) row[j] = logl(fmaxl(row[j], FLT_EPSILON));
}

static long double reference_cepstrum(const long double *mel, int64_t bins, int64_t i) {
  long double sum = 0;
  for (int64_t j = 0; j < bins; j++) sum += mel[j] * cosl(kPi * i * (j + 0.5L) / bins);
  return sum * sqrtl(2.0L / bins) * (1 + 11 * sinl(kPi * i / 22));
}

// ---- Trials ----

static CuFeatureOptions random_options(void) {
  CuFeatureOptions o = CuFeatureOptions_Default((CuFeatureKind)random_below(2));
  o.dither = 0, o.window_type = "hamming", o.use_energy = true;
  o.round_to_power_of_two = random_below(3) > 0, o.snip_edges = random_below(2);
  o.frame_length =
      (double)(o.round_to_power_of_two ? 160 + random_below(200) : 160 + 2 * random_below(99)) / 16;
  o.frame_shift = (double)(40 + random_below(400)) / 16;
  o.num_mel_bins = 3 + random_below(23), o.num_ceps = 1 + random_below(o.num_mel_bins);
  return o;
}

// Returns int16 or float samples, which are sometimes strided.
static CuVector random_samples(int64_t count) {
  double *values = new_memory((size_t)(2 * count + 1) * sizeof(double));
  for (int64_t i = 0; i < 2 * count; i++) values[i] = (double)(random_below(20001) - 9000);
  const int64_t cols = 1 + random_below(2);
  const CuMatrix m = matrix_from(1, count * cols, random_below(2) ? kCuInt16 : kCuFloat, values);
  return CuMatrix_Col(CuMatrix_Reshape(m, count, cols), 0);
}

static CuMatrix features_of(CuVector samples, const CuFeatureComputer *c) {
  const int64_t frames = CuFeatureComputer_NumFrames(c, samples.dim);
  const CuMatrix guarded = new_matrix(frames + 2, c->dim + 2, kCuFloat),
                 features = CuMatrix_Range(guarded, 1, frames, 1, c->dim),
                 copy = new_matrix(frames, c->dim, kCuFloat);
  CHECK_OK(CuMatrix_Set(features, NAN) || CuMatrix_ComputeFeatures(features, samples, c) ||
           CuMatrix_CopyFromMat(copy, features, kCuNoTrans) || CuMatrix_SetZero(features));
  CHECK_EQUAL(matrix_sum(guarded), 0);
  return copy;
}

static void check_rows(CuVector samples, const CuFeatureOptions *o, int64_t step) {
  CuFeatureComputer c;
  CHECK_OK(CuFeatureComputer_Init(&c, o, CuDevice_Selected()));
  const CuMatrix features = features_of(samples, &c);
  const int64_t n = c.frame_length, shift = c.frame_shift, count = samples.dim;
  CHECK_EQUAL(features.rows, !o->snip_edges ? (count + shift / 2) / shift
                             : count < n    ? 0
                                            : (count - n) / shift + 1);
  const double *values = vector_values(samples), *got = matrix_values(features);
  long double *x = new_memory((size_t)n * sizeof *x), row[26];
  for (int64_t r = features.rows - 1; r >= 0; r -= step) {
    reference_frame(x, values, count, r * shift + (o->snip_edges ? 0 : shift / 2 - n / 2), n);
    reference_row(row, x, n, o);
    for (int64_t j = 0; j < c.dim; j++) {
      const bool is_cepstrum = o->kind == kCuFeaturesMfcc && j > 0;
      CHECK_NEAR(got[r * c.dim + j],
                 (double)(is_cepstrum ? reference_cepstrum(row + 1, o->num_mel_bins, j) : row[j]),
                 is_cepstrum ? 5e-3 : 5e-4);
    }
  }
  CHECK_OK(CuFeatureComputer_Free(&c));
}

TEST(features_match_their_definition, kOnEachInstructionSet) {
  for (int i = 0; i < 30; i++) {
    const CuFeatureOptions o = random_options();
    check_rows(random_samples(i % 3 ? 300 + random_below(2000) : i * 12), &o, 1);
  }
}

TEST(features_of_many_blocks_match_too, kOnEachDevice) {
  CuFeatureOptions o = random_options();
  o.frame_shift = 1;
  check_rows(random_samples(CuDevice_Enabled() ? 1200000 : 16000), &o,
             CuDevice_Enabled() ? 4001 : 97);
}

TEST(streamed_features_have_the_same_bits, kOnEachDevice) {
  CuFeatureStream stream = {0};
  CuMatrix some = {0};
  for (int i = 0; i < 60; i++) {
    const CuFeatureOptions o = random_options();
    const CuVector samples = random_samples(random_below(i % 2 ? 500 : 3000));
    CuFeatureComputer c;
    CHECK_OK(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()));
    const CuMatrix whole = features_of(samples, &c);
    const double *wanted = matrix_values(whole);
    int64_t rows = 0;
    for (bool is_last = false; !is_last; rows += some.rows) {
      const int64_t left = samples.dim - stream.samples,
                    drawn = random_below(2) * random_below(700),
                    piece = drawn < left ? drawn : left;
      is_last = piece == left && random_below(2);
      CHECK_OK(CuFeatureStream_Accept(&stream, &some,
                                      CuVector_Range(samples, stream.samples, piece), is_last, &c));
      CHECK(rows + some.rows <= whole.rows &&
            stream.private_kept.dim <= c.frame_length + c.frame_shift);
      CHECK(some.rows == 0 || memcmp(matrix_values(some), wanted + rows * c.dim,
                                     (size_t)(some.rows * c.dim) * sizeof(double)) == 0);
    }
    CHECK(rows == whole.rows && stream.samples == 0);
    CHECK_OK(CuFeatureComputer_Free(&c));
  }
  CHECK_OK(CuMatrix_Free(&some));
}

// Noise of deviation d has the energy (n - 1) d^2, after its mean is removed.
TEST(dither_has_its_deviation_and_follows_the_seed, kOnEachDevice) {
  CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesMfcc);
  CuFeatureComputer c;
  CuDifference same, other;
  const CuVector silence = new_vector(32000, kCuInt16);
  o.dither = 3;
  CHECK_OK(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()));
  const CuMatrix first = (CuRand_Seed(5), features_of(silence, &c));
  CHECK_OK(CuMatrix_Difference(features_of(silence, &c), first, &other));
  CHECK_OK(CuMatrix_Difference((CuRand_Seed(5), features_of(silence, &c)), first, &same));
  CHECK(same.absolute == 0 && other.absolute > 1);
  CHECK_NEAR(vector_sum(CuMatrix_Col(first, 0)) / (double)first.rows, log(399 * 9), 0.03);
  CHECK_OK(CuFeatureComputer_Free(&c));
}

// tests/data/speech/make_log_mel.py has transformers compute these. The quiet audio reaches the
// absolute floor, and the loud audio the relative one.
TEST(whisper_features_match_transformers, kOnEachInstructionSet) {
  enter_scratch();
  CuSafetensors *file;
  CHECK_OK(CuSafetensors_Open(&file, CuFile_Path("speech/log-mel.safetensors")));
  CuMatrix stored = {0}, wanted = {0};
  CHECK_OK(CuSafetensors_ReadMatrix(file, "samples", &stored));
  for (int i = 0; i < 4; i++) {
    CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesWhisper);
    CuFeatureComputer c;
    CuDifference difference = {.absolute = NAN};
    const bool is_quiet = i == 3;
    if (i == 2) o.num_mel_bins = 128;
    const CuVector samples =
        CuMatrix_Col(new_matrix(stored.cols, 3, i == 0 ? kCuInt16 : kCuFloat), 1);
    CHECK_OK(CuVector_CopyFromVec(samples, CuMatrix_Row(stored, 0)));
    if (i > 0) CHECK_OK(CuVector_Scale(samples, is_quiet ? 0x1p-25 : 0x1p-15));
    CHECK_OK(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()) ||
             CuSafetensors_ReadMatrix(
                 file, format("%s-%d", is_quiet ? "quiet" : "loud", (int)c.dim), &wanted) ||
             CuMatrix_Difference(features_of(samples, &c), wanted, &difference));
    CHECK_NEAR(difference.absolute, 0, 1e-4);
    CHECK_OK(CuFeatureComputer_Free(&c));
  }
  CHECK_OK(CuMatrix_Free(&stored) || CuMatrix_Free(&wanted) || CuSafetensors_Close(file));
}

TEST(whisper_features_take_short_silence_and_refuse_a_stream, kOnEachDevice) {
  CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesWhisper);
  CuFeatureComputer c;
  CHECK_OK(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()));
  CHECK_EQUAL(features_of(new_vector(200, kCuFloat), &c).rows, 0);
  CHECK_NEAR(matrix_sum(features_of(new_vector(201, kCuFloat), &c)), 80 * -1.5, 1e-4);
  CHECK_ERROR(CuFeatureStream_Accept(&(CuFeatureStream){0}, &(CuMatrix){0},
                                     new_vector(400, kCuFloat), true, &c),
              kCuErrorArgument, "streamed");
  CHECK_OK(CuFeatureComputer_Free(&c));
  o.snip_edges = true;
  CHECK_ERROR(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()), kCuErrorArgument, "snip-edges");
}

TEST(impossible_feature_options_are_refused_by_name, kOnEachDevice) {
  static char *const kBad[] = {
      "sample-frequency=0", "frame-length=0.1", "frame-length=1e9",
      "frame-shift=0",      "dither=inf",       "preemphasis-coefficient=1.5",
      "window-type=square", "num-mel-bins=2",   "num-mel-bins=200",
      "low-freq=8000",      "high-freq=9000",   "high-freq=-7990",
      "vtln-warp=0",        "num-ceps=0",       "num-ceps=24"};
  for (int i = 0; i < COUNT(kBad); i++) {
    CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesMfcc);
    CuFeatureComputer c;
    CuOptions *parser = NULL;
    CHECK_OK(CuOptions_Create(&parser, "") || CuFeatureOptions_Register(&o, parser) ||
             CuOptions_Parse(parser, 2, (char *[]){"test", format("--%s", kBad[i])}));
    CHECK_ERROR(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()), kCuErrorArgument,
                format("%.*s ", (int)strcspn(kBad[i], "="), kBad[i]));
    CHECK_EQUAL(c.dim, 0);
    CuOptions_Free(parser);
  }
}

TEST(features_refuse_operands_that_do_not_fit, kOnEachDevice) {
  const CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesFbank);
  const CuVector samples = new_vector(400, kCuFloat);
  CuMatrix view = CuMatrix_RowRange(new_matrix(2, 23, kCuFloat), 0, 1);
  CuFeatureComputer c;
  CHECK_OK(CuFeatureComputer_Init(&c, &o, CuDevice_Selected()));
  CHECK_ERROR(CuMatrix_ComputeFeatures(new_matrix(2, 23, kCuFloat), samples, &c), kCuErrorShape,
              "each frame");
  CHECK_ERROR(CuMatrix_ComputeFeatures(new_matrix(1, 23, kCuDouble), samples, &c), kCuErrorType,
              "float");
  CHECK_ERROR(CuMatrix_ComputeFeatures(view, new_vector(400, kCuInt32), &c), kCuErrorType, "int16");
  CHECK(CuFeatureStream_Accept(&(CuFeatureStream){0}, &view, samples, true, &c) != kCuOk);
  CHECK_OK(CuFeatureComputer_Free(&c));
}

TEST(cmvn_accumulates_and_applies_kaldis_statistics, kOnEachDevice) {
  const CuMatrix stats = new_matrix(2, 3, kCuDouble), x = MATRIX(2, 2, kCuFloat, 1, 5, 5, 5),
                 on_host = new_matrix_on(kCuHost, 2, 3, kCuFloat);
  CHECK_ERROR(CuMatrix_ApplyCmvn(x, stats, false), kCuErrorArgument, "count");
  CHECK_ERROR(CuMatrix_AccCmvnStats(stats, new_matrix(1, 3, kCuFloat)), kCuErrorShape,
              "one more column");
  CHECK_OK(CuMatrix_AccCmvnStats(stats, x) || CuMatrix_AccCmvnStats(stats, x));
  CHECK_MATRIX(stats, 0, 12, 20, 4, 52, 100, 0);
  CHECK_OK(CuMatrix_CopyFromMat(on_host, stats, kCuNoTrans) ||
           CuMatrix_ApplyCmvn(x, on_host, true));
  CHECK_MATRIX(x, 0, -1, 0, 1, 0);
  CHECK_OK(CuMatrix_ApplyCmvn(x, CuMatrix_RowRange(stats, 0, 1), false));
  CHECK_MATRIX(x, 0, -4, -5, -2, -5);
}

TEST(cmvn_makes_a_constant_column_zero, kOnEachDevice) {
  for (int i = 0; i < 4; i++) {
    const CuMatrix stats = new_matrix(2, 3, i % 2 ? kCuFloat : kCuDouble),
                   x = MATRIX(3, 2, i / 2 ? kCuFloat : kCuDouble, -15.942385, 100.1, -15.942385,
                              100.1, -15.942385, 100.1);
    CHECK_OK(CuMatrix_AccCmvnStats(stats, x) || CuMatrix_ApplyCmvn(x, stats, true));
    CHECK_MATRIX(x, 0, 0, 0, 0, 0, 0, 0);
  }
}

// The mean lies between two floats.
TEST(cmvn_is_right_or_refuses_when_the_mean_is_large, kOnEachDevice) {
  const CuMatrix stats = new_matrix(2, 2, kCuDouble), floats = new_matrix(2, 2, kCuFloat),
                 x = MATRIX(2, 1, kCuFloat, 0x1p20, 0x1p20 + 0.375);
  CHECK_OK(CuMatrix_AccCmvnStats(stats, x) || CuMatrix_AccCmvnStats(floats, x));
  CHECK_ERROR(CuMatrix_ApplyCmvn(x, floats, true), kCuErrorType, "make them double");
  CHECK_OK(CuMatrix_ApplyCmvn(x, stats, true));
  CHECK_MATRIX(x, 1e-6, -1, 1);
}

TEST(cmvn_keeps_an_hour_of_single_frames_in_double_and_refuses_it_in_float, kOnEachDevice) {
  const int frames = CuDevice_Enabled() ? 3600 : 360000;
  const CuMatrix x = MATRIX(1, 1, kCuFloat, -15.942385), stats = new_matrix(2, 2, kCuDouble);
  const double value = matrix_sum(x);
  for (int i = 0; i < frames; i++) CHECK_OK(CuMatrix_AccCmvnStats(stats, x));
  CHECK_MATRIX(stats, 1e-3, frames * value, frames, frames * value * value, 0);
  const CuMatrix floats = MATRIX(2, 2, kCuFloat, 1, 20000, 2, 0);
  CHECK_ERROR(CuMatrix_AccCmvnStats(floats, x), kCuErrorType, "make them double");
  CHECK_MATRIX(floats, 0, 1, 20000, 2, 0);
}
