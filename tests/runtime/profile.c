// Tests the profile, NVTX ranges and the other debugging aids.
#include <stdio.h>

#include "cudamatrix/device/gpu.h"
#include "tests/harness.h"

static char record[4096];

static void note(const char *text) {
  snprintf(record + strlen(record), sizeof record - strlen(record), "%s;",
           text != NULL ? text : "end");
}

static void note_message(int32_t level, const char *message, void *context) {
  (void)level, (void)context;
  note(message);
}

static int64_t calls_of(const char *name) {
  CuProfileEntry entries[8];
  const int64_t count = CuDevice_GetProfile(entries, COUNT(entries));
  for (int64_t i = 0; i < count && i < COUNT(entries); i++) {
    CHECK(entries[i].seconds > 0 && (i == 0 || entries[i].seconds <= entries[i - 1].seconds));
    if (strcmp(entries[i].name, name) == 0) return entries[i].calls;
  }
  return 0;
}

TEST(the_profile_counts_each_operation_once_while_it_is_on, kOnEachDevice) {
  const CuMatrix m = new_matrix(9, 9, kCuFloat);
  CuDevice_ResetProfile();
  CHECK_OK(CuMatrix_Scale(m, 2) || CuDevice_AccuProfile("mine", CuTimer_Start()));
  CHECK_EQUAL(CuDevice_GetProfile(NULL, 0), 0);
  const CuTimer timer = CuTimer_Start();
  CuDevice_SetProfiling(true);
  const CuStatus status = CuMatrix_Scale(m, 2) || CuMatrix_SetUnit(m) || CuMatrix_Scale(m, 3) ||
                          CuDevice_AccuProfile("mine", timer);
  CuDevice_SetProfiling(false);
  CHECK_OK(status || CuMatrix_Scale(m, 2));
  CHECK_EQUAL(CuDevice_GetProfile(NULL, 0), 3);
  CHECK(calls_of("CuMatrix_Scale") == 2 && calls_of("CuMatrix_SetUnit") == 1 &&
        calls_of("mine") == 1);
  record[0] = '\0';
  CuLog_SetHandler(note_message, NULL);
  CuDevice_PrintProfile();
  CHECK(strstr(record, "1 calls  mine;") != NULL &&
        strstr(record, "2 calls  CuMatrix_Scale;") != NULL && strstr(record, "Host: ") != NULL);
  record[0] = '\0';
  CuDevice_PrintMemoryUsage();
  CHECK(strstr(record, CuDevice_Enabled() ? "GPU 0: 432 bytes in 1 objects"
                                          : "Host: 432 bytes in 1 objects") != NULL);
}

static CuProfileNode node_of(const char *work, int64_t rows) {
  CuProfileNode nodes[8];
  const int64_t count = CuDevice_GetProfileNodes(nodes, COUNT(nodes));
  for (int64_t i = 0; i < count && i < COUNT(nodes); i++) {
    CHECK(nodes[i].seconds > 0 && (i == 0 || nodes[i].seconds <= nodes[i - 1].seconds));
    if (strcmp(nodes[i].work, work) == 0 && nodes[i].rows == rows) return nodes[i];
  }
  FAIL("there is no node %s of %d rows", work, (int)rows);
}

static void run_layer(CuMatrix y, CuMatrix x, CuMatrix w) {
  CuMatrix_AddMatMat(y, 1, x, kCuNoTrans, w, kCuTrans, 0);
  CuMatrix_ApplyFloor(y, 0);
  CuMatrix_Scale(y, 2);
}

TEST(the_profile_parts_calls_by_shape, kOnEachDevice) {
  const CuMatrix x = new_matrix(6, 5, kCuFloat), w = new_matrix(7, 5, kCuFloat),
                 y = new_matrix(6, 7, kCuFloat);
  CuDevice_ResetProfile();
  CuDevice_SetProfiling(true);
  for (int i = 0; i < 2; i++) run_layer(y, x, w);
  run_layer(CuMatrix_RowRange(y, 0, 2), CuMatrix_RowRange(x, 0, 2), w);
  CuDevice_SetProfiling(false);
  CHECK_EQUAL(CuDevice_GetProfileNodes(NULL, 0), 6);
  const CuProfileNode product = node_of("Product", 6), floor = node_of("Floor", 2);
  CHECK(product.calls == 2 && product.cols == 7 && product.terms == 5 &&
        product.device == y.device);
  CHECK_EQUAL(product.flops, 2 * (2 * 6 * 7 * 5));
  CHECK_EQUAL(product.bytes, 2 * 4 * (30 + 35 + 42));
  CHECK(floor.calls == 1 && floor.flops == 0 && floor.bytes == 2 * 4 * 14);
  record[0] = '\0';
  CuLog_SetHandler(note_message, NULL);
  CuDevice_PrintProfileNodes();
  CHECK(strstr(record, CuDevice_Enabled()
                           ? " GB/s  Product 2x7x5 float, in CuMatrix_AddMatMat, by "
                           : " GB/s  Product 2x7x5 float, in CuMatrix_AddMatMat;") != NULL);
}

TEST(the_profile_shows_fused_nodes_deferred_and_in_a_replay, kOnEachDevice) {
  const CuMatrix x = MATRIX(2, 1, kCuFloat, 3, -1), w = MATRIX(1, 1, kCuFloat, 5),
                 y = new_matrix(2, 1, kCuFloat);
  CuGraph graph;
  CuDevice_SetProfiling(true);
  CHECK_OK(CuGraph_Begin());
  run_layer(y, x, w);
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Optimize(graph));
  for (int replays = 0; replays < 2; replays++) {
    CHECK_OK(CuMatrix_SetZero(y));
    CuDevice_ResetProfile();
    CHECK_OK(CuDefer_Begin());
    replays ? (void)CuGraph_Replay(graph) : run_layer(y, x, w);
    CHECK_OK(CuDefer_End());
    const CuProfileNode node = node_of("Product+Floor+Scale", 2);
    CHECK_EQUAL(CuDevice_GetProfileNodes(NULL, 0), 1);
    CHECK(strcmp(node.function, replays ? "CuGraph_Replay" : "CuMatrix_AddMatMat") == 0);
    CHECK(node.flops == 4 && node.bytes == 4 * 5 && calls_of(node.function) == 1);
    CHECK_MATRIX(y, 0, 30, 0);
  }
  CuDevice_SetProfiling(false);
  CHECK_OK(CuGraph_Free(&graph));
}

// Returns the profile node named `work` that the call produced.
#define PROFILED(work, call) \
  (CuDevice_ResetProfile(), CuDevice_SetProfiling(true), end_profile(work, call))

static CuProfileNode end_profile(const char *work, CuStatus status) {
  CuDevice_SetProfiling(false);
  CHECK_OK(status);
  CuProfileNode nodes[8];
  const int64_t count = CuDevice_GetProfileNodes(nodes, COUNT(nodes));
  for (int64_t i = 0; i < count && i < COUNT(nodes); i++) {
    if (strcmp(nodes[i].work, work) == 0) return nodes[i];
  }
  FAIL("there is no node %s", work);
}

// For four-byte elements.
#define CHECK_MOVES(elements, work, call) CHECK_EQUAL(PROFILED(work, call).bytes, 4 * (elements))

TEST(the_profile_counts_the_elements_that_indexes_pick, kOnEachDevice) {
  const CuMatrix table = new_matrix(1000, 10, kCuFloat), rows = new_matrix(3, 10, kCuFloat),
                 cols = new_matrix(1000, 3, kCuFloat),
                 pairs = MATRIX(3, 2, kCuInt32, 0, 2, 4, 4, 5, 8);
  const CuVector picks = VECTOR(3, kCuInt32, 7, -1, 9), three = new_vector(3, kCuFloat);
  CHECK_MOVES(3 + 20 + 30, "GatherRows", CuMatrix_CopyRows(rows, table, picks));
  CHECK_MOVES(3 + 20 + 2 * 20, "GatherRows", CuMatrix_AddRows(rows, 1, table, picks));
  CHECK_MOVES(6 + 50 + 2 * 20, "GatherRows", CuMatrix_AddRowRanges(rows, table, pairs));
  CHECK_MOVES(20 + 30, "GatherRows", CuMatrix_CopyRangeFromMatClamped(rows, table, -1, 2, 0, 999));
  CHECK_MOVES(3 + 2000 + 3000, "GatherColumns", CuMatrix_CopyCols(cols, table, picks));
  CHECK_MOVES(3 + 20 + 20, "Scatter", CuMatrix_CopyToRows(table, rows, picks));
  CHECK_MOVES(6 + 3 + 2 * 3, "Scatter", CuMatrix_AddElements(table, 1, pairs, three));
  CHECK_MOVES(6 + 5000 + 3000, "Pool", CuMatrix_SumColumnRanges(cols, table, pairs));
  CHECK_MOVES(6 + 3 + 3, "Elements", CuMatrix_Lookup(three, table, pairs));
}

TEST(the_profile_counts_only_what_is_read_or_written, kOnEachDevice) {
  const CuMatrix square = new_matrix(10, 10, kCuFloat), tall = new_matrix(10, 3, kCuFloat),
                 table = new_matrix(1000, 3, kCuFloat), tops = new_matrix(10, 3, kCuInt32);
  CHECK_MOVES(2 * 45, "Triangle", CuMatrix_CopyLowerToUpper(square));
  CHECK_MOVES(30 + 55, "Product", CuMatrix_SymAddMat2(square, 1, tall, kCuNoTrans, 0));
  CHECK_MOVES(100 + 30 + 30, "Rank", CuMatrix_TopKPerRow(tall, tops, square));
  const CuMatrix outs[] = {tall, new_matrix(10, 3, kCuFloat)}, shared[] = {square, square},
                 own[] = {CuMatrix_RowRange(table, 0, 10), CuMatrix_RowRange(table, 10, 10)};
  CHECK_MOVES(100 + 2 * (30 + 30), "Product",
              CuMatrix_AddMatMatBatched(outs, 1, shared, kCuNoTrans, own, kCuNoTrans, 0, 2));
  CuSparseMatrix z = {0};
  CHECK_OK(CuSparseMatrix_CopyFromPairs(&z, 10, 1000, MATRIX(2, 2, kCuInt32, 0, 5, 3, 900),
                                        VECTOR(2, kCuFloat, 1, 2)));
  CHECK_MOVES(11 + 2 + 2 + 6 + 30, "Sparse", CuMatrix_AddSmatMat(tall, 1, z, kCuNoTrans, table, 0));
  CHECK_OK(CuSparseMatrix_Free(&z));
}

static CuStatus attend(CuMatrix out, CuMatrix cache, int64_t keys, CuAttentionOptions options) {
  const CuMatrix used = CuMatrix_RowRange(cache, 0, keys);
  return CuMatrix_Attention(out, CuMatrix_RowRange(cache, 0, out.rows), used, used, &options);
}

TEST(the_profile_shows_the_plan_of_a_product, kOnEachDevice) {
  const CuMatrix a = new_matrix(600, 600, kCuDouble), c = new_matrix(600, 600, kCuDouble);
  const CuProfileNode product =
      PROFILED("Product", CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuTrans, 0));
  CHECK(strcmp(product.plan, CuDevice_Enabled() ? "cuBLAS" : "") == 0);
  const CuProfileNode other = PROFILED("Softmax", CuMatrix_SoftMaxPerRow(c, a));
  CHECK(other.plan[0] == '\0');
}

TEST(the_profile_has_a_line_for_each_shape_of_attention, kOnEachDevice) {
  const CuMatrix out = new_matrix(4, 16, kCuFloat), cache = new_matrix(1500, 16, kCuFloat);
  const CuAttentionOptions plain = {0}, heads = {.heads = 2}, sequences = {.sequences = 2},
                           ranged = {.causal = true, .key_ranges = MATRIX(1, 2, kCuInt32, 20, 30)};
  PROFILED("Attention", attend(out, cache, 100, plain) || attend(out, cache, 1500, plain) ||
                            attend(out, cache, 100, heads) || attend(out, cache, 200, sequences) ||
                            attend(out, cache, 100, plain));
  CHECK_EQUAL(CuDevice_GetProfileNodes(NULL, 0), 4);
  record[0] = '\0';
  CuLog_SetHandler(note_message, NULL);
  CuDevice_PrintProfileNodes();
  CHECK(strstr(record, "Attention 4x16x1500 batch=1 heads=1 float") != NULL);
  const CuProfileNode node = PROFILED("Attention", attend(out, cache, 1500, ranged));
  CHECK_EQUAL(node.terms, 10);
  CHECK_EQUAL(node.flops, 2 * (7 + 8 + 9 + 10) * (16 + 16));
  CHECK_EQUAL(node.bytes, 4 * (2 + 2 * 4 * 16 + 2 * 10 * 16));
}

TEST(names_past_the_limit_share_a_total, kOnHost) {
  CuDevice_ResetProfile();
  CuDevice_SetProfiling(true);
  const CuTimer timer = CuTimer_Start();
  for (int i = 0; i < 600; i++) {
    char name[100];
    snprintf(name, sizeof name, "%d-%080d", i, 0);
    CuDevice_AccuProfile(name, timer);
  }
  CuDevice_SetProfiling(false);
  CHECK_EQUAL(CuDevice_GetProfile(NULL, 0), 512);
  CHECK_EQUAL(calls_of("others"), 600 - 511);
}

TEST(ranges_open_and_close_round_each_operation, kOnHost) {
  const CuMatrix m = new_matrix(2, 2, kCuFloat);
  const cmx_gpu_backend *real = cmx_gpu;
  cmx_gpu_backend watched = *real;
  watched.mark_range = note;
  record[0] = '\0';
  cmx_gpu = &watched;
  CuDevice_SetNvtxRanges(true);
  CuMatrix_SetUnit(m);
  CuMatrix_AddMat(m, 1, m, kCuTrans);
  cmx_gpu = real;
  CuMatrix_SetUnit(m);
  cmx_gpu = &watched;
  CuDevice_SetNvtxRanges(false);
  CuMatrix_SetUnit(m);
  cmx_gpu = real;
  CHECK(strcmp(record, "CuMatrix_SetUnit;end;CuMatrix_AddMat;end;") == 0);
}

TEST(a_working_device_is_healthy, kOnEachDevice) { CHECK_OK(CuDevice_CheckGpuHealth()); }

TEST(debug_strides_vary_between_matrices, kOnEachDevice) {
  CHECK(!CuDevice_SetDebugStrideMode(true));
  const CuMatrix a = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4), b = new_matrix(2, 2, kCuFloat);
  CHECK(CuDevice_SetDebugStrideMode(false));
  CHECK(a.stride > 2 && b.stride > 2 && a.stride != b.stride);
  CHECK_MATRIX(a, 0, 1, 2, 3, 4);
  CHECK_EQUAL(new_matrix(2, 2, kCuFloat).stride, 2);
}

static CuMathMode mode_after(char *argument) {
  CuOptions *options = NULL;
  CHECK_OK(CuOptions_Create(&options, "") || CuDevice_RegisterDeviceOptions(options) ||
           CuOptions_Parse(options, 2, (char *[]){"test", argument}));
  CuOptions_Free(options);
  return CuDevice_MathMode();
}

TEST(device_options_set_the_mode_of_threads_that_have_none, kOnHost) {
  CHECK_EQUAL(mode_after("--cuda-use-tf32-compute"), kCuMathTf32);
  CHECK_EQUAL(mode_after("--cuda-use-tensor-cores=true"), kCuMathHalf);
  CHECK_EQUAL(mode_after("--cuda-use-tensor-cores=false"), kCuMathTf32);
  CHECK_OK(CuDevice_SetMathMode(kCuMathSplit));
  CHECK_EQUAL(mode_after("--cuda-use-tf32-compute=false"), kCuMathSplit);
}
