// Times runs of calls as they are, recorded, optimised, and deferred.
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "speed-tests/driver/results.h"
#include "speed-tests/graph-benchmarks.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times runs of calls eagerly, as a recorded graph, as an optimised one, and deferred:\n"
    "  Tdnnf     a TDNN-F forward pass; the size is the batch\n"
    "  Weights   the same with constant weights, in float and in half\n"
    "  Lengths   that, keeping every third frame after three layers, with a new length on each\n"
    "            call; the size is the longest. With --run, the first call is timed too.\n"
    "  Layer     1536 x 320 weights, bias, ReLU, batch norm and bypass; the size is the rows\n"
    "  Gmm       scoring features under a GMM; the size is the frames\n"
    "  Chain     100 dependent vector operations; the size is the length\n"
    "  FiveMaps  five elementwise calls on a square matrix; the size is the side\n"
    "  Fbank     80 filterbanks of 16 kHz audio, without dither; the size is the seconds\n"
    "  Wav2vec2  wav2vec2-base with random weights, in float and in half; the size is the seconds\n"
    "Usage: cu-graph-speed-test [options]";

enum { kEager, kRecorded, kOptimised, kDeferred, kWays };
static const char *const kWayNames[kWays] = {"eager", "recorded", "optimised", "deferred"};

static double seconds;
static int scenes_timed;

typedef struct {
  const scene *of;
  stage stage;
  CuGraph graph;
  int way;
} performance;

static void perform(void *context, int64_t index) {
  (void)index;
  performance *p = context;
  if (p->way == kDeferred) CuDefer_Begin();
  p->way == kEager || p->way == kDeferred ? p->of->run(&p->stage) : (void)CuGraph_Replay(p->graph);
  if (p->way == kDeferred) CuDefer_End();
  p->stage.runs++;
}

static bool applies(const scene *of, int way) {
  return !of->changes_shape || way == kEager || way == kDeferred;
}

// The first run of a process also loads the kernels that it needs.
static void time_first_run(performance *p, result row) {
  CuDevice_Synchronize();
  p->way = kDeferred;
  const CuTimer timer = CuTimer_Start();
  perform(p, 0);
  CuDevice_Synchronize();
  const double elapsed = CuTimer_Elapsed(timer);
  row.time = (timing){.median = elapsed, .samples = 1};
  csv_add(&row);
  printf("  %s, first call: %.1f ms\n", row.on->device == kCuHost ? "CPU" : "GPU", elapsed * 1e3);
}

// Every way starts from `start`, and must give what the eager one left in `wanted`.
static double check_and_time_once(performance *p, CuMatrix start, CuMatrix wanted) {
  CuMatrix_CopyFromMat(p->stage.output, start, kCuNoTrans);
  p->stage.runs = 0;
  const CuTimer timer = CuTimer_Start();
  perform(p, 0);
  const double elapsed = CuTimer_Elapsed(timer);
  if (p->way == kEager) CuMatrix_CopyFromMat(wanted, p->stage.output, kCuNoTrans);
  CuDifference difference;
  CuMatrix_Difference(p->stage.output, wanted, &difference);
  if (!(difference.frobenius <= (CuDevice_MathMode() == kCuMathHalf ? p->of->half_error : 1e-5)))
    program_fail("%s is wrong when %s, by %g", p->of->name, kWayNames[p->way],
                 difference.frobenius);
  return elapsed;
}

static void time_each_way(performance *p, timing times[kWays], CuGraphStats stats[kWays]) {
  const double slow_seconds = 0.25;
  const CuMatrix out = p->stage.output;
  CuMatrix start, wanted;
  CuMatrix_Init(&start, out.rows, out.cols, out.dtype);
  CuMatrix_Init(&wanted, out.rows, out.cols, out.dtype);
  CuMatrix_CopyFromMat(start, out, kCuNoTrans);
  for (p->way = kEager; p->way < kWays; p->way++) {
    if (!applies(p->of, p->way)) continue;
    if (p->way == kRecorded) {
      CuGraph_Begin();
      p->of->run(&p->stage);
      CuGraph_End(&p->graph);
    }
    if (p->way == kOptimised) CuGraph_Optimize(p->graph);
    CuGraph_GetStats(p->graph, &stats[p->way]);
    const bool slow = check_and_time_once(p, start, wanted) > slow_seconds && !CuDevice_Enabled();
    times[p->way] = time_work(&(timed_work){perform, p, .samples = slow ? 3 : 0}, seconds);
  }
  CuGraph_Free(&p->graph);
  CuMatrix_Free(&start);
  CuMatrix_Free(&wanted);
}

static void print_figures(const CuGraphStats *s, const char *way) {
  printf(
      "  %s, %s: %lld nodes, %lld edges, %.1f MB of temporaries, %.2f ms to build, %.2f ms to "
      "optimise\n",
      s->device == kCuHost ? "CPU" : "GPU", way, (long long)s->nodes, (long long)s->edges,
      (double)s->temporary_bytes / 1e6, s->build_seconds * 1e3, s->optimize_seconds * 1e3);
}

// The problem is the input's shape, and its bytes are two reads and a write of that.
static void time_scene(const scene *of, int64_t size, const case_type *type) {
  const int first =
      type->mode != kCuMathFull && machines[0].device == kCuHost;  // a CPU has one mode
  if (first == machine_count) return;
  const operation op = {of->name, kWhole, kElements, .inputs = 2};
  result rows[kWays][CMX_COUNT(machines)] = {0};
  CuGraphStats stats[CMX_COUNT(machines)][kWays] = {0};
  CuDevice_SetMathMode(type->mode);
  for (int i = first; i < machine_count; i++) {
    performance p = {.of = of};
    timing times[kWays];
    CuDevice_SelectForThread(machines[i].device);
    stage_create(&p.stage, of, size);
    const problem shown = {
        &op, type, {p.stage.input.rows, p.stage.input.cols}, .alpha = 1, .flops = p.stage.flops};
    if (of->changes_shape && scenes_timed == 0)
      time_first_run(&p, (result){shown, "padded", "first", &machines[i], .error = NAN});
    time_each_way(&p, times, stats[i]);
    stage_free(&p.stage);
    for (int way = 0; way < kWays; way++) {
      rows[way][i] =
          (result){shown, "padded", kWayNames[way], &machines[i], false, times[way], NAN};
      if (applies(of, way)) csv_add(&rows[way][i]);
    }
  }
  scenes_timed++;
  table_begin(machines + first, machine_count - first, &rows[0][first].p);
  for (int way = 0; way < kWays; way++) {
    if (applies(of, way)) table_add(rows[way] + first, rows[way] + first, machine_count - first);
  }
  for (int i = first; i < machine_count && applies(of, kRecorded); i++) {
    for (int way = kRecorded; way <= kOptimised; way++)
      print_figures(&stats[i][way], kWayNames[way]);
  }
}

static void time_scenes(const char *only, int64_t size) {
  const case_type *half = kCaseTypes;
  while (half->mode != kCuMathHalf) half++;
  for (const scene *of = kScenes; of < kScenes + kSceneCount; of++) {
    if (strcasecmp(only, "all") != 0 && strcasecmp(only, of->name) != 0) continue;
    for (int i = 0; i < (size > 0 ? 1 : CMX_COUNT(of->sizes)) && of->sizes[i] > 0; i++) {
      time_scene(of, size > 0 ? size : of->sizes[i], kCaseTypes);
      if (of->half_error > 0) time_scene(of, size > 0 ? size : of->sizes[i], half);
    }
  }
}

int main(int argc, char **argv) {
  const char *only = "all";
  int64_t size = 0;
  CuOptions *options =
      program_start((program_info){"cu-graph-speed-test", kUsage, .use_gpu = "optional"});
  CuOptions_RegisterString(options, "run", &only, "One of those, or all");
  CuOptions_RegisterInt(options, "size", &size, "Its size; 0 takes the usual ones");
  results_register_options(options);
  seconds = timing_parse_options(options, argc, argv, 0.2, 0);
  bool known = strcasecmp(only, "all") == 0;
  for (int i = 0; i < kSceneCount; i++) known |= strcasecmp(only, kScenes[i].name) == 0;
  if (!known) program_fail("--run: '%s' is not one of those in --help", only);
  if (size < 0 || size > 1 << 24) program_fail("--size must be from 0 to 2^24");
  results_begin();
  time_scenes(only, size);
  results_end();
  return program_finish(true);
}
