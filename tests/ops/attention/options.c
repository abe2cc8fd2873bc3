// Tests attention's ranges and table of key rows, in graphs too, and its refusals.
#include "tests/ops/attention/types.h"
#include "tests/ops/guarded.h"

// With equal scores, the result is the mean of the values so far.
TEST(one_graph_serves_a_growing_kv_cache, kOnEachDevice) {
  const CuMatrix cache = new_matrix(700, 1, kCuHalf), keys = new_matrix(700, 1, kCuHalf),
                 fresh = MATRIX(1, 1, kCuHalf, 0), out = new_matrix(1, 1, kCuHalf),
                 range = new_matrix(1, 2, kCuInt32);
  const CuVector end = CuMatrix_Col(range, 1);
  CuGraph graph = {0};
  CHECK_OK(
      CuMatrix_Set(cache, NAN) || CuGraph_Begin() || CuMatrix_CopyToRows(cache, fresh, end) ||
      CuVector_Add(end, 1) ||
      CuMatrix_Attention(out, fresh, keys, cache, &(CuAttentionOptions){.key_ranges = range}) ||
      CuMatrix_Add(fresh, 2) || CuGraph_End(&graph) || CuGraph_Optimize(graph));
  for (int step = 0; step < cache.rows; step++) {
    CHECK_OK(CuGraph_Replay(graph));
    if (step % 33 == 0) CHECK_MATRIX(out, 0, step);
  }
  CHECK_OK(CuGraph_Free(&graph));
}

TEST(a_range_out_of_bounds_skips_its_sequence, kOnEachDevice) {
  const CuMatrix x = MATRIX(2, 1, kCuFloat, 3, 5), out = MATRIX(2, 1, kCuFloat, 7, 7);
  CHECK_BAD_INDEX(CuMatrix_Attention(
      out, x, x, x, &(CuAttentionOptions){.key_ranges = MATRIX(2, 2, kCuInt32, 1, 3, 0, 1)}));
  CHECK_MATRIX(out, 1e-6, 7, 3);
}

TEST(query_ranges_that_overlap_are_reported_and_skipped, kOnEachKernelSet) {
  for (int64_t rows = 4; rows <= 400; rows *= 100) {
    const CuMatrix x = normal_matrix(rows, 8), out = new_matrix(rows, 8, kCuFloat),
                   keys = MATRIX(3, 2, kCuInt32, 0, 2, 0, 2, 0, 2);
    CHECK_OK(CuMatrix_Set(out, 7));
    CHECK_BAD_INDEX(CuMatrix_Attention(
        out, x, x, x,
        &(CuAttentionOptions){.query_ranges = MATRIX(3, 2, kCuInt32, 2, 4, 0, 0, 0, 3),
                              .key_ranges = keys}));
    CHECK_EQUAL(matrix_sum(out), 7 * 8 * rows);
    CHECK_OK(CuMatrix_Attention(
                 out, x, x, x,
                 &(CuAttentionOptions){.query_ranges = MATRIX(3, 2, kCuInt32, 2, 4, 1, 1, 0, 2),
                                       .key_ranges = keys}) ||
             CuDevice_Synchronize());
  }
}

// ---- The table of key rows ----

// Returns a cache whose row r is filled with r + 1.
static CuMatrix numbered_rows(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix(rows, cols, t);
  for (int64_t r = 0; r < rows; r++) CHECK_OK(CuVector_Set(CuMatrix_Row(m, r), (double)r + 1));
  return m;
}

static void check_all_near(CuMatrix m, double wanted, double tolerance) {
  const double *got = matrix_values(m);
  for (int64_t i = 0; i < m.rows * m.cols; i++) CHECK_NEAR(got[i], wanted, tolerance * wanted);
}

// The queries are zero, so a result is the mean of the values. The first sequence has bad entries
// among entries for row 2, and the second has nothing but bad entries.
TEST(a_bad_entry_of_key_rows_is_reported_and_masked, kOnEachKernelSet) {
  static const double kBadRows[] = {-1, 4, INT32_MAX, INT32_MIN};
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < COUNT(kBadRows); i++) {
      const int64_t queries = i % 2 ? 1 : 40, keys = i / 2 ? 5 : 1500;
      const CuMatrix cache = numbered_rows(4, 64, t->cache),
                     q = new_matrix(2 * queries, 128, t->queries),
                     out = new_guarded(q.rows, q.cols, t->out, NAN, true).m;
      double *entries = new_memory((size_t)(2 * keys) * sizeof *entries);
      for (int64_t key = 0; key < 2 * keys; key++)
        entries[key] = key < keys && key % 3 == 1 ? 2 : kBadRows[i];
      const CuVector table = CuMatrix_Row(matrix_from(1, 2 * keys, kCuInt32, entries), 0);
      CHECK_BAD_INDEX(CuMatrix_Attention(
          out, q, cache, cache,
          &(CuAttentionOptions){.heads = 2, .sequences = 2, .key_heads = 1, .key_rows = &table}));
      check_all_near(CuMatrix_RowRange(out, 0, queries), 3, allowed_error(t));
      check_all_near(CuMatrix_RowRange(out, queries, queries), 0, 0);
    }
  }
}

TEST(key_ranges_are_bounded_by_the_table_and_not_by_the_cache, kOnEachKernelSet) {
  const CuMatrix cache = numbered_rows(8, 1, kCuFloat), q = new_matrix(2, 1, kCuFloat),
                 out = MATRIX(2, 1, kCuFloat, 9, 9);
  const CuVector table = VECTOR(3, kCuInt32, 7, 1, 3);
  CHECK_BAD_INDEX(CuMatrix_Attention(
      out, q, cache, cache,
      &(CuAttentionOptions){.key_ranges = MATRIX(2, 2, kCuInt32, 0, 4, 1, 3), .key_rows = &table}));
  CHECK_MATRIX(out, 1e-6, 9, 3);
}

// A matrix, a range or a table may leave a query without keys.
TEST(a_query_without_keys_gives_zeros, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < 8; i++) {
      const CuMatrix cache = numbered_rows(i % 4 == 0 ? 0 : 3, 32, t->cache),
                     q = new_matrix(i < 4 ? 1 : 40, 64, t->queries),
                     out = new_guarded(q.rows, q.cols, t->out, NAN, true).m;
      const CuVector table = i % 4 == 2 ? new_vector(3, kCuInt32)
                                        : CuVector_Wrap(NULL, 0, 1, kCuInt32, CuDevice_Selected());
      CuAttentionOptions o = {.heads = 2, .key_heads = 1, .key_rows = i % 4 >= 2 ? &table : NULL};
      if (i % 4 == 1 || i % 4 == 2) o.key_ranges = MATRIX(1, 2, kCuInt32, 2, 2);
      CHECK_OK(CuMatrix_Attention(out, q, cache, cache, &o));
      CHECK_OK(CuDevice_Synchronize());
      check_all_near(out, 0, 0);
    }
  }
}

typedef struct {
  CuMatrix cache, queries, out;
  CuVector table, next_table;
} beam_step;

// Changes the table and the queries, attends, and uses the result, so that the order matters.
static CuStatus run_step(const beam_step *b) {
  const CuAttentionOptions o = {.heads = 4, .sequences = 2, .key_heads = 2, .key_rows = &b->table};
  return CuVector_CopyFromVec(b->table, b->next_table) || CuMatrix_Scale(b->queries, 0.5) ||
         CuMatrix_Attention(b->out, b->queries, b->cache, b->cache, &o) ||
         CuVector_Set(b->table, -1) || CuMatrix_Scale(b->out, 2);
}

TEST(recorded_and_deferred_calls_read_the_table_when_they_run, kOnEachDevice) {
  FOR_EACH_TYPE(t) {
    const beam_step b = {numbered_rows(5, 64, t->cache), new_matrix(2, 128, t->queries),
                         new_matrix(2, 128, t->out), new_vector(4, kCuInt32),
                         new_vector(4, kCuInt32)};
    CuGraph graph = {0};
    CHECK_OK(CuGraph_Begin() || run_step(&b) || CuGraph_End(&graph) || CuGraph_Optimize(graph));
    for (int step = 0; step < 4; step++) {
      CHECK_OK(CuVector_CopyFromVec(b.next_table, VECTOR(4, kCuInt32, step, 4, 0, step)));
      CHECK_OK(step % 2 ? CuGraph_Replay(graph) : CuDefer_Begin() || run_step(&b) || CuDefer_End());
      check_all_near(CuMatrix_RowRange(b.out, 0, 1), step + 6, allowed_error(t));
      check_all_near(CuMatrix_RowRange(b.out, 1, 1), step + 2, allowed_error(t));
    }
    CHECK_OK(CuVector_Set(b.next_table, 5));
    const CuStatus status = CuGraph_Replay(graph);
    CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange,
                CuDevice_Enabled() ? "CuMatrix_Attention" : "key_rows[0] = 5");
    CHECK_OK(CuGraph_Free(&graph));
  }
}

// ---- Refusals ----

TEST(attention_accepts_only_its_combinations_of_types, kOnEachDevice) {
  static const CuDtype kAll[] = {kCuFloat, kCuHalf, kCuBFloat16, kCuDouble};
  for (int i = 0; i < 4 * 4 * 4 * 4; i++) {
    const CuDtype q = kAll[i % 4], k = kAll[i / 4 % 4], v = kAll[i / 16 % 4], out = kAll[i / 64];
    CuStatus wanted = kCuErrorType;
    FOR_EACH_TYPE(t) {
      if (q == t->queries && k == t->cache && v == t->cache && out == t->out) wanted = kCuOk;
    }
    CHECK_EQUAL(CuMatrix_Attention(new_matrix(1, 8, out), new_matrix(1, 8, q), new_matrix(2, 8, k),
                                   new_matrix(2, 8, v), NULL),
                wanted);
  }
}

TEST(attention_refuses_options_that_do_not_fit, kOnEachDevice) {
  const CuMatrix x = new_matrix(4, 6, kCuFloat), out = new_matrix(4, 6, kCuFloat),
                 wide = new_matrix(1, 257, kCuFloat);
#define REFUSES(status, phrase, ...) \
  CHECK_ERROR(CuMatrix_Attention(out, x, x, x, &(CuAttentionOptions){__VA_ARGS__}), status, phrase)
  REFUSES(kCuErrorShape, "heads", .heads = 4);
  REFUSES(kCuErrorShape, "sequences", .sequences = 3);
  REFUSES(kCuErrorShape, "bias", .bias = new_matrix(4, 3, kCuFloat));
  REFUSES(kCuErrorShape, "bias", .heads = 2, .bias = new_matrix(12, 4, kCuFloat));
  REFUSES(kCuErrorShape, "key_ranges", .sequences = 2, .key_ranges = new_matrix(1, 2, kCuInt32));
  REFUSES(kCuErrorType, "int32", .key_ranges = new_matrix(1, 2, kCuFloat));
  REFUSES(kCuErrorArgument, "needs key_ranges", .query_ranges = new_matrix(1, 2, kCuInt32));
  REFUSES(kCuErrorArgument, "context", .left_context = -1);
  REFUSES(kCuErrorArgument, "scale", .scale = NAN);
  REFUSES(kCuErrorType, "bias", .bias = new_matrix(4, 4, kCuHalf));
  REFUSES(kCuErrorArgument, "key_heads", .heads = 3, .key_heads = 2);
  REFUSES(kCuErrorArgument, "key_heads", .key_heads = 2);
  REFUSES(kCuErrorArgument, "key_heads", .key_heads = -1);
  REFUSES(kCuErrorShape, "for each head", .heads = 2, .key_heads = 1);
  const CuVector floats = new_vector(4, kCuFloat), five = new_vector(5, kCuInt32),
                 inside_out = CuVector_Wrap(out.data, 4, 1, kCuInt32, out.device);
  REFUSES(kCuErrorType, "int32", .key_rows = &floats);
  REFUSES(kCuErrorShape, "length of key_rows", .sequences = 2, .key_rows = &five);
  REFUSES(kCuErrorShape, "bias", .bias = new_matrix(4, 4, kCuFloat), .key_rows = &five);
  REFUSES(kCuErrorOverlap, "key_rows", .key_rows = &inside_out);
  CuVector owner = {0};
  CHECK_OK(CuVector_Init(&owner, 4, kCuInt32));
  const CuVector freed = owner, on_host = CuMatrix_Row(new_matrix_on(kCuHost, 1, 4, kCuInt32), 0);
  CHECK_OK(CuVector_Free(&owner));
  REFUSES(kCuErrorLifetime, "key_rows", .key_rows = &freed);
  if (CuDevice_Enabled()) REFUSES(kCuErrorDevice, "key_rows", .key_rows = &on_host);
  CHECK_ERROR(CuMatrix_Attention(new_matrix(1, 257, kCuFloat), wide, wide, wide, NULL),
              kCuErrorShape, "256");
}
