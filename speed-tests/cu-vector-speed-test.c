// A replacement for Kaldi's program of this name, with the same output lines and operation counts.
#include <inttypes.h>
#include <math.h>

#include "config.h"
#include "speed-tests/driver/machine.h"
#include "speed-tests/driver/measure.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times CuVector's Softmax, Sum, VecVecOne and AddDiagMatMat, in float and then double.\n"
    "A call counts as dim operations (dim^2 for AddDiagMatMat), as it does in Kaldi.\n"
    "On a GPU, each call is also timed between CuDefer_Begin and CuDefer_End.\n"
    "Usage: cu-vector-speed-test [options]";

static struct {
  const char *sizes;
  double seconds;
  bool compare;
} settings = {.sizes = "16,128,256,1024"};

static void vec_vec_one(call *c, void *state) {
  (void)state;
  CuVector ones;
  CuVector_Init(&ones, c->a.v.dim, c->p.type->in);
  CuVector_Set(ones, 1);
  CuVector_VecVec(c->a.v, ones, &c->scalar);
  CuVector_Free(&ones);
}

typedef struct {
  const char *title, *operation;
  bool with_ones;  // VecVecOne, whose result is that of Sum
} test;

static const test kTests[] = {{"Softmax", "ApplySoftMax", false},
                              {"Sum", "Sum", false},
                              {"VecVecOne", "Sum", true},
                              {"AddDiagMatMat", "AddDiagMatMat", false}};

enum { kTypes = 2 };  // float and double, which are the first of kCaseTypes
typedef enum { kEager, kDeferred, kKaldi, kMethods } method;

// The seconds for a call of one test at one dimension. A method that was not timed has 0.
typedef struct {
  const test *test;
  int64_t dim;
  double seconds[kTypes][kMethods];
} result;

// ---- Timing ----

// The workload's operands are wrapped, and calls on wrapped memory are never deferred. With the
// handles of their storage they are checked and deferred as a program's own objects are.
static void give_handles(call *c) {
  for (operand *o = c->operands; o < c->operands + c->count; o++)
    o->m.private_handle = o->v.private_handle = o->storage.private_handle;
}

static double time_on(CuDevice d, const problem *p, const peer *who, bool deferred) {
  timing t = {0};
  CuDevice_SelectForThread(d);
  workload w = workload_create(p, (layout){0}, false);
  w.deferred = deferred;
  give_handles(w.sets);
  measure(&w, who, settings.seconds, &t);
  workload_free(&w);
  CuDevice_ClearThreadSelection();
  return t.median;
}

static double time_library(const test *t, problem p, CuDevice d, bool deferred) {
  peer library = kLibrary;
  if (t->with_ones) library.run = vec_vec_one;
  // Deferring could skip a call whose result the next one overwrites, so each adds to the last.
  if (deferred && p.op->lines == kDiagonal) p.beta = 1;
  return time_on(d, &p, &library, deferred);
}

static double time_kaldi(const test *t, const problem *p) {
#ifdef CMX_HAVE_KALDI
  peer kaldi = kKaldiPeer;
  if (t->with_ones) kaldi.run = kaldi_vec_vec_one;
  return time_on(kCuHost, p, &kaldi, false);
#else
  (void)t;
  (void)p;
  return 0;
#endif
}

// ---- Kaldi's lines ----

static void print_speed(const problem *p, double seconds) {
  const double gigaflops = problem_flops(p) / p->op->flops / seconds / 1e9;
  fprintf(stderr, "speed was %.*f gigaflops.\n", gigaflops < 0.001 ? 6 : 4, gigaflops);
}

static void print_comparison(double seconds, double limit, double kaldi) {
  fprintf(stderr, "    %.3f us a call; the limit is %.3f us", seconds * 1e6, limit * 1e6);
  if (kaldi > 0)
    fprintf(stderr, "; Kaldi on the CPU takes %.3f us (%.2f x)", kaldi * 1e6, kaldi / seconds);
  fprintf(stderr, "\n");
}

static void run(result *r, int type, const machine *m) {
  const test *t = r->test;
  const problem p = {
      operation_named(t->operation), &kCaseTypes[type], {r->dim, r->dim}, .alpha = 1};
  double *seconds = r->seconds[type];
  seconds[kEager] = time_library(t, p, m->device, false);
  fprintf(stderr, "For CuVector::%s<%s>, for dim = %" PRId64 ", ", t->title, p.type->name, r->dim);
  print_speed(&p, seconds[kEager]);
  if (settings.compare) {
    seconds[kKaldi] = time_kaldi(t, &p);
    print_comparison(seconds[kEager], machine_limit_for(m, &p), seconds[kKaldi]);
  }
  if (m->device != kCuHost) {
    seconds[kDeferred] = time_library(t, p, m->device, true);
    fprintf(stderr, "    Deferred, ");
    print_speed(&p, seconds[kDeferred]);
  }
}

// ---- The summary ----

static void print_table(const result *results, int count) {
  fprintf(stderr, "\n%-21s", "Microseconds a call");
  for (int type = 0; type < kTypes; type++) {
    const char *const headings[kMethods] = {kCaseTypes[type].name, "deferred", "Kaldi CPU"};
    for (method how = 0; how < kMethods; how++) {
      if (results->seconds[type][how] > 0) fprintf(stderr, " %10s", headings[how]);
    }
  }
  for (const result *r = results; r < results + count; r++) {
    const bool is_first = r == results || r->test != r[-1].test;
    fprintf(stderr, "\n%-13s %7" PRId64, is_first ? r->test->title : "", r->dim);
    for (int type = 0; type < kTypes; type++) {
      for (method how = 0; how < kMethods; how++) {
        const double seconds = r->seconds[type][how];
        if (results->seconds[type][how] > 0) fprintf(stderr, " %10.3f", seconds * 1e6);
      }
    }
  }
  fprintf(stderr, "\n");
}

static void print_speed_up(const result *results, int count) {
  double logs = 0, worst = INFINITY;
  for (const result *r = results; r < results + count; r++) {
    for (int type = 0; type < kTypes; type++) {
      const double speed_up = r->seconds[type][kKaldi] / r->seconds[type][kEager];
      logs += log(speed_up);
      worst = fmin(worst, speed_up);
    }
  }
  fprintf(stderr, "Speed-up over Kaldi on the CPU: geometric mean %.2f x, worst line %.2f x\n",
          exp(logs / (count * kTypes)), worst);
}

int main(int argc, char **argv) {
  CuOptions *options =
      program_start((program_info){"cu-vector-speed-test", kUsage, .use_gpu = "optional"});
  CuOptions_RegisterString(options, "sizes", &settings.sizes, "The dimensions to time");
  CuOptions_RegisterBool(options, "compare", &settings.compare,
                         "Add the device's limits, and Kaldi's CPU times if it is built in");
  settings.seconds = timing_parse_options(options, argc, argv, 0.05, 0);
  shape dims[kMaxShapes];
  const int count = parse_shapes(settings.sizes, dims);
  for (int i = 0; i < count; i++) {
    if (dims[i].rank > 1) program_fail("--sizes takes single dimensions here, such as 16,128");
  }

  machine m = machine_describe(CuDevice_Selected());
  fprintf(stderr, "Running on the %s: %s\n", CuDevice_Enabled() ? "GPU" : "CPU", m.name);
  if (settings.compare) {
    machine_measure_limits(&m);
    machine_print_limits(&m, stderr);
  }
  const int rows = CMX_COUNT(kTests) * count;
  result *results = program_calloc((size_t)rows, sizeof *results);
  for (int i = 0; i < rows; i++)
    results[i] = (result){.test = &kTests[i / count], .dim = dims[i % count].sizes[0]};
  for (int type = 0; type < kTypes; type++) {
    for (int i = 0; i < rows; i++) run(&results[i], type, &m);
  }
  print_table(results, rows);
  if (results->seconds[0][kKaldi] > 0) print_speed_up(results, rows);
  free(results);
  printf("Tests succeeded.\n");
  return program_finish(true);
}
