// Times sequences of calls by four methods: eager, recorded, optimised and deferred.
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "speed-tests/driver/results.h"
#include "speed-tests/graph-benchmarks.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times these benchmarks eagerly, as a recorded graph, as an optimised graph, and deferred:\n"
    "  Tdnnf     a TDNN-F forward pass; the size is the batch\n"
    "  Weights   Tdnnf with prepacked weights, in float and in half\n"
    "  Lengths   Weights, subsampled by 3 after three layers, with a new length on each\n"
    "            call; the size is the longest. With --run, the first call is timed too.\n"
    "  Training  a TDNN's forward pass, backward pass and update, in the default mode and in\n"
    "            FP32 mode, which uses cuBLAS; the size is the batch\n"
    "  Layer     1536 x 320 weights, bias, ReLU, batch norm and bypass; the size is M\n"
    "  Gmm       scoring features under a GMM; the size is the number of frames\n"
    "  Chain     100 dependent vector operations; the size is the length\n"
    "  Mixed     100 small dependent calls that cannot be fused; the size is a matrix's side\n"
    "  FiveMaps  five elementwise calls on a square matrix; the size is the side\n"
    "  Fbank     80 filterbanks of 16 kHz audio, without dither; the size is in seconds\n"
    "  Wav2vec2  wav2vec2-base with random weights, in float and in half; the size is in seconds.\n"
    "            It needs a build with Jansson.\n"
    "Usage: cu-graph-speed-test [options]";

enum { kEager, kRecorded, kOptimised, kDeferred, kMethods };
static const char *const kMethodNames[kMethods] = {"eager", "recorded", "optimised", "deferred"};

static double seconds;
static int benchmarks_timed;

typedef struct {
  const benchmark *bench;
  benchmark_state state;
  CuGraph graph;
  int method;
} timed_run;

static void run_once(void *context, int64_t index) {
  (void)index;
  timed_run *p = context;
  if (p->method == kDeferred) CuDefer_Begin();
  p->method == kEager || p->method == kDeferred ? p->bench->run(&p->state)
                                                : (void)CuGraph_Replay(p->graph);
  if (p->method == kDeferred) CuDefer_End();
  p->state.runs++;
}

static bool applies(const benchmark *bench, int method) {
  return !bench->changes_shape || method == kEager || method == kDeferred;
}

// The first run of a process also loads the kernels that it needs.
static void time_first_run(timed_run *p, result row) {
  CuDevice_Synchronize();
  p->method = kDeferred;
  const CuTimer timer = CuTimer_Start();
  run_once(p, 0);
  CuDevice_Synchronize();
  const double elapsed = CuTimer_Elapsed(timer);
  row.time = (timing){.median = elapsed, .samples = 1};
  csv_add(&row);
  printf("  %s, first call: %.1f ms\n", row.on->device == kCuHost ? "CPU" : "GPU", elapsed * 1e3);
}

// Every method starts from `start`, and must reproduce the eager result, which is kept in `wanted`.
static double check_and_time_once(timed_run *p, CuMatrix start, CuMatrix wanted) {
  CuMatrix_CopyFromMat(p->state.output, start, kCuNoTrans);
  p->state.runs = 0;
  const CuTimer timer = CuTimer_Start();
  run_once(p, 0);
  const double elapsed = CuTimer_Elapsed(timer);
  if (p->method == kEager) CuMatrix_CopyFromMat(wanted, p->state.output, kCuNoTrans);
  CuDifference difference;
  CuMatrix_Difference(p->state.output, wanted, &difference);
  if (!(difference.frobenius <= (CuDevice_MathMode() == kCuMathHalf ? p->bench->half_error : 1e-5)))
    program_fail("%s is wrong when %s, by %g", p->bench->name, kMethodNames[p->method],
                 difference.frobenius);
  return elapsed;
}

static void time_each_method(timed_run *p, timing times[kMethods], CuGraphStats stats[kMethods]) {
  const double slow_seconds = 0.25;
  const CuMatrix out = p->state.output;
  CuMatrix start, wanted;
  CuMatrix_Init(&start, out.rows, out.cols, out.dtype);
  CuMatrix_Init(&wanted, out.rows, out.cols, out.dtype);
  CuMatrix_CopyFromMat(start, out, kCuNoTrans);
  for (p->method = kEager; p->method < kMethods; p->method++) {
    if (!applies(p->bench, p->method)) continue;
    if (p->method == kRecorded) {
      CuGraph_Begin();
      p->bench->run(&p->state);
      CuGraph_End(&p->graph);
    }
    if (p->method == kOptimised) CuGraph_Optimize(p->graph);
    CuGraph_GetStats(p->graph, &stats[p->method]);
    const bool slow = check_and_time_once(p, start, wanted) > slow_seconds && !CuDevice_Enabled();
    times[p->method] = time_work(&(timed_work){run_once, p, .samples = slow ? 3 : 0}, seconds);
  }
  CuGraph_Free(&p->graph);
  CuMatrix_Free(&start);
  CuMatrix_Free(&wanted);
}

static void print_graph_stats(const CuGraphStats *s, const char *method) {
  printf(
      "  %s, %s: %lld nodes, %lld edges, %.1f MB of temporaries, %.2f ms to build, %.2f ms to "
      "optimise\n",
      s->device == kCuHost ? "CPU" : "GPU", method, (long long)s->nodes, (long long)s->edges,
      (double)s->temporary_bytes / 1e6, s->build_seconds * 1e3, s->optimize_seconds * 1e3);
}

// The reported shape is the input's, and the reported bytes are two reads and one write of the
// input.
static void time_benchmark(const benchmark *bench, int64_t size, const case_type *type) {
  const int first =
      type->mode != kCuMathFull && machines[0].device == kCuHost;  // the CPU ignores math modes
  if (first == machine_count) return;
  const operation op = {bench->name, kWhole, kElements, .inputs = 2};
  result rows[kMethods][CMX_COUNT(machines)] = {0};
  CuGraphStats stats[CMX_COUNT(machines)][kMethods] = {0};
  CuDevice_SetMathMode(type->mode);
  for (int i = first; i < machine_count; i++) {
    timed_run p = {.bench = bench};
    timing times[kMethods];
    CuDevice_SelectForThread(machines[i].device);
    benchmark_state_create(&p.state, bench, size);
    const problem shown = {
        &op, type, {p.state.input.rows, p.state.input.cols}, .alpha = 1, .flops = p.state.flops};
    if (bench->changes_shape && benchmarks_timed == 0)
      time_first_run(&p, (result){shown, "padded", "first", &machines[i], .error = NAN});
    time_each_method(&p, times, stats[i]);
    benchmark_state_free(&p.state);
    for (int method = 0; method < kMethods; method++) {
      rows[method][i] =
          (result){shown, "padded", kMethodNames[method], &machines[i], false, times[method], NAN};
      if (applies(bench, method)) csv_add(&rows[method][i]);
    }
  }
  benchmarks_timed++;
  table_begin(machines + first, machine_count - first, &rows[0][first].p);
  for (int method = 0; method < kMethods; method++) {
    if (applies(bench, method))
      table_add(rows[method] + first, rows[method] + first, machine_count - first);
  }
  for (int i = first; i < machine_count && applies(bench, kRecorded); i++) {
    for (int method = kRecorded; method <= kOptimised; method++)
      print_graph_stats(&stats[i][method], kMethodNames[method]);
  }
}

static const case_type *float_in(CuMathMode mode) {
  const case_type *type = kCaseTypes;
  while (type->mode != mode) type++;
  return type;
}

static void time_benchmarks(const char *only, int64_t size) {
  for (const benchmark *bench = kBenchmarks; bench < kBenchmarks + kBenchmarkCount; bench++) {
    if (strcasecmp(only, "all") != 0 && strcasecmp(only, bench->name) != 0) continue;
    for (int i = 0; i < (size > 0 ? 1 : CMX_COUNT(bench->sizes)) && bench->sizes[i] > 0; i++) {
      const int64_t chosen = size > 0 ? size : bench->sizes[i];
      time_benchmark(bench, chosen, float_in(kCuMathFull));
      if (bench->times_fp32) time_benchmark(bench, chosen, float_in(kCuMathFp32));
      if (bench->half_error > 0) time_benchmark(bench, chosen, float_in(kCuMathHalf));
    }
  }
}

int main(int argc, char **argv) {
  const char *only = "all";
  int64_t size = 0;
  CuOptions *options =
      program_start((program_info){"cu-graph-speed-test", kUsage, .use_gpu = "optional"});
  CuOptions_RegisterString(options, "run", &only, "The name of one benchmark, or all");
  CuOptions_RegisterInt(options, "size", &size, "The benchmark's size; 0 means its default sizes");
  results_register_options(options);
  seconds = timing_parse_options(options, argc, argv, 0.2, 0);
  bool known = strcasecmp(only, "all") == 0;
  for (int i = 0; i < kBenchmarkCount; i++) known |= strcasecmp(only, kBenchmarks[i].name) == 0;
  if (!known) program_fail("--run: '%s' is not one of the benchmarks that --help lists", only);
  if (size < 0 || size > 1 << 24) program_fail("--size must be from 0 to 2^24");
  results_begin();
  time_benchmarks(only, size);
  results_end();
  return program_finish(true);
}
