// Tests how many passes a run of elementwise calls takes, deferred or as a graph, and that the
// results are bit-identical to those of eager calls.
#include "tests/harness.h"

typedef struct {
  CuMatrix y, x, other, whole_other;  // `other` has another type, and is a view of `whole_other`
  int steps;
  CuWeights weights;
} operands;

static int64_t nodes_run(void) {
  CuProfileNode nodes[16];
  int64_t calls = 0;
  for (int64_t i = CuDevice_GetProfileNodes(nodes, COUNT(nodes)) - 1; i >= 0; i--)
    calls += nodes[i].calls;
  return calls;
}

static void check_passes(void (*run)(const operands *), const operands *o, int passes) {
  enum { kPlain, kDeferred, kGraph };
  const CuMatrix results[] = {o->y, o->whole_other};
  const double *wanted[COUNT(results)];
  for (int way = kPlain; way <= kGraph; way++) {
    CuGraph graph = {0};
    for (int i = 0; i < COUNT(results); i++) CHECK_OK(CuMatrix_SetPattern(results[i], 1));
    CuDevice_ResetProfile();
    CuDevice_SetProfiling(true);
    if (way != kPlain) CHECK_OK(way == kDeferred ? CuDefer_Begin() : CuGraph_Begin());
    run(o);
    if (way == kDeferred) CHECK_OK(CuDefer_End());
    if (way == kGraph)
      CHECK_OK(CuGraph_End(&graph) || CuGraph_Optimize(graph) || CuGraph_Replay(graph));
    CuDevice_SetProfiling(false);
    CHECK_OK(CuGraph_Free(&graph) || CuError_TakeFirst(NULL));
    if (way != kPlain) CHECK_EQUAL(nodes_run(), passes);
    for (int i = 0; i < COUNT(results); i++) {
      const double *got = matrix_values(results[i]);
      if (way == kPlain) wanted[i] = got;
      for (int64_t k = 0; k < results[i].rows * results[i].cols; k++)
        CHECK_EQUAL(got[k], wanted[i][k]);
    }
  }
  fixtures_end();
}

static operands operands_of(CuDtype t, CuDtype other, int64_t cols, int64_t offset) {
  enum { kRows = 37 };
  operands o = {new_matrix(kRows, cols, t), new_matrix(kRows, cols, t),
                .whole_other = new_matrix(kRows, cols + 8, other)};
  o.other = CuMatrix_ColRange(o.whole_other, offset, cols);
  CHECK_OK(CuMatrix_SetRandn(o.x));
  return o;
}

// The scale takes some values past the range of half.
static void convert_there_and_back(const operands *o) {
  CuMatrix_CopyFromMat(o->y, o->other, kCuNoTrans);
  CuMatrix_AddMat(o->y, 32768, o->x, kCuNoTrans);
  CuMatrix_CopyFromMat(o->other, o->y, kCuNoTrans);
  CuMatrix_CopyFromMat(o->y, o->other, kCuNoTrans);
  CuMatrix_ApplyFloor(o->y, -1000);
}

TEST(conversions_fuse_and_still_round, kOnEachInstructionSet) {
  static const CuDtype kPairs[][2] = {
      {kCuFloat, kCuHalf}, {kCuFloat, kCuBFloat16}, {kCuFloat, kCuDouble}, {kCuDouble, kCuFloat}};
  for (int i = 0; i < 4 * COUNT(kPairs); i++) {
    const operands o =
        operands_of(kPairs[i / 4][0], kPairs[i / 4][1], i & 1 ? 264 : 131, i & 2 ? 1 : 0);
    check_passes(convert_there_and_back, &o, 1);
  }
}

// Each bit of `steps` selects one step.
static void finish_layer(const operands *o) {
  const CuVector row = CuMatrix_Row(o->x, 0);
  CuMatrix_AddMatWeights(o->y, 1, o->x, o->weights, 0);
  if (o->steps & 1) CuMatrix_AddVecToRows(o->y, 1, row, 1);
  if (o->steps & 2) CuMatrix_ApplyFloor(o->y, 1);
  if (o->steps & 4) CuMatrix_MulColsVec(o->y, CuMatrix_Row(o->x, 1));
  if (o->steps & 8) CuMatrix_AddVecToRows(o->y, 1, CuMatrix_Row(o->x, 2), 1);
  if (o->steps & 16) CuMatrix_AddMat(o->y, 0.5, o->x, kCuNoTrans);
  if (o->steps & 32) CuMatrix_AddVecToRows(o->y, 2, row, -1);
}

// Small integers make every step exact.
TEST(any_part_of_a_layers_usual_epilogue_fuses, kOnEachInstructionSet) {
  for (int steps = 0; steps < 64; steps++) {
    operands o = operands_of(kCuFloat, kCuFloat, 136, 0);
    const CuMatrix m = new_matrix(136, 136, kCuFloat),
                   integers = new_matrix(o.x.rows, 136, kCuInt32);
    CHECK_OK(CuMatrix_Scale(o.x, 3) || CuMatrix_CopyFromMat(integers, o.x, kCuNoTrans) ||
             CuMatrix_CopyFromMat(o.x, integers, kCuNoTrans));
    CHECK_OK(CuMatrix_AddToDiag(m, 2) || CuWeights_Init(&o.weights, m, kCuWeightsFloat));
    o.steps = steps;
    check_passes(finish_layer, &o, 1);
    CHECK_OK(CuWeights_Free(&o.weights));
  }
}

static void add_again_and_again(const operands *o) {
  for (int i = 0; i < o->steps; i++)
    i % 2 ? CuMatrix_Scale(o->y, 0.5) : CuMatrix_AddMat(o->y, 1, o->x, kCuNoTrans);
}

TEST(a_long_chain_takes_a_pass_for_each_sixteen_steps, kOnEachDevice) {
  static const int kSteps[] = {16, 17, 32, 33, 100};
  for (int i = 0; i < COUNT(kSteps); i++) {
    operands o = operands_of(kCuFloat, kCuFloat, 200, 0);
    o.steps = kSteps[i];
    check_passes(add_again_and_again, &o, (o.steps + 15) / 16);
  }
}
