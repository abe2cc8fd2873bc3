// Tests that every operation that is checked by cells refuses bad operands, and works in place
// where its form allows that.
#include "tests/trial.h"

// Changes operand k of a copy of the call. Returns the status to expect, or kCuOk to skip.
typedef CuStatus (*corruption)(call *c, int k);

static void check_unchanged(const call *c) {
  for (int k = 0; k < c->count; k++) {
    const operand *o = &c->operands[k];
    if (o->form.role != '>' && o->form.role != '+') continue;
    const double *now = matrix_values(o->m), *before = matrix_values(o->before);
    for (int64_t i = 0; i < o->m.rows * o->m.cols; i++)
      CHECK_EQUAL(now[i], o->form.role == '+' ? before[i] : poison_of(o->m.dtype));
  }
}

static void set_operand(operand *o, CuMatrix m) {
  o->m = m;
  o->v = o->form.vector ? CuMatrix_Col(m, 0) : o->v;
}

// No size here is a multiple of another by chance, even when it is one smaller.
static problem problem_for(const operation *op) {
  return (problem){op, kCaseTypes, {14, 45, 5}, .alpha = 0.5, .beta = 1};
}

static int refusals_with(corruption corrupt) {
  int refused = 0;
  FOR_EACH_OPERATION(op) {
    if (op->lines != kCells) continue;
    const problem p = problem_for(op);
    call c;
    CHECK_OK(call_create(&c, &p, (layout){0}, (layout){0}));
    call_randomise(&c, kAnyValid);
    CHECK_OK(call_reset_output(&c));
    for (int k = 0; k < c.count; k++) {
      call corrupted = c;
      const operand_form *f = &c.operands[k].form;
      const CuStatus wanted = f->role == '=' || f->holds == kSparse || f->holds == kWeights
                                  ? kCuOk
                                  : corrupt(&corrupted, k);
      if (wanted == kCuOk) continue;
      corrupted.scalar = corrupted.second = 0, corrupted.whole = 0, corrupted.flag = true;
      const CuStatus got = op->run(&corrupted);
      if (got != wanted)
        FAIL("%s gave %s for operand %d, not %s: %s", op->name, CuStatus_Name(got), k,
             CuStatus_Name(wanted), CuError_Message());
      for (int j = 0; j < c.count; j++) {
        const int returned = operand_returned(&c.operands[j]);
        if (returned)
          CHECK_EQUAL(call_returned(&corrupted, j), returned == 'c'   ? -1
                                                    : returned == 'f' ? 0
                                                                      : NAN);
      }
      refused++;
    }
    check_unchanged(&c);
    call_free(&c);
    fixtures_end();
  }
  return refused;
}

static bool has_trait(const call *c, const char *trait) {
  return operation_has_trait(c->p.op, trait);
}

static CuStatus free_operand(call *c, int k) {
  operand *o = &c->operands[k];
  CuMatrix gone;
  CHECK_OK(CuMatrix_Init(&gone, o->m.rows, o->m.cols, o->m.dtype));
  set_operand(o, gone);
  CHECK_OK(CuMatrix_Free(&gone));
  return has_trait(c, "#any-shape") && has_trait(c, "#cubic") && !operation_factorises(c->p.op)
             ? kCuOk
             : kCuErrorLifetime;
}

static CuStatus make_read_only(call *c, int k) {
  operand *o = &c->operands[k];
  set_operand(
      o, CuMatrix_WrapConst(o->m.data, o->m.rows, o->m.cols, o->m.stride, o->m.dtype, o->m.device));
  return operand_is_result(o) ? kCuErrorReadOnly : kCuOk;
}

static CuStatus change_type(call *c, int k) {
  operand *o = &c->operands[k];
  set_operand(o, new_matrix(o->m.rows, o->m.cols, kCuInt8));
  return has_trait(c, "#copy") ? kCuOk : kCuErrorType;
}

static CuStatus move_to_host(call *c, int k) {
  operand *o = &c->operands[k];
  set_operand(o, new_matrix_on(kCuHost, o->m.rows, o->m.cols, o->m.dtype));
  const bool alone = c->count == 1 || c->operands[1].form.role == '=';
  return alone || has_trait(c, "#copy") ? kCuOk : kCuErrorDevice;
}

static bool is_fixed_by_another(const call *c, int k, int axis) {
  const char letter = c->operands[k].form.letters[axis];
  if (letter == '\0') return true;
  if (strchr("QPD", letter) != NULL) return false;
  for (int j = 0; j < c->count; j++) {
    const operand_form *f = &c->operands[j].form;
    if (f->role != '=' && ((f->letters[0] == letter && (j != k || axis != 0)) ||
                           (f->letters[1] == letter && (j != k || axis != 1))))
      return true;
  }
  return false;
}

static CuStatus shrink(call *c, int k, int axis) {
  operand *o = &c->operands[k];
  if (has_trait(c, "#any-shape") || (axis == 1 && o->form.vector) ||
      !is_fixed_by_another(c, k, axis))
    return kCuOk;
  set_operand(o, CuMatrix_Range(o->m, 0, o->m.rows - (axis == 0), 0, o->m.cols - (axis == 1)));
  return kCuErrorShape;
}

static CuStatus drop_a_row(call *c, int k) { return shrink(c, k, 0); }
static CuStatus drop_a_column(call *c, int k) { return shrink(c, k, 1); }

// An input that starts at the last element of the first operand. The call must read neither.
static CuStatus overlap_the_output(call *c, int k) {
  operand *o = &c->operands[k];
  const CuMatrix out = c->out.m;
  if (k == 0 || !operand_is_result(&c->out) || out.rows * out.cols == 1 || c->out.form.share == 0 ||
      o->form.share == 0 || o->form.holds >= kDoubles || has_trait(c, ":double"))
    return kCuOk;
  void *last = CuMatrix_Range(out, out.rows - 1, 1, out.cols - 1, 1).data;
  set_operand(o, CuMatrix_Wrap(last, o->m.rows, o->m.cols, o->m.stride, o->m.dtype, o->m.device));
  return kCuErrorOverlap;
}

static CuStatus plant_nan(call *c, int k) {
  operand *o = &c->operands[k];
  if (!operation_factorises(c->p.op) || o->form.role == '>') return kCuOk;
  set_operand(o, matrix_from(o->m.rows, o->m.cols, o->m.dtype, matrix_values(o->m)));
  CHECK_OK(CuMatrix_SetElement(o->m, o->m.rows - 1, 0, k % 2 ? INFINITY : NAN));
  return kCuErrorNotFinite;
}

TEST(factorisations_refuse_what_is_not_finite, kOnEachKernelSet) {
  if (!operation_is_available(operation_named("Cholesky"))) test_skip("this build has no LAPACK");
  CHECK(refusals_with(plant_nan) > 25);
}

TEST(freed_operands_are_refused, kOnEachDevice) { CHECK(refusals_with(free_operand) > 250); }
TEST(read_only_results_are_refused, kOnEachDevice) { CHECK(refusals_with(make_read_only) > 100); }
TEST(wrong_types_are_refused, kOnEachDevice) { CHECK(refusals_with(change_type) > 250); }
TEST(mixed_devices_are_refused, kOnGpu) { CHECK(refusals_with(move_to_host) > 200); }
TEST(overlaps_are_refused, kOnEachDevice) { CHECK(refusals_with(overlap_the_output) > 100); }

TEST(wrong_shapes_are_refused, kOnEachDevice) {
  CHECK(refusals_with(drop_a_row) > 150);
  CHECK(refusals_with(drop_a_column) > 100);
}

static void check_in_place(const problem *p, int k) {
  call c;
  CHECK_OK(call_create(&c, p, (layout){0}, (layout){0}));
  call_randomise(&c, kAnyValid);
  CHECK_OK(CuMatrix_CopyFromMat(c.out.m, c.operands[k].m, kCuNoTrans));
  call_remember(&c);
  call shared = c;
  set_operand(&shared.operands[k], c.out.m);
  CHECK_OK(p->op->run(&shared));
  c.whole = shared.whole;
  const char *mismatch = call_verify(&c, kInFull);
  if (mismatch != NULL) FAIL("%s in the place of operand %d: %s", p->op->name, k, mismatch);
  call_free(&c);
}

TEST(an_output_may_be_exactly_an_input, kOnEachInstructionSet) {
  FOR_EACH_OPERATION(op) {
    const problem p = problem_for(op);
    int k = 0;
    for (const char *at = op->form; at != NULL && *at != '\0'; k += *at++ == ' ') {
      if (*at == '&') check_in_place(&p, k);
    }
  }
}
