// Times whole transformer networks: as an optimised graph on a GPU, and deferred on the CPU.
#include <fnmatch.h>

#include "speed-tests/driver/results.h"
#include "speed-tests/networks/network.h"

static const char kUsage[] =
    "Times transformer networks with random weights. A GPU replays an optimised graph, with\n"
    "half activations. The CPU defers the calls, with float activations. A case is named\n"
    "MODEL-WORK:\n"
    "  whisper-large (large-v3), whisper-base\n"
    "    token    one decoding step, after 100 tokens and over 1,500 frames\n"
    "    beams    the same for 5 beams of one utterance\n"
    "    batch    the same for 32 utterances\n"
    "    encoder  the encoder on 30 s of audio\n"
    "    clips    the encoder on 16 such clips\n"
    "  conformer (the large one, with 17 layers of width 512)\n"
    "    encoder  the encoder on 10 s of audio\n"
    "    clips    the encoder on 16 such clips\n"
    "  llama-1b (the sizes of Llama 3.2 1B), llama-135m (those of SmolLM2)\n"
    "    token    one decoding step, after 255 tokens\n"
    "    batch    the same for 32 sequences\n"
    "    prompt   the step that reads a prompt of 256 tokens\n"
    "Usage: cu-transformer-speed-test [options]";

// peers/pytorch_networks.py has the same sizes and cases.
// clang-format off
static const network_sizes
//                   layers width heads key_heads hidden features frames vocabulary context cached
    kWhisperLarge = {32,    1280, 20,   20,       5120,  128,     1500,  51866,     448,    100},
    kWhisperBase  = {6,     512,  8,    8,        2048,  80,      1500,  51865,     448,    100},
    kConformerL   = {17,    512,  8,    8,        2048,  80,      250,   0,         0,      0},
    kLlama1B      = {16,    2048, 32,   8,        8192,  0,       0,     128256,    512,    255},
    kLlama135M    = {30,    576,  9,    3,        1536,  0,       0,     49152,     512,    255},
    kTiny         = {2,     64,   4,    4,        96,    10,      21,    101,       16,     9},
    kTinyGrouped  = {2,     64,   4,    2,        96,    0,       0,     101,       16,     9};
// clang-format on

// Where a case runs unless --run gives its exact name.
enum { kOnCpu = 1, kOnGpu = 2, kOnBoth = kOnCpu | kOnGpu, kOnlyByName = 0 };

static const struct {
  network_case c;
  int where;
} kCases[] = {
    {{"whisper-large-token", &kWhisperDecoder, &kWhisperLarge, 1, 1, 1}, kOnGpu},
    {{"whisper-large-beams", &kWhisperDecoder, &kWhisperLarge, 1, 5, 1}, kOnGpu},
    {{"whisper-large-batch", &kWhisperDecoder, &kWhisperLarge, 32, 1, 1}, kOnGpu},
    {{"whisper-large-encoder", &kWhisperEncoder, &kWhisperLarge, 1, 1, 0}, kOnGpu},
    {{"whisper-large-clips", &kWhisperEncoder, &kWhisperLarge, 16, 1, 0}, kOnGpu},
    {{"whisper-base-token", &kWhisperDecoder, &kWhisperBase, 1, 1, 1}, kOnBoth},
    {{"whisper-base-beams", &kWhisperDecoder, &kWhisperBase, 1, 5, 1}, kOnBoth},
    {{"whisper-base-batch", &kWhisperDecoder, &kWhisperBase, 32, 1, 1}, kOnGpu},
    {{"whisper-base-encoder", &kWhisperEncoder, &kWhisperBase, 1, 1, 0}, kOnBoth},
    {{"whisper-base-clips", &kWhisperEncoder, &kWhisperBase, 16, 1, 0}, kOnGpu},
    {{"conformer-encoder", &kConformer, &kConformerL, 1, 1, 0}, kOnBoth},
    {{"conformer-clips", &kConformer, &kConformerL, 16, 1, 0}, kOnGpu},
    {{"llama-1b-token", &kLlama, &kLlama1B, 1, 1, 1}, kOnGpu},
    {{"llama-1b-batch", &kLlama, &kLlama1B, 32, 1, 1}, kOnGpu},
    {{"llama-1b-prompt", &kLlama, &kLlama1B, 1, 1, 256}, kOnGpu},
    {{"llama-135m-token", &kLlama, &kLlama135M, 1, 1, 1}, kOnBoth},
    {{"llama-135m-batch", &kLlama, &kLlama135M, 32, 1, 1}, kOnBoth},
    {{"llama-135m-prompt", &kLlama, &kLlama135M, 1, 1, 256}, kOnBoth},
    {{"tiny-whisper-beams", &kWhisperDecoder, &kTiny, 2, 3, 1}, kOnlyByName},
    {{"tiny-whisper-clips", &kWhisperEncoder, &kTiny, 3, 1, 0}, kOnlyByName},
    {{"tiny-conformer-clips", &kConformer, &kTiny, 3, 1, 0}, kOnlyByName},
    {{"tiny-llama-batch", &kLlama, &kTinyGrouped, 3, 1, 1}, kOnlyByName},
    {{"tiny-llama-prompt", &kLlama, &kTinyGrouped, 2, 1, 10}, kOnlyByName},
};

static double seconds;
static bool print_profile, all_right = true;

// ---- One case ----

typedef struct {
  network net;
  CuGraph graph;  // on a GPU
} timed_network;

static void run_step(void *context, int64_t index) {
  (void)index;
  const timed_network *t = context;
  if (CuDevice_Enabled()) {
    CuGraph_Replay(t->graph);
  } else {
    CuDefer_Begin();
    network_run(&t->net);
    CuDefer_End();
  }
}

// Returns the relative difference between a timed step and ordinary calls, and times that step.
static double compare_with_eager(timed_network *t, double *elapsed) {
  const CuMatrix out = t->net.output;
  CuMatrix eager = program_matrix(out.rows, out.cols);
  network_run(&t->net);
  CuMatrix_CopyFromMat(eager, out, kCuNoTrans);
  CuMatrix_Set(out, NAN);
  CuDevice_Synchronize();
  const CuTimer timer = CuTimer_Start();
  run_step(t, 0);
  CuDevice_Synchronize();
  *elapsed = CuTimer_Elapsed(timer);
  CuDifference difference;
  CuMatrix_Difference(out, eager, &difference);
  CuMatrix_Free(&eager);
  return difference.frobenius;
}

// The library's profile of one step counts its flops and bytes.
static void profile_step(timed_network *t, problem *p) {
  static CuProfileNode nodes[512];
  CuDevice_ResetProfile();
  CuDevice_SetProfiling(true);
  run_step(t, 0);
  CuDevice_SetProfiling(false);
  const int64_t count = CuDevice_GetProfileNodes(nodes, PROGRAM_COUNT(nodes));
  for (int i = 0; i < count && i < PROGRAM_COUNT(nodes); i++)
    p->flops += nodes[i].flops, p->bytes += nodes[i].bytes;
}

static result time_network(const network_case *c, const machine *m, problem p) {
  timed_network t = {.net = network_create(c, p.variant, p.type->in)};
  if (m->device != kCuHost) {
    CuGraph_Begin();
    network_run(&t.net);
    CuGraph_End(&t.graph);
    CuGraph_Optimize(t.graph);
  }
  p.sizes[0] = t.net.output.rows, p.sizes[1] = t.net.output.cols;
  result r = {p, "padded", "cumatrix", m, .cold = false};
  double once = 0;
  r.error = compare_with_eager(&t, &once);
  const bool in_float = p.type->in == kCuFloat && p.variant == kCuWeightsFloat;
  if (!(r.error <= (in_float ? 1e-5 : 0.03))) {
    CuLog_Write(kCuLogWarning, "%s differs from ordinary calls by %g.", c->name, r.error);
    all_right = false;
  }
  const int samples = (int)fmin(fmax(seconds / once, 3), 1000);
  r.time = time_work(&(timed_work){run_step, &t, .samples = samples}, seconds);
  profile_step(&t, &r.p);
  CuGraph_Free(&t.graph);
  network_free(&t.net);
  return r;
}

// ---- Choosing the cases ----

// `patterns` is a list of shell patterns, separated by commas.
static bool matches(const char *patterns, const char *name, bool exactly) {
  char *copy = program_format("%s", patterns), *rest = copy;
  bool found = false;
  for (const char *pattern; !found && (pattern = strsep(&rest, ",")) != NULL;)
    found = exactly ? strcmp(pattern, name) == 0 : fnmatch(pattern, name, 0) == 0;
  free(copy);
  return found;
}

// Returns the number of measurements.
static int time_case(const network_case *c, const machine *m, const char *formats) {
  static const custom_operation kTwoSizes = {.rank = 2};
  const operation op = {c->name, kCustom, .variants = kWeightFormats, .custom = &kTwoSizes};
  const bool on_cpu = m->device == kCuHost;
  if (formats[0] == '\0') formats = on_cpu ? "*" : "half";
  int count = 0;
  for (CuWeightFormat f = 0; kWeightFormats[f] != NULL; f++) {
    if (!matches(formats, kWeightFormats[f], false)) continue;
    const case_type *type = &kCaseTypes[on_cpu ? kCuFloat : kCuHalf];
    const result r = time_network(c, m, (problem){&op, type, .variant = f});
    if (count++ == 0) table_begin(m, 1, &r.p);
    table_add(&r, &r, 1);
    csv_add(&r);
    if (print_profile) CuDevice_PrintProfileNodes();
  }
  return count;
}

int main(int argc, char **argv) {
  const char *names = "*", *formats = "";
  CuOptions *options =
      program_start((program_info){"cu-transformer-speed-test", kUsage, .use_gpu = "optional"});
  CuOptions_RegisterString(options, "run", &names,
                           "A list of cases, in which * matches any text. The CPU runs a large "
                           "case only if it is named in full.");
  CuOptions_RegisterString(options, "formats", &formats,
                           "A list of weight formats (float, half, bfloat16, int8). The default is "
                           "half on a GPU, and all of them on the CPU.");
  CuOptions_RegisterBool(options, "profile", &print_profile, "Log the profile of one step");
  results_register_options(options);
  seconds = timing_parse_options(options, argc, argv, 0.1, 0);
  results_begin();
  int timed = 0;
  for (const machine *m = machines; m < machines + machine_count; m++) {
    CuDevice_SelectForThread(m->device);
    for (int i = 0; i < PROGRAM_COUNT(kCases); i++) {
      const bool by_default = kCases[i].where & (m->device == kCuHost ? kOnCpu : kOnGpu);
      if (matches(names, kCases[i].c.name, !by_default))
        timed += time_case(&kCases[i].c, m, formats);
    }
  }
  results_end();
  if (timed == 0) program_fail("--run and --formats select none of the cases that --help lists");
  return program_finish(all_right);
}
