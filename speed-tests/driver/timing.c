// Takes the median time of repeated calls, and parses the options that control it.
#include "speed-tests/driver/timing.h"

#include <math.h>

#include "tools/program.h"

enum { kSamples = 21 };

static double time_sample(const timed_work *work, int64_t calls) {
  if (work->before_sample != NULL) work->before_sample(work->context);
  CuDevice_Synchronize();
  const CuTimer timer = CuTimer_Start();
  for (int64_t i = 0; i < calls; i++) work->call(work->context, i);
  CuDevice_Synchronize();
  return CuTimer_Elapsed(timer);
}

// Finds how many calls fill a sample. This also serves as the warm-up.
static int64_t calls_that_fill(const timed_work *work, double seconds) {
  time_sample(work, 1);  // may load kernels and start threads
  for (int64_t calls = 1;; calls *= 2) {
    const double elapsed = time_sample(work, calls);
    if (elapsed >= seconds / 2) return (int64_t)ceil((double)calls * seconds / elapsed);
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

timing time_work(const timed_work *work, double seconds) {
  const int64_t calls = work->before_sample != NULL ? work->calls_per_sample
                                                    : calls_that_fill(work, seconds / kSamples);
  if (work->before_sample != NULL) time_sample(work, calls);
  const int count = work->samples > 1 && work->samples < kSamples ? work->samples : kSamples;
  double times[kSamples], mean = 0, squares = 0;
  for (int i = 0; i < count; i++) {
    times[i] = time_sample(work, calls) / (double)calls;
    mean += times[i] / count;
  }
  for (int i = 0; i < count; i++) squares += pow(times[i] - mean, 2);
  qsort(times, (size_t)count, sizeof times[0], ascending);
  return (timing){times[count / 2], sqrt(squares / (count - 1)), count};
}

double timing_parse_options(CuOptions *options, int argc, char **argv, double default_seconds,
                            int64_t default_threads) {
  static double seconds;
  static int64_t threads;
  seconds = default_seconds;
  threads = default_threads;
  CuOptions_RegisterDouble(options, "seconds", &seconds, "About how long each measurement takes");
  CuOptions_RegisterInt(options, "threads", &threads, "CPU threads; 0 means the library's default");
  program_parse(argc, argv);
  if (!(seconds > 0 && seconds <= 60)) program_fail("--seconds must be above 0, and at most 60");
  if (threads < 0 || threads > 256) program_fail("--threads must be from 0 to 256");
  CuCpu_SetNumThreads((int32_t)threads);
  return seconds;
}
