// Tests attention against its definition.
#include <float.h>

#include "tests/ops/guarded.h"
#include "tests/trial.h"

typedef enum { kEqualLengths, kKeyRanges, kBothRanges, kBatchKinds } batch_kind;

typedef struct {
  int64_t queries, keys, depth, width;  // the first two are the maximum for a sequence
  CuAttentionOptions o;
  batch_kind batch;
  int64_t bias_heads;
  double magnitude;  // of the queries; the keys and values have its reciprocal
  bool is_aligned;
} attention_case;

static double allowed_error(CuDtype t) {
  return t == kCuFloat ? 1.5e-6 : t == kCuHalf ? 6e-4 : 5e-3;
}

// Gives each sequence a random range within its block of `each` rows, or the whole block.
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

// The bias masks a few random scores, and all the keys of one query.
static CuMatrix draw_bias(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix bias = new_guarded(rows, cols, t, 1, false).m;
  for (int i = 0; i < 5; i++)
    CHECK_OK(CuMatrix_SetElement(bias, random_below(rows), random_below(cols), -INFINITY));
  CHECK_OK(CuVector_Set(CuMatrix_Row(bias, random_below(rows)), -INFINITY));
  return bias;
}

static void check_case(attention_case p, CuDtype t) {
  CuAttentionOptions o = p.o;
  const bool aligned = p.is_aligned;
  const int64_t rows = o.sequences * p.queries, key_rows = o.sequences * p.keys;
  const CuMatrix q = new_guarded(rows, o.heads * p.depth, t, p.magnitude, aligned).m,
                 k = new_guarded(key_rows, o.heads * p.depth, t, 1 / p.magnitude, aligned).m,
                 v = new_guarded(key_rows, o.heads * p.width, t, 1 / p.magnitude, aligned).m,
                 query_ranges = draw_ranges(o.sequences, p.queries, p.batch != kBothRanges),
                 key_ranges = draw_ranges(o.sequences, p.keys, p.batch == kEqualLengths);
  const guarded out =
      new_guarded(rows, v.cols, t, p.batch == kBothRanges ? 1 / p.magnitude : NAN, aligned);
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
      reference_attention(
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

static attention_case random_case(int64_t sequences, int64_t heads, int64_t queries, int64_t keys,
                                  int64_t depth) {
  return (attention_case){
      queries,
      keys,
      depth,
      random_below(3) ? depth : 1 + random_below(depth),
      {heads, sequences, random_below(3) ? 0 : -0.5 / sqrt((double)depth), random_below(3) == 0,
       .left_context = random_below(3) ? 0 : random_below(keys),
       .right_context = random_below(3) ? 0 : random_below(70)},
      (batch_kind)random_below(kBatchKinds),
      random_below(3)   ? 0
      : random_below(2) ? 1
                        : heads,
      .magnitude = 1};
}

static const CuDtype kTypes[] = {kCuFloat, kCuHalf, kCuBFloat16};

static void check_each_type(attention_case p) {
  for (int i = 0; i < COUNT(kTypes); i++) {
    p.is_aligned = random_below(3) > 0;
    check_case(p, kTypes[i]);
  }
}

TEST(attention_matches_with_every_option, kOnEachKernelSet) {
  static const int64_t kDepths[] = {1, 7, 16, 36, 64, 64, 80, 128, 136, 256};
  for (int i = 0; i < 3 * COUNT(kDepths); i++)
    check_each_type(random_case(1 + random_below(3), 1 + random_below(3),
                                1 + random_below(i < 20 ? 40 : 150), 1 + random_below(200),
                                kDepths[i % COUNT(kDepths)]));
}

// On a GPU, few queries make the kernel split the keys across blocks, and many make its tiles tall.
TEST(attention_matches_with_few_queries_or_many_sequences, kOnEachKernelSet) {
  for (int i = 0; i < 4; i++) check_each_type(random_case(1 + i % 2, 2, 1 + i * i, 1500, 64));
  static const int64_t kDepths[] = {3, 16, 40, 128, 256};
  for (int i = 0; i < COUNT(kDepths); i++)
    check_each_type(random_case(1 + 20 * (i % 2), 3, 1 + i % 2, 1 + random_below(400), kDepths[i]));
  for (int i = 0; i < 2; i++)
    check_each_type(random_case(70, CuDevice_Enabled() ? 4 : 1, 70 + 60 * i, 70, 8));
}

// There are more key tiles than the GPU's pipeline has stages, for each height of query tile.
TEST(attention_matches_over_many_keys, kOnEachKernelSet) {
  const int64_t heads = CuDevice_Enabled() ? 34 : 1;
  for (int64_t sequences = 3; sequences <= 8; sequences += 5) {
    const attention_case p = {
        sequences == 3 ? 20 : 66, 520, 8, 8, {heads, .sequences = sequences}, .magnitude = 1,
        .is_aligned = true};
    check_case(p, sequences == 3 ? kCuBFloat16 : kCuHalf);
  }
}

// The rows after a sequence's keys in its last tile may hold anything.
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

TEST(float_attention_is_accurate_at_any_scale, kOnEachKernelSet) {
  for (int power = -15; power <= 15; power += 10) {
    attention_case p = random_case(1, 2, 30, 150, 64);
    p.magnitude = pow(10, power);
    check_case(p, kCuFloat);
  }
}

// ---- Numerically hard data ----

// These shapes reach each GPU kernel: the one for few queries, the tiled ones, and split-KV.
static const struct {
  int64_t queries, keys, depth;
} kShapes[] = {{1, 90, 64}, {64, 64, 64}, {70, 150, 96}, {9, 900, 16}, {5, 40, 160}};

#define FOR_EACH_SHAPE_AND_TYPE(i, t)      \
  for (int i = 0; i < COUNT(kShapes); i++) \
    for (const CuDtype *t = kTypes; t < kTypes + COUNT(kTypes); t++)

static CuMatrix random_matrix(int64_t rows, int64_t cols, CuDtype t, flavour inputs) {
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  draw_values(values, rows, cols, t, inputs, cols);
  return matrix_from(rows, cols, t, values);
}

typedef struct {
  CuMatrix q, k, v;
  CuAttentionOptions o;
} operands;

static operands ordinary_operands(int shape, CuDtype t) {
  const int64_t keys = kShapes[shape].keys, depth = kShapes[shape].depth;
  return (operands){random_matrix(kShapes[shape].queries, depth, t, kMixedSigns),
                    random_matrix(keys, depth, t, kMixedSigns),
                    random_matrix(keys, depth, t, kMixedSigns), .o = {.heads = 1}};
}

// The reference for a single sequence. With `absolute` it uses the absolute values of V, which
// gives the scale of the error allowed.
static CuMatrix reference_output(const operands *in, bool absolute) {
  const CuMatrix q = in_doubles(in->q), k = in_doubles(in->k), v = in_doubles(in->v),
                 bias = in_doubles(in->o.bias),
                 out = new_matrix_on(kCuHost, q.rows, v.cols, kCuDouble);
  if (absolute) CHECK_OK(CuMatrix_ApplyPowAbs(v, 1, false));
  for (int64_t r = 0; r < q.rows; r++) {
    reference_attention(row_in(out, r), row_in(q, r), k.rows - (q.rows - r), k, v,
                        bias.rows > 0 ? CuMatrix_RowRange(bias, r, 1) : bias, &in->o);
  }
  return out;
}

// Checks each element against the reference on `clean`, which may differ from `in` at masked keys.
static void check_elements(const operands *in, const operands *clean) {
  const CuDtype t = in->q.dtype;
  const guarded out = new_guarded(in->q.rows, in->v.cols, t, NAN, random_below(2));
  CHECK_OK(CuMatrix_Attention(out.m, in->q, in->k, in->v, &in->o));
  const CuMatrix got = in_doubles(out.m), wanted = reference_output(clean, false),
                 magnitudes = reference_output(clean, true);
  const double tolerance = 2 * allowed_error(t), step = t == kCuHalf ? 0x1p-24 : 0x1p-133;
  for (int64_t r = 0; r < got.rows; r++) {
    for (int64_t c = 0; c < got.cols; c++) {
      const double x = row_in(got, r)[c], y = row_in(wanted, r)[c];
      if (!(fabs(x - y) <= tolerance * row_in(magnitudes, r)[c] + step) && !(isnan(x) && isnan(y)))
        FAIL("%s, %d queries, %d keys: (%d, %d) is %g, not %g", CuDtype_Name(t), (int)got.rows,
             (int)in->k.rows, (int)r, (int)c, x, y);
    }
  }
  fixtures_end();
}

TEST(attention_is_accurate_whatever_else_is_in_the_tile, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands in = ordinary_operands(i, *t);
    in.o.causal = true;
    in.v = random_matrix(in.v.rows, in.v.cols, *t,
                         kWideRange + random_below(kHostileEnd - kWideRange));
    const double large = *t == kCuHalf ? 100 : 1e13;
    CHECK_OK(CuMatrix_SetElement(in.v, in.v.rows - 1, 0, large) ||
             CuVector_Scale(CuMatrix_Col(in.k, 1), large) ||
             CuVector_Scale(CuMatrix_Col(in.q, 1), 1 / large));
    check_elements(&in, &in);
  }
}

TEST(float_attention_reaches_both_ends_of_the_range, kOnEachKernelSet) {
  for (int i = 0; i < 2 * COUNT(kShapes); i++) {
    const operands in = ordinary_operands(i / 2, kCuFloat);
    const double magnitude = i % 2 ? 1e-33 : 3e38;
    CHECK_OK(CuMatrix_ApplyPowAbs(in.v, 1, false) || CuMatrix_Scale(in.v, magnitude) ||
             CuMatrix_Scale(i % 4 < 2 ? in.q : in.k, 1e36) ||
             CuMatrix_Scale(i % 4 < 2 ? in.k : in.q, 1e-36));
    check_elements(&in, &in);
  }
}

static CuMatrix copy_of(CuMatrix m) {
  return matrix_from(m.rows, m.cols, m.dtype, matrix_values(m));
}

// The masked rows hold garbage, like the unused slots of a KV cache. The mask is either -inf or the
// lowest finite value.
TEST(masked_keys_and_values_have_no_effect, kOnEachKernelSet) {
  static const double kGarbage[] = {NAN, INFINITY, -INFINITY};
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands clean = ordinary_operands(i, *t);
    clean.o.bias = new_matrix(clean.q.rows, clean.k.rows, random_below(2) ? *t : kCuFloat);
    const operands in = {clean.q, copy_of(clean.k), copy_of(clean.v), clean.o};
    const double masks[] = {-INFINITY, clean.o.bias.dtype == kCuHalf ? -65504 : -0x1.fep127};
    for (int n = 0; n < 6; n++) {
      const int64_t key = n == 0 ? 0 : random_below(in.k.rows);
      CHECK_OK(CuVector_Set(CuMatrix_Col(in.o.bias, key), masks[random_below(2)]) ||
               CuVector_Set(CuMatrix_Row(n % 2 ? in.k : in.v, key), kGarbage[n % 3]));
    }
    check_elements(&in, &clean);
  }
}

// The causal mask hides the last key from all but the last query, so only that query's result has
// NaN.
TEST(nan_reaches_only_the_queries_that_attend_to_it, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands in = ordinary_operands(i, *t);
    in.o.causal = true;
    CHECK_OK(CuMatrix_SetElement(i % 2 ? in.v : in.k, in.k.rows - 1, 2, NAN));
    check_elements(&in, &in);
  }
}

// Adding the lowest float leaves all scores equal, as with a padded query in Hugging Face's models.
TEST(a_row_masked_by_the_lowest_float_gives_the_mean, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands in = ordinary_operands(i, *t);
    in.o.bias = new_matrix(in.q.rows, in.k.rows, kCuFloat);
    CHECK_OK(CuVector_Set(CuMatrix_Row(in.o.bias, 0), -FLT_MAX));
    check_elements(&in, &in);
  }
}

// All scores are equal except the second key's, which is far higher.
TEST(huge_scores_do_not_overflow, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    for (int sign = -1; sign <= 1; sign += 2) {
      const operands in = ordinary_operands(i, *t);
      const double huge = *t == kCuHalf || i % 2 ? 60000 : 1e30;
      CHECK_OK(CuMatrix_Set(in.q, sign * huge) || CuMatrix_Set(in.k, 0.9 * huge) ||
               CuVector_Set(CuMatrix_Row(in.k, 1), (0.9 + 0.05 * sign) * huge));
      check_elements(&in, &in);
    }
  }
}

// ---- Ranges and options ----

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
  const CuStatus status = CuMatrix_Attention(
      out, x, x, x, &(CuAttentionOptions){.key_ranges = MATRIX(2, 2, kCuInt32, 1, 3, 0, 1)});
  CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange,
              "CuMatrix_Attention");
  CHECK_MATRIX(out, 1e-6, 7, 3);
}

TEST(query_ranges_that_overlap_are_reported_and_skipped, kOnEachKernelSet) {
  for (int64_t rows = 4; rows <= 400; rows *= 100) {
    const CuMatrix x = normal_matrix(rows, 8), out = new_matrix(rows, 8, kCuFloat),
                   keys = MATRIX(3, 2, kCuInt32, 0, 2, 0, 2, 0, 2);
    CHECK_OK(CuMatrix_Set(out, 7));
    const CuStatus status = CuMatrix_Attention(
        out, x, x, x,
        &(CuAttentionOptions){.query_ranges = MATRIX(3, 2, kCuInt32, 2, 4, 0, 0, 0, 3),
                              .key_ranges = keys});
    CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange,
                "CuMatrix_Attention");
    CHECK_EQUAL(matrix_sum(out), 7 * 8 * rows);
    CHECK_OK(CuMatrix_Attention(
                 out, x, x, x,
                 &(CuAttentionOptions){.query_ranges = MATRIX(3, 2, kCuInt32, 2, 4, 1, 1, 0, 2),
                                       .key_ranges = keys}) ||
             CuDevice_Synchronize());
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
  CHECK_ERROR(CuMatrix_Attention(new_matrix(1, 257, kCuFloat), wide, wide, wide, NULL),
              kCuErrorShape, "256");
  const CuMatrix none = new_matrix(0, 6, kCuFloat);
  CHECK_OK(CuMatrix_Set(out, NAN) || CuMatrix_Attention(out, x, none, none, NULL));
  CHECK_EQUAL(matrix_sum(out), 0);
}
