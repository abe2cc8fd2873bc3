// The library against the other implementations in this build, such as cuDNN's and Kaldi's.
#include "speed-tests/peer.h"
#include "tests/harness.h"

// Of the largest element. Each side may be a rounding of the stored type away from the truth.
static const double kTolerance[] = {
    [kCuFloat] = 1e-4, [kCuDouble] = 1e-11, [kCuHalf] = 4e-3, [kCuBFloat16] = 3e-2};

static void randomise(CuMatrix m) {
  const CuMatrix normal = new_matrix(m.rows, m.cols, kCuFloat);
  CHECK_OK(CuMatrix_SetRandn(normal));
  if (m.rows > 0) CHECK_OK(CuMatrix_CopyFromMat(m, normal, kCuNoTrans));
}

static const double *result_of(const call *c) {
  return c->p.op->result == kScalar ? vector_values(VECTOR(1, kCuDouble, c->scalar))
                                    : matrix_values(c->out.m);
}

static void compare(const peer *who, call *c, void *state) {
  CHECK_OK(c->p.op->run(c));
  const double *ours = result_of(c);
  CHECK_OK(call_reset_output(c));
  if (c->p.op->result != kInPlace) CHECK_OK(CuMatrix_Set(c->out.m, 99));  // some peers read it
  who->run(c, state);
  const double *theirs = result_of(c);
  const int64_t count = c->p.op->result == kScalar ? 1 : c->out.m.rows * c->out.m.cols;
  double largest = c->p.op->result == kScalar ? 1 : 0;
  for (int64_t i = 0; i < count; i++) largest = fmax(largest, fabs(ours[i]));
  for (int64_t i = 0; i < count; i++) {
    if (fabs(ours[i] - theirs[i]) <= kTolerance[c->p.type->in] * largest) continue;
    FAIL("%s<%s> %s: %s gives %g, not %g", c->p.op->name, CuDtype_Name(c->p.type->in),
         problem_variant(&c->p), who->name, theirs[i], ours[i]);
  }
}

// Returns whether the peer has the operation.
static bool try_problem(const peer *who, problem p) {
  call c;
  void *state = NULL;
  CHECK_OK(call_create(&c, &p, (layout){.tight = true}, (layout){.tight = true}));
  randomise(c.a.m);
  randomise(c.b.m);
  CHECK_OK(call_reset_output(&c));
  const bool has_it = who->prepare(&c, &state);
  if (has_it) compare(who, &c, state);
  if (has_it && who->release != NULL) who->release(state);
  call_free(&c);
  fixtures_end();
  return has_it;
}

static void compare_with(const char *name) {
  static const int64_t kSizes[][3] = {{3, 5, 2}, {64, 128, 4}, {1001, 37, 3}, {2, 40001, 2}};
  const peer *const *who = kPeers;
  while (*who != NULL && strcmp((*who)->name, name) != 0) who++;
  if (*who == NULL) test_skip("it is not in this build");
  int compared = 0;
  for (const operation *op = kOperations; op->name != NULL; op++) {
    const int types = op->types < kFloatingCaseTypes ? op->types : kFloatingCaseTypes;
    for (int i = 0; i < types * operation_variants(op) * COUNT(kSizes); i++) {
      const int64_t *s = kSizes[i % COUNT(kSizes)];
      const int form = i / COUNT(kSizes);
      compared += try_problem(
          *who,
          (problem){op, &kCaseTypes[form % types], {s[0], s[1], s[2]}, form / types, .alpha = 1});
    }
  }
  CHECK(compared > 0);
}

TEST(kaldi_agrees, kOnHost) { compare_with("Kaldi"); }
TEST(cudnn_agrees, kOnGpu) { compare_with("cuDNN"); }
TEST(the_textbook_softmax_agrees, kOnGpu) { compare_with("textbook"); }
TEST(the_unfused_softmax_agrees, kOnGpu) { compare_with("unfused"); }
