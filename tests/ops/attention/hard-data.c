// Tests each element of attention's result on numerically hard data, and beside masked garbage.
#include <float.h>

#include "tests/ops/attention/types.h"
#include "tests/ops/guarded.h"
#include "tests/trial.h"

// These shapes reach each GPU kernel: the one for few queries, the tiled ones, and split-KV. There
// is one head of keys.
static const struct {
  int64_t queries, keys, depth, heads;
  bool has_table;
} kShapes[] = {{1, 90, 64, 1, false},  {64, 64, 64, 1, false}, {70, 150, 96, 1, false},
               {9, 900, 16, 1, false}, {5, 40, 160, 1, false}, {1, 700, 32, 4, true},
               {3, 100, 64, 1, true},  {20, 70, 16, 2, true},  {20, 440, 16, 1, false},
               {6, 20, 8, 271, false}};

#define FOR_EACH_SHAPE_AND_TYPE(i, t) \
  for (int i = 0; i < COUNT(kShapes); i++) FOR_EACH_TYPE(t)

static CuMatrix random_matrix(int64_t rows, int64_t cols, CuDtype t, flavour inputs) {
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  draw_values(values, rows, cols, t, inputs, cols);
  return matrix_from(rows, cols, t, values);
}

typedef struct {
  CuMatrix q, k, v;
  CuAttentionOptions o;
  const attention_types *types;
  bool has_table;
} operands;

static operands ordinary_operands(int shape, const attention_types *t) {
  const int64_t keys = kShapes[shape].keys, depth = kShapes[shape].depth,
                heads = kShapes[shape].heads;
  return (operands){random_matrix(kShapes[shape].queries, heads * depth, t->queries, kMixedSigns),
                    random_matrix(keys, depth, t->cache, kMixedSigns),
                    random_matrix(keys, depth, t->cache, kMixedSigns),
                    {.heads = heads, .key_heads = 1},
                    t,
                    kShapes[shape].has_table};
}

// With a table, the keys and the values are first stored in reverse order.
static CuStatus attend(CuMatrix out, operands in) {
  if (!in.has_table) return CuMatrix_Attention(out, in.q, in.k, in.v, &in.o);
  double *rows = new_memory((size_t)in.k.rows * sizeof *rows);
  for (int64_t i = 0; i < in.k.rows; i++) rows[i] = (double)(in.k.rows - 1 - i);
  const CuVector table = CuMatrix_Row(matrix_from(1, in.k.rows, kCuInt32, rows), 0);
  const CuMatrix k = new_matrix(in.k.rows, in.k.cols, in.k.dtype),
                 v = new_matrix(in.v.rows, in.v.cols, in.v.dtype);
  CHECK_OK(CuMatrix_CopyRows(k, in.k, table) || CuMatrix_CopyRows(v, in.v, table));
  in.o.key_rows = &table;
  return CuMatrix_Attention(out, in.q, k, v, &in.o);
}

// The reference for a single sequence. With `absolute` it uses the absolute values of V, which
// gives the scale of the error allowed.
static CuMatrix reference_output(const operands *in, bool absolute) {
  const CuMatrix q = in_doubles(in->q), k = in_doubles(in->k), v = in_doubles(in->v),
                 bias = in_doubles(in->o.bias),
                 out = new_matrix_on(kCuHost, q.rows, q.cols, kCuDouble);
  if (absolute) CHECK_OK(CuMatrix_ApplyPowAbs(v, 1, false));
  for (int64_t r = 0; r < q.rows; r++) {
    reference_attention(row_in(out, r), row_in(q, r), k.rows - (q.rows - r), k, v,
                        bias.rows > 0 ? CuMatrix_RowRange(bias, r, 1) : bias, &in->o);
  }
  return out;
}

// Checks each element against the reference on `clean`, which may differ from `in` at masked keys.
static void check_elements(const operands *in, const operands *clean) {
  const attention_types *t = in->types;
  const guarded out = new_guarded(in->q.rows, in->q.cols, t->out, NAN, random_below(2));
  CHECK_OK(attend(out.m, *in));
  const CuMatrix got = in_doubles(out.m), wanted = reference_output(clean, false),
                 magnitudes = reference_output(clean, true);
  const double tolerance = 2 * allowed_error(t), step = t->queries == kCuHalf ? 0x1p-24 : 0x1p-133;
  for (int64_t r = 0; r < got.rows; r++) {
    for (int64_t c = 0; c < got.cols; c++) {
      const double x = row_in(got, r)[c], y = row_in(wanted, r)[c];
      if (!(fabs(x - y) <= tolerance * row_in(magnitudes, r)[c] + step) && !(isnan(x) && isnan(y)))
        FAIL("%s, %d queries, %d keys: (%d, %d) is %g, not %g", t->name, (int)got.rows,
             (int)in->k.rows, (int)r, (int)c, x, y);
    }
  }
  fixtures_end();
}

TEST(attention_is_accurate_whatever_else_is_in_the_tile, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands in = ordinary_operands(i, t);
    in.o.causal = true;
    in.v = random_matrix(in.v.rows, in.v.cols, t->cache,
                         kWideRange + random_below(kHostileEnd - kWideRange));
    const double large = t->cache == kCuHalf ? 100 : 1e13;
    CHECK_OK(CuMatrix_SetElement(in.v, in.v.rows - 1, 0, large) ||
             CuVector_Scale(CuMatrix_Col(in.k, 1), large));
    for (int64_t col = 1; col < in.q.cols; col += in.k.cols)
      CHECK_OK(CuVector_Scale(CuMatrix_Col(in.q, col), 1 / large));
    check_elements(&in, &in);
  }
}

TEST(float_attention_reaches_both_ends_of_the_range, kOnEachKernelSet) {
  for (int i = 0; i < 2 * COUNT(kShapes); i++) {
    const operands in = ordinary_operands(i / 2, &kTypes[kAllFloat]);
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
    operands clean = ordinary_operands(i, t);
    clean.o.bias = new_matrix(clean.q.rows, clean.k.rows, random_below(2) ? t->cache : kCuFloat);
    operands in = clean;
    in.k = copy_of(clean.k), in.v = copy_of(clean.v);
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
    operands in = ordinary_operands(i, t);
    in.o.causal = true;
    CHECK_OK(CuMatrix_SetElement(i % 2 ? in.v : in.k, in.k.rows - 1, 2, NAN));
    check_elements(&in, &in);
  }
}

// Adding the lowest float leaves all scores equal, as with a padded query in Hugging Face's models.
TEST(a_row_masked_by_the_lowest_float_gives_the_mean, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    operands in = ordinary_operands(i, t);
    in.o.bias = new_matrix(in.q.rows, in.k.rows, kCuFloat);
    CHECK_OK(CuVector_Set(CuMatrix_Row(in.o.bias, 0), -FLT_MAX));
    check_elements(&in, &in);
  }
}

// All scores are equal except the second key's, which is far higher.
TEST(huge_scores_do_not_overflow, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    for (int sign = -1; sign <= 1; sign += 2) {
      const operands in = ordinary_operands(i, t);
      const double huge = t->cache == kCuHalf || i % 2 ? 60000 : 1e30;
      CHECK_OK(CuMatrix_Set(in.q, sign * huge) || CuMatrix_Set(in.k, 0.9 * huge) ||
               CuVector_Set(CuMatrix_Row(in.k, 1), (0.9 + 0.05 * sign) * huge));
      check_elements(&in, &in);
    }
  }
}

// A 16-bit kernel may keep a row's maximum while the scores pass it by a little. These rise or fall
// steadily, by up to about that much in each tile.
TEST(scores_that_rise_with_the_keys_keep_their_accuracy, kOnEachKernelSet) {
  FOR_EACH_SHAPE_AND_TYPE(i, t) {
    if (t->out == kCuFloat) continue;  // float cannot hold such scores to its own tolerance
    operands in = ordinary_operands(i, t);
    double *ramp = new_memory((size_t)in.k.rows * sizeof *ramp);
    for (int64_t key = 0; key < in.k.rows; key++) ramp[key] = (double)(key % 448) / 10;
    in.o.scale = 1;
    CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_ColRange(in.k, 0, 1),
                                  matrix_from(in.k.rows, 1, t->cache, ramp), kCuNoTrans));
    check_elements(&in, &in);
  }
}

// The rows after a sequence's keys in its last tile may hold anything.
TEST(attention_reads_no_value_outside_its_range, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int64_t rows = 1; rows <= 70; rows += 69) {
      const CuMatrix cache = new_matrix(200, 8, t->cache),
                     queries = new_matrix(rows, 8, t->queries), out = new_matrix(rows, 8, t->out),
                     range = MATRIX(1, 2, kCuInt32, 5, 75);
      CHECK_OK(CuMatrix_Set(cache, NAN) || CuMatrix_Set(CuMatrix_RowRange(cache, 5, 70), 2) ||
               CuMatrix_Set(queries, 2) ||
               CuMatrix_Attention(out, queries, cache, cache,
                                  &(CuAttentionOptions){.key_ranges = range}));
      CHECK_NEAR(matrix_sum(out) / (double)(rows * 8), 2, 2 * allowed_error(t));
    }
  }
}
