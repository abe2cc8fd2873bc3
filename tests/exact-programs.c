// Generates random sequences of calls whose results are exact.
#include "tests/exact-programs.h"

enum { kBuffers = 3, kTemporaries = 3, kSide = 40, kWideSide = 160, kCalls = 24, kLimit = 9 };

typedef struct {
  CuMatrix buffers[kBuffers + kTemporaries];
  int64_t side;        // of each buffer
  int64_t rows, cols;  // of most operands, so that many can fuse
  CuMatrix last;       // the last output
  uint64_t state;
} generator;

static int64_t pick(generator *w, int64_t limit) {
  w->state = w->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (int64_t)((w->state >> 33) % (uint64_t)limit);
}

// Only a few offsets are used, so views often coincide or are one element apart.
static CuMatrix any_view(generator *w, int64_t rows, int64_t cols) {
  static const int64_t kOffsets[] = {0, 0, 0, 0, 1, 4, 20};
  CuMatrix whole = w->buffers[pick(w, kBuffers + kTemporaries)];
  if (whole.rows == 0) whole = w->buffers[pick(w, kBuffers)];
  const int64_t row = kOffsets[pick(w, COUNT(kOffsets))], col = kOffsets[pick(w, COUNT(kOffsets))];
  const CuMatrix m = CuMatrix_Range(whole, row, rows, col, cols);
  return pick(w, 8) > 0 ? m : CuMatrix_Wrap(m.data, rows, cols, m.stride, m.dtype, m.device);
}

static CuVector any_vector(generator *w, int64_t dim) {
  const int64_t kind = pick(w, 4);
  return kind == 0   ? CuMatrix_Col(any_view(w, dim, 1), 0)
         : kind == 1 ? CuMatrix_Diag(any_view(w, dim, dim))
                     : CuMatrix_Row(any_view(w, 1, dim), 0);
}

static void clamp(CuMatrix m) {
  CuMatrix_ApplyFloor(m, -kLimit);
  CuMatrix_ApplyCeiling(m, kLimit);
}

static void add_product(generator *w, CuMatrix out, double beta) {
  const int64_t k = 1 + pick(w, 20);
  const CuTranspose ta = pick(w, 6) == 0, tb = pick(w, 6) > 0;
  const CuMatrix a = any_view(w, ta ? k : out.rows, ta ? out.rows : k);
  const CuMatrix b = any_view(w, tb ? out.cols : k, tb ? k : out.cols);
  CuMatrix_AddMatMat(out, pick(w, 6) > 0 ? 1 : -1, a, ta, b, tb, beta);
}

static void add_layer(generator *w, CuMatrix out, CuMatrix a, CuVector row) {
  const int64_t start = pick(w, 4);
  if (start == 0) CuMatrix_CopyRowsFromVec(out, row);
  if (start == 1) CuMatrix_CopyFromMat(out, a, kCuNoTrans);
  if (start == 2) CuMatrix_Set(out, (double)pick(w, 2));
  if (pick(w, 3) == 0) CuVector_Scale(row, -1);
  for (int64_t more = pick(w, 3); more >= 0; more--) add_product(w, out, pick(w, 5) > 0);
  clamp(out);
}

static void renew_temporary(generator *w) {
  CuMatrix *m = &w->buffers[kBuffers + pick(w, kTemporaries)];
  CuMatrix_Free(m);
  CuMatrix_Init(m, w->side, w->side, w->buffers[0].dtype);
  w->last = w->buffers[0];
}

// A call whose operands overlap is refused, in the same way whether it is recorded or not.
static void make_a_call(generator *w) {
  if (pick(w, 10) == 0) w->rows = 1 + pick(w, 20), w->cols = w->side - kSide + 1 + pick(w, 20);
  const bool fits = w->last.rows == w->rows && w->last.cols == w->cols;
  const CuMatrix out = fits && pick(w, 2) ? w->last : any_view(w, w->rows, w->cols);
  const CuMatrix a = fits && pick(w, 2) ? w->last : any_view(w, w->rows, w->cols);
  const CuMatrix b = any_view(w, w->rows, w->cols), transposed = any_view(w, w->cols, w->rows);
  const CuVector row = any_vector(w, w->cols), other_row = any_vector(w, w->cols),
                 col = any_vector(w, w->rows);
  w->last = out;
  switch (pick(w, 20)) {
    case 0: CuMatrix_Set(out, 2); break;
    case 1:
    case 2: CuMatrix_CopyFromMat(out, a, kCuNoTrans); break;
    case 3: CuMatrix_CopyFromMat(out, transposed, kCuTrans); break;
    case 4: CuMatrix_Scale(out, -1); break;
    case 5: CuMatrix_AddMat(out, -1, a, kCuNoTrans), clamp(out); break;
    case 6: CuMatrix_AddMatMatElements(out, 1, a, b, -1), clamp(out); break;
    case 7: CuMatrix_AddVecToRows(out, -1, row, 0); break;
    case 8: CuMatrix_AddVecToCols(out, 1, col, 1), clamp(out); break;
    case 9: CuMatrix_ParametricRelu(out, a, row, other_row), clamp(out); break;
    case 10: CuMatrix_Floor(out, a, -3); break;
    case 11:
      CuMatrix_SetRandUniform(out), CuMatrix_Add(out, -0.5), CuMatrix_Heaviside(out, out);
      break;
    case 12:
      CuVector_AddRowSumMat(row, 1, a, 1), CuVector_ApplyFloor(row, -kLimit),
          CuVector_ApplyCeiling(row, kLimit);
      break;
    case 13: CuVector_CopyFromVec(row, other_row); break;
    case 14: CuMatrix_SetZeroAboveDiag(out); break;
    case 15: renew_temporary(w); break;
    case 16: CuMatrix_AddVecVec(out, 1, col, row), clamp(out); break;
    case 17:
      CuVector_AddMatVec(col, 1, a, kCuNoTrans, row, 0), CuVector_ApplyFloor(col, -kLimit),
          CuVector_ApplyCeiling(col, kLimit);
      break;
    default: add_layer(w, out, a, row);
  }
}

void exact_program_run(CuMatrix all, uint64_t seed) {
  generator w = {.side = all.cols,
                 .rows = 8,
                 .cols = all.cols - kSide + 12,
                 .state = seed * UINT64_C(0x9E3779B97F4A7C15)};
  for (int64_t i = 0; i < kBuffers; i++) w.buffers[i] = CuMatrix_RowRange(all, i * w.side, w.side);
  renew_temporary(&w);
  for (int i = 0; i < kCalls; i++) {
    make_a_call(&w);
    if (pick(&w, 12) == 0) CuDefer_Flush();
  }
  for (int i = 0; i < kTemporaries; i++) CuMatrix_Free(&w.buffers[kBuffers + i]);
}

CuMatrix exact_program_input(uint64_t seed) {
  const int side = seed % 7 == 0 ? kWideSide : kSide, elements = kBuffers * side * side;
  double *values = new_memory((size_t)elements * sizeof *values);
  for (int i = 0; i < elements; i++) values[i] = (double)(random_below(7) - 3);
  return matrix_from((int64_t)kBuffers * side, side, seed % 4 == 0 ? kCuDouble : kCuFloat, values);
}
