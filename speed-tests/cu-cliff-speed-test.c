// Looks for performance cliffs. It times random problems from the case table, and lists those that
// are furthest from their limit, from a peer, or from the same call when it is not deferred.
#include "speed-tests/driver/results.h"
#include "speed-tests/driver/settings.h"
#include "tests/cases/cells.h"
#include "tools/program.h"

static const suite kSuite = {
    .name = "cu-cliff-speed-test",
    .purpose =
        "Times operations with random types, shapes and layouts, both plain and deferred, and\n"
        "lists the slowest. Usage: cu-cliff-speed-test [options]",
    .operations = "all",
    .types = "all",
    .sizes = "1x1",
    .seconds = 0.002,
    .adapts_sizes = true,
    .draws_shapes = true,
};

static int64_t problem_count = 500, listed = 20, seed = 0, max_elements = 1 << 20;

// ---- Drawing problems ----

static int below(int limit) { return (int)(drand48() * limit); }

static double log_uniform(double low, double high) { return low * pow(high / low, drand48()); }

// Splits a number of elements among the sizes. A third of the sizes are powers of two, which suit
// SIMD vectors but make rows compete for the same cache sets.
static void draw_sizes(problem *p) {
  const double min_elements = 1024;
  const int rank = operation_rank(p->op), first = below(rank);
  double elements = log_uniform(min_elements, (double)max_elements);
  if (operation_is_product(p->op)) elements = pow(elements, 1.4);
  for (int i = 0; i < rank; i++) {
    const double size = i == rank - 1 ? elements : log_uniform(1, elements);
    p->sizes[(first + i) % rank] = (int64_t)(below(3) == 0 ? exp2(round(log2(size))) : size);
    elements /= size;
  }
}

// Kaldi aborts on some empty operands.
static bool has_empty_operand(const problem *p) {
  call c = {.p = *p};
  if (p->op->lines == kCells) call_read_form(&c);
  for (const operand *o = c.operands; o < c.operands + c.count; o++) {
    if (o->form.rows * o->form.cols == 0) return true;
  }
  return false;
}

// Some shapes give an operation no work, and others give it far more than their elements suggest.
static bool is_worth_timing(const problem *p) {
  const double min_bytes = 2048, elements = (double)max_elements;
  return !has_empty_operand(p) && problem_bytes(p) >= min_bytes &&
         call_footprint(p) <= 256 * elements && problem_flops(p) <= 2048 * elements;
}

// Draws an operation and then one of its types and variants, so that all operations are equally
// likely. `choices` keeps those of each operation together.
static problem draw_problem(const problem *choices, int count) {
  int operations = 0;
  while (kOperations[operations].name != NULL) operations++;
  for (int attempt = 0; attempt < 1000 * operations; attempt++) {
    const operation *op = &kOperations[below(operations)];
    int first = 0, end = 0;
    while (first < count && choices[first].op != op) first++;
    for (end = first; end < count && choices[end].op == op;) end++;
    if (first == end) continue;
    problem p = choices[first + below(end - first)];
    draw_sizes(&p);
    if (is_worth_timing(&p)) return p;
  }
  program_fail("these operations have too little work at --max-elements=%lld",
               (long long)max_elements);
}

// ---- The slowest problems ----

typedef struct {
  result slow;
  const char *baseline;
  double ratio;  // of the result's time to the baseline's
} gap;

typedef struct {
  const char *title;
  gap *gaps;
  int count;
} ranking;

enum { kFromLimit, kFromPeer, kFromPlain, kRankings };

// Keeps only the worst gap of each operation, so that one cause cannot fill the list.
static void rank(ranking *list, const result *slow, const char *baseline, double seconds) {
  const gap found = {*slow, baseline, slow->time.median / seconds};
  if (found.ratio <= 1) return;
  for (gap *g = list->gaps; g < list->gaps + list->count; g++) {
    if (g->slow.p.op != slow->p.op) continue;
    if (found.ratio > g->ratio) *g = found;
    return;
  }
  PROGRAM_APPEND(list->gaps, list->count, found);
}

static int by_descending_ratio(const void *a, const void *b) {
  const double x = ((const gap *)a)->ratio, y = ((const gap *)b)->ratio;
  return (x < y) - (x > y);
}

static void print_ranking(ranking *list, const machine *m) {
  if (list->count == 0) return;
  qsort(list->gaps, (size_t)list->count, sizeof *list->gaps, by_descending_ratio);
  printf("\n%s, on the %s\n%-26s %-14s %-16s %-9s %-9s %10s %7s\n", list->title,
         m->device == kCuHost ? "CPU" : "GPU", "operation", "type", "shape", "variant", "layout",
         "median us", "slower");
  for (const gap *g = list->gaps; g < list->gaps + cmx_min(list->count, listed); g++) {
    char type[64], sizes[64];
    const problem *p = &g->slow.p;
    printf("%-26s %-14s %-16s %-9s %-9s %10.2f %5.1f x than %s\n", p->op->name,
           problem_type(p, type), problem_shape(p, sizes), problem_variant(p), g->slow.layout,
           g->slow.time.median * 1e6, g->ratio, g->baseline);
  }
}

// ---- Timing ----

static bool time_as(const char *name, const peer *who, const workload *w, result *r) {
  if (!peer_runs_on(who, r->on->device) || !measure(w, who, settings.seconds, &r->time))
    return false;
  r->implementation = name;
  r->error = workload_error(w);
  csv_add(r);
  return true;
}

static void time_problem(const problem *p, const named_layout *in, const machine *m,
                         ranking lists[kRankings]) {
  CuDevice_SelectForThread(m->device);
  if (!operation_is_available(p->op)) return;
  workload w = workload_create(p, in->where, settings.cold);
  result plain = {*p, in->name, .on = m, .cold = settings.cold}, other = plain;
  time_as(kLibrary.name, &kLibrary, &w, &plain);
  rank(&lists[kFromLimit], &plain, "the limit", machine_limit_for(m, p));
  for (const peer *const *who = kPeers; *who != NULL; who++) {
    if (settings_want_peer(*who) && time_as((*who)->name, *who, &w, &other))
      rank(&lists[kFromPeer], &plain, (*who)->name, other.time.median);
  }
  w.deferred = true;
  time_as("deferred", &kLibrary, &w, &other);
  rank(&lists[kFromPlain], &other, "the plain call", plain.time.median);
  workload_free(&w);
}

static void search(const machine *m, const problem *choices, int count) {
  ranking lists[kRankings] = {[kFromLimit] = {.title = "Furthest from the limit"},
                              [kFromPeer] = {.title = "Furthest behind a peer"},
                              [kFromPlain] = {.title = "Slower when deferred"}};
  progress report = progress_start(problem_count);
  srand48(seed);  // each device gets the same problems
  for (int64_t i = 0; i < problem_count; i++) {
    const problem p = draw_problem(choices, count);
    time_problem(&p, &kLayouts[below(CMX_COUNT(kLayouts))], m, lists);
    progress_advance(&report);
  }
  for (ranking *list = lists; list < lists + kRankings; list++) {
    print_ranking(list, m);
    free(list->gaps);
  }
}

int main(int argc, char **argv) {
  CuOptions *options =
      program_start((program_info){kSuite.name, kSuite.purpose, .use_gpu = "optional"});
  CuOptions_RegisterInt(options, "problems", &problem_count, "How many problems to draw");
  CuOptions_RegisterInt(options, "seed", &seed, "The same seed draws the same problems");
  CuOptions_RegisterInt(options, "max-elements", &max_elements,
                        "About how many elements the largest operand may have");
  CuOptions_RegisterInt(options, "list", &listed, "How many operations each list shows");
  settings_parse(options, &kSuite, argc, argv);
  if (problem_count < 1 || listed < 1) program_fail("--problems and --list must be above 0");
  if (max_elements < 1 << 10 || max_elements > 1 << 28)
    program_fail("--max-elements must be from 2^10 to 2^28");
  int count = 0;
  problem *choices = settings_problems(&kSuite, &count);
  results_begin();
  for (const machine *m = machines; m < machines + machine_count; m++) search(m, choices, count);
  results_end();
  free(choices);
  return program_finish(true);
}
