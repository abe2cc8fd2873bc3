// Parses the driver's options, and expands them into a list of problems.
#include "speed-tests/driver/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "speed-tests/driver/results.h"
#include "tools/program.h"

suite_settings settings = {.modes = "full",
                           .transpositions = "all",
                           .formats = "all",
                           .peers = "all",
                           .layout_name = "padded"};

const named_layout kLayouts[3] = {
    {"padded", {false, 0, 0}}, {"tight", {true, 0, 0}}, {"unaligned", {true, 1, 0}}};

// ---- Lists of names, separated by commas ----

static bool entry_is(const char *entry, const char *name) {
  const size_t length = strcspn(entry, ",");
  return strlen(name) == length && strncasecmp(entry, name, length) == 0;
}

static const char *next_entry(const char *entry) {
  const char *comma = strchr(entry, ',');
  return comma != NULL ? comma + 1 : NULL;
}

static bool list_has(const char *list, const char *name) {
  while (list != NULL && !entry_is(list, name) && !entry_is(list, "all")) list = next_entry(list);
  return list != NULL;
}

// Enumerates the names that --operations accepts: each operation, and then its topic.
static const char *operation_name(int i) {
  return i % 2 == 0 ? kOperations[i / 2].name : kOperations[i / 2].topic;
}

static const char *type_name(int i) { return i < kCaseTypeCount ? kCaseTypes[i].name : NULL; }
static const char *mode_name(int i) { return i < kCaseTypeCount ? kCaseTypes[i].mode_name : NULL; }
static const char *transposition_name(int i) { return kTranspositions[i]; }
static const char *format_name(int i) { return kWeightFormats[i]; }
static const char *peer_name(int i) {
  return i == 0 ? "none" : kPeers[i - 1] != NULL ? kPeers[i - 1]->name : NULL;
}
static const char *layout_name(int i) { return i < CMX_COUNT(kLayouts) ? kLayouts[i].name : NULL; }

// Returns the index of an entry among the choices. An unknown entry ends the program with a list of
// the choices.
static int find_choice(const char *option, const char *entry, const char *(*choice)(int)) {
  char choices[8192] = "";
  for (int i = 0; choice(i) != NULL; i++) {
    if (entry_is(entry, choice(i))) return i;
    int earlier = 0;
    while (strcmp(choice(earlier), choice(i)) != 0) earlier++;
    if (earlier < i) continue;
    snprintf(choices + strlen(choices), sizeof choices - strlen(choices), " %s", choice(i));
  }
  program_fail("--%s: '%.*s' is not one of:%s", option, (int)strcspn(entry, ","), entry, choices);
}

static void check_list(const char *option, const char *list, const char *(*choice)(int)) {
  for (; list != NULL; list = next_entry(list)) {
    if (!entry_is(list, "all")) find_choice(option, list, choice);
  }
}

// ---- Problems ----

// A single size N means a square product. Otherwise a shape is given to the operations that take as
// many sizes as it has.
static bool fits(const operation *op, const shape *s) {
  return s->rank == operation_rank(op) || (s->rank == 1 && operation_transposes(op));
}

static bool is_wanted(const problem *p) {
  const char *variants =
      operation_takes_weights(p->op) ? settings.formats : settings.transpositions;
  return (list_has(settings.operations, p->op->name) ||
          list_has(settings.operations, p->op->topic)) &&
         list_has(settings.types, p->type->name) && list_has(settings.modes, p->type->mode_name) &&
         (!operation_transposes(p->op) || list_has(variants, problem_variant(p)));
}

// Turns R x C into a vector of R * C elements, a 1 x R x C array, or a product with K = C.
static shape adapted_shape(const operation *op, shape s) {
  const int64_t r = s.sizes[0], c = s.sizes[1];
  if (s.rank != 2 || operation_rank(op) == 2) return s;
  if (op->lines == kVector) return (shape){1, {r * c}};
  return op->lines == kAxis ? (shape){3, {1, r, c}} : (shape){3, {r, c, c}};
}

static problem completed(problem p) {
  if (p.op->lines != kCustom) return p;
  p.op->custom->complete(&p);
  p.bytes = call_footprint(&p);
  return p;
}

// The list ends with a NULL name. A custom operation multiplies floats on tensor cores, as split
// mode does.
static const operation *operations_of(const suite *s) {
  static operation custom[2];
  if (s->custom == NULL) return kOperations;
  custom[0] = (operation){s->operations,      kCustom,         .types = kFloatingCaseTypes,
                          .run = s->run,      .topic = "nnet", .form = "#no-double #split",
                          .custom = s->custom};
  return custom;
}

static void add_problems(problem p, const shape *s, problem **problems, int *count) {
  if (p.op->lines == kCustom && !fits(p.op, s))
    program_fail("each of --sizes must be %d numbers joined by x", operation_rank(p.op));
  for (int i = 0; i < operation_rank(p.op); i++) p.sizes[i] = s->sizes[s->rank == 1 ? 0 : i];
  if (p.op->lines == kCells) p.alpha = 0.75, p.beta = 0.5;  // 0 and 1 are often special cases
  for (p.variant = 0; p.variant < operation_variants(p.op); p.variant++) {
    if (!fits(p.op, s) || !is_wanted(&p)) continue;
    PROGRAM_APPEND(*problems, *count, completed(p));
  }
}

problem *settings_problems(const suite *s, int *count) {
  static shape shapes[kMaxShapes];
  const int shape_count = settings.sweep ? s->sweep(shapes) : parse_shapes(settings.sizes, shapes);
  problem *problems = NULL;
  *count = 0;
  for (const operation *op = operations_of(s); op->name != NULL; op++) {
    for (int i = 0; i < operation_types(op) * shape_count; i++) {
      const shape given = shapes[i % shape_count],
                  taken = s->adapts_sizes ? adapted_shape(op, given) : given;
      add_problems((problem){op, operation_type(op, i / shape_count), .alpha = 1}, &taken,
                   &problems, count);
    }
  }
  if (*count > 0) return problems;
  program_fail(
      "nothing to time: none of the operations takes these types, these modes and this many sizes "
      "(N for vectors, RxC for matrices, AxBxC for arrays and products)");
}

bool settings_want_peer(const peer *who) { return list_has(settings.peers, who->name); }

// ---- The command line ----

// These choose among the operations of the case table, so a custom operation has none of them.
static void register_table_options(CuOptions *options) {
  CuOptions_RegisterString(options, "operations", &settings.operations,
                           "A list of operations or of topics such as elementwise, or all");
  CuOptions_RegisterString(options, "modes", &settings.modes,
                           "A list of math modes (full, tf32, half, split, half-sums), or all");
  CuOptions_RegisterString(options, "transpositions", &settings.transpositions,
                           "A list of transpositions (NN, NT, TN, TT), or all");
  CuOptions_RegisterString(options, "formats", &settings.formats,
                           "A list of weight formats (float, half, bfloat16, int8), or all");
}

static void register_shape_options(CuOptions *options, const suite *s) {
  CuOptions_RegisterString(
      options, "sizes", &settings.sizes,
      s->custom != NULL ? "A list of sizes, separated by commas"
                        : "N for vectors, RxC for matrices, AxBxC for arrays, MxNxK for products");
  if (s->sweep != NULL)
    CuOptions_RegisterBool(options, "sweep", &settings.sweep, "Time the full sweep of sizes");
  CuOptions_RegisterBool(options, "resume", &settings.resume,
                         "Skip the rows that the CSV file already has");
  if (s->custom != NULL) return;
  CuOptions_RegisterInt(options, "m", &settings.m, "M of a single product: the rows of C");
  CuOptions_RegisterInt(options, "n", &settings.n, "N of a single product: the columns of C");
  CuOptions_RegisterInt(options, "k", &settings.k, "K of a single product: the inner dimension");
  CuOptions_RegisterString(options, "layout", &settings.layout_name,
                           "padded (as Init pads rows), tight (unpadded) or unaligned");
}

static void register_options(CuOptions *options, const suite *s) {
  settings.operations = s->operations;
  settings.types = s->types;
  settings.sizes = s->sizes;
  if (s->transpositions != NULL) settings.transpositions = s->transpositions;
  if (s->custom != NULL) settings.layout_name = "tight";
  if (s->custom == NULL) register_table_options(options);
  CuOptions_RegisterString(options, "types", &settings.types,
                           "A list of element types, such as float or half, or all");
  if (!s->draws_shapes) register_shape_options(options, s);
  CuOptions_RegisterString(options, "peers", &settings.peers,
                           "A list of other implementations to time, or all, or none");
  CuOptions_RegisterBool(options, "cold", &settings.cold, "Keep the data out of the cache");
  results_register_options(options);
}

static void take_product_sizes(const suite *s) {
  static char sizes[96];
  if (settings.m == 0 && settings.n == 0 && settings.k == 0) return;
  if (settings.m <= 0 || settings.n <= 0 || settings.k <= 0 || settings.sizes != s->sizes) {
    program_fail("give --m, --n and --k together, each above 0, in place of --sizes");
  }
  snprintf(sizes, sizeof sizes, "%" PRId64 "x%" PRId64 "x%" PRId64, settings.m, settings.n,
           settings.k);
  settings.sizes = sizes;
}

void settings_parse(CuOptions *options, const suite *s, int argc, char **argv) {
  register_options(options, s);
  settings.seconds =
      timing_parse_options(options, argc, argv, s->seconds > 0 ? s->seconds : 0.05, 0);
  if (s->custom == NULL) check_list("operations", settings.operations, operation_name);
  check_list("types", settings.types, type_name);
  check_list("peers", settings.peers, peer_name);
  check_list("modes", settings.modes, mode_name);
  check_list("transpositions", settings.transpositions, transposition_name);
  check_list("formats", settings.formats, format_name);
  take_product_sizes(s);
  const int chosen = find_choice("layout", settings.layout_name, layout_name);
  settings.where = kLayouts[chosen].where;
  settings.layout_name = kLayouts[chosen].name;
  if (settings.resume && csv_path[0] == '\0') program_fail("--resume needs --csv=FILE");
  if (settings.sweep && settings.sizes != s->sizes)
    program_fail("give --sweep or --sizes, not both");
  if (settings.sweep && settings.operations == s->operations)
    settings.operations = s->sweep_operations;
}
