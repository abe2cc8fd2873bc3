// Runs seeded random programs of any operations in the case table, on views with random offsets and
// strides into a few shared matrices. The reference is the host's baseline kernels, called eagerly.
//
// On extreme data two correct results can differ by any amount. So there each step gets its own
// inputs, and is checked against the case table's reference.
//
// CUMATRIX_RANDOM_PROGRAMS sets the number of programs, and CUMATRIX_FIRST_PROGRAM the index of the
// first. A program depends only on its index.
#include <stdlib.h>

#include "tests/trial.h"

enum { kUsualPrograms = 150, kMaxSteps = 8, kAttempts = 40 };
enum { kTypes = kCuComplexDouble + 1, kParents = 2, kParentRows = 96, kLimit = 4 };

typedef struct {
  int parent;
  int64_t offset, stride;
  bool wrapped;  // if so, it has no handle to distinguish it from the others
} placement;

typedef struct {
  call fresh;  // on the host, with values for the operands that have a restricted domain
  placement places[kMaxOperands];
} step;

typedef struct {
  int64_t number, parent_cols[kParents];
  step steps[kMaxSteps];
  int count;
  int recordable;  // how many of the first steps a graph can hold
  double tolerance;
} program;

// The memory that a program runs in. A parent is made when a step first needs it.
typedef struct {
  CuDevice device;
  flavour hostile;  // or else kMixedSigns
  CuMatrix parents[kTypes][kParents];
  call fresh[kMaxSteps], bound[kMaxSteps];
} world;

#define FOR_EACH_PARENT(t, k)      \
  for (int t = 0; t < kTypes; t++) \
    for (int k = 0; k < kParents; k++)

#define FOR_EACH_ARRAY(o, c)                                                  \
  for (const operand *o = (c)->operands; o < (c)->operands + (c)->count; o++) \
    if (o->form.role != '=')

// ---- Running ----

static CuMatrix parent_in(world *w, const program *p, CuDtype t, int k) {
  CuMatrix *parent = &w->parents[t][k];
  if (parent->rows > 0) return *parent;
  CHECK_OK(
      CuMatrix_InitOn(parent, kParentRows, p->parent_cols[k], t, w->device, kCuStrideEqualNumCols));
  CHECK_OK(CuMatrix_SetPattern(*parent, (uint64_t)(kParents * p->number + k)));
  return *parent;
}

static CuMatrix view_at(CuMatrix parent, placement at, int64_t rows, int64_t cols) {
  const int64_t row = at.offset / parent.cols, col = at.offset % parent.cols;
  if (!at.wrapped && at.stride == parent.stride && col + cols <= parent.cols)
    return CuMatrix_Range(parent, row, rows, col, cols);
  return CuMatrix_Wrap((char *)parent.data + at.offset * CuDtype_Size(parent.dtype), rows, cols,
                       at.stride, parent.dtype, parent.device);
}

static bool needs_fresh_values(const operand *o) {
  const content holds = o->form.holds;
  return o->form.role != '>' && holds != kReal && holds != kOtherPrecision && holds != kIntegers;
}

// Makes step i ready to run in the world.
static void bind(world *w, const program *p, int i) {
  const step *s = &p->steps[i];
  call *fresh = &w->fresh[i], *bound = &w->bound[i];
  const CuDevice selected = CuDevice_Selected();
  CHECK_OK(CuDevice_SelectForThread(w->device));
  CHECK_OK(call_create(fresh, &s->fresh.p, (layout){0}, (layout){0}));
  FOR_EACH_ARRAY(o, fresh) {
    if (needs_fresh_values(o))
      CHECK_OK(CuMatrix_CopyFromMat(o->m, s->fresh.operands[o - fresh->operands].m, kCuNoTrans));
  }
  w->hostile != kMixedSigns ? fill_inputs(fresh, w->hostile) : call_remember(fresh);
  *bound = *fresh;
  FOR_EACH_ARRAY(o, fresh) {
    operand *to = &bound->operands[o - fresh->operands];
    const placement at = s->places[o - fresh->operands];
    to->m = view_at(parent_in(w, p, o->form.dtype, at.parent), at, o->form.rows, o->form.cols);
    if (!o->form.vector) continue;
    to->v = o->form.cols == 1 ? CuMatrix_Col(to->m, 0)
                              : CuVector_Wrap(to->m.data, o->v.dim, 1, o->v.dtype, w->device);
  }
  CHECK_OK(CuDevice_SelectForThread(selected));
}

static void set_fresh_values(world *w, int i) {
  FOR_EACH_ARRAY(o, &w->fresh[i]) {
    if (needs_fresh_values(o))
      CHECK_OK(
          CuMatrix_CopyFromMat(w->bound[i].operands[o - w->fresh[i].operands].m, o->m, kCuNoTrans));
  }
}

static bool is_real(CuDtype t) { return t == kCuFloat || t == kCuDouble; }

// Clamping keeps rounding errors from growing without bound. The sign of an eigenvector is
// arbitrary.
static void clamp_results(const call *c) {
  FOR_EACH_ARRAY(o, c) {
    if (!operand_is_result(o) || !is_real(o->m.dtype)) continue;
    if (strcmp(c->p.op->topic, "spectral") == 0) CHECK_OK(CuMatrix_ApplyPowAbs(o->m, 1, false));
    if (operation_has_trait(c->p.op, "#lower")) CHECK_OK(CuMatrix_SetZeroAboveDiag(o->m));
    CHECK_OK(CuMatrix_ApplyFloor(o->m, -kLimit));
    CHECK_OK(CuMatrix_ApplyCeiling(o->m, kLimit));
  }
}

static void run_steps(world *w, int first, int end) {
  for (int i = first; i < end; i++) {
    set_fresh_values(w, i);
    CHECK_OK(w->bound[i].p.op->run(&w->bound[i]));
    clamp_results(&w->bound[i]);
  }
}

typedef enum { kCallByCall, kAsGraph, kDeferred, kWays } way;
static const char *const kWayNames[kWays] = {"call by call", "as a graph", "deferred"};

static void run_deferred(world *w, const program *p) {
  CHECK_OK(CuDefer_Begin());
  for (int i = 0; i < p->count; i++) {
    run_steps(w, i, i + 1);
    if (random_below(4) == 0) CHECK_OK(CuDefer_Flush());
  }
  CHECK_OK(CuDefer_End());
}

static void replay_recording(void) {
  CuGraph graph;
  CHECK_OK(CuGraph_End(&graph));
  CHECK_OK(CuGraph_Optimize(graph));
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Free(&graph));
}

static void run(world *w, const program *p, way how) {
  for (int i = 0; i < p->count; i++) bind(w, p, i);
  if (how == kAsGraph) {
    CHECK_OK(CuGraph_Begin());
    run_steps(w, 0, p->recordable);
    replay_recording();
  }
  how == kDeferred ? run_deferred(w, p)
                   : run_steps(w, how == kAsGraph ? p->recordable : 0, p->count);
}

static void free_world(world *w) {
  FOR_EACH_PARENT(t, k) CuMatrix_Free(&w->parents[t][k]);
  for (int i = 0; i < kMaxSteps; i++) call_free(&w->fresh[i]);
  *w = (world){w->device, .parents = {{{0}}}};
}

// ---- Drawing ----

// 64 x 64 is the largest small task (base/task/small.h).
static int64_t any_size(void) {
  static const int64_t kTelling[] = {1, 2, 4, 8, 16, 32, 33, 64, 65};
  return random_below(3) == 0 ? kTelling[random_below(COUNT(kTelling))] : 1 + random_below(40);
}

static problem any_problem(const program *p) {
  int64_t operations = 0;
  while (kOperations[operations].name != NULL) operations++;
  // Products are drawn more often than other cases, because everything that fuses with them needs
  // testing.
  static const char *const kProducts[] = {"AddMatMat", "AddMatMatEx", "AddMatWeights"};
  const operation *op = random_below(6) > 0
                            ? &kOperations[random_below(operations)]
                            : operation_named(kProducts[random_below(COUNT(kProducts))]);
  problem drawn = {op,
                   operation_type(op, (int)random_below(operation_types(op))),
                   {any_size(), any_size(), 1 + random_below(9)},
                   .variant = (int)random_below(operation_variants(op)),
                   .alpha = 1};
  if (p->count > 0 && random_below(4) > 0) {
    const problem *before = &p->steps[p->count - 1].fresh.p;
    memcpy(drawn.sizes, before->sizes, sizeof drawn.sizes);
    for (int i = 0; i < operation_types(op) && op->lines == kCells; i++) {
      if (operation_type(op, i) == before->type) drawn.type = before->type;
    }
    if (operation_types(op) == 2 && op->lines != kCells && before->type < kCaseTypes + 2)
      drawn.type = before->type;
  }
  if (op->lines == kProduct) drawn.sizes[2] = any_size();
  if (operation_transposes(op) || op->lines == kCells) choose_scalars(&drawn);
  return drawn;
}

// Half the time an operand reuses one of the same shape from the previous step, so that steps
// depend on each other.
static placement any_placement(const program *p, const operand_form *f, bool contiguous) {
  const step *before = p->count > 0 && !contiguous ? &p->steps[p->count - 1] : NULL;
  for (int k = 0; before != NULL && k < before->fresh.count; k++) {
    const operand_form *old = &before->fresh.operands[k].form;
    if (old->role != '=' && old->rows == f->rows && old->cols == f->cols && random_below(2) == 0)
      return before->places[k];
  }
  placement at = {(int)random_below(kParents), .wrapped = random_below(2)};
  const int64_t parent_cols = p->parent_cols[at.parent];
  const int64_t strides[] = {f->cols, f->cols + 1 + random_below(7), (f->cols + 15) / 16 * 16,
                             parent_cols > f->cols ? parent_cols : f->cols};
  at.stride = contiguous ? f->cols : strides[random_below(COUNT(strides))];
  if (f->rows * at.stride >= kParentRows * parent_cols) at.stride = f->cols;
  const int64_t room = kParentRows * parent_cols - f->rows * at.stride;
  at.offset = room > 0 ? random_below(room) : -1;
  if (at.offset > 0 && random_below(2) == 0) at.offset -= at.offset % 16;
  return at;
}

// The table's calls seed the generator, which a graph does not record. So only one step may be
// random.
static bool draws_twice(const program *p, const operation *next) {
  bool has_drawn = false;
  for (int i = 0; i < p->count; i++)
    has_drawn |= operation_has_trait(p->steps[i].fresh.p.op, "#random");
  return has_drawn && operation_has_trait(next, "#random");
}

static bool draw_step(program *p) {
  const problem drawn = any_problem(p);
  step *s = &p->steps[p->count];
  if (!operation_is_available(drawn.op) || draws_twice(p, drawn.op)) return false;
  CHECK_OK(call_create(&s->fresh, &drawn, (layout){0}, (layout){0}));
  call_randomise(&s->fresh, kAnyValid);
  FOR_EACH_ARRAY(o, &s->fresh) {
    const placement at = any_placement(p, &o->form, drawn.op->lines == kAxis);
    s->places[o - s->fresh.operands] = at;
    if (at.offset < 0) return false;
  }
  return true;
}

static double distance(CuMatrix m, CuMatrix reference) {
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(m, reference, &difference));
  return difference.absolute;
}

// A step is usable if its operands do not overlap, and its results are finite.
static bool last_step_works(world *w, const program *p) {
  const int last = p->count;
  call *c = &w->bound[last];
  for (int i = 0; i <= last; i++) bind(w, p, i);
  run_steps(w, 0, last);
  set_fresh_values(w, last);
  FOR_EACH_ARRAY(o, c) {
    if (needs_fresh_values(o) && distance(o->m, w->fresh[last].operands[o - c->operands].m) != 0)
      return false;
  }
  if (p->steps[last].fresh.p.op->run(c) != kCuOk) return false;
  FOR_EACH_ARRAY(o, c) {
    if (distance(o->m, o->m) != 0) return false;
  }
  return true;
}

static bool can_be_recorded(call *c) {
  CuGraph graph;
  CHECK_OK(CuGraph_Begin());
  c->p.op->run(c);
  const bool recorded = CuGraph_End(&graph) == kCuOk;
  CHECK_OK(CuGraph_Free(&graph));
  return recorded;
}

static const double kFloatTolerance = 2e-3;

// How coarsely x is rounded for some weights depends on the kernel.
static bool may_round_x(const problem *p) {
  return operation_takes_weights(p->op) && p->variant != kCuWeightsFloat;
}

static double tolerance_for(const call *c) {
  if (may_round_x(&c->p)) return 0.25 * kLimit;
  const case_type *type = c->p.type;  // products of integers are large, and so is their rounding
  if (type->mode != kCuMathFull || CuDtype_Size(type->out) == 2 || is_integer(type->in))
    return 0.02 * kLimit * kLimit;
  FOR_EACH_ARRAY(o, c) {
    if (o->form.dtype == kCuFloat || o->form.dtype == kCuComplexFloat || o->form.holds == kWeights)
      return kFloatTolerance;
  }
  return 1e-10;
}

// Only the last step may be one that a graph refuses, or one whose low precision would affect later
// steps.
static void draw_program(program *p, int64_t number, world *scratch) {
  random_seed((uint64_t)number);
  call_seed_indexes((uint64_t)number);
  *p = (program){number, {100 + random_below(40), 128}, .count = 0};
  const int64_t length = 1 + random_below(kMaxSteps);
  for (int attempt = 0; attempt < kAttempts && p->count < length; attempt++) {
    CuRand_Seed((uint64_t)(number * kAttempts + attempt));
    call *fresh = &p->steps[p->count].fresh;
    bool keeps = draw_step(p) && last_step_works(scratch, p);
    const bool recordable = keeps && can_be_recorded(&scratch->bound[p->count]);
    keeps = keeps && (p->count == length - 1 ||
                      (recordable && fresh->p.type - kCaseTypes < 2 && !may_round_x(&fresh->p)));
    free_world(scratch);
    if (!keeps) {
      call_free(fresh);
      continue;
    }
    p->tolerance = fmax(p->tolerance, tolerance_for(fresh));
    p->recordable += recordable;
    p->count++;
  }
}

// ---- Comparing ----

static const char *describe(const program *p) {
  static char text[1024];
  int used = snprintf(text, sizeof text, "program %d:", (int)p->number);
  for (const step *s = p->steps; s < p->steps + p->count; s++) {
    char shape[64], type[64];
    const problem *q = &s->fresh.p;
    used += snprintf(text + used, sizeof text - (size_t)used, " %s<%s>(%s %s)", q->op->name,
                     problem_type(q, type), problem_shape(q, shape), problem_variant(q));
  }
  return text;
}

static void check_agreement(const world *w, const world *reference, const program *p,
                            const char *how) {
  FOR_EACH_PARENT(t, k) {
    const CuMatrix wanted = reference->parents[t][k];
    if (wanted.rows == 0) continue;
    const CuMatrix got = new_matrix_on(kCuHost, wanted.rows, wanted.cols, t);
    CHECK_OK(CuMatrix_CopyFromMat(got, w->parents[t][k], kCuNoTrans));
    const double error = distance(got, wanted);
    if (!(error <= (is_integer(t) ? 0 : p->tolerance)))
      FAIL("%s; %s, a parent of type %s is off by %g", describe(p), how, CuDtype_Name(t), error);
  }
  const call *last = &w->bound[p->count - 1];
  for (int k = 0; k < last->count; k++) {
    if (!operand_returned(&last->operands[k])) continue;
    const double got = call_returned(last, k),
                 wanted = call_returned(&reference->bound[p->count - 1], k);
    if (got != wanted && !(fabs(got - wanted) <= p->tolerance * fmax(1, fabs(wanted))))
      FAIL("%s; %s, it returned %.9g, not %.9g", describe(p), how, got, wanted);
  }
  fixtures_end();
}

// A reference for cells expects poison wherever the call writes nothing, so it allows only the
// aliasing that its form declares.
static bool is_computed_in_place(const call *c, const operand *out) {
  FOR_EACH_ARRAY(o, c) {
    const bool may_alias = o->form.role == '&' || (o != out && c->p.op->lines != kCells);
    if (may_alias && o->m.data == out->m.data) return true;
  }
  return false;
}

// Returns false if the operands overlap, and so cannot all have their own values. Outputs are
// written last, so that an overlap shows in the input.
static bool copy_operands(const call *to, const call *from) {
  FOR_EACH_ARRAY(o, to) {
    if (o->form.role != '>')
      CHECK_OK(CuMatrix_CopyFromMat(o->m, from->operands[o - to->operands].m, kCuNoTrans));
  }
  FOR_EACH_ARRAY(o, to) {
    if (o->form.role == '>' && !is_computed_in_place(to, o))
      CHECK_OK(CuMatrix_CopyFromMat(o->m, from->operands[o - to->operands].m, kCuNoTrans));
  }
  FOR_EACH_ARRAY(o, from) {
    const bool is_poison = o->form.role == '>' || distance(o->m, o->m) != 0;
    if (!is_poison && distance(to->operands[o - from->operands].m, o->m) != 0) return false;
  }
  return true;
}

// Returns false if the step cannot be checked.
static bool check_hostile_step(world *w, const program *p, int i) {
  call *fresh = &w->fresh[i], *bound = &w->bound[i];
  bind(w, p, i);
  CHECK_OK(call_reset_output(fresh));
  if (!copy_operands(bound, fresh)) return false;
  const way how = (way)random_below(kWays);
  const bool records = how == kAsGraph && i < p->recordable;
  CHECK_OK((records && CuGraph_Begin()) || (how == kDeferred && CuDefer_Begin()));
  CHECK_OK(bound->p.op->run(bound) || (how == kDeferred && CuDefer_End()));
  if (records) replay_recording();
  FOR_EACH_ARRAY(o, fresh) {
    if (operand_is_result(o))
      CHECK_OK(CuMatrix_CopyFromMat(o->m, bound->operands[o - fresh->operands].m, kCuNoTrans));
  }
  call seen = *bound;
  memcpy(seen.operands, fresh->operands, sizeof seen.operands);
  const char *complaint = call_verify(&seen, thoroughness_for(&seen.p, w->hostile));
  if (complaint != NULL)
    FAIL("%s; step %d %s, flavour %d: %s", describe(p), i, kWayNames[how], w->hostile, complaint);
  return true;
}

static int64_t count_hostile_steps(world *w, const program *p) {
  int64_t checked = 0;
  CHECK_OK(CuDevice_SelectForThread(w->device));  // the references depend on the selected device
  for (int i = 0; i < p->count; i++) {
    w->hostile = (flavour)(kWideRange + random_below(kHostileEnd - kWideRange));
    checked += check_hostile_step(w, p, i);
  }
  free_world(w);
  return checked;
}

static int64_t setting(const char *name, int64_t usual) {
  const char *text = getenv(name);
  return text != NULL ? strtoll(text, NULL, 10) : usual;
}

TEST(random_programs_agree_with_the_host, kOnEachKernelSet) {
  static program p;
  static world reference, tested;
  const char *own_set = CuCpu_InstructionSet();
  const int64_t programs = setting("CUMATRIX_RANDOM_PROGRAMS", kUsualPrograms),
                first = setting("CUMATRIX_FIRST_PROGRAM", 0);
  int64_t steps = 0, hostile_steps = 0;
  reference = (world){.device = kCuHost};
  tested = (world){.device = CuDevice_Selected()};
  for (int64_t number = first; number < first + programs; number++) {
    CHECK_OK(CuCpu_SetInstructionSet("baseline"));
    CHECK_OK(CuDevice_SelectForThread(kCuHost));
    draw_program(&p, number, &reference);
    run(&reference, &p, kCallByCall);
    CHECK_OK(CuCpu_SetInstructionSet(own_set));
    for (way how = kCallByCall; how < kWays && p.count > 0; how++) {
      run(&tested, &p, how);
      check_agreement(&tested, &reference, &p, kWayNames[how]);
      free_world(&tested);
    }
    hostile_steps += count_hostile_steps(&tested, &p);
    free_world(&reference);
    steps += p.count;
    for (int i = 0; i < p.count; i++) call_free(&p.steps[i].fresh);
  }
  CuDevice_ClearThreadSelection();
  CHECK(programs > 0 && steps > 3 * programs && hostile_steps > steps / 3);
}
