// Tests batched GEMM, with lists of matrices and with evenly spaced blocks.
#include "tests/trial.h"

static CuMatrix block_of(CuBlocks blocks, int64_t i) {
  return CuMatrix_Range(blocks.whole, i * blocks.row_step, blocks.rows, i * blocks.col_step,
                        blocks.cols);
}

// Blocks side by side, one above another, or all the same, with a gap between them. Small integers
// make the products exact in every type.
static CuBlocks new_blocks(int64_t rows, int64_t cols, int64_t count, CuDtype t, int arrangements,
                           int64_t gap) {
  const int64_t arrangement = random_below(arrangements);
  CuBlocks blocks = {
      {0}, rows, cols, arrangement == 0 ? rows + gap : 0, arrangement == 1 ? cols + gap : 0};
  const int64_t height = rows + count * blocks.row_step, width = cols + count * blocks.col_step;
  double *values = new_memory((size_t)(height * width) * sizeof *values);
  for (int64_t i = 0; i < height * width; i++) values[i] = (double)random_below(5) - 2;
  blocks.whole = matrix_from(height, width, t, values);
  return blocks;
}

static void check_batch(const case_type *t, int64_t m, int64_t n, int64_t k, int64_t count,
                        bool listed) {
  const CuTranspose ta = (CuTranspose)random_below(2), tb = (CuTranspose)random_below(2);
  const double alpha = 1 + (double)random_below(2), beta = -(double)random_below(2);
  const int64_t gap = m % 2 == 0 ? 16 : 1;
  const CuBlocks a = new_blocks(ta ? k : m, ta ? m : k, count, t->in, 3, gap),
                 b = new_blocks(tb ? n : k, tb ? k : n, count, t->in, 3, gap);
  const CuBlocks c = new_blocks(m, n, count, t->out, 2, gap);
  CuBlocks wanted = c;
  wanted.whole = new_matrix(c.whole.rows, c.whole.cols, t->out);
  CHECK_OK(CuMatrix_CopyFromMat(wanted.whole, c.whole, kCuNoTrans));
  CuMatrix *cs = new_memory(3 * (size_t)count * sizeof *cs), *as = cs + count, *bs = as + count;
  for (int64_t i = 0; i < count; i++) {
    const int64_t place = (i + 1) % count;  // so that the lists are not evenly spaced
    cs[place] = block_of(c, i), as[place] = block_of(a, i), bs[place] = block_of(b, i);
    CHECK_OK(CuMatrix_AddMatMatReference(block_of(wanted, i), (CuComplex){alpha, 0}, as[place], ta,
                                         bs[place], tb, (CuComplex){beta, 0}));
  }
  CHECK_OK(listed ? CuMatrix_AddMatMatBatched(cs, alpha, as, ta, bs, tb, beta, count)
                  : CuMatrix_AddMatMatStrided(c, alpha, a, ta, b, tb, beta, count));
  CuDifference d;
  CHECK_OK(CuMatrix_Difference(c.whole, wanted.whole, &d));
  if (d.absolute != 0)
    FAIL("%s, m = %d, listed %d: off by %g", t->name, (int)m, listed, d.absolute);
  fixtures_end();
}

TEST(batches_match_in_every_type, kOnEachDevice) {
  for (int i = 0; i < 2 * kCaseTypeCount; i++) {
    const case_type *t = &kCaseTypes[i / 2];
    if (t->mode != kCuMathFull) continue;
    for (int repeat = 0; repeat < 3; repeat++) {
      check_batch(t, 16, 48, 16, 4, i % 2);
      check_batch(t, 5, 7, 3, 3, i % 2);
    }
    check_batch(t, 3, 2, 0, 2, i % 2);
    check_batch(t, 3, 1, 4, 1, i % 2);
  }
  check_batch(kCaseTypes, 4, 4, 4, 300, true);
}

TEST(a_bad_list_is_refused_before_any_product_runs, kOnEachDevice) {
  const CuMatrix one = MATRIX(1, 1, kCuFloat, 1), out = MATRIX(1, 2, kCuFloat, 7, 8);
  const CuMatrix left = CuMatrix_ColRange(out, 0, 1), right = CuMatrix_ColRange(out, 1, 1);
  const CuMatrix ones[] = {one, one}, c[] = {left, right};
#define MULTIPLY(outputs, b, count) \
  CuMatrix_AddMatMatBatched(outputs, 1, ones, kCuNoTrans, b, kCuNoTrans, 0, count)
  CHECK_ERROR(MULTIPLY(((CuMatrix[]){left, left}), ones, 2), kCuErrorOverlap, "overlaps c[");
  CHECK_ERROR(MULTIPLY(c, ((CuMatrix[]){right, left}), 2), kCuErrorOverlap, "c[1] overlaps b[0]");
  CHECK_ERROR(MULTIPLY(c, ((CuMatrix[]){one, left}), 2), kCuErrorShape, "in product 1, b differs");
  CHECK_ERROR(MULTIPLY(c, ((CuMatrix[]){one, CuMatrix_RowRange(one, 1, 1)}), 2), kCuErrorArgument,
              "in product 1");
  CHECK_ERROR(MULTIPLY(c, NULL, 2), kCuErrorArgument, "b is a null");
  CHECK_ERROR(MULTIPLY(c, ones, -1), kCuErrorArgument, "negative");
  const CuMatrix chain[] = {CuMatrix_ColRange(MATRIX(1, 2, kCuFloat, 1, 1), 0, 1), left, right};
  CHECK_ERROR(MULTIPLY(chain + 1, chain, 2), kCuErrorOverlap, "c[0] overlaps b[1]");
  CHECK_OK(MULTIPLY(NULL, NULL, 0));
  CHECK_MATRIX(out, 0, 7, 8);
}

TEST(bad_blocks_are_refused, kOnEachDevice) {
  const CuMatrix out = MATRIX(1, 2, kCuFloat, 7, 8);
  const CuBlocks one = {MATRIX(1, 1, kCuFloat, 1), 1, 1, 0, 0}, c = {out, 1, 1, 0, 1};
#define STRIDED(outputs, b, count) \
  CuMatrix_AddMatMatStrided(outputs, 1, one, kCuNoTrans, b, kCuNoTrans, 0, count)
  CHECK_ERROR(STRIDED(c, one, 3), kCuErrorRange, "do not fit in c");
  CHECK_ERROR(STRIDED(((CuBlocks){out, 1, 1, INT64_MAX, 1}), one, INT64_MAX), kCuErrorRange,
              "do not fit");
  CHECK_ERROR(STRIDED(((CuBlocks){out, 1, 1, 0, -1}), one, 2), kCuErrorRange, "do not fit");
  CHECK_ERROR(STRIDED(((CuBlocks){out, 1, 1, 0, 0}), one, 2), kCuErrorOverlap, "each other");
  CHECK_ERROR(STRIDED(c, ((CuBlocks){CuMatrix_ColRange(out, 1, 1), 1, 1, 0, 0}), 2),
              kCuErrorOverlap, "an input");
  CHECK_MATRIX(out, 0, 7, 8);
}
