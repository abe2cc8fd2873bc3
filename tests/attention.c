// Attention against its definition.
#include "tests/guarded.h"

typedef enum { kEqualLengths, kKeyRanges, kBothRanges, kBatchKinds } batch_kind;

typedef struct {
  int64_t queries, keys, depth, width;  // the first two are the most in a sequence
  CuAttentionOptions o;
  batch_kind batch;
  int64_t bias_heads;
  double size;  // of the queries; the keys have its inverse, and the values that too
  bool is_aligned;
} plan;

static double allowed_error(CuDtype t) {
  return t == kCuFloat ? 1.5e-6 : t == kCuHalf ? 6e-4 : 5e-3;
}

// Each sequence has a part of its own share of the rows, or all of it.
static CuMatrix draw_ranges(int64_t sequences, int64_t each, bool whole) {
  const CuMatrix ranges = new_matrix_on(kCuHost, sequences, 2, kCuDouble);
  for (int64_t s = 0; s < sequences; s++) {
    const int64_t rows = whole ? each : random_below(each + 1),
                  first = s * each + random_below(each - rows + 1);
    row_in(ranges, s)[0] = (double)first, row_in(ranges, s)[1] = (double)(first + rows);
  }
  return ranges;
}

static CuMatrix as_indexes(CuMatrix ranges) {
  return matrix_from(ranges.rows, 2, kCuInt32, matrix_values(ranges));
}

static CuMatrix within(CuMatrix m, const double *range) {
  return CuMatrix_RowRange(m, (int64_t)range[0], (int64_t)(range[1] - range[0]));
}

// A few keys are hidden, and so are all of one query's.
static CuMatrix draw_bias(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix bias = new_guarded(rows, cols, t, 1, false).m;
  for (int i = 0; i < 5; i++)
    CHECK_OK(CuMatrix_SetElement(bias, random_below(rows), random_below(cols), -INFINITY));
  CHECK_OK(CuVector_Set(CuMatrix_Row(bias, random_below(rows)), -INFINITY));
  return bias;
}

static void check_plan(plan p, CuDtype t) {
  CuAttentionOptions o = p.o;
  const bool aligned = p.is_aligned;
  const int64_t rows = o.sequences * p.queries, key_rows = o.sequences * p.keys;
  const CuMatrix q = new_guarded(rows, o.heads * p.depth, t, p.size, aligned).m,
                 k = new_guarded(key_rows, o.heads * p.depth, t, 1 / p.size, aligned).m,
                 v = new_guarded(key_rows, o.heads * p.width, t, 1 / p.size, aligned).m,
                 query_ranges = draw_ranges(o.sequences, p.queries, p.batch != kBothRanges),
                 key_ranges = draw_ranges(o.sequences, p.keys, p.batch == kEqualLengths);
  const guarded out =
      new_guarded(rows, v.cols, t, p.batch == kBothRanges ? 1 / p.size : NAN, aligned);
  if (p.batch != kEqualLengths) o.key_ranges = as_indexes(key_ranges);
  if (p.batch == kBothRanges) o.query_ranges = as_indexes(query_ranges);
  if (p.bias_heads > 0)
    o.bias = draw_bias(p.bias_heads * rows, p.keys, random_below(2) ? t : kCuFloat);

  const CuMatrix wanted = in_doubles(out.m), queries = in_doubles(q), keys = in_doubles(k),
                 values = in_doubles(v), bias = in_doubles(o.bias);
  for (int64_t s = 0; s < o.sequences; s++) {
    const CuMatrix its_keys = within(keys, row_in(key_ranges, s)),
                   its_values = within(values, row_in(key_ranges, s));
    for (int64_t r = (int64_t)row_in(query_ranges, s)[0], end = (int64_t)row_in(query_ranges, s)[1];
         r < end; r++) {
      define_attention(
          row_in(wanted, r), row_in(queries, r), its_keys.rows - (end - r), its_keys, its_values,
          p.bias_heads > 0 ? CuMatrix_EveryNthRow(CuMatrix_RowRange(bias, r, bias.rows - r), rows)
                           : bias,
          &o);
    }
  }
  CHECK_OK(CuMatrix_Attention(out.m, q, k, v, &o));
  const double error = error_of(out, wanted);
  if (!(error <= allowed_error(t))) {
    FAIL(
        "%s, %d x %d heads of %d and %d, %d queries, %d keys, batch %d, bias %d, causal %d: error "
        "%g",
        CuDtype_Name(t), (int)o.sequences, (int)o.heads, (int)p.depth, (int)p.width, (int)p.queries,
        (int)p.keys, p.batch, (int)p.bias_heads, o.causal, error);
  }
  fixtures_end();
}

static plan random_plan(int64_t sequences, int64_t heads, int64_t queries, int64_t keys,
                        int64_t depth) {
  return (plan){queries,
                keys,
                depth,
                random_below(3) ? depth : 1 + random_below(depth),
                {heads, sequences, random_below(3) ? 0 : -0.5 / sqrt((double)depth),
                 random_below(3) == 0, .left_context = random_below(3) ? 0 : random_below(keys),
                 .right_context = random_below(3) ? 0 : random_below(70)},
                (batch_kind)random_below(kBatchKinds),
                random_below(3)   ? 0
                : random_below(2) ? 1
                                  : heads,
                .size = 1};
}

static void check_each_type(plan p) {
  static const CuDtype kTypes[] = {kCuFloat, kCuHalf, kCuBFloat16};
  for (int i = 0; i < COUNT(kTypes); i++) {
    p.is_aligned = random_below(3) > 0;
    check_plan(p, kTypes[i]);
  }
}

TEST(attention_matches_with_every_option, kOnEachKernelSet) {
  static const int64_t kDepths[] = {1, 7, 16, 36, 64, 64, 80, 128, 136, 256};
  for (int i = 0; i < 3 * COUNT(kDepths); i++)
    check_each_type(random_plan(1 + random_below(3), 1 + random_below(3),
                                1 + random_below(i < 20 ? 40 : 150), 1 + random_below(200),
                                kDepths[i % COUNT(kDepths)]));
}

// On a GPU, blocks share the keys where queries are few, and tiles are tall where they are many.
TEST(attention_matches_with_few_queries_or_many_sequences, kOnEachKernelSet) {
  for (int i = 0; i < 4; i++) check_each_type(random_plan(1 + i % 2, 2, 1 + i * i, 1500, 64));
  static const int64_t kDepths[] = {3, 16, 40, 128, 256};
  for (int i = 0; i < COUNT(kDepths); i++)
    check_each_type(random_plan(1 + 20 * (i % 2), 3, 1 + i % 2, 1 + random_below(400), kDepths[i]));
  for (int i = 0; i < 2; i++)
    check_each_type(random_plan(70, CuDevice_Enabled() ? 4 : 1, 70 + 60 * i, 70, 8));
}

// More tiles of keys than a GPU's block holds at once, in blocks of each height.
TEST(attention_matches_over_many_keys, kOnEachKernelSet) {
  const int64_t heads = CuDevice_Enabled() ? 34 : 1;
  for (int64_t sequences = 3; sequences <= 8; sequences += 5) {
    const plan p = {sequences == 3 ? 20 : 66, 520, 8, 8, {heads, .sequences = sequences}, .size = 1,
                    .is_aligned = true};
    check_plan(p, sequences == 3 ? kCuBFloat16 : kCuHalf);
  }
}

// What follows a sequence's keys in its last tile may be anything.
TEST(attention_reads_no_value_outside_its_range, kOnEachKernelSet) {
  for (int i = 0; i < 2; i++) {
    const CuDtype t = i == 0 ? kCuFloat : kCuHalf;
    const CuMatrix x = new_matrix(200, 8, t), out = new_matrix(70, 8, t);
    const CuMatrix queries = CuMatrix_RowRange(x, 5, 70);
    CHECK_OK(
        CuMatrix_Set(x, NAN) || CuMatrix_Set(queries, 2) ||
        CuMatrix_Attention(out, queries, x, x,
                           &(CuAttentionOptions){.key_ranges = MATRIX(1, 2, kCuInt32, 5, 75)}));
    CHECK(fabs(matrix_sum(out) / (70 * 8) - 2) < 2 * allowed_error(t));
  }
}

TEST(float_attention_keeps_the_range, kOnEachKernelSet) {
  for (int power = -15; power <= 15; power += 10) {
    plan p = random_plan(1, 2, 30, 150, 64);
    p.size = pow(10, power);
    check_plan(p, kCuFloat);
  }
}

// With equal scores, the result is the mean of the values so far.
TEST(one_graph_serves_a_growing_cache, kOnEachDevice) {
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
  const CuStatus status = CuMatrix_Attention(
      out, x, x, x, &(CuAttentionOptions){.key_ranges = MATRIX(2, 2, kCuInt32, 1, 3, 0, 1)});
  CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange,
              "CuMatrix_Attention");
  CHECK_MATRIX(out, 1e-6, 7, 3);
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
  CHECK_ERROR(CuMatrix_Attention(new_matrix(1, 257, kCuFloat), wide, wide, wide, NULL),
              kCuErrorShape, "256");
  const CuMatrix none = new_matrix(0, 6, kCuFloat);
  CHECK_OK(CuMatrix_Set(out, NAN) || CuMatrix_Attention(out, x, none, none, NULL));
  CHECK_EQUAL(matrix_sum(out), 0);
}
