// Tests the properties that every row of the case table must have.
#include "tests/trial.h"

// Otherwise a misspelt or renamed topic would pass without a trial.
static void need_rows(const char *topic) {
  FOR_EACH_OPERATION(op) {
    if (strcmp(op->topic, topic) == 0) return;
  }
  FAIL("no row has the topic %s", topic);
}

static void match_when_small(const char *topic) {
  static const int64_t kShapes[][3] = {{1, 1, 1}, {2, 3, 4}, {17, 1, 9}, {1, 33, 2}, {37, 20, 5}};
  need_rows(topic);
  FOR_EACH_OPERATION(op) {
    for (int i = 0; i < COUNT(kShapes) && strcmp(op->topic, topic) == 0; i++) {
      const int64_t *s = kShapes[i];
      const bool in_every_layout = op->lines != kCells || i == COUNT(kShapes) - 1;
      (in_every_layout ? trials : sampled_trials)(op->name, s[0], s[1], s[2], kMixedSigns);
    }
  }
}

// The shapes are tall, wide and squarish, so that the work is split in every way that it can be.
static void match_when_large(const char *topic) {
  static const int64_t kShapes[][3] = {{701, 12, 3}, {2, 17003, 301}, {133, 266, 19}};
  need_rows(topic);
  FOR_EACH_OPERATION(op) {
    if (strcmp(op->topic, topic) != 0 || operation_has_trait(op, "#cubic")) continue;
    for (int i = 0; i < COUNT(kShapes); i++) {
      const int64_t *s = kShapes[i];
      const bool is_top_k =
          strcmp(op->name, "TopKPerRow") == 0;  // its reference is slow for a large k
      sampled_trials(op->name, s[0], s[1], is_top_k ? 4 : s[2], kLogits);
    }
  }
}

#define TEST_TOPIC(topic)                                                                \
  TEST(small_##topic##_operations_match, kOnEachKernelSet) { match_when_small(#topic); } \
  TEST(large_##topic##_operations_match, kOnEachInstructionSet) { match_when_large(#topic); }

TEST(operations_on_lines_match, kOnEachKernelSet) { match_when_small("lines"); }
TEST_TOPIC(copy)
TEST_TOPIC(elementwise)
TEST_TOPIC(reduce)
TEST_TOPIC(index)
TEST_TOPIC(nnet)
TEST_TOPIC(fft)
TEST_TOPIC(random)
TEST_TOPIC(packed)
TEST_TOPIC(sparse)

// The CPU flattens or transposes tiles of short rows. The widths lie on both sides of its limits,
// and the rows fill more than one tile.
TEST(operations_on_many_short_rows_match, kOnEachInstructionSet) {
  static const int64_t kShapes[][2] = {{1100, 1}, {350, 3}, {90, 12}, {90, 13}, {70, 16},
                                       {70, 17},  {40, 32}, {40, 33}, {20, 64}, {20, 65}};
  static const flavour kInputs[] = {kMixedSigns, kLogits, kNonFinite};
  static const char kTopics[] = "lines elementwise reduce nnet random";
  FOR_EACH_OPERATION(op) {
    if (operation_rank(op) != 2 || strstr(kTopics, op->topic) == NULL ||
        operation_has_trait(op, "#cubic") || operation_has_trait(op, "#spreads-nan"))
      continue;
    for (int i = 0; i < COUNT(kShapes); i++)
      sampled_trials(op->name, kShapes[i][0], kShapes[i][1], 3,
                     kInputs[random_below(COUNT(kInputs))]);
  }
}

TEST(factorisations_match, kOnEachKernelSet) {
  need_lapack();
  match_when_small("linalg");
  match_when_small("spectral");
  FOR_EACH_OPERATION(op) {
    if (operation_factorises(op)) sampled_trials(op->name, 70, 71, 3, kMixedSigns);
  }
}

TEST(every_operation_takes_empty_shapes, kOnEachDevice) {
  FOR_EACH_OPERATION(op) {
    void (*run)(const char *, int64_t, int64_t, int64_t, flavour) =
        op->lines == kCells ? sampled_trials : trials;
    run(op->name, 0, 40, 3, kMixedSigns);
    run(op->name, 40, 0, 3, kMixedSigns);
    run(op->name, 3, 5, 0, kMixedSigns);
  }
}

TEST(every_operation_propagates_nan_and_infinity, kOnEachKernelSet) {
  FOR_EACH_OPERATION(op) {
    if (operation_factorises(op) || operation_has_trait(op, "#spreads-nan")) continue;
    for (int repeat = 0; repeat < 2; repeat++)
      (op->lines == kCells ? sampled_trials : trials)(op->name, 19, 11, op->lines == kCells ? 3 : 6,
                                                      kNonFinite);
  }
}

TEST(every_operation_keeps_its_accuracy_on_hostile_data, kOnEachKernelSet) {
  FOR_EACH_OPERATION(op) {
    for (flavour inputs = kWideRange; inputs < kHostileEnd; inputs++)
      sampled_trials(op->name, 9, 38, op->lines == kCells ? 3 : 70, inputs);
  }
}

static bool may_take_bad_indexes(const operation *op) {
  return strcmp(op->topic, "index") == 0 &&
         (operation_has_trait(op, ":row") || operation_has_trait(op, ":c"));
}

TEST(indexes_out_of_range_are_skipped_and_reported, kOnEachKernelSet) {
  need_rows("index");
  FOR_EACH_OPERATION(op) {
    if (!may_take_bad_indexes(op)) continue;
    trials(op->name, 23, 18, 3, kBadIndexes);
    sampled_trials(op->name, 3, 300, 7, kBadIndexes);
  }
}

// The operations whose tasks can be small (base/task/small.h).
static bool may_be_small(const operation *op) {
  static const char *const kTopics[] = {"lines", "copy", "elementwise", "reduce", "index", "nnet"};
  bool found = false;
  for (int i = 0; i < COUNT(kTopics); i++) found |= strcmp(op->topic, kTopics[i]) == 0;
  return found && op->lines != kProduct && !operation_has_trait(op, "#cubic");
}

// The shapes give teams of every size, and lie on both sides of the limit.
TEST(tasks_that_share_a_launch_match, kOnGpu) {
  static const int64_t kShapes[][2] = {{1, 1},    {3, 5},   {40, 17}, {16, 130}, {2, 1000},
                                       {1, 4096}, {512, 8}, {64, 64}, {65, 33},  {1, 4097}};
  defer_trials(true);
  FOR_EACH_OPERATION(op) {
    for (int i = 0; i < COUNT(kShapes) && may_be_small(op); i++) {
      const int64_t *s = kShapes[i];
      sampled_trials(op->name, op->lines == kVector ? s[0] * s[1] : s[0], s[1], 3, kLogits);
    }
  }
  trials("AddMatMat", 1, 33, 20, kMixedSigns), trials("AddMatMat", 40, 1, 17, kMixedSigns);
  defer_trials(false);
}

TEST(tasks_that_share_a_launch_take_hostile_data, kOnGpu) {
  defer_trials(true);
  FOR_EACH_OPERATION(op) {
    if (!may_be_small(op)) continue;
    for (flavour inputs = kWideRange; inputs < kHostileEnd; inputs++)
      sampled_trials(op->name, 9, 38, 3, inputs), sampled_trials(op->name, 3, 300, 3, inputs);
    if (!operation_has_trait(op, "#spreads-nan")) trials(op->name, 19, 11, 3, kNonFinite);
    if (may_take_bad_indexes(op)) trials(op->name, 23, 18, 3, kBadIndexes);
    for (flavour inputs = kMasked;
         inputs <= kFarBelow && strstr(op->name, "SoftMax") != NULL && op->lines != kCells;
         inputs++)
      sampled_trials(op->name, 6, 200, 1, inputs);
  }
  defer_trials(false);
}

static void create_random_call(call *c, const problem *p) {
  CHECK_OK(call_create(c, p, (layout){0}, (layout){0}));
  CuRand_Seed(1);
  call_seed_indexes(1);
  call_randomise(c, kAnyValid);
}

// Big enough for several threads, and for a GPU's kernels in several stages.
static problem large_problem(const operation *op, int64_t rows) {
  problem p = {op,
               kCaseTypes,
               {rows, 600000 / rows, op->lines == kCells ? 3 : 1},
               op->lines == kAxis,
               .alpha = 1};
  if (op->lines == kVector) p.sizes[0] = 600000;
  return p;
}

static uint64_t hash_of_results(const call *c) {
  uint64_t hash = 0;
  for (int k = 0; k < c->count; k++) {
    const operand *o = &c->operands[k];
    if (!operand_is_result(o)) continue;
    const double returned = o->form.role == '=' ? call_returned(c, k) : 0;
    const double *values = o->form.role == '=' ? &returned : matrix_values(o->m);
    for (int64_t i = 0; i < (o->form.role == '=' ? 1 : o->m.rows * o->m.cols); i++) {
      uint64_t bits;
      memcpy(&bits, &values[i], sizeof bits);
      hash = ((hash << 5 | hash >> 59) ^ bits) * UINT64_C(0x9E3779B97F4A7C15);
    }
  }
  fixtures_end();
  return hash;
}

static void check_repeats(problem p, int repeats) {
  call c;
  create_random_call(&c, &p);
  uint64_t first = 0;
  for (int i = 0; i < repeats; i++) {
    CHECK_OK(CuCpu_SetNumThreads(1 + i % 4));
    CHECK_OK(call_reset_output(&c));
    CHECK_OK(p.op->run(&c));
    const uint64_t hash = hash_of_results(&c);
    if (i == 0) first = hash;
    if (hash != first) FAIL("%s changed in run %d", p.op->name, i);
  }
  call_free(&c);
}

TEST(every_operation_gives_the_same_bits_on_any_number_of_threads, kOnEachDevice) {
  FOR_EACH_OPERATION(op) {
    if (op->lines == kProduct || operation_has_trait(op, "#cubic") ||
        strcmp(op->name, "AddMat2Sp") == 0)
      continue;  // a BLAS need not give the same bits
    check_repeats(large_problem(op, 600), op->lines == kCells ? 3 : 6);
    if (op->lines != kVector) check_repeats(large_problem(op, 2), op->lines == kCells ? 2 : 4);
  }
}

static void catch_errors_in(call *c, int k) {
  const operand *o = &c->operands[k];
  const int returned = operand_returned(o);
  double last = returned ? call_returned(c, k) : 0;
  if (!returned) CHECK_OK(CuMatrix_GetElement(o->m, o->m.rows - 1, o->m.cols - 1, &last));
  const bool whole = o->form.dtype == kCuInt32 || returned == 'c' || returned == 'f';
  const double step = c->p.op->lines == kCells ? 1e-3 * (1 + fabs(last)) : 1e-4;
  const double wrong[] = {whole ? (double)((int64_t)last ^ 1) : last + step, NAN, INFINITY};
  for (int i = 0; i < (whole ? 1 : COUNT(wrong)); i++) {
    call planted = *c;
    if (returned == 'x') planted.scalar = wrong[i];
    if (returned == 'y') planted.second = wrong[i];
    if (returned == 'c' || returned == 'f')
      planted.whole = (int64_t)wrong[i], planted.flag = wrong[i] != 0;
    if (!returned) CHECK_OK(CuMatrix_SetElement(o->m, o->m.rows - 1, o->m.cols - 1, wrong[i]));
    if (call_verify(&planted, kInFull) == NULL)
      FAIL("%s accepted %g for %g", c->p.op->name, wrong[i], last);
  }
  if (!returned) CHECK_OK(CuMatrix_SetElement(o->m, o->m.rows - 1, o->m.cols - 1, last));
}

TEST(verification_catches_planted_errors, kOnEachDevice) {
  FOR_EACH_OPERATION(op) {
    const problem p = {op, kCaseTypes, {5, op->lines == kCells ? 11 : 4, 3}, .alpha = 0.5};
    call c;
    create_random_call(&c, &p);
    CHECK_OK(call_reset_output(&c));
    if (!operation_has_trait(op, "=flag") && call_verify(&c, kInFull) == NULL)
      FAIL("%s passed without being run", op->name);
    CHECK_OK(op->run(&c));
    CHECK(call_verify(&c, kInFull) == NULL);
    for (int k = 0; k < c.count; k++) {
      if (operand_is_result(&c.operands[k])) catch_errors_in(&c, k);
    }
    call_free(&c);
  }
}
