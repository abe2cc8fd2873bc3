// Refits the costs of the GEMM planner. It times the likely plans of many random products, fits the
// costs by least squares, and prints them with the time that the planner loses to its errors.
#include <stdlib.h>

#include "cudamatrix/cuda/gemm/gemm.h"
#include "tools/program.h"

static const char kUsage[] =
    "Refits the costs in cudamatrix/cuda/gemm/costs.c to the selected GPU, and prints them.\n"
    "Usage: cu-gemm-planner-speed-test [options]\n";

enum { kMaxPlans = 32 };

// One product, and the measured times of some of its plans.
typedef struct {
  cmx_cuda_gpu gpu;
  cmx_gemm_shape shape;
  int count;
  cmx_gemm_plan plans[kMaxPlans];
  cmx_gemm_time times[kMaxPlans];
} sample;

static double longer(cmx_gemm_time t) { return fmax(t.host_seconds, t.gpu_seconds); }

// ---- Drawing products ----

typedef struct {
  CuDtype in, out;
  CuMathMode mode;
  int format;  // of weights, or -1
  int share;   // of the products drawn
} kind;

static const kind kKinds[] = {{kCuFloat, kCuFloat, kCuMathFull, -1, 16},
                              {kCuFloat, kCuFloat, kCuMathSplit, -1, 2},
                              {kCuFloat, kCuFloat, kCuMathTf32, -1, 3},
                              {kCuFloat, kCuFloat, kCuMathHalf, -1, 2},
                              {kCuHalf, kCuHalf, kCuMathFull, -1, 3},
                              {kCuInt8, kCuInt32, kCuMathFull, -1, 1},
                              {kCuInt8, kCuFloat, kCuMathFull, -1, 1},
                              {kCuFloat, kCuFloat, kCuMathFull, kCuWeightsFloat, 5},
                              {kCuFloat, kCuFloat, kCuMathFull, kCuWeightsHalf, 2},
                              {kCuFloat, kCuFloat, kCuMathFull, kCuWeightsBFloat16, 1},
                              {kCuHalf, kCuHalf, kCuMathFull, kCuWeightsHalf, 3},
                              {kCuHalf, kCuHalf, kCuMathFull, kCuWeightsInt8, 1}};

static int below(int limit) { return (int)(drand48() * limit); }

static const kind *draw_kind(void) {
  for (;;) {
    const kind *k = &kKinds[below(CMX_COUNT(kKinds))];
    if (below(kKinds[0].share) < k->share) return k;
  }
}

// Uniform in the logarithm.
static int64_t draw_size(double low, bool is_round) {
  const int64_t size = (int64_t)(low * pow(16384 / low, drand48()));
  return is_round && size > 32 ? cmx_round_up(size, 32) : size;
}

typedef struct {
  const kind *kind;
  CuMatrix a, b, c;
  CuTranspose ta, tb;
  CuWeights weights;
  double beta;
} product;

static CuMatrix draw_matrix(int64_t rows, int64_t cols, CuTranspose t, CuDtype type,
                            bool is_tight) {
  CuMatrix m;
  CuMatrix_InitOn(&m, t ? cols : rows, t ? rows : cols, type, CuDevice_Selected(),
                  is_tight ? kCuStrideEqualNumCols : kCuUndefined);
  CuMatrix_SetPattern(m, (uint64_t)below(1000));
  return m;
}

static product draw_product(void) {
  const double max_fmas = 4e10;
  product p = {draw_kind(), .beta = below(4) == 0};
  const bool is_round = below(3) > 0, is_tight = below(3) == 0, by_weights = p.kind->format >= 0;
  int64_t m = 0, n = 0, k = 0;
  do {
    m = draw_size(below(3) == 0 ? 1 : 32, is_round), n = draw_size(32, is_round);
    k = draw_size(below(6) == 0 ? 4 : 48, is_round);
  } while ((double)(m * n * k) > max_fmas || cmx_max(m * n, cmx_max(m, n) * k) > 1 << 26);
  p.ta = !by_weights && below(3) == 0, p.tb = by_weights || below(2);
  p.a = draw_matrix(m, k, p.ta, p.kind->in, is_tight && !by_weights);
  p.b = draw_matrix(k, n, p.tb, p.kind->in, is_tight);
  p.c = draw_matrix(m, n, kCuNoTrans, p.kind->out, is_tight && !by_weights);
  if (by_weights) CuWeights_Init(&p.weights, p.b, p.kind->format);
  return p;
}

static CuStatus multiply(const product *p) {
  if (p->kind->format >= 0) return CuMatrix_AddMatWeights(p->c, 1, p->a, p->weights, p->beta);
  return CuMatrix_AddMatMatEx(p->c, (CuComplex){1, 0}, p->a, p->ta, p->b, p->tb,
                              (CuComplex){p->beta, 0}, p->kind->mode);
}

// ---- Measuring ----

// Keeps every plan of cuBLAS, and a random choice of the others that might be the quickest.
static void keep_plan(void *context, const cmx_gemm_shape *shape, const cmx_gemm_plan *plan) {
  sample *s = context;
  const double limit = 1.8 * cmx_estimate_gemm(shape, &s->plans[0], NULL).gpu_seconds;
  if (plan->tile_m > 0 && cmx_estimate_gemm(shape, plan, NULL).gpu_seconds > limit) return;
  s->plans[s->count < kMaxPlans ? s->count++ : 3 + below(kMaxPlans - 3)] = *plan;
}

// The calls are queued behind some long fills, so the host's time and the GPU's are apart.
static cmx_gemm_time time_plan(const product *p, const sample *s, int i, CuVector filler) {
  static cudaEvent_t start, end;
  if (start == NULL) cudaEventCreate(&start), cudaEventCreate(&end);
  const double estimate = cmx_estimate_gemm(&s->shape, &s->plans[i], NULL).gpu_seconds;
  const int calls = (int)fmax(2, fmin(8, 150e-6 / estimate));
  for (int n = 0; n < 2 + calls / 4; n++) CuVector_SetZero(filler);
  multiply(p);
  cudaEventRecord(start, NULL);
  double host_seconds = INFINITY;  // the quickest call is the nearest to a warm loop's
  for (int n = 0; n < calls; n++) {
    const CuTimer timer = CuTimer_Start();
    multiply(p);
    host_seconds = fmin(host_seconds, CuTimer_Elapsed(timer));
  }
  float milliseconds = 0;
  cudaEventRecord(end, NULL), cudaEventSynchronize(end);
  cudaEventElapsedTime(&milliseconds, start, end);
  return (cmx_gemm_time){host_seconds, 1e-3 * milliseconds / calls};
}

static void measure(sample *s, CuVector filler) {
  product p = draw_product();
  multiply(&p);
  *s = (sample){*cmx_cuda_gpu_of(p.c.device), .count = 1, .plans = {cmx_last_gemm_plan}};
  cmx_forced_gemm_plan = cmx_last_gemm_plan;
  multiply(&p);
  s->shape = cmx_forced_gemm_shape;
  cmx_list_gemm_plans(&s->shape, keep_plan, s);
  for (int i = 0; i < s->count; i++) {
    cmx_forced_gemm_plan = s->plans[i];
    const CuStatus status = multiply(&p);
    if (status == kCuOk) {
      s->times[i] = time_plan(&p, s, i, filler);
    } else if (status == kCuErrorType) {  // cuBLAS refuses some int8 products
      s->plans[i--] = s->plans[--s->count];
    } else {
      program_fail("%s", CuError_Message());
    }
  }
  cmx_forced_gemm_plan = (cmx_gemm_plan){0};
  if (s->count <= 2 && s->plans[0].kernel >= kCmxBySkinny && s->plans[0].kernel <= kCmxByGer)
    s->count = 0;  // these have no rivals, and no costs
  CuMatrix_Free(&p.a), CuMatrix_Free(&p.b), CuMatrix_Free(&p.c), CuWeights_Free(&p.weights);
}

// ---- Fitting ----

typedef struct {
  double gram[kCmxMaxCosts][kCmxMaxCosts], moments[kCmxMaxCosts];
} normal_equations;

// The error is that of the time's logarithm, linearised at the present costs. Large errors are
// weighted down, as outliers.
static void add_equation(normal_equations *e, const double *shares, bool of_host, double modelled,
                         double measured, double weight) {
  const double error = log(measured / modelled);
  double row[kCmxMaxCosts] = {0};
  for (int j = 0; cmx_gemm_costs[j].name != NULL; j++) {
    if ((cmx_gemm_costs[j].unit == kCmxHostMicroseconds) == of_host) row[j] = shares[j] / modelled;
  }
  weight /= 1 + pow((of_host ? 4 : 2) * error, 2);
  for (int j = 0; j < kCmxMaxCosts; j++) {
    e->moments[j] += weight * row[j] * (1 + error);
    for (int l = 0; l < kCmxMaxCosts && row[j] != 0; l++) e->gram[j][l] += weight * row[j] * row[l];
  }
}

static double quickest_on_gpu(const sample *s) {
  double best = INFINITY;
  for (int i = 0; i < s->count; i++) best = fmin(best, s->times[i].gpu_seconds);
  return best;
}

// Non-negative least squares by coordinate descent. A slight pull towards the present values holds
// the costs that no sample has. A plan counts for less if it is far from the quickest.
static void fit(const sample *samples, int64_t count) {
  const double pull = 0.01, min_factor = 0.05;
  static normal_equations e;
  memset(&e, 0, sizeof e);
  for (const sample *s = samples; s < samples + count; s++) {
    for (int i = 0; i < s->count; i++) {
      double shares[kCmxMaxCosts] = {0};
      const cmx_gemm_time got = s->times[i],
                          model = cmx_estimate_gemm(&s->shape, &s->plans[i], shares);
      add_equation(&e, shares, true, model.host_seconds, got.host_seconds, 1);
      add_equation(&e, shares, false, model.gpu_seconds, got.gpu_seconds,
                   quickest_on_gpu(s) / got.gpu_seconds);
    }
  }
  double factors[kCmxMaxCosts];
  for (int j = 0; j < kCmxMaxCosts; j++) factors[j] = 1;
  for (int step = 0; step < 5000 * kCmxMaxCosts; step++) {
    const int j = step % kCmxMaxCosts;
    double residual = e.moments[j] + pull * (1 - factors[j]);
    for (int l = 0; l < kCmxMaxCosts; l++) residual -= e.gram[j][l] * factors[l];
    factors[j] = fmax(min_factor, factors[j] + residual / (e.gram[j][j] + pull));
  }
  for (int j = 0; cmx_gemm_costs[j].name != NULL; j++) cmx_gemm_costs[j].value *= factors[j];
}

// ---- Reporting ----

// The measured time on the GPU, or the host's as modelled, which is less noisy than its
// measurement.
static double time_of(const sample *s, int i) {
  return longer((cmx_gemm_time){cmx_estimate_gemm(&s->shape, &s->plans[i], NULL).host_seconds,
                                s->times[i].gpu_seconds});
}

static void print_loss(const sample *s, int chosen, int best) {
  char plans[2][64];
  cmx_describe_gemm_plan(plans[0], sizeof plans[0], &s->plans[chosen]);
  cmx_describe_gemm_plan(plans[1], sizeof plans[1], &s->plans[best]);
  printf("  %lldx%lldx%lld %s %c%c: %s takes %.1f us, and %s %.1f\n", (long long)s->shape.m,
         (long long)s->shape.n, (long long)s->shape.k, CuDtype_Name(s->shape.a.type),
         "NT"[s->shape.a.is_transposed], "NT"[s->shape.b.is_transposed], plans[0],
         1e6 * time_of(s, chosen), plans[1], 1e6 * time_of(s, best));
}

static void report(const char *title, const sample *samples, int64_t count, double notable_loss) {
  double log_loss = 0;
  int judged = 0, slower_than_cublas = 0;
  for (const sample *s = samples; s < samples + count; s++) {
    const cmx_gemm_plan plan = cmx_choose_gemm_plan(&s->shape, NULL);
    int chosen = -1, best = 0, cublas = -1;
    for (int i = 0; i < s->count; i++) {
      if (memcmp(&plan, &s->plans[i], offsetof(cmx_gemm_plan, repacks_a)) == 0) chosen = i;
      if (s->plans[i].kernel == kCmxByCublas || s->plans[i].kernel == kCmxByCublasLt) cublas = i;
      if (time_of(s, i) < time_of(s, best)) best = i;
    }
    if (chosen < 0) continue;
    const double loss = time_of(s, chosen) / time_of(s, best);
    const bool loses_to_cublas = cublas >= 0 && time_of(s, chosen) > 1.05 * time_of(s, cublas);
    if (loss > notable_loss || (loses_to_cublas && isfinite(notable_loss)))
      print_loss(s, chosen, loses_to_cublas ? cublas : best);
    judged++, log_loss += log(loss), slower_than_cublas += loses_to_cublas;
  }
  printf(
      "%s, the chosen plan takes %.3f times as long as the quickest on %d products.\n"
      "It is over 5%% slower than cuBLAS on %d.\n",
      title, exp(log_loss / judged), judged, slower_than_cublas);
}

static int64_t gather(sample *samples, int64_t count, const char *path) {
  FILE *file = path[0] != '\0' ? fopen(path, "rb") : NULL;
  if (file != NULL) {
    count = (int64_t)fread(samples, sizeof *samples, (size_t)count, file);
  } else {
    CuVector filler;
    CuDevice_SelectGpuId("yes");
    CuVector_Init(&filler, 1 << 26, kCuFloat);
    CuError_SetHandler(NULL, NULL);  // measure() decides which errors are fatal
    for (int64_t i = 0; i < count; i++) measure(&samples[i], filler);
    CuVector_Free(&filler);
    if (path[0] != '\0' && ((file = fopen(path, "wb")) == NULL ||
                            fwrite(samples, sizeof *samples, (size_t)count, file) < (size_t)count))
      program_fail("cannot write %s", path);
  }
  if (file != NULL) fclose(file);
  for (int64_t i = 0; i < count; i++) samples[i].shape.gpu = &samples[i].gpu;
  return count;
}

int main(int argc, char **argv) {
  int64_t count = 1500, seed = 1;
  double notable_loss = 1.5;
  const char *path = "";
  CuOptions *options = program_start((program_info){"cu-gemm-planner-speed-test", .usage = kUsage});
  CuOptions_RegisterInt(options, "products", &count, "How many random products to time");
  CuOptions_RegisterInt(options, "seed", &seed, "Which products they are");
  CuOptions_RegisterDouble(
      options, "show-losses", &notable_loss,
      "List the products whose plan takes this many times the quickest's time");
  CuOptions_RegisterString(
      options, "measurements", &path,
      "A file of measurements to reuse, or to write if it does not exist. Only "
      "a build with the same cmx_gemm_shape can read it.");
  program_parse(argc, argv);
  srand48(seed);
  if (count < 1) program_fail("--products must be at least 1");
  sample *samples = program_calloc((size_t)count, sizeof *samples);
  count = gather(samples, count, path);
  report("With the present costs", samples, count, INFINITY);
  for (int round = 0; round < 3; round++) fit(samples, count);
  report("With the costs below", samples, count, notable_loss);
  for (const cmx_cost *c = cmx_gemm_costs; c->name != NULL; c++)
    printf("  X(%s, %.3g,\n", c->name, c->value);
  free(samples);
  return program_finish(true);
}
