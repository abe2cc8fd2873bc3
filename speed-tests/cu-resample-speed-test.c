// Times resampling between common rates, and for one pair whose filter has many phases. Kaldi's
// resampler is the baseline if the build has it.
#include <inttypes.h>

#include "config.h"
#include "speed-tests/driver/measure.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times the resampling of 10 s of audio.\n"
    "Usage: cu-resample-speed-test [options]";

enum { kSeconds = 10, kPiecesPerSecond = 50 };

typedef struct {
  CuResampler resampler;
  CuVector input, output;
} job;

static void resample_whole(void *context, int64_t index) {
  (void)index;
  const job *j = context;
  CuVector_Resample(j->output, j->input, &j->resampler);
}

static void resample_in_pieces(void *context, int64_t index) {
  (void)index;
  const job *j = context;
  const int64_t piece = j->resampler.input_rate / kPiecesPerSecond;
  CuResampleStream stream = {0};
  CuVector some = {0};
  for (int64_t at = 0; at < j->input.dim; at += piece) {
    const int64_t count = cmx_min(piece, j->input.dim - at);
    CuResampleStream_Accept(&stream, &some, CuVector_Range(j->input, at, count),
                            at + count == j->input.dim, &j->resampler);
  }
  CuVector_Free(&some);
}

static void make_resampler(void *context, int64_t index) {
  (void)index;
  const CuResampler *like = &((const job *)context)->resampler;
  CuResampler r;
  CuResampler_Init(&r, like->input_rate, like->output_rate, NULL, like->device);
  CuResampler_Free(&r);
}

static void print_time(void (*work)(void *, int64_t), void *context, double seconds) {
  printf(" %9.3f",
         1e3 * time_work(&(timed_work){.call = work, .context = context}, seconds).median);
}

#ifdef CMX_HAVE_KALDI
// Kaldi's output is also used to check the library's.
static void time_kaldi(const job *j, double seconds) {
  CuVector input;
  CuVector_InitOn(&input, j->input.dim, kCuFloat, kCuHost, kCuUndefined);
  CuVector_CopyFromVec(input, j->input);
  void *kaldi = kaldi_resampler_create(j->resampler.input_rate, j->resampler.output_rate, input);
  print_time(kaldi_resample, kaldi, seconds);

  CuVector ours;
  bool agree = false;
  CuVector_InitOn(&ours, j->output.dim, kCuFloat, kCuHost, kCuUndefined);
  CuVector_CopyFromVec(ours, j->output);
  CuVector_ApproxEqual(ours, kaldi_resampled(kaldi), 1e-6, &agree);
  if (!agree) program_fail("Kaldi's samples differ from ours");
  kaldi_resampler_free(kaldi);
  CuVector_Free(&input), CuVector_Free(&ours);
}
#else
static void time_kaldi(const job *j, double seconds) {
  (void)j, (void)seconds;
  printf(" %9s", "-");
}
#endif

static void time_rates(int64_t from, int64_t to, double seconds) {
  job j;
  CuResampler_Init(&j.resampler, from, to, NULL, CuDevice_Selected());
  CuVector_Init(&j.input, kSeconds * from, kCuFloat);
  CuVector_Init(&j.output, kSeconds * to, kCuFloat);
  CuVector_SetRandn(j.input);
  printf("%6" PRId64 " %6" PRId64, from, to);
  print_time(make_resampler, &j, seconds);
  print_time(resample_in_pieces, &j, seconds);
  print_time(resample_whole, &j, seconds);
  time_kaldi(&j, seconds);
  printf("\n");
  CuVector_Free(&j.input), CuVector_Free(&j.output);
  CuResampler_Free(&j.resampler);
}

int main(int argc, char **argv) {
  static const int64_t kRates[][2] = {{44100, 16000}, {48000, 16000}, {22050, 16000},
                                      {16000, 8000},  {8000, 16000},  {44100, 16001}};
  CuOptions *options =
      program_start((program_info){"cu-resample-speed-test", kUsage, .use_gpu = "no"});
  const double seconds = timing_parse_options(options, argc, argv, 0.2, 1);

  printf("Milliseconds to make the filter, and to resample 10 s in pieces of 20 ms or whole\n");
  printf("%6s %6s %9s %9s %9s %9s\n", "From", "To", "Filter", "Pieces", "Whole", "Kaldi");
  for (int i = 0; i < CMX_COUNT(kRates); i++) time_rates(kRates[i][0], kRates[i][1], seconds);
  return program_finish(true);
}
