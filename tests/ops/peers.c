// Compares the library with the other implementations in this build, such as cuDNN and Kaldi.
#include "speed-tests/peers/peer.h"
#include "tests/harness.h"

// Relative to the largest element. Each side may be one rounding of the storage type from the exact
// result.
static const double kTolerance[] = {
    [kCuFloat] = 1e-4, [kCuDouble] = 1e-11, [kCuHalf] = 4e-3, [kCuBFloat16] = 3e-2};

static const double *result_of(const call *c, int k) {
  const operand *o = &c->operands[k];
  return o->form.role == '=' ? vector_values(VECTOR(1, kCuDouble, call_returned(c, k)))
                             : matrix_values(o->m);
}

static void compare_operand(const peer *who, const call *c, int k, const double *ours) {
  const operand *o = &c->operands[k];
  const double *theirs = result_of(c, k);
  const int64_t count = o->form.role == '=' ? 1 : o->m.rows * o->m.cols;
  const bool in_float = who->works_in_float != NULL && who->works_in_float(c);
  double largest = o->form.role == '=' ? 1 : 0;
  for (int64_t i = 0; i < count; i++)
    largest = isfinite(ours[i]) ? fmax(largest, fabs(ours[i])) : largest;
  const double allowed =
      o->form.dtype == kCuInt32 ? 0 : kTolerance[in_float ? kCuFloat : c->p.type->in] * largest;
  for (int64_t i = 0; i < count; i++) {
    if (fabs(ours[i] - theirs[i]) <= allowed || ours[i] == theirs[i]) continue;
    FAIL("%s<%s> %s, operand %d: %s gives %.15g, not %.15g", c->p.op->name,
         CuDtype_Name(c->p.type->in), problem_variant(&c->p), k, who->name, theirs[i], ours[i]);
  }
}

static void compare(const peer *who, call *c, void *state) {
  const double *ours[kMaxOperands] = {0};
  call_reset_for_peer(c);
  CHECK_OK(c->p.op->run(c));
  for (int k = 0; k < c->count; k++)
    ours[k] = operand_is_result(&c->operands[k]) ? result_of(c, k) : NULL;
  call_reset_for_peer(c);
  who->run(c, state);
  if (who->collect != NULL) who->collect(c, state);
  for (int k = 0; k < c->count && !operation_has_trait(c->p.op, "#random"); k++) {
    if (ours[k] != NULL) compare_operand(who, c, k, ours[k]);
  }
}

// Returns whether the peer has the operation.
static bool try_problem(const peer *who, problem p) {
  call c;
  void *state = NULL;
  CHECK_OK(call_create(&c, &p, (layout){.tight = true}, (layout){.tight = true}));
  call_randomise(&c, kAnyValid);
  CHECK_OK(call_reset_output(&c));
  const bool has_it = who->prepare(&c, &state);
  if (has_it) compare(who, &c, state);
  if (has_it && who->release != NULL) who->release(state);
  call_free(&c);
  fixtures_end();
  return has_it;
}

static bool try_operation(const peer *who, const operation *op) {
  static const int64_t kSizes[][3] = {
      {3, 5, 2}, {21, 21, 3}, {64, 128, 4}, {1001, 37, 3}, {2, 40001, 2}};
  const int types =
      operation_types(op) < kFloatingCaseTypes ? operation_types(op) : kFloatingCaseTypes;
  bool compared = false;
  for (int i = 0; i < types * operation_variants(op) * COUNT(kSizes); i++) {
    const int64_t *s = kSizes[i % COUNT(kSizes)];
    const int form = i / COUNT(kSizes);
    problem p = {
        op, operation_type(op, form % types), {s[0], s[1], s[2]}, form / types, .alpha = 1};
    if (op->lines == kCells) p.alpha = -0.75, p.beta = 0.5 * (i % 2);
    if (op->lines != kCells || who->where == kHostOnly || strcmp(op->topic, "fft") == 0)
      compared |= try_problem(who, p);
  }
  return compared;
}

// `lacks` lists all the operations that the peer does not have; NULL if it has only a few.
static void compare_with(const char *name, const char *lacks) {
  const peer *const *who = kPeers;
  while (*who != NULL && strcmp((*who)->name, name) != 0) who++;
  if (*who == NULL) test_skip("it is not in this build");
  int compared = 0;
  FOR_EACH_OPERATION(op) {
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    const bool has_it = try_operation(*who, op);
    if (lacks != NULL && has_it == (strstr(lacks, word) != NULL))
      FAIL("%s is %scompared with %s", op->name, has_it ? "" : "not ", name);
    compared += has_it;
  }
  CHECK(compared > 0);
}

TEST(kaldi_agrees, kOnHost) {
  compare_with(
      "Kaldi",
      " SumInto MatrixSumInto VecVecInto MaxInto MinInto NormInto FrobeniusNormInto ScaleBy"
      " MatrixScaleBy AddVecScaledBy AddMatScaledBy SoftMaxPerCol LogSoftMaxPerCol"
      " ApplySoftMaxPerCol ApplyLogSoftMaxPerCol SoftMaxAlongAxis LogSoftMaxAlongAxis"
      " LogSumExpPerRow LogSumExpColumnRanges MeanAndVariancePerCol TopKPerRow"
      " AddMatWeights CopyRowsFromWeights AddMatMatStrided SolveTriangular SolvePosDef"
      " RealFftPowerPerRow ComputePowerSpectrum ComputePowerSpectrumPerRow"
      " Gelu GeluTanh Silu DiffGelu DiffGeluTanh DiffSilu LayerNormPerRow RmsNormPerRow"
      " DiffLayerNormPerRow DiffRmsNormPerRow AddConv1d AddDepthwiseConv1d Attention"
      " RotaryEmbedding ");
}

TEST(fftw_agrees, kOnHost) { compare_with("FFTW", NULL); }
TEST(cufft_agrees, kOnGpu) { compare_with("cuFFT", NULL); }
TEST(cudnn_agrees, kOnGpu) { compare_with("cuDNN", NULL); }
TEST(the_textbook_softmax_agrees, kOnGpu) { compare_with("textbook", NULL); }
TEST(the_unfused_softmax_agrees, kOnGpu) { compare_with("unfused", NULL); }
