// The driver's main loop, which times each problem on each device by each implementation.
#include <stdlib.h>

#include "speed-tests/driver/results.h"
#include "speed-tests/driver/settings.h"
#include "tools/program.h"

// Half of the memory is left for temporaries, and for the check's copies.
static bool fits(const machine *m, const problem *p) {
  return call_footprint(p) <= 0.5 * (double)m->properties.memory_bytes;
}

// The operands are created on first use, so a problem that --resume skips costs nothing.
static result time_on(const machine *m, const problem *p, const peer *who, workload *w) {
  result r = {*p, settings.layout_name, who->name, m, settings.cold, {0, 0, 0}, 0};
  if (!peer_runs_on(who, m->device) || !fits(m, p) || (settings.resume && csv_has(&r))) {
    r.on = NULL;
    return r;
  }
  CuDevice_SelectForThread(m->device);
  if (w->sets == NULL) *w = workload_create(p, settings.where, settings.cold);
  if (operation_is_available(p->op) && measure(w, who, settings.seconds, &r.time)) {
    r.error = workload_error(w);
    csv_add(&r);
  } else {
    r.on = NULL;
  }
  return r;
}

static void time_row(const problem *p, const peer *who, workload *workloads, result *row,
                     const result *ours) {
  bool any = false;
  for (int i = 0; i < machine_count; i++) {
    row[i] = time_on(&machines[i], p, who, &workloads[i]);
    any |= row[i].on != NULL;
  }
  if (any) table_add(row, ours, machine_count);
}

static void time_problem(const problem *p) {
  workload workloads[CMX_COUNT(machines)] = {0};
  result ours[CMX_COUNT(machines)] = {0}, theirs[CMX_COUNT(machines)];
  time_row(p, &kLibrary, workloads, ours, ours);
  for (const machine *m = machines; m < machines + machine_count; m++) {
    if (!fits(m, p)) table_add_skipped(p, m);
  }
  for (const peer *const *who = kPeers; *who != NULL; who++) {
    if (settings_want_peer(*who)) time_row(p, *who, workloads, theirs, ours);
  }
  for (int i = 0; i < machine_count; i++) workload_free(&workloads[i]);
}

static void time_problems(const problem *problems, int count) {
  progress report = progress_start(count);
  for (int i = 0; i < count; i++) {
    const problem *p = &problems[i];
    if (i == 0 || p->op != p[-1].op || p->type != p[-1].type)
      table_begin(machines, machine_count, p);
    time_problem(p);
    progress_advance(&report);
  }
}

static void print_peak(const machine *cpu) {
  const CuDevice selected = CuDevice_Selected();
  CuDevice_SelectForThread(kCuHost);
  printf(
      "One CPU core peaks at %.1f GFLOPS in float. Dot-product instructions: int8 %s, bfloat16 "
      "%s.\n",
      cpu->float_flops / CuCpu_NumThreads() / 1e9, CuCpu_UsesDotProducts(kCuInt8) ? "yes" : "no",
      CuCpu_UsesDotProducts(kCuBFloat16) ? "yes" : "no");
  CuDevice_SelectForThread(selected);
}

int suite_main(const suite *s, int argc, char **argv) {
  char usage[512];
  snprintf(usage, sizeof usage, "%s\nUsage: %s [options]", s->purpose, s->name);
  CuOptions *options = program_start((program_info){s->name, usage, .use_gpu = "optional"});
  settings_parse(options, s, argc, argv);
  int count = 0;
  problem *problems = settings_problems(s, &count);
  results_begin();
  if (s->reports_peak && machines[0].device == kCuHost) print_peak(machines);
  time_problems(problems, count);
  results_end();
  free(problems);
  return program_finish(true);
}
