// Builds a problem's operands, checks an implementation's result, and then times it.
#include "speed-tests/driver/measure.h"

#include <float.h>
#include <math.h>

#include "speed-tests/driver/machine.h"
#include "tests/cases/cells.h"
#include "tests/cases/networks.h"
#include "tools/program.h"

enum { kMaxSets = 256, kCheckedLines = 5, kCheckedElements = 1 << 14, kCheckedSide = 1024 };
static const double kColdBytes = 512e6, kFreshBytes = 256e3;

// A peer's result must be correct, but need not be as accurate as the library's. cuDNN's softmax,
// for one, is more than one rounding away from the true result in bfloat16.
static double peer_leniency(const peer *who, const call *c) {
  const bool lacks_digits =
      c->p.type->out == kCuDouble && who->works_in_float != NULL && who->works_in_float(c);
  return c->p.type->out == kCuBFloat16 ? 4000
         : lacks_digits                ? 1000.0 * FLT_EPSILON / DBL_EPSILON
                                       : 1000;
}

static bool always(call *c, void **state) {
  (void)c;
  (void)state;
  return true;
}

static void run_library(call *c, void *state) {
  (void)state;
  c->p.op->run(c);
}

const peer kLibrary = {"cumatrix", kEitherDevice, always, run_library, .release = NULL};

// An operand that is updated repeatedly soon holds only zeros, infinities or subnormal numbers,
// which change a CPU's speed. So on the CPU such an operand is reset before each sample.
static bool needs_fresh_operands(const problem *p) {
  call c = {.p = *p};
  if (p->op->lines != kCells || CuDevice_Enabled()) return false;
  call_read_form(&c);
  return c.out.form.role == '+' && c.out.form.share > 0;
}

workload workload_create(const problem *p, layout where, bool cold) {
  const bool fresh = needs_fresh_operands(p);
  const double bytes = cold ? kColdBytes : fresh ? kFreshBytes : 0;
  const double footprint = p->op->lines == kCells ? 4.0 * (double)(p->sizes[0] * p->sizes[1]) : 0;
  const int64_t count = (int64_t)fmax(1, fmin(kMaxSets, bytes / fmax(problem_bytes(p), footprint)));
  const workload w = {program_calloc((size_t)count, sizeof(call)), count, cold, .fresh = fresh};
  for (call *c = w.sets; c < w.sets + count; c++) {
    call_create(c, p, where, where);
    call_randomise(c, kOneToOne);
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
  void *states[kMaxSets];
} prepared;

static void run_warm(void *context, int64_t index) {
  (void)index;
  const prepared *job = context;
  job->who->run(job->w->sets, job->states[0]);
}

static void before_sample(void *context) {
  const workload *w = ((const prepared *)context)->w;
  for (int64_t i = 0; w->fresh && i < w->count; i++) call_reset_output(&w->sets[i]);
  if (w->cold) machine_flush_cache();
}

static void run_each_set(void *context, int64_t index) {
  const prepared *job = context;
  job->who->run(&job->w->sets[index], job->states[index]);
}

// The reference takes many seconds if a result depends on every element of a large operand.
static bool is_slow_to_check(const problem *p) {
  return p->op->lines == kCells && p->sizes[0] * p->sizes[1] > kCheckedSide * kCheckedSide &&
         (operation_waits(p->op) || operation_has_trait(p->op, ">1 ") ||
          operation_has_trait(p->op, "#cubic"));
}

static const char *verify_smaller(problem p, thoroughness how) {
  for (int i = 0; i < 2; i++) p.sizes[i] = cmx_min(p.sizes[i], kCheckedSide);
  workload w = workload_create(&p, (layout){0}, false);
  call_reset_output(w.sets);
  p.op->run(w.sets);
  const char *mismatch = call_verify(w.sets, how);
  workload_free(&w);
  return mismatch;
}

// The relative Frobenius error of a few rows, spread from the first to the last.
static double custom_error(const call *c) {
  CuMatrix operands[kMaxOperands] = {0}, wanted;
  for (int k = 0; k < c->count; k++) operands[k] = copy_in_doubles(c->operands[k].m);
  const int64_t rows = operands[0].rows,
                step = rows > kCheckedLines ? (rows - 1) / (kCheckedLines - 1) : 1;
  const CuMatrix got = CuMatrix_EveryNthRow(operands[0], step);
  CuMatrix_InitOn(&wanted, got.rows, got.cols, kCuDouble, kCuHost, kCuUndefined);
  for (int64_t r = 0; r < got.rows; r++)
    c->p.op->custom->reference_row(row_in(wanted, r), r * step, &c->p, operands);
  CuDifference difference;
  CuMatrix_Difference(got, wanted, &difference);
  for (int k = 0; k < c->count; k++) CuMatrix_Free(&operands[k]);
  CuMatrix_Free(&wanted);
  return difference.frobenius;
}

// A peer's result is also compared with all of the library's, since the reference covers few rows.
static void verify_custom(call *c, const char *name, bool is_peer) {
  const CuMatrix out = c->out.m;
  const double allowed = out.dtype == kCuFloat  ? 2e-5
                         : out.dtype == kCuHalf ? 2e-3
                                                : 2e-2,
               error = custom_error(c);
  if (!(error <= allowed)) program_fail("%s has a relative error of %g", name, error);
  if (!is_peer) return;
  CuMatrix theirs;
  CuDifference difference;
  CuMatrix_Init(&theirs, out.rows, out.cols, out.dtype);
  CuMatrix_CopyFromMat(theirs, out, kCuNoTrans);
  call_reset_output(c);
  c->p.op->run(c);
  CuMatrix_Difference(out, theirs, &difference);
  CuMatrix_Free(&theirs);
  if (!(difference.frobenius <= allowed))
    program_fail("%s differs from the library by %g", name, difference.frobenius);
}

static bool gives_right_result(const prepared *job) {
  call *c = job->w->sets;
  const bool ours = job->who->prepare == kLibrary.prepare;
  if (!ours) call_reset_for_peer(c);
  if (job->w->deferred) CuDefer_Begin();
  job->who->run(c, job->states[0]);
  if (job->w->deferred) CuDefer_End();
  if (job->who->collect != NULL) job->who->collect(c, job->states[0]);
  if (c->p.op->lines == kCustom) {
    verify_custom(c, job->who->name, !ours);
    return true;
  }
  // cu-peer-test checks the peers on these operations, and allows for their known differences.
  if (!ours && c->p.op->lines == kCells) return true;
  const thoroughness how = {kCheckedLines, kCheckedElements, ours ? 1 : peer_leniency(job->who, c)};
  const char *mismatch = is_slow_to_check(&c->p) ? verify_smaller(c->p, how) : call_verify(c, how);
  if (mismatch == NULL) return true;
  char text[64], type[64], message[512];
  snprintf(message, sizeof message, "%s is wrong for %s<%s> %s %s: %s", job->who->name,
           c->p.op->name, problem_type(&c->p, type), problem_shape(&c->p, text),
           problem_variant(&c->p), mismatch);
  if (ours) program_fail("%s", message);
  CuLog_Write(kCuLogWarning, "%s", message);
  return false;
}

// Runs of several lengths load the kernels for small tasks, which would otherwise spoil the first
// estimate of a call's time.
static void start_deferring(prepared *job) {
  CuDefer_Begin();
  for (int calls = 2; calls <= 32; calls *= 4) {
    for (int i = 0; i < calls; i++) run_warm(job, i);
    CuDevice_Synchronize();
  }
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
    const timed_work each_set = {run_each_set, &job, before_sample, .calls_per_sample = w->count};
    if (w->deferred) start_deferring(&job);  // each sample ends by synchronising, which flushes
    *result = time_work(w->cold || w->fresh ? &each_set : &warm, seconds);
    if (w->deferred) CuDefer_End();
  }
  while (who->release != NULL && ready > 0) who->release(job.states[--ready]);
  return usable;
}

double workload_error(const workload *w) {
  enum { kMaxRows = 16, kMaxCols = 128 };
  const call *c = w->sets;
  if (c->p.op->lines == kCustom) return custom_error(c);
  if (c->p.op->lines != kProduct) return NAN;
  const CuMatrix out = c->out.m, a = c->a.m, b = c->b.m;
  const int64_t rows = cmx_min(out.rows, kMaxRows), row = out.rows - rows;
  const int64_t cols = cmx_min(out.cols, kMaxCols), col = out.cols - cols;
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

// Only a custom operation has more than three sizes, and their product is no operand's size.
static bool is_valid(const shape *s) {
  const double max_elements = 0x1p40, max_custom_size = 0x1p24;
  double elements = 1;
  for (int i = 0; i < s->rank; i++) {
    if (s->sizes[i] < 1 || (s->rank > 3 && (double)s->sizes[i] > max_custom_size)) return false;
    elements *= (double)s->sizes[i];
  }
  return s->rank > 3 || elements <= max_elements;
}

int parse_shapes(const char *text, shape shapes[kMaxShapes]) {
  const char *at = text;
  for (int count = 0; count < kMaxShapes; at++) {
    shape *s = &shapes[count++];
    for (s->rank = 0; s->rank == 0 || (*at == 'x' && s->rank < kMaxSizes); s->rank++) {
      char *end = NULL;
      s->sizes[s->rank] = strtoll(at + (s->rank > 0), &end, 10);
      at = end;
    }
    if (!is_valid(s) || (*at != ',' && *at != '\0')) {
      program_fail(
          "--sizes=%s is not a list such as 16,128 or 64x64,2x1024. An entry may have from 1 to "
          "2^40 elements, or more than three sizes that are each from 1 to 2^24",
          text);
    }
    if (*at == '\0') return count;
  }
  program_fail("--sizes has more than %d entries", kMaxShapes);
}
