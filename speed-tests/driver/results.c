// Chooses the devices to time and the CSV file, for every program that prints the table.
#include "speed-tests/driver/results.h"

#include "tools/program.h"

machine machines[2];
int machine_count;
const char *csv_path = "";
static bool time_cpu = true;

void results_register_options(CuOptions *options) {
  CuOptions_RegisterBool(options, "cpu", &time_cpu, "Time the CPU");
  CuOptions_RegisterString(options, "csv", &csv_path, "A CSV file to append the results to");
}

void results_begin(void) {
  if (csv_path[0] != '\0') csv_open(csv_path);
  if (time_cpu) machines[machine_count++] = machine_describe(kCuHost);
  if (CuDevice_Enabled()) machines[machine_count++] = machine_describe(CuDevice_Selected());
  if (machine_count == 0) program_fail("--cpu=false leaves nothing to time without a GPU");
  for (int i = 0; i < machine_count; i++) {
    machine_measure_limits(&machines[i]);
    machine_print_limits(&machines[i], stdout);
  }
  printf(
      "sd is the standard deviation of the samples. limit is the roofline time as a percentage\n"
      "of the measured time. The roofline is the longest of a copy of the call's bytes, a\n"
      "product's arithmetic at the peak rate, and a launch, plus the round trip if the call\n"
      "waits. * marks data that fits in the cache, and so can beat the limit; see --cold.\n");
}

void results_end(void) {
  machine_end_flushing();
  csv_close();
}

static const double kProgressSeconds = 10;

progress progress_start(int64_t total) {
  return (progress){0, total, CuTimer_Start(), kProgressSeconds};
}

void progress_advance(progress *p) {
  const double seconds = CuTimer_Elapsed(p->timer);
  p->done++;
  if (seconds < p->next_report) return;
  fprintf(stderr, "[%lld of %lld problems done in %.0f s]\n", (long long)p->done,
          (long long)p->total, seconds);
  p->next_report = seconds + kProgressSeconds;
}
