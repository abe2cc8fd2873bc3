// Tests resampling against its definition in double, and against Kaldi's output, which
// tests/data/speech/make.sh generates.
#include <float.h>
#include <stdlib.h>

#include "tests/files/support.h"

typedef struct {
  int64_t in, out;
  double filter_cutoff;
  int64_t num_zeros;
} rates;

static const rates kRates[] = {
    {44100, 16000, 0, 0}, {48000, 16000, 0, 0},   {8000, 16000, 0, 0}, {16000, 44100, 0, 0},
    {16000, 16000, 0, 0}, {44100, 16001, 0, 0},   {7, 3, 0, 0},        {1000, 1, 0, 0},
    {1, 37, 0, 0},        {16000, 4000, 1000, 1}, {2, 4, 1, 1},        {22050, 8000, 4000, 20}};

static CuStatus make(CuResampler *r, const rates *p) {
  const CuResamplerOptions options = {.filter_cutoff = p->filter_cutoff, .num_zeros = p->num_zeros};
  return CuResampler_Init(r, p->in, p->out, &options, CuDevice_Selected());
}

static CuResampler made_for(const rates *p) {
  CuResampler r;
  CHECK_OK(make(&r, p));
  return r;
}

// ---- The reference ----

typedef struct {
  double value, magnitude;  // the second bounds the sum of the terms' absolute values
} sum;

// The reference works in seconds, and so shares nothing with the library's polyphase filter.
static sum reference_sample(const double *x, int64_t count, int64_t n, const rates *p) {
  const double in = (double)p->in, out = (double)p->out,
               cutoff = p->filter_cutoff ? p->filter_cutoff : 0.495 * fmin(in, out),
               width = (double)(p->num_zeros ? p->num_zeros : 6) / (2 * cutoff);
  sum s = {0};
  for (int64_t i = (int64_t)fmax(0, ((double)n / out - width) * in); i < count; i++) {
    const double t = (double)(i * p->out - n * p->in) / (in * out), angle = 2 * M_PI * cutoff * t;
    if (t >= width) break;
    if (t <= -width) continue;
    const double term = x[i] * 2 * cutoff / in;
    s.value += term * (t == 0 ? 1 : sin(angle) / angle) * pow(cos(M_PI / 2 * t / width), 2);
    s.magnitude += fabs(term);
  }
  return s;
}

// ---- Trials ----

// A vector with this stride, in memory that is otherwise `border`.
static CuVector bordered(CuMatrix *all, int64_t dim, int64_t stride, CuDtype t, double border) {
  *all = CuMatrix_Reshape(new_matrix(1, (dim + 2) * stride, t), dim + 2, stride);
  CHECK_OK(CuMatrix_Set(*all, border));
  return CuVector_Range(CuMatrix_Col(*all, stride / 2), 1, dim);
}

// Returns int16 or float samples, which are sometimes strided. Floats span 50 decades, changing
// scale every few dozen samples.
static CuVector random_signal(int64_t count) {
  const CuDtype t = random_below(2) ? kCuInt16 : kCuFloat;
  double *values = new_memory((size_t)(count + 1) * sizeof(double)), scale = 1;
  for (int64_t i = 0; i < count; i++) {
    if (t == kCuFloat && random_below(50) == 0) scale = pow(10, random_between(-25, 25));
    values[i] = (double)(random_below(65536) - 32768) * scale;
  }
  CuMatrix all;
  const CuVector v = bordered(&all, count, 1 + 2 * random_below(2), t, t == kCuFloat ? NAN : 32767);
  CHECK_OK(CuVector_CopyFromVec(v, CuMatrix_Row(matrix_from(1, count, t, values), 0)));
  return v;
}

// Checks that the output's border is left alone.
static double *resampled(CuVector input, const CuResampler *r) {
  CuMatrix all;
  const CuVector output =
      bordered(&all, CuResampler_NumSamples(r, input.dim), 1 + 2 * random_below(2), kCuFloat, 1);
  CHECK_OK(CuVector_Set(output, NAN) || CuVector_Resample(output, input, r));
  double *values = vector_values(output), low = 0, high = 0;
  CHECK_OK(CuVector_Set(output, 1) || CuMatrix_Min(all, &low) || CuMatrix_Max(all, &high));
  CHECK(low == 1 && high == 1);
  return values;
}

// Returns how many of the samples that it checked are not finite.
static int64_t check_against_definition(CuVector input, const rates *p, int64_t step) {
  CuResampler r = made_for(p);
  const int64_t count = (input.dim * p->out + p->in - 1) / p->in;
  CHECK_EQUAL(CuResampler_NumSamples(&r, input.dim), count);
  const double *x = vector_values(input), *got = resampled(input, &r);
  int64_t nonfinite = 0;
  for (int64_t n = count - 1; n >= 0; n -= step) {
    const sum wanted = reference_sample(x, input.dim, n, p);
    nonfinite += !isfinite(wanted.value);
    CHECK_NEAR(got[n], wanted.value, 4 * FLT_EPSILON * wanted.magnitude);
  }
  CHECK_OK(CuResampler_Free(&r));
  return nonfinite;
}

TEST(resampling_matches_its_definition, kOnEachInstructionSet) {
  for (int i = 0; i < COUNT(kRates); i++) {
    const int64_t counts[] = {0, 1, 2 + random_below(40), 2000 + random_below(3000)};
    for (int k = 0; k < COUNT(counts); k++)
      check_against_definition(random_signal(counts[k]), &kRates[i], 1);
  }
}

TEST(resampling_of_many_blocks_matches_too, kOnEachDevice) {
  const int64_t count = CuDevice_Enabled() ? 8500000 : 200000;
  check_against_definition(random_signal(count), &(rates){44100, 16000, 0, 0}, count / 20000 + 1);
  check_against_definition(random_signal(100000), &(rates){44100, 16001, 0, 0}, 7);
}

TEST(resampling_keeps_nonfinite_samples_within_the_filter, kOnEachInstructionSet) {
  const CuVector input = CuMatrix_Row(normal_matrix(1, 3000), 0);
  CHECK_OK(CuVector_Set(CuVector_Range(input, 700, 1), NAN) ||
           CuVector_Set(CuVector_Range(input, 2001, 1), -INFINITY));
  const int64_t nonfinite = check_against_definition(input, &(rates){44100, 16000, 0, 0}, 1);
  CHECK(nonfinite >= 2 * 12 && nonfinite <= 2 * 13);
}

TEST(resampling_matches_kaldis, kOnEachDevice) {
  CuTableReader *reader = NULL;
  CuVector input = {0}, wanted = {0};
  const char *key = NULL;
  int count = 0;
  enter_scratch();
  CHECK_OK(CuTableReader_Open(&reader, "ark:speech/resampled.ark", 0) ||
           CuTableReader_NextVector(reader, &key, &input));
  for (; CuTableReader_NextVector(reader, &key, &wanted) == kCuOk && key != NULL; count++) {
    char *rest = NULL;
    const int64_t in = strtoll(key, &rest, 10);
    CuResampler r = made_for(&(rates){in, strtoll(rest + 1, NULL, 10), 0, 0});
    CHECK_EQUAL(CuResampler_NumSamples(&r, input.dim), wanted.dim);
    const double *ours = resampled(input, &r), *theirs = vector_values(wanted);
    for (int64_t n = 0; n < wanted.dim; n++) CHECK_NEAR(ours[n], theirs[n], 2e-6);
    CHECK_OK(CuResampler_Free(&r));
  }
  CHECK_OK(CuTableReader_Close(reader) || CuVector_Free(&input) || CuVector_Free(&wanted));
  CHECK_EQUAL(count, 6);
}

// The stream must also buffer few samples, and delay only the outputs whose filter window is
// incomplete.
static void check_streamed(CuVector input, int64_t max_piece, const rates *p) {
  CuResampler r = made_for(p);
  CuResampleStream stream = {0};
  CuVector some = {0};
  const double *wanted = resampled(input, &r);
  const int64_t count = CuResampler_NumSamples(&r, input.dim),
                half_width = (int64_t)ceil(r.private_half_width);
  int64_t given = 0;
  for (bool is_last = false; !is_last; given += some.dim) {
    const int64_t left = input.dim - stream.input_samples, drawn = random_below(max_piece + 1),
                  piece = drawn < left ? drawn : left;
    is_last = piece == left && random_below(2);
    CHECK_OK(CuResampleStream_Accept(
        &stream, &some, CuVector_Range(input, stream.input_samples, piece), is_last, &r));
    CHECK(given + some.dim <= count && stream.private_kept.dim <= 2 * half_width);
    CHECK(stream.output_samples >= CuResampler_NumSamples(&r, stream.input_samples - half_width));
    CHECK(some.dim == 0 ||
          memcmp(vector_values(some), wanted + given, (size_t)some.dim * sizeof(double)) == 0);
  }
  CHECK(given == count && stream.input_samples == 0 && stream.output_samples == 0);
  CHECK_OK(CuResampler_Free(&r) || CuVector_Free(&some));
}

TEST(streamed_resampling_gives_the_same_bits, kOnEachDevice) {
  for (int i = 0; i < COUNT(kRates); i++) {
    check_streamed(random_signal(random_below(150)), 2, &kRates[i]);
    check_streamed(random_signal(9000), 1500, &kRates[i]);
  }
  check_streamed(random_signal(100000), 30000, &(rates){44100, 16001, 0, 0});
}

TEST(resampling_can_be_recorded, kOnEachDevice) {
  CuResampler r = made_for(&kRates[0]);
  const CuVector input = new_vector(5000, kCuFloat),
                 output = new_vector(CuResampler_NumSamples(&r, input.dim), kCuFloat);
  CuGraph graph = {0};
  CHECK_OK(CuGraph_Begin() || CuVector_Resample(output, input, &r) || CuGraph_End(&graph) ||
           CuGraph_Optimize(graph));
  CHECK_OK(CuVector_SetRandn(input) || CuGraph_Replay(graph));
  CHECK(memcmp(vector_values(output), resampled(input, &r), (size_t)output.dim * sizeof(double)) ==
        0);
  CHECK_OK(CuGraph_Free(&graph) || CuResampler_Free(&r));
}

TEST(resampling_refuses_what_does_not_fit, kOnEachDevice) {
  static const struct {
    rates p;
    const char *phrase;
  } kBad[] = {{{0, 8000, 0, 0}, "each rate"},
              {{8000, 1LL << 31, 0, 0}, "each rate"},
              {{16000, 8000, 4001, 0}, "filter_cutoff"},
              {{16000, 8000, NAN, 0}, "filter_cutoff"},
              {{16000, 8000, 0, -1}, "num_zeros"},
              {{16000, 8000, 0, INT64_MAX}, "2^25 weights"},
              {{INT32_MAX, 16000, 0, 0}, "2^25 weights"}};
  CuResampler r, other = made_for(&kRates[2]);
  for (int i = 0; i < COUNT(kBad); i++) {
    CHECK_ERROR(make(&r, &kBad[i].p), kCuErrorArgument, kBad[i].phrase);
    CHECK_EQUAL(r.input_rate, 0);
  }
  r = made_for(&kRates[1]);
  const CuVector input = new_vector(300, kCuFloat), output = new_vector(100, kCuFloat);
  CHECK_ERROR(CuVector_Resample(new_vector(101, kCuFloat), input, &r), kCuErrorShape, "NumSamples");
  CHECK_ERROR(CuVector_Resample(new_vector(100, kCuDouble), input, &r), kCuErrorType, "float");
  CHECK_ERROR(CuVector_Resample(output, new_vector(300, kCuInt32), &r), kCuErrorType, "int16");
  CHECK(CuVector_Resample(CuVector_Range(input, 0, 100), input, &r) != kCuOk);
  CHECK(CuResampler_NumSamples(&other, INT64_MAX) == INT64_MAX);

  CuResampleStream stream = {0};
  CuVector some = {0};
  CHECK_OK(CuResampleStream_Accept(&stream, &some, input, false, &r));
  CHECK_ERROR(CuResampleStream_Accept(&stream, &some, input, false, &other), kCuErrorArgument,
              "another resampler");
  CHECK(stream.input_samples == 300 && stream.output_samples == some.dim);
  CHECK_OK(CuResampleStream_Free(&stream) || CuVector_Free(&some) || CuResampler_Free(&r) ||
           CuResampler_Free(&other));
}
