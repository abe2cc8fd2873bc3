// Tests the options of rotary position embedding. The case table covers the defaults.
#include "tests/ops/guarded.h"

static CuMatrix rotated_exactly(CuMatrix src, const double *positions, CuRotaryOptions o) {
  const CuMatrix x = in_doubles(src), y = in_doubles(src);
  const int64_t head = x.cols / o.heads, pairs = (o.rotary_dim != 0 ? o.rotary_dim : head) / 2;
  for (int64_t r = 0; r < x.rows; r++) {
    for (int64_t i = 0; i < pairs; i++) {
      const long double angle = positions[r] * powl(o.base, -(long double)i / (long double)pairs),
                        cosine = cosl(angle), sine = sinl(angle);
      for (int64_t start = 0; start < x.cols; start += head) {
        const int64_t a = start + (o.interleaved ? 2 * i : i), b = a + (o.interleaved ? 1 : pairs);
        row_in(y, r)[a] = (double)(row_in(x, r)[a] * cosine - row_in(x, r)[b] * sine);
        row_in(y, r)[b] = (double)(row_in(x, r)[a] * sine + row_in(x, r)[b] * cosine);
      }
    }
  }
  return y;
}

static void check_rotation(int64_t rows, int64_t head, CuRotaryOptions o, CuDtype t) {
  const bool aligned = random_below(2), in_place = random_below(2);
  const guarded x = new_guarded(rows, o.heads * head, t, 100, aligned),
                y = in_place ? x : new_guarded(rows, x.m.cols, t, NAN, aligned);
  double *values = new_memory((size_t)rows * sizeof *values);
  for (int64_t r = 0; r < rows; r++)
    values[r] = (double)(r % 2 != 0 ? r - 1 : random_below(1 << 25) - (1 << 24));
  const CuVector positions = CuMatrix_Col(matrix_from(rows, 1, kCuInt32, values), 0);
  const CuMatrix wanted = rotated_exactly(x.m, values, o);
  CHECK_OK(CuMatrix_RotaryEmbedding(y.m, x.m, positions, &o));
  const double error = error_of(y, wanted);
  if (!(error <= (t == kCuFloat ? 4e-7 : t == kCuHalf ? 0x1p-11 : 0x1p-8))) {
    FAIL("%d heads of %d, rotary_dim %d, interleaved %d, %s: error %g", (int)o.heads, (int)head,
         (int)o.rotary_dim, o.interleaved, CuDtype_Name(t), error);
  }
  fixtures_end();
}

TEST(rotations_match_for_every_option, kOnEachInstructionSet) {
  static const CuDtype kTypes[] = {kCuFloat, kCuHalf, kCuBFloat16};
  static const int64_t kHeads[][3] = {{1, 2, 0},   {9, 64, 0}, {4, 128, 32}, {3, 22, 0},
                                      {5, 19, 10}, {2, 80, 6}, {1, 600, 0},  {2, 300, 280}};
  for (int i = 0; i < 6 * COUNT(kHeads); i++) {
    const int64_t *h = kHeads[i / 6];
    const CuRotaryOptions o = {h[0], h[2], random_below(2) ? 10000 : 500000, .interleaved = i % 2};
    check_rotation(1 + random_below(9), h[1], o, kTypes[i % 3]);
  }
}

TEST(a_recorded_rotation_reads_its_positions_when_it_runs, kOnEachDevice) {
  const CuMatrix x = MATRIX(1, 2, kCuFloat, 1, 0), y = new_matrix(1, 2, kCuFloat);
  const CuVector position = new_vector(1, kCuInt32);
  CuGraph graph = {0};
  CHECK_OK(CuGraph_Begin() || CuMatrix_RotaryEmbedding(y, x, position, NULL) ||
           CuVector_Add(position, 1) || CuGraph_End(&graph) || CuGraph_Optimize(graph));
  for (int step = 0; step < 3; step++) {
    CHECK_OK(CuGraph_Replay(graph));
    CHECK_MATRIX(y, 3e-7, cos(step), sin(step));
  }
  CHECK_OK(CuGraph_Free(&graph));
}

TEST(rotations_refuse_bad_options, kOnEachDevice) {
  static const struct {
    CuRotaryOptions o;
    CuStatus status;
    const char *phrase;
  } kBad[] = {{{.heads = -1}, kCuErrorArgument, "negative"},
              {{.rotary_dim = 3}, kCuErrorArgument, "even"},
              {{.base = 0.5}, kCuErrorArgument, "base"},
              {{.base = NAN}, kCuErrorArgument, "base"},
              {{.heads = 5}, kCuErrorShape, "multiple"},
              {{.heads = 4}, kCuErrorShape, "odd"},
              {{.heads = 2, .rotary_dim = 8}, kCuErrorShape, "exceed"}};
  const CuMatrix x = new_matrix(2, 12, kCuFloat);
  for (int i = 0; i < COUNT(kBad); i++) {
    CHECK_ERROR(CuMatrix_RotaryEmbedding(x, x, new_vector(2, kCuInt32), &kBad[i].o), kBad[i].status,
                kBad[i].phrase);
  }
}
