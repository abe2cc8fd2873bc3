// Draws a trial's inputs, runs the call, and checks its result and the guard elements around it.
#include "tests/trial.h"

#include <stdlib.h>

static const double kGuard = 99;

static const layout kInputLayouts[kLayouts] = {
    [kGuardedLayout] = {false, 16, 8},  [kTightLayout] = {true, 16, 0},
    [kShiftedLayout] = {true, 3, 1},    [kMixedLayout] = {false, 16, 0},
    [kOddStrideLayout] = {true, 16, 1},
};

// 2^power, with a random sign.
static double signed_power_of_two(CuDtype t, double power) {
  return exp2(t == kCuHalf ? power / 4 : power) * (random_below(2) ? 1 : -1);
}

static double draw_for_row(flavour inputs, CuDtype t) {
  switch (inputs) {
    case kConstantRows: return signed_power_of_two(t, random_between(-16, 16));
    case kLargeOffsets: return signed_power_of_two(t, random_between(8, 16));
    case kExtremeRows: return signed_power_of_two(t, 60.0 * (double)(random_below(3) - 1));
    default: return 0;
  }
}

static double draw(flavour inputs, CuDtype t, double of_row, bool first_half, int64_t line_length) {
  static const double kSpecial[] = {NAN, INFINITY, -INFINITY};
  const double x = random_between(-1, 1);
  switch (inputs) {
    case kLogits: return 12 * x;
    case kMasked: return first_half || random_below(3) == 0 ? -INFINITY : 12 * x;
    case kFarAbove: return 12 * x + 10000;
    case kFarBelow: return 12 * x - 10000;
    case kNonFinite: return random_below(line_length + 1) == 0 ? kSpecial[random_below(3)] : x;
    case kWideRange: return signed_power_of_two(t, 32 * x);
    case kConstantRows: return of_row;
    case kLargeOffsets: return of_row + x;
    case kOutliers: return random_below(line_length + 1) == 0 ? signed_power_of_two(t, 32) : x;
    case kExtremeRows: return of_row * x;
    default: return x;
  }
}

void draw_values(double *to, int64_t rows, int64_t cols, CuDtype t, flavour inputs,
                 int64_t line_length) {
  double of_row = 0;
  for (int64_t i = 0; i < rows * cols; i++) {
    const bool starts_row = cols == 1 ? i == 0 : i % cols == 0;  // a vector is held as a column
    if (starts_row) of_row = draw_for_row(inputs, t);
    to[i] = is_integer(t) ? (double)random_below(256) - 128
                          : draw(inputs, t, of_row, i < rows * cols / 2, line_length);
  }
}

// The padding is NaN, or a large integer, which would show in any result that read it.
static void fill(const operand *o, const problem *p, flavour inputs) {
  const CuDtype t = o->m.dtype;
  if (o->form.holds >= kIntegers) {
    CuVector_Set(o->storage, INT32_MAX);
    CHECK_OK(operand_fill_integers(o, p, inputs == kBadIndexes ? kSomeBad : kAnyValid));
    return;
  }
  if (o->form.holds == kWeights && inputs < kFlavours) inputs = kMixedSigns;
  const int64_t cols = o->m.cols * (is_complex(t) ? 2 : 1), count = o->m.rows * cols,
                length = p->op->lines == kCells ? 40 : problem_line_length(p);
  double *values = malloc((size_t)(count + 1) * sizeof *values);
  CHECK(values != NULL);
  const bool is_rounded_to_half = p->type->mode == kCuMathHalf;
  draw_values(values, o->m.rows, cols, is_rounded_to_half ? kCuHalf : t, inputs, length);
  for (int64_t i = 0; i < count; i++) {
    if (o->form.holds == kPositive || o->form.holds == kDoubles) values[i] = fabs(values[i]);
    if (o->form.holds == kTies) values[i] = round(2 * values[i]) / 2;
  }
  CuVector_Set(o->storage, is_integer(t) ? kGuard : NAN);
  CuMatrix_CopyFromMat(o->m,
                       CuMatrix_Wrap(values, o->m.rows, o->m.cols, o->m.cols,
                                     is_complex(t) ? kCuComplexDouble : kCuDouble, kCuHost),
                       kCuNoTrans);
  free(values);
}

static bool guards_are_intact(const operand *o) {
  const int64_t parts = is_complex(o->m.dtype) ? 2 : 1;
  float *values = malloc((size_t)(parts * o->storage.dim + 1) * sizeof *values);
  CHECK(values != NULL);
  CuMatrix_Set(o->m, kGuard);
  const CuVector seen =
      CuVector_Wrap(values, o->storage.dim, 1, parts == 2 ? kCuComplexFloat : kCuFloat, kCuHost);
  bool intact = CuVector_CopyFromVec(seen, o->storage) == kCuOk;
  for (int64_t i = 0; intact && i < parts * o->storage.dim; i++)
    intact = values[i] == (i % parts == 0 ? kGuard : 0);
  free(values);
  return intact;
}

// In an empty source, every index is out of range.
static bool is_allowed(CuStatus status, const problem *p, flavour inputs) {
  if (inputs == kBadIndexes) return status == kCuErrorRange;
  if (status == kCuErrorRange)
    return strcmp(p->op->topic, "index") == 0 && p->sizes[0] * p->sizes[1] == 0;
  return status == kCuOk || (status == kCuErrorArgument && inputs == kNonFinite &&
                             operation_has_trait(p->op, "#finite-only"));
}

void fill_inputs(call *c, flavour inputs) {
  call_seed_indexes((uint64_t)random_below(INT32_MAX));
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->form.role != '>' && o->form.role != '=') fill(o, &c->p, inputs);
  }
  fill(&c->old, &c->p, kMixedSigns);
  call_remember(c);
}

thoroughness thoroughness_for(const problem *p, flavour inputs) {
  thoroughness how = kInFull;
  if (operation_has_trait(p->op, "#spreads-nan") || operation_has_trait(p->op, "#slow"))
    how.lines = 23 + 300000 / (p->sizes[1] + 1);
  // The rounding errors of equal terms add up, where those of random terms mostly cancel.
  if (inputs == kConstantRows || inputs == kLargeOffsets) how.leniency = 3;
  return how;
}

static bool defers_trials;

void defer_trials(bool defers) { defers_trials = defers; }

// A small task that is alone would get its ordinary kernel.
static void run_after_a_small_task(call *c) {
  CuVector companion;
  CuDefer_Begin();
  CuVector_Init(&companion, 3, kCuFloat);
  CuVector_ApplySoftMax(companion);
  c->p.op->run(c);
  CuDefer_End();
  CuVector_Free(&companion);
}

static const char *run_and_verify(call *c, flavour inputs) {
  CuError_TakeFirst(NULL);
  fill_inputs(c, inputs);
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (operand_is_result(o)) CuVector_Set(o->storage, kGuard);
  }
  call_reset_output(c);
  defers_trials ? run_after_a_small_task(c) : (void)c->p.op->run(c);
  if (strcmp(c->p.op->topic, "index") == 0) CuDevice_Synchronize();
  const char *mismatch = NULL;
  const CuStatus status = CuError_TakeFirst(&mismatch);
  if (!is_allowed(status, &c->p, inputs))
    return status == kCuOk ? "no error was reported" : mismatch;
  mismatch = call_verify(c, thoroughness_for(&c->p, inputs));
  for (const operand *o = c->operands; o < c->operands + c->count && mismatch == NULL; o++) {
    if (operand_is_result(o) && !guards_are_intact(o)) mismatch = "the padding was written";
  }
  return mismatch;
}

void trial(problem p, layout_choice where, flavour inputs) {
  call c;
  CHECK_OK(call_create(&c, &p, kInputLayouts[where],
                       kInputLayouts[where == kMixedLayout ? kShiftedLayout : where]));
  const char *mismatch = run_and_verify(&c, inputs);
  call_free(&c);
  char shape[64], type[64];
  if (mismatch == NULL) return;
  FAIL("%s<%s> %s %s, layout %d, flavour %d, alpha %g, beta %g: %s", p.op->name,
       problem_type(&p, type), problem_shape(&p, shape), problem_variant(&p), where, inputs,
       p.alpha, p.beta, mismatch);
}

void choose_scalars(problem *p) {
  static const double kAlphas[] = {1, -0.75}, kBetas[] = {0, 1, -0.5};
  p->alpha = kAlphas[random_below(COUNT(kAlphas))];
  p->beta = kBetas[random_below(COUNT(kBetas))];
  if (p->type->out == kCuInt32 && p->alpha != 1) p->alpha = -70001;  // so that some results wrap
  if (p->type->out == kCuInt32) p->beta = floor(3 * p->beta);
  const bool complex_scalars = is_complex(p->type->out) && random_below(2);
  p->alpha_imaginary = complex_scalars ? 0.5 : 0;
  p->beta_imaginary = complex_scalars ? 0.25 * p->beta : 0;
  p->conjugate = p->op->lines == kProduct && random_below(2);
}

static void run_trials(problem p, flavour inputs, bool sampled) {
  CHECK(p.op != NULL);
  for (int i = 0; i < operation_types(p.op) * operation_variants(p.op); i++) {
    p.type = operation_type(p.op, i % operation_types(p.op));
    p.variant = i / operation_types(p.op);
    for (int where = 0; where < (sampled ? 1 : kLayouts); where++) {
      if (operation_transposes(p.op) || p.op->lines == kCells) choose_scalars(&p);
      trial(p, sampled ? random_below(kLayouts) : where, inputs);
    }
  }
}

void trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs) {
  run_trials((problem){operation_named(name), .sizes = {size0, size1, size2}}, inputs, false);
}

void sampled_trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs) {
  run_trials((problem){operation_named(name), .sizes = {size0, size1, size2}}, inputs, true);
}
