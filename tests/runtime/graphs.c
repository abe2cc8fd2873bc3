// Tests recording, optimising and replaying graphs.
#include <pthread.h>
#include <stdlib.h>

#include "tests/cases/cases.h"
#include "tests/harness.h"

// Records the statements, and optimises them.
#define GRAPH_OF(graph, ...)     \
  CuGraph graph;                 \
  CHECK_OK(CuGraph_Begin());     \
  __VA_ARGS__;                   \
  CHECK_OK(CuGraph_End(&graph)); \
  CHECK_OK(CuGraph_Optimize(graph))

static CuGraphStats stats_of(CuGraph graph) {
  CuGraphStats stats;
  CHECK_OK(CuGraph_GetStats(graph, &stats));
  return stats;
}

static CuMatrix random_matrix(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix(rows, cols, t);
  CHECK_OK(CuMatrix_SetRandn(m));
  return m;
}

TEST(a_graph_runs_only_when_replayed_and_sees_new_contents, kOnEachDevice) {
  const CuVector x = VECTOR(2, kCuFloat, 1, 2), y = new_vector(2, kCuFloat);
  GRAPH_OF(graph, CHECK(CuGraph_IsRecording()); CuVector_AddVec(y, 10, x, 1); CuVector_Add(y, 1));
  CHECK(!CuGraph_IsRecording());
  CHECK_VECTOR(y, 0, 0, 0);
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuVector_Set(x, 100));
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_VECTOR(y, 0, 1012, 1022);
  const CuGraph copy = graph;
  CHECK_OK(CuGraph_Free(&graph));
  CHECK_OK(CuGraph_Replay(graph) | CuGraph_Optimize(graph) | CuGraph_Free(&graph));
  CHECK_ERROR(CuGraph_Replay(copy), kCuErrorLifetime, "freed");
}

TEST(a_temporary_may_be_made_by_resizing_and_seen_in_other_shapes, kOnEachDevice) {
  const CuMatrix x = MATRIX(2, 4, kCuFloat, 1, 2, 3, 4, 5, 6, 7, 8), y = new_matrix(2, 2, kCuFloat);
  CuMatrix m = {0};
  CuVector v = {0};
  GRAPH_OF(graph, CHECK_OK(CuMatrix_Resize(&m, 2, 4, kCuStrideEqualNumCols));
           CHECK_OK(CuVector_Resize(&v, 2, kCuCopyData)); CuMatrix_AddMat(m, 1, x, kCuNoTrans);
           const CuMatrix odd =
               CuMatrix_EveryNthRow(CuMatrix_RowRange(CuMatrix_Reshape(m, 4, 2), 1, 3), 2);
           CuMatrix_Scale(odd, 10); CuVector_Add(v, 1); CuMatrix_AddVecToRows(odd, 1, v, 1);
           CuMatrix_CopyFromMat(y, CuMatrix_ColRange(m, 1, 2), kCuNoTrans); CuMatrix_Free(&m);
           CuVector_Free(&v));
  CHECK(stats_of(graph).temporary_bytes > 0);
  for (int i = 0; i < 2; i++) {
    CHECK_OK(CuGraph_Replay(graph));
    CHECK_MATRIX(y, 0, 2, 31, 6, 71);
  }
  CHECK_OK(CuGraph_Free(&graph));
}

static bool can_be_recorded(const operation *op) {
  return !operation_waits(op) && !operation_factorises(op) &&
         strcmp(op->name, "SpCopyFromVec") != 0 && strcmp(op->name, "CopyFromPacked") != 0;
}

// An extra map on the result gives each case that is a single map something to fuse with.
static void record_row(const problem *p, bool optimises) {
  call c;
  CuGraph graph;
  CHECK_OK(call_create(&c, p, (layout){0}, (layout){0}));
  call_randomise(&c, kAnyValid);
  CHECK_OK(CuGraph_Begin());
  const CuStatus status = p->op->run(&c);
  if (operand_is_result(&c.out) && c.out.m.rows > 0 && c.out.m.dtype <= kCuDouble)
    c.out.form.vector ? CuVector_Scale(c.out.v, 1) : CuMatrix_Scale(c.out.m, 1);
  const CuStatus ended = CuGraph_End(&graph),
                 wanted = can_be_recorded(p->op) ? kCuOk : kCuErrorRecording;
  if (status != wanted || ended != wanted)
    FAIL("%s gave %s: %s", p->op->name, CuStatus_Name(status | ended), CuError_Message());
  if (status == kCuOk) {
    if (optimises) CHECK_OK(CuGraph_Optimize(graph));
    CHECK_OK(call_reset_output(&c));
    CHECK_OK(CuGraph_Replay(graph));
    if (CuDevice_Synchronize() != kCuOk) FAIL("%s: %s", p->op->name, CuError_Message());
    const char *complaint = call_verify(&c, kInFull);
    if (complaint != NULL)
      FAIL("%s %s, optimised %d: %s", p->op->name, problem_variant(p), optimises, complaint);
  }
  CHECK_OK(CuGraph_Free(&graph));
  call_free(&c);
}

TEST(every_operation_is_replayed_or_refused, kOnEachDevice) {
  FOR_EACH_OPERATION(op) {
    for (int i = 0; i < operation_types(op) * operation_variants(op); i++) {
      problem p = {op,
                   operation_type(op, i % operation_types(op)),
                   {14, 45, 5},
                   i / operation_types(op),
                   .alpha = 1};
      record_row(&p, false);
      record_row(&p, true);
      p.sizes[1] *= 3;  // wide enough for the CPU to fuse in registers
      if (!CuDevice_Enabled()) record_row(&p, true);
    }
  }
}

#define CHECK_SPOILS(call, phrase)                             \
  CHECK_OK(CuGraph_Begin());                                   \
  CHECK_ERROR(call, kCuErrorRecording, phrase);                \
  CHECK_ERROR(CuGraph_End(&graph), kCuErrorRecording, phrase); \
  CHECK_EQUAL(stats_of(graph).nodes, 0)

// The y and z axes of a GPU's grid are limited to 65535, and libraries do not always allow for
// that.
TEST(products_are_replayed_on_millions_of_rows_or_columns, kOnGpu) {
  static const int64_t kShapes[][3] = {{9000000, 2, 2}, {2, 9000000, 2}};
  FOR_EACH_OPERATION(op) {
    const bool uses_library = op->lines == kProduct || strcmp(op->name, "AddMatVec") == 0;
    for (int i = 0; uses_library && i < COUNT(kShapes) * operation_variants(op); i++) {
      const int64_t *s = kShapes[i % COUNT(kShapes)];
      call c;
      CuGraph graph;
      CHECK_OK(call_create(
          &c, &(problem){op, kCaseTypes, {s[0], s[1], s[2]}, i / COUNT(kShapes), .alpha = 1},
          (layout){0}, (layout){0}));
      call_randomise(&c, kAnyValid);
      CHECK_OK(call_reset_output(&c));
      CHECK_OK(CuGraph_Begin());
      CHECK_OK(op->run(&c));
      CHECK_OK(CuGraph_End(&graph));
      CHECK_OK(CuGraph_Replay(graph));
      const char *complaint = call_verify(&c, (thoroughness){2, 100, 1});
      if (complaint != NULL) FAIL("%s, case %d: %s", op->name, i, complaint);
      CHECK_OK(CuGraph_Free(&graph));
      call_free(&c);
    }
  }
}

TEST(what_cannot_be_recorded_spoils_the_recording, kOnEachDevice) {
  CuGraph graph;
  CuMatrix m;
  CuSparseMatrix z = {0};
  double x = 0;
  CHECK_OK(CuMatrix_Init(&m, 2, 3, kCuFloat));
  CHECK_SPOILS(CuMatrix_GetElement(m, 0, 0, &x), "a result to the host");
  CHECK_SPOILS(CuMatrix_Difference(m, m, &(CuDifference){0}), "a result to the host");
  CHECK_SPOILS(CuMatrix_Resize(&m, 3, 3, kCuSetZero), "a change of shape");
  CHECK_SPOILS(CuMatrix_Transpose(&m), "a change of shape");
  CHECK_SPOILS(CuMatrix_Read(&m, CuFile_Memory("[ 1 ]", 5), 0), "reading a file");
  CHECK_SPOILS(CuMatrix_Write(m, CuFile_Path("/dev/null"), 0), "writing a file");
  CHECK_SPOILS(CuSparseMatrix_CopyFromMat(&z, m), "cannot be recorded");
  CHECK_SPOILS(CuGraph_Replay((CuGraph){0}), "a replay");
  CHECK(isnan(x) && m.rows == 2);
  CHECK_ERROR(CuGraph_End(&graph), kCuErrorRecording, "not recording");
  CHECK_OK(CuGraph_Begin());
  CHECK_ERROR(CuGraph_Begin(), kCuErrorRecording, "already");
  CHECK_ERROR(CuGraph_End(NULL), kCuErrorArgument, "null");
  CHECK(!CuGraph_IsRecording());
  CHECK_OK(CuMatrix_Free(&m));
}

TEST(a_graph_keeps_to_one_device, kOnGpu) {
  const CuMatrix here = new_matrix_on(kCuHost, 1, 1, kCuFloat), there = new_matrix(1, 1, kCuFloat);
  CuGraph graph;
  CHECK_SPOILS(CuMatrix_CopyFromMat(there, here, kCuNoTrans), "between devices");
  CHECK_SPOILS(CuMatrix_Set(there, 1) == kCuOk ? CuMatrix_Set(here, 1) : kCuOk, "second device");
}

TEST(a_recording_has_a_limit, kOnHost) {
  const CuVector v = new_vector(1, kCuFloat);
  GRAPH_OF(longest, for (int i = 0; i < 65536; i++) CuVector_Add(v, 1));
  CHECK_OK(CuGraph_Replay(longest));
  CHECK_OK(CuGraph_Free(&longest));
  CHECK_VECTOR(v, 0, 65536);
  CHECK_OK(CuGraph_Begin());
  for (int i = 0; i <= 65536; i++) CuVector_Add(v, 1);
  CHECK_ERROR(CuGraph_End(&longest), kCuErrorRecording, "65536");
}

TEST(a_replay_refuses_a_freed_operand_and_runs_nothing, kOnEachDevice) {
  const CuVector kept = new_vector(1, kCuFloat);
  CuVector gone;
  CHECK_OK(CuVector_Init(&gone, 3, kCuFloat));
  GRAPH_OF(graph, CuVector_Set(kept, 1); CuVector_Set(gone, 1));
  CHECK_OK(CuVector_Free(&gone));
  CHECK_ERROR(CuGraph_Replay(graph), kCuErrorLifetime, "node 1 (Fill) has been freed");
  CHECK_VECTOR(kept, 0, 0);
  CHECK_OK(CuGraph_Free(&graph));
}

// y += (x + 1)^2, through a temporary.
static CuMatrix add_square(CuMatrix y, CuMatrix x) {
  CuMatrix t;
  CuMatrix_Init(&t, x.rows, x.cols, x.dtype);
  const CuMatrix stale = t;
  CuMatrix_CopyFromMat(t, x, kCuNoTrans);
  CuMatrix_Add(t, 1);
  CuMatrix_AddMatMatElements(y, 1, t, t, 1);
  CuMatrix_Free(&t);
  return stale;
}

TEST(temporaries_share_memory_and_then_are_fused_away, kOnEachDevice) {
  const CuMatrix x = new_matrix(64, 64, kCuFloat), y = new_matrix(64, 64, kCuFloat);
  CuGraph graph;
  CHECK_OK(CuGraph_Begin());
  add_square(y, x);
  CHECK_ERROR(CuMatrix_SetZero(add_square(y, x)), kCuErrorLifetime, "freed");
  CHECK_OK(CuGraph_End(&graph));
  CHECK_OK(CuMatrix_Set(x, 2));
  CuGraphStats stats = stats_of(graph);
  CHECK(stats.nodes == 8 && stats.edges == 5 && stats.temporary_bytes == (int64_t)64 * 64 * 4);
  CHECK(stats.build_seconds > 0 && stats.optimize_seconds == 0 && stats.device == x.device);
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Optimize(graph));
  CHECK_OK(CuGraph_Replay(graph));
  stats = stats_of(graph);
  CHECK(stats.recorded_nodes == 8 && stats.nodes == 1 && stats.temporary_bytes == 0);
  CHECK(stats.optimize_seconds > 0 && stats.host_bytes > 0);
  CHECK_EQUAL(matrix_sum(y), 64 * 64 * 4 * 9);
  CHECK_OK(CuGraph_Free(&graph));
}

// Eager calls would hold two of the matrices at a time. Every other link of the chain is a wrapped
// view.
TEST(recording_and_optimising_need_no_more_memory_than_plain_calls, kOnEachDevice) {
  enum { kSide = 256, kLinks = 20, kBytes = kSide * kSide * 4 };
  CuMemoryUsage before, after;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &before));
  new_matrix(before.peak_bytes / 4 + 1, 1, kCuFloat);  // so that the peak is now
  const CuMatrix result = new_matrix(kSide, kSide, kCuFloat);
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &before));
  CuGraph graph = {0};
  CuMatrix x = {0}, y = {0};
  CHECK_OK(CuGraph_Begin() || CuMatrix_Init(&x, kSide, kSide, kCuFloat));
  for (int i = 0; i < kLinks; i++, x = y) {
    CHECK_OK(CuMatrix_Init(&y, kSide, kSide, kCuFloat) || CuMatrix_Add(y, 1));
    const CuMatrix wrapped = CuMatrix_Wrap(x.data, kSide, kSide, x.stride, kCuFloat, x.device);
    CHECK_OK(CuMatrix_AddMat(y, 1, i % 2 ? x : wrapped, kCuTrans) || CuMatrix_Free(&x));
  }
  CHECK_OK(CuMatrix_CopyFromMat(result, x, kCuNoTrans) || CuMatrix_Free(&x));
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Optimize(graph) || CuGraph_Replay(graph));
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &after) || CuGraph_Free(&graph));
  CHECK(after.peak_bytes - before.used_bytes <= 2 * kBytes * 13 / 10);
  CHECK_EQUAL(matrix_sum(result), kLinks * kSide * kSide);
}

TEST(an_object_that_outlives_the_recording_is_the_users, kOnEachDevice) {
  CuVector v;
  GRAPH_OF(graph, CuVector_Init(&v, 2, kCuFloat); CuVector_Add(v, 3));
  CHECK_OK(CuGraph_Replay(graph) | CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Free(&graph));
  CHECK_VECTOR(v, 0, 3, 3);
  CHECK_OK(CuVector_Free(&v));
}

TEST(batches_and_codes_work_on_temporaries, kOnEachDevice) {
  const CuMatrix x = MATRIX(2, 1, kCuFloat, 2, 3), y = new_matrix(2, 1, kCuFloat);
  CuCompressedMatrix codes;
  CuMatrix t;
  CHECK_OK(CuCompressedMatrix_Init(&codes, kCuCodeInt8, 127, true));
  CHECK_OK(CuCompressedMatrix_CopyFromMat(&codes, x));
  GRAPH_OF(graph, CuMatrix_Init(&t, 2, 1, kCuFloat); CuCompressedMatrix_CopyToMat(t, codes);
           const CuMatrix from[] = {CuMatrix_RowRange(t, 1, 1), CuMatrix_RowRange(t, 0, 1)};
           const CuMatrix to[] = {CuMatrix_RowRange(y, 0, 1), CuMatrix_RowRange(y, 1, 1)};
           CuMatrix_AddMatMatBatched(to, 1, from, kCuNoTrans, from, kCuNoTrans, 0, 2);
           const CuBlocks each = {.whole = t, .rows = 1, .cols = 1, .row_step = 1};
           CuBlocks out = each; out.whole = y; CuMatrix_SetElement(t, 1, 0, 10);
           CuMatrix_AddMatMatStrided(out, 1, each, kCuNoTrans, each, kCuNoTrans, 1, 2);
           CuMatrix_Free(&t));
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_MATRIX(y, 0, 9 + 4, 4 + 100);
  CHECK_OK(CuGraph_Free(&graph) | CuCompressedMatrix_Free(&codes));
}

typedef struct {
  CuMatrix x, w, other;
  CuVector bias;
  double beta;
} layer;

static void run_layer(CuMatrix y, const layer *l, int64_t depth) {
  if (l->beta == 1) CuMatrix_CopyRowsFromVec(y, l->bias);
  for (int64_t k = 0; k < 2; k++) {
    CuMatrix_AddMatMat(y, 0.5, CuMatrix_Range(l->x, k, y.rows, 0, depth + k * (l->beta != 0)),
                       kCuNoTrans,
                       CuMatrix_Range(l->w, 2 * k, y.cols, 0, depth + k * (l->beta != 0)), kCuTrans,
                       k == 0 ? l->beta : 1);
  }
  CuMatrix_ApplyFloor(y, 0);
  CuMatrix_MulColsVec(y, l->bias);
  CuMatrix_AddVecToRows(y, 2, l->bias, 1);
  CuMatrix_AddMat(y, 0.75, l->other, kCuNoTrans);
  if (l->beta < 0) CuMatrix_ApplyCeiling(y, 3);  // no specialised epilogue has this step
}

// The elements of A and B are multiples of 1/4, which every mode multiplies exactly. The padding is
// NaN.
static CuMatrix quarters(int64_t rows, int64_t cols) {
  const CuMatrix whole = new_matrix(rows + 1, cols + 5, kCuFloat),
                 m = CuMatrix_Range(whole, 0, rows, 0, cols);
  const CuMatrix integers = new_matrix(rows, cols, kCuInt8);
  CHECK_OK(CuMatrix_Set(whole, NAN));
  CHECK_OK(CuMatrix_CopyFromMat(integers, random_matrix(rows, cols, kCuFloat), kCuNoTrans));
  CHECK_OK(CuMatrix_CopyFromMat(m, integers, kCuNoTrans));
  CHECK_OK(CuMatrix_Scale(m, 0.25));
  return m;
}

static void check_layer(int64_t rows, int64_t cols, int64_t depth, double beta) {
  const layer l = {quarters(rows + 1, depth + 1), quarters(cols + 2, depth + 1),
                   quarters(rows, cols), CuMatrix_Row(quarters(1, cols), 0), beta};
  const CuMatrix wanted = new_matrix(rows + 1, cols + 3, kCuFloat),
                 got = new_matrix(rows + 1, cols + 3, kCuFloat);
  CHECK_OK(CuMatrix_Set(wanted, 8) | CuMatrix_Set(got, 8));
  run_layer(CuMatrix_Range(wanted, 0, rows, 0, cols), &l, depth);
  GRAPH_OF(graph, run_layer(CuMatrix_Range(got, 0, rows, 0, cols), &l, depth));
  CHECK_EQUAL(stats_of(graph).nodes, 1);
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Free(&graph));
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(got, wanted, &difference));
  CHECK_EQUAL(difference.absolute, 0);
  fixtures_end();
}

// The shapes take each of the GPU's tilings, with ragged edges, and then none.
TEST(a_layer_becomes_one_node, kOnEachKernelSet) {
  static const int64_t kShapes[][3] = {
      {1, 2, 2}, {81, 157, 1531}, {83, 1531, 159}, {1501, 1499, 97}, {700, 161, 1021}};
  for (int i = 0; i < (CuDevice_Enabled() ? 6 : 1) * COUNT(kShapes); i++) {
    const int64_t *s = kShapes[i % COUNT(kShapes)];
    CHECK_OK(CuDevice_SetMathMode(i % 2 ? kCuMathHalf : kCuMathFull));
    check_layer(s[0], s[1], s[2], (double[]){1, -0.5, 0}[i / (2 * COUNT(kShapes))]);
  }
  CHECK_OK(CuDevice_SetMathMode(kCuMathDefault));
}

TEST(a_fused_run_covers_a_large_ragged_matrix, kOnEachInstructionSet) {
  for (int i = 0; i < 4; i++) {
    const CuMatrix x =
        random_matrix(i < 2 ? 1013 : 3, i < 2 ? 131 : 50021, i % 2 ? kCuDouble : kCuFloat);
    const CuMatrix wanted = new_matrix(x.rows, x.cols, x.dtype),
                   got = new_matrix(x.rows, x.cols, x.dtype);
    add_square(wanted, x);
    CHECK_OK(CuMatrix_MulRowsVec(wanted, CuMatrix_Col(x, 1)));
    GRAPH_OF(graph, add_square(got, x); CuMatrix_MulRowsVec(got, CuMatrix_Col(x, 1)));
    CHECK_OK(CuGraph_Replay(graph));
    CHECK_OK(CuGraph_Free(&graph));
    CuDifference difference;
    CHECK_OK(CuMatrix_Difference(got, wanted, &difference));
    CHECK_NEAR(difference.absolute, 0, 1e-5);
  }
}

TEST(each_replay_draws_the_generators_next_values, kOnEachDevice) {
  const CuVector v = new_vector(9, kCuFloat), unread = new_vector(1, kCuFloat);
  const double *drawn[6];
  CuRand_Seed(5);
  for (int i = 0; i < COUNT(drawn); i++)
    CHECK_OK(CuVector_SetRandn(v)), drawn[i] = vector_values(v);
  CuRand_Seed(5);
  GRAPH_OF(graph, CuVector_SetRandn(unread); CuVector_SetZero(unread); CuVector_SetRandn(v));
  for (int i = 1; i < COUNT(drawn); i += 2) {
    CHECK_OK(CuGraph_Replay(graph));
    for (int k = 0; k < v.dim; k++) CHECK_EQUAL(vector_values(v)[k], drawn[i][k]);
  }
  CHECK_OK(CuGraph_Free(&graph));
}

static void *replay_and_wait(void *graph) {
  static CuStatus status;
  status = CuGraph_Replay(*(CuGraph *)graph);
  if (status == kCuOk) status = CuDevice_Synchronize();
  return &status;
}

TEST(a_skipped_index_is_reported_to_the_thread_that_replays, kOnEachDevice) {
  const CuMatrix from = MATRIX(1, 1, kCuFloat, 4), to = new_matrix(2, 1, kCuFloat);
  const CuVector indexes = VECTOR(2, kCuInt32, 0, 7);
  GRAPH_OF(graph, CuMatrix_CopyRows(to, from, indexes); CuMatrix_Add(to, 1));
  pthread_t thread;
  void *status = NULL;
  CHECK(pthread_create(&thread, NULL, replay_and_wait, &graph) == 0 &&
        pthread_join(thread, &status) == 0);
  CHECK_EQUAL(*(CuStatus *)status, kCuErrorRange);
  CHECK_MATRIX(to, 0, 5, 1);
  CHECK_OK(CuGraph_Free(&graph));
}

// Odd threads record and replay, while even ones compute and wait for the whole device.
typedef struct {
  CuMatrix x, y;
  bool records;
  CuStatus status;
} worker;

enum { kRounds = 30 };

static void *work(void *context) {
  worker *w = context;
  for (int i = 0; i < kRounds; i++) {
    CuGraph graph = {0};
    if (w->records) CuGraph_Begin();
    add_square(w->y, w->x);
    w->records ? CuGraph_End(&graph) : CuDevice_SynchronizeAllStreams(w->x.device);
    CuGraph_Optimize(graph);
    CuGraph_Replay(graph);
    CuGraph_Free(&graph);
  }
  w->status = CuError_TakeFirst(NULL);
  return NULL;
}

TEST(recording_does_not_disturb_other_threads, kOnEachDevice) {
  worker workers[4];
  pthread_t threads[COUNT(workers)];
  for (int i = 0; i < COUNT(workers); i++)
    workers[i] = (worker){new_matrix(8, 8, kCuFloat), new_matrix(8, 8, kCuFloat), i % 2, kCuOk};
  for (int i = 0; i < COUNT(workers); i++)
    CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
  for (int i = 0; i < COUNT(workers); i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < COUNT(workers); i++) {
    CHECK_EQUAL(workers[i].status, kCuOk);
    CHECK_EQUAL(matrix_sum(workers[i].y), 64 * kRounds);
  }
}

TEST(dot_shows_the_nodes_and_edges, kOnHost) {
  const CuMatrix m = new_matrix(2, 3, kCuFloat);
  GRAPH_OF(graph, CuMatrix_Set(m, 1); CuMatrix_ApplyExp(m); CuMatrix_ApplySoftMaxPerRow(m));
  char *text = NULL;
  size_t size = 0;
  CHECK_OK(CuGraph_WriteDot(graph, CuFile_NewMemory(&text, &size), 0));
  CHECK_OK(CuGraph_Free(&graph));
  const int order = strcmp(text,
                           "digraph cumatrix {\n  node [shape=box];\n"
                           "  0 [label=\"0: Fused 2x3 float\\nScale\\nExp\"];\n"
                           "  1 [label=\"1: Softmax 2x3 float\"];\n  0 -> 1;\n}\n");
  free(text);
  CHECK(order == 0);
}
