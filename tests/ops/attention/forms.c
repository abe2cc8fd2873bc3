// Tests attention against its definition, in every form and at the sizes that reach each kernel.
#include "tests/ops/attention/types.h"
#include "tests/ops/guarded.h"

typedef enum { kEqualLengths, kKeyRanges, kBothRanges, kBatchKinds } batch_kind;

typedef struct {
  int64_t queries, keys, depth, width;  // the first two are the maximum for a sequence
  CuAttentionOptions o;
  batch_kind batch;
  int64_t bias_heads;
  double magnitude;  // of the queries; the keys and values have its reciprocal
  bool is_aligned, has_table;
} attention_case;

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

// Returns a table of rows on the host. Like beams, neighbouring sequences share some of their keys.
// The entries that are in no range are not rows at all.
static CuMatrix draw_table(CuMatrix key_ranges, int64_t each, int64_t cache_rows) {
  const CuMatrix table = new_matrix_on(kCuHost, key_ranges.rows * each, 1, kCuInt32);
  int32_t *entry = table.data;
  for (int64_t key = 0; key < table.rows; key++, entry += table.stride) {
    const double *range = row_in(key_ranges, key / each);
    const int32_t shared = key >= each && random_below(2) ? entry[-each * table.stride] : -1;
    *entry = (double)key < range[0] || (double)key >= range[1] ? -1
             : shared >= 0                                     ? shared
                                                               : (int32_t)random_below(cache_rows);
  }
  return table;
}

// Returns the table on the selected device. Unless it is `aligned`, it is a column of a matrix.
static CuVector as_key_rows(CuMatrix table, bool aligned) {
  const CuVector rows = aligned ? new_vector(table.rows, kCuInt32)
                                : CuMatrix_Col(new_matrix(table.rows, 3, kCuInt32), 1);
  CHECK_OK(CuVector_CopyFromVec(rows, CuMatrix_Col(table, 0)));
  return rows;
}

static CuMatrix gathered(CuMatrix cache, CuMatrix table) {
  if (table.rows == 0) return in_doubles(cache);
  const CuMatrix rows = new_matrix_on(kCuHost, table.rows, cache.cols, kCuDouble);
  CHECK_OK(CuMatrix_CopyRows(rows, in_doubles(cache), CuMatrix_Col(table, 0)));
  return rows;
}

static void check_case(attention_case p, const attention_types *t) {
  CuAttentionOptions o = p.o;
  const bool aligned = p.is_aligned;
  const int64_t rows = o.sequences * p.queries, key_heads = o.key_heads > 0 ? o.key_heads : o.heads,
                cache_rows = p.has_table ? 1 + random_below(p.keys + 9) : o.sequences * p.keys;
  const double small = 1 / p.magnitude;
  const CuMatrix q = new_guarded(rows, o.heads * p.depth, t->queries, p.magnitude, aligned).m,
                 k = new_guarded(cache_rows, key_heads * p.depth, t->cache, small, aligned).m,
                 v = new_guarded(cache_rows, key_heads * p.width, t->cache, small, aligned).m,
                 query_ranges = draw_ranges(o.sequences, p.queries, p.batch != kBothRanges),
                 key_ranges = draw_ranges(o.sequences, p.keys, p.batch == kEqualLengths),
                 table = p.has_table ? draw_table(key_ranges, p.keys, cache_rows) : (CuMatrix){0};
  const CuVector key_rows = p.has_table ? as_key_rows(table, aligned) : (CuVector){0};
  const guarded out =
      new_guarded(rows, o.heads * p.width, t->out, p.batch == kBothRanges ? small : NAN, aligned);
  if (p.batch != kEqualLengths) o.key_ranges = as_indexes(key_ranges);
  if (p.batch == kBothRanges) o.query_ranges = as_indexes(query_ranges);
  if (p.has_table) o.key_rows = &key_rows;
  if (p.bias_heads > 0)
    o.bias = draw_bias(p.bias_heads * rows, p.keys, random_below(2) ? t->cache : kCuFloat);

  const CuMatrix wanted = in_doubles(out.m), queries = in_doubles(q), keys = gathered(k, table),
                 values = gathered(v, table), bias = in_doubles(o.bias);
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
  CHECK_OK(CuDevice_Synchronize());
  const double error = error_of(out, wanted);
  if (!(error <= allowed_error(t))) {
    FAIL(
        "%s, %d x %d heads (%d of keys) of %d and %d, %d queries, %d keys, batch %d, bias %d, "
        "causal %d, context %d and %d, table %d, aligned %d: error %g",
        t->name, (int)o.sequences, (int)o.heads, (int)key_heads, (int)p.depth, (int)p.width,
        (int)p.queries, (int)p.keys, p.batch, (int)p.bias_heads, o.causal, (int)o.left_context,
        (int)o.right_context, p.has_table, aligned, error);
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

static void check_each_type(attention_case p) {
  for (int i = 0; i < kUnmixedTypes; i++) {
    p.is_aligned = random_below(3) > 0;
    check_case(p, &kTypes[i]);
  }
}

TEST(attention_matches_with_every_option, kOnEachProductKernel) {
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
    check_case(p, &kTypes[sequences == 3 ? kAllBFloat16 : kAllHalf]);
  }
}

TEST(float_attention_is_accurate_at_any_scale, kOnEachKernelSet) {
  for (int power = -15; power <= 15; power += 10) {
    attention_case p = random_case(1, 2, 30, 150, 64);
    p.magnitude = pow(10, power);
    check_case(p, &kTypes[kAllFloat]);
  }
}

// The CPU takes several blocks of queries through each tile of keys, and a window skips some tiles.
TEST(attention_matches_with_a_window_over_many_queries, kOnEachKernelSet) {
  for (int i = 0; i < 2; i++) {
    check_each_type(
        (attention_case){300,
                         333,
                         17,
                         20,
                         {1, 1, .causal = i == 0, .left_context = 101, .right_context = 7},
                         .magnitude = 1});
  }
}

// The threads divide the heads if there are few queries, and the queries if there are many.
TEST(attention_gives_the_same_bits_on_any_number_of_threads, kOnHost) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < 4; i++) {
      const int64_t rows = i < 2 ? 3 : 200, heads = i < 2 ? 6 : 1, key_heads = i == 0 ? 3 : 1;
      const CuMatrix q = new_guarded(rows, heads * 64, t->queries, 1, true).m,
                     cache = new_guarded(1500, key_heads * 64, t->cache, 1, true).m;
      const double *got[2];
      for (int threads = 1; threads <= 2; threads++) {
        const CuMatrix out = new_matrix(rows, q.cols, t->out);
        CHECK_OK(CuCpu_SetNumThreads(threads) ||
                 CuMatrix_Attention(out, q, cache, cache,
                                    &(CuAttentionOptions){.heads = heads,
                                                          .key_heads = key_heads,
                                                          .left_context = i == 3 ? 1001 : 0}));
        got[threads - 1] = matrix_values(out);
      }
      for (int64_t e = 0; e < rows * q.cols; e++) CHECK_EQUAL(got[0][e], got[1][e]);
    }
  }
}

// ---- Decoding: grouped heads, a table of key rows and mixed types ----

static const int64_t kHeadDims[] = {13, 32, 64, 80, 128, 256};

// A GPU has more kernels to reach, and more time.
static int rounds(void) { return CuDevice_Enabled() ? 3 : 1; }

static attention_case decoding_case(int64_t sequences, int64_t key_heads, int64_t group,
                                    int64_t queries, int64_t keys, int64_t depth) {
  attention_case p = random_case(sequences, key_heads * group, queries, keys, depth);
  p.o.key_heads = key_heads;
  p.is_aligned = random_below(4) > 0;
  p.has_table = random_below(2);
  return p;
}

static int64_t random_group(void) { return random_below(2) ? 1 : 2 + random_below(3); }

TEST(decoding_matches_for_each_number_of_queries, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < 8 * COUNT(kHeadDims) * rounds(); i++) {
      const int64_t keys = random_below(8) ? 1 + random_below(100) : 1;
      check_case(decoding_case(1 + random_below(2), 1 + random_below(2), random_group(), 1 + i % 8,
                               keys, kHeadDims[i / 8 % COUNT(kHeadDims)]),
                 t);
    }
  }
}

// The same split of the keys among a cluster's blocks as in the next test, in few enough cases for
// racecheck.
TEST(decoding_splits_the_keys_with_a_table_and_a_group, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    attention_case p = decoding_case(1, 1, 2, 2, 1500, t < kTypes + kUnmixedTypes ? 64 : 128);
    p.is_aligned = p.has_table = true;
    check_case(p, t);
  }
}

TEST(decoding_matches_over_a_long_cache, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < COUNT(kHeadDims) * rounds(); i++) {
      check_case(decoding_case(1, 1 + random_below(rounds()), random_group(),
                               random_below(2) ? 1 : 2 + random_below(4), 1500 + random_below(600),
                               kHeadDims[i % COUNT(kHeadDims)]),
                 t);
    }
    check_case(decoding_case(1, 1, 2, 1, 9000, 16), t);
  }
}

// The last size is multi-query attention, in which all the heads share their keys.
TEST(decoding_matches_with_many_heads_or_sequences, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < rounds(); i++) {
      check_case(decoding_case(1, 20, 1, 1 + 4 * random_below(2), 100, 64), t);
      check_case(decoding_case(50 * rounds(), 3, random_group(), 1 + random_below(2), 20, 32), t);
      check_case(decoding_case(2, 2, 8, 1 + random_below(3), 100, 128), t);
      check_case(decoding_case(1, 2, 19, 8, 30, 32), t);
      check_case(decoding_case(2, 1, 71, 1, 50, 64), t);
    }
  }
}

// A prompt goes through the same cache as the tokens after it.
TEST(decoding_forms_match_with_many_queries, kOnEachKernelSet) {
  FOR_EACH_TYPE(t) {
    for (int i = 0; i < COUNT(kHeadDims) * rounds(); i++) {
      check_case(decoding_case(1 + random_below(2), 1 + random_below(2), 1 + random_below(2),
                               9 + random_below(i % 2 ? 30 : 130), 1 + random_below(200),
                               kHeadDims[i % COUNT(kHeadDims)]),
                 t);
    }
    check_case(decoding_case(1, 1, 2, 20, 1500, 64), t);
  }
}
