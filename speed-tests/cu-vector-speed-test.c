// A replacement for Kaldi's program of this name, with the same output lines and operation counts.
#include <inttypes.h>

#include "config.h"
#include "speed-tests/driver/machine.h"
#include "speed-tests/driver/measure.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times CuVector's Softmax, Sum, VecVecOne and AddDiagMatMat, in float and then double.\n"
    "A call counts as dim operations (dim^2 for AddDiagMatMat), as it does in Kaldi.\n"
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

// Returns the seconds for a call, or 0 if the implementation does not support the problem.
static double time_on(CuDevice d, const problem *p, const peer *who) {
  timing t = {0};
  CuDevice_SelectForThread(d);
  workload w = workload_create(p, (layout){0}, false);
  measure(&w, who, settings.seconds, &t);
  workload_free(&w);
  CuDevice_ClearThreadSelection();
  return t.median;
}

static double kaldi_seconds(const test *t, const problem *p) {
#ifdef CMX_HAVE_KALDI
  peer kaldi = kKaldiPeer;
  if (t->with_ones) kaldi.run = kaldi_vec_vec_one;
  return time_on(kCuHost, p, &kaldi);
#else
  (void)t;
  (void)p;
  return 0;
#endif
}

static void compare(const test *t, const problem *p, const machine *m, double seconds) {
  const double kaldi = kaldi_seconds(t, p);
  fprintf(stderr, "    %.3f us a call; the limit is %.3f us", seconds * 1e6,
          machine_limit_for(m, p) * 1e6);
  if (kaldi > 0)
    fprintf(stderr, "; Kaldi on the CPU takes %.3f us (%.2f x)", kaldi * 1e6, kaldi / seconds);
  fprintf(stderr, "\n");
}

static void run(const test *t, const case_type *type, int64_t dim, const machine *m) {
  const problem p = {operation_named(t->operation), type, {dim, dim}, .alpha = 1};
  peer library = kLibrary;
  if (t->with_ones) library.run = vec_vec_one;
  const double seconds = time_on(m->device, &p, &library);
  const double gigaflops = problem_flops(&p) / p.op->flops / seconds / 1e9;
  fprintf(stderr, "For CuVector::%s<%s>, for dim = %" PRId64 ", speed was %.*f gigaflops.\n",
          t->title, type->name, dim, gigaflops < 0.001 ? 6 : 4, gigaflops);
  if (settings.compare) compare(t, &p, m, seconds);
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
  for (const case_type *type = kCaseTypes; type < kCaseTypes + 2; type++) {
    for (int t = 0; t < CMX_COUNT(kTests); t++) {
      for (int i = 0; i < count; i++) run(&kTests[t], type, dims[i].sizes[0], &m);
    }
  }
  printf("Tests succeeded.\n");
  return program_finish(true);
}
