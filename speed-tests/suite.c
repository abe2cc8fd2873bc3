#include "speed-tests/suite.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "speed-tests/results.h"
#include "tools/program.h"

static struct {
  const char *use_gpu, *operations, *types, *sizes, *peers, *layout, *csv;
  double seconds;
  int64_t threads;
  bool cpu, cold, resume, sweep;
} settings = {.use_gpu = "optional",
              .peers = "all",
              .layout = "padded",
              .csv = "",
              .seconds = 0.05,
              .cpu = true};

static const struct {
  const char *name;
  layout where;
} kLayouts[] = {{"padded", {false, 0, 0}}, {"tight", {true, 0, 0}}, {"unaligned", {true, 1, 0}}};

static machine machines[2];
static int machine_count, layout_index;

// ---- Lists of names, separated by commas ----

static bool entry_is(const char *entry, const char *name) {
  const size_t length = strcspn(entry, ",");
  return strlen(name) == length && strncasecmp(entry, name, length) == 0;
}

static const char *next_entry(const char *entry) {
  const char *comma = strchr(entry, ',');
  return comma != NULL ? comma + 1 : NULL;
}

static bool lists(const char *list, const char *name) {
  while (list != NULL && !entry_is(list, name) && !entry_is(list, "all")) list = next_entry(list);
  return list != NULL;
}

static const char *operation_name(int i) { return kOperations[i].name; }
static const char *type_name(int i) {
  return i < CMX_COUNT(kCaseTypes) ? CuDtype_Name(kCaseTypes[i]) : NULL;
}
static const char *peer_name(int i) {
  return i == 0 ? "none" : kPeers[i - 1] != NULL ? kPeers[i - 1]->name : NULL;
}
static const char *layout_name(int i) { return i < CMX_COUNT(kLayouts) ? kLayouts[i].name : NULL; }

// The place of an entry among the choices. If it has none, the program ends by listing them.
static int choice_of(const char *option, const char *entry, const char *(*choice)(int)) {
  char choices[1024] = "";
  for (int i = 0; choice(i) != NULL; i++) {
    if (entry_is(entry, choice(i))) return i;
    snprintf(choices + strlen(choices), sizeof choices - strlen(choices), " %s", choice(i));
  }
  program_fail("--%s: '%.*s' is not one of:%s", option, (int)strcspn(entry, ","), entry, choices);
}

static void check_list(const char *option, const char *list, const char *(*choice)(int)) {
  for (; list != NULL; list = next_entry(list)) {
    if (!entry_is(list, "all")) choice_of(option, list, choice);
  }
}

// ---- Problems ----

// A single size stands for all the sizes of a product. Otherwise a shape goes to the operations
// that take as many sizes as it has.
static bool fits(const operation *op, const shape *s) {
  return s->rank == operation_rank(op) ||
         (s->rank == 1 && (op->lines == kDiagonal || op->lines == kProduct));
}

static int list_problems(const operation *op, CuDtype t, const shape *shapes, int count,
                         problem *problems) {
  int listed = 0;
  for (const shape *s = shapes; s < shapes + count; s++) {
    for (int variant = 0; fits(op, s) && variant < operation_variants(op); variant++) {
      problem *p = &problems[listed++];
      *p = (problem){op, t, {0}, variant, 1, 0};
      for (int i = 0; i < operation_rank(op); i++) p->sizes[i] = s->sizes[s->rank == 1 ? 0 : i];
    }
  }
  return listed;
}

static problem *all_problems(const shape *shapes, int shape_count, int *count) {
  enum { kMostVariants = 4 };
  problem *problems = NULL;
  *count = 0;
  for (const operation *op = kOperations; op->name != NULL; op++) {
    for (int t = 0; t < op->types && lists(settings.operations, op->name); t++) {
      if (!lists(settings.types, type_name(t))) continue;
      problems =
          realloc(problems, (size_t)(*count + kMostVariants * shape_count + 1) * sizeof *problems);
      if (problems == NULL) program_fail("out of memory");
      *count += list_problems(op, kCaseTypes[t], shapes, shape_count, problems + *count);
    }
  }
  if (*count > 0) return problems;
  program_fail(
      "nothing to time: none of the operations takes these types and this many sizes "
      "(N for vectors, RxC for matrices, AxBxC for arrays)");
}

// ---- Running ----

// Operands are made when the first implementation that is not already in the file needs them.
static result time_on(const machine *m, const problem *p, const peer *who, workload *w) {
  result r = {*p, layout_name(layout_index), who->name, m, settings.cold, {0, 0, 0}};
  if ((who->where != kEitherDevice && (who->where == kHostOnly) != (m->device == kCuHost)) ||
      (settings.resume && csv_has(&r))) {
    r.on = NULL;
    return r;
  }
  CuDevice_SelectForThread(m->device);
  if (w->sets == NULL) *w = workload_create(p, kLayouts[layout_index].where, settings.cold);
  if (measure(w, who, settings.seconds, &r.time)) {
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
  result ours[CMX_COUNT(machines)], theirs[CMX_COUNT(machines)];
  time_row(p, &kLibrary, workloads, ours, ours);
  for (const peer *const *who = kPeers; *who != NULL; who++) {
    if (lists(settings.peers, (*who)->name)) time_row(p, *who, workloads, theirs, ours);
  }
  for (int i = 0; i < machine_count; i++) workload_free(&workloads[i]);
}

static void time_problems(const problem *problems, int count) {
  const double progress_seconds = 10;
  const CuTimer timer = CuTimer_Start();
  double next_report = progress_seconds;
  for (int i = 0; i < count; i++) {
    const problem *p = &problems[i];
    if (i == 0 || p->op != p[-1].op || p->dtype != p[-1].dtype)
      table_begin(machines, machine_count, p);
    time_problem(p);
    if (CuTimer_Elapsed(timer) < next_report) continue;
    fprintf(stderr, "[%d of %d problems done in %.0f s]\n", i + 1, count, CuTimer_Elapsed(timer));
    next_report = CuTimer_Elapsed(timer) + progress_seconds;
  }
}

static void start_machines(void) {
  CuDevice_SelectGpuId(settings.use_gpu);
  if (settings.cpu) machines[machine_count++] = machine_describe(kCuHost);
  if (CuDevice_Enabled()) machines[machine_count++] = machine_describe(CuDevice_Selected());
  if (machine_count == 0) program_fail("--cpu=false leaves nothing to time without a GPU");
  for (int i = 0; i < machine_count; i++) {
    machine_measure_limits(&machines[i]);
    machine_print_limits(&machines[i], stdout);
  }
  table_explain();
}

static void register_options(CuOptions *options, const suite *s) {
  settings.operations = s->operations;
  settings.types = s->types;
  settings.sizes = s->sizes;
  CuOptions_RegisterString(options, "operations", &settings.operations,
                           "Operations to time, or all");
  CuOptions_RegisterString(options, "types", &settings.types,
                           "Of float, double, half and bfloat16, or all");
  CuOptions_RegisterString(options, "sizes", &settings.sizes,
                           "N for vectors, RxC for matrices, AxBxC for arrays");
  if (s->sweep != NULL)
    CuOptions_RegisterBool(options, "sweep", &settings.sweep, "Time the full sweep of sizes");
  CuOptions_RegisterString(options, "layout", &settings.layout,
                           "padded (as Init makes rows), tight or unaligned");
  CuOptions_RegisterString(options, "peers", &settings.peers,
                           "Other implementations to time, all or none");
  CuOptions_RegisterString(options, "use-gpu", &settings.use_gpu,
                           "yes, no, optional, wait or a GPU's index");
  CuOptions_RegisterBool(options, "cpu", &settings.cpu, "Time the CPU");
  CuOptions_RegisterInt(options, "threads", &settings.threads, "CPU threads; 0 takes the default");
  CuOptions_RegisterBool(options, "cold", &settings.cold, "Keep the data out of the cache");
  CuOptions_RegisterDouble(options, "seconds", &settings.seconds, "How long to time each for");
  CuOptions_RegisterString(options, "csv", &settings.csv, "A file to append the results to");
  CuOptions_RegisterBool(options, "resume", &settings.resume,
                         "Skip the rows that the CSV file has");
}

int suite_main(const suite *s, int argc, char **argv) {
  char usage[512];
  snprintf(usage, sizeof usage, "%s\nUsage: %s [options]", s->purpose, s->name);
  CuOptions *options = program_start(s->name, usage);
  register_options(options, s);
  program_parse(options, argc, argv);
  apply_timing_options(settings.seconds, settings.threads);
  check_list("operations", settings.operations, operation_name);
  check_list("types", settings.types, type_name);
  check_list("peers", settings.peers, peer_name);
  layout_index = choice_of("layout", settings.layout, layout_name);
  if (settings.resume && settings.csv[0] == '\0') program_fail("--resume needs --csv=FILE");
  if (settings.sweep && settings.sizes != s->sizes)
    program_fail("give --sweep or --sizes, not both");
  if (settings.sweep && settings.operations == s->operations)
    settings.operations = s->sweep_operations;

  static shape shapes[kMaxShapes];
  int count = 0;
  problem *problems = all_problems(
      shapes, settings.sweep ? s->sweep(shapes) : parse_shapes(settings.sizes, shapes), &count);
  if (settings.csv[0] != '\0') csv_open(settings.csv);
  start_machines();
  time_problems(problems, count);
  machine_end_flushing();
  csv_close();
  free(problems);
  return program_finish(options);
}
