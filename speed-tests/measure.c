#include "speed-tests/measure.h"

#include <math.h>
#include <stdlib.h>

#include "speed-tests/machine.h"
#include "tools/program.h"

enum { kMostSets = 256, kCheckedLines = 5, kCheckedElements = 1 << 14 };
static const double kColdBytes = 512e6;

// Peers are held only to the right answer, not to the library's accuracy.
static const double kPeerLeniency = 1000;

static bool always(call *c, void **state) {
  (void)c;
  (void)state;
  return true;
}

static void run_library(call *c, void *state) {
  (void)state;
  c->p.op->run(c);
}

const peer kLibrary = {"cumatrix", kEitherDevice, always, run_library, NULL};

static void randomise(CuVector v) {
  if (v.dtype == kCuFloat || v.dtype == kCuDouble) {
    CuVector_SetRandn(v);
    return;
  }
  if (is_complex(v.dtype) || is_integer(v.dtype)) {
    static uint64_t seed;
    CuMatrix_SetPattern(CuMatrix_Wrap(v.data, 1, v.dim, v.dim, v.dtype, v.device), seed++);
    return;
  }
  CuVector singles;
  CuVector_InitOn(&singles, v.dim, kCuFloat, v.device, kCuUndefined);
  CuVector_SetRandn(singles);
  CuVector_CopyFromVec(v, singles);
  CuVector_Free(&singles);
}

workload workload_create(const problem *p, layout where, bool cold) {
  const int64_t count = cold ? (int64_t)fmax(1, fmin(kMostSets, kColdBytes / problem_bytes(p))) : 1;
  const workload w = {calloc((size_t)count, sizeof(call)), count, cold};
  if (w.sets == NULL) program_fail("out of memory");
  for (call *c = w.sets; c < w.sets + count; c++) {
    call_create(c, p, where, where);
    randomise(c->a.storage);
    randomise(c->b.storage);
    randomise(c->old.storage);
  }
  return w;
}

void workload_free(workload *w) {
  for (int64_t i = 0; i < w->count; i++) call_free(&w->sets[i]);
  free(w->sets);
}

typedef struct {
  const workload *w;
  const peer *who;
  void *states[kMostSets];
} prepared;

static void run_warm(void *context, int64_t index) {
  (void)index;
  const prepared *job = context;
  job->who->run(job->w->sets, job->states[0]);
}

static void run_cold(void *context, int64_t index) {
  const prepared *job = context;
  job->who->run(&job->w->sets[index], job->states[index]);
}

static bool gives_right_result(const prepared *job) {
  call *c = job->w->sets;
  const bool ours = job->who->prepare == kLibrary.prepare;
  if (!ours && c->p.op->result != kInPlace && c->p.beta == 0)
    CuMatrix_Set(c->out.m, 1);  // some read it
  job->who->run(c, job->states[0]);
  const char *complaint =
      call_verify(c, (thoroughness){kCheckedLines, kCheckedElements, ours ? 1 : kPeerLeniency});
  if (complaint == NULL) return true;
  char text[64], type[64], message[512];
  snprintf(message, sizeof message, "%s is wrong for %s<%s> %s %s: %s", job->who->name,
           c->p.op->name, problem_type(&c->p, type), problem_shape(&c->p, text),
           problem_variant(&c->p), complaint);
  if (ours) program_fail("%s", message);
  CuLog_Write(kCuLogWarning, "%s", message);
  return false;
}

bool measure(const workload *w, const peer *who, double seconds, timing *result) {
  prepared job = {w, who, {NULL}};
  int64_t ready = 0;
  while (ready < w->count && who->prepare(&w->sets[ready], &job.states[ready])) {
    call_reset_output(&w->sets[ready++]);
  }
  const bool usable = ready == w->count && gives_right_result(&job);
  if (usable) {
    const timed_work warm = {.call = run_warm, .context = &job};
    const timed_work cold = {run_cold, &job, machine_flush_cache, w->count};
    *result = time_work(w->cold ? &cold : &warm, seconds);
  }
  while (who->release != NULL && ready > 0) who->release(job.states[--ready]);
  return usable;
}

double workload_error(const workload *w) {
  enum { kMostRows = 16, kMostCols = 128 };
  const call *c = w->sets;
  if (c->p.op->lines != kProduct) return NAN;
  const CuMatrix out = c->out.m, a = c->a.m, b = c->b.m;
  const int64_t rows = cmx_min(out.rows, kMostRows), row = out.rows - rows;
  const int64_t cols = cmx_min(out.cols, kMostCols), col = out.cols - cols;
  CuMatrix exact;
  CuDifference difference;
  CuMatrix_InitOn(&exact, rows, cols, is_complex(out.dtype) ? kCuComplexDouble : kCuDouble,
                  out.device, kCuUndefined);
  CuMatrix_AddMatMatReference(
      exact, (CuComplex){1, 0},
      c->ta ? CuMatrix_ColRange(a, row, rows) : CuMatrix_RowRange(a, row, rows), c->ta,
      c->tb ? CuMatrix_RowRange(b, col, cols) : CuMatrix_ColRange(b, col, cols), c->tb,
      (CuComplex){0, 0});
  CuMatrix_Difference(CuMatrix_Range(out, row, rows, col, cols), exact, &difference);
  CuMatrix_Free(&exact);
  return difference.frobenius;
}

void apply_timing_options(double seconds, int64_t threads) {
  if (!(seconds > 0 && seconds <= 60)) program_fail("--seconds must be above 0, and at most 60");
  if (threads < 0 || threads > 256) program_fail("--threads must be from 0 to 256");
  CuCpu_SetNumThreads((int32_t)threads);
}

int parse_shapes(const char *text, shape shapes[kMaxShapes]) {
  const double most_elements = 0x1p40;
  const char *at = text;
  for (int count = 0; count < kMaxShapes; at++) {
    shape *s = &shapes[count++];
    double elements = 1;
    for (s->rank = 0; s->rank == 0 || (*at == 'x' && s->rank < 3); s->rank++) {
      char *end = NULL;
      s->sizes[s->rank] = strtoll(at + (s->rank > 0), &end, 10);
      elements *= fmax(0, (double)s->sizes[s->rank]);
      at = end;
    }
    if (elements < 1 || elements > most_elements || (*at != ',' && *at != '\0')) {
      program_fail(
          "--sizes=%s is not a list such as 16,128 or 64x64,2x1024, with from 1 to 2^40 elements "
          "in each",
          text);
    }
    if (*at == '\0') return count;
  }
  program_fail("--sizes has more than %d entries", kMaxShapes);
}
