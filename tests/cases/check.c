// Checks a call's result against the reference, line by line.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/cases/cells.h"

static CuMatrix row_or_column(CuMatrix m, bool column, int64_t i) {
  return column ? CuMatrix_ColRange(m, i, 1) : CuMatrix_RowRange(m, i, 1);
}

// Line i of an input, or of an output with the input's shape.
static CuMatrix line_of(const call *c, CuMatrix m, bool second, int64_t i) {
  const int64_t length = problem_line_length(&c->p);
  switch (c->p.op->lines) {
    case kRows: return CuMatrix_RowRange(m, i, 1);
    case kColumns:
    case kAxis: return CuMatrix_Range(m, i / m.cols * length, length, i % m.cols, 1);
    case kDiagonal: return row_or_column(m, second ? !c->tb : c->ta, i);
    case kProduct:
      return second ? row_or_column(m, !c->tb, i % c->p.sizes[1])
                    : row_or_column(m, c->ta, i / c->p.sizes[1]);
    default: return m;
  }
}

static CuMatrix output_of(const call *c, CuMatrix m, int64_t i) {
  if (c->p.op->result <= kInPlace) return line_of(c, m, false, i);
  return CuMatrix_Range(m, i / m.cols, 1, i % m.cols, 1);
}

static bool fetch(double *to, CuMatrix from) {
  const CuMatrix tight =
      CuMatrix_Wrap(to, from.rows, from.cols, from.cols,
                    is_complex(from.dtype) ? kCuComplexDouble : kCuDouble, kCuHost);
  return CuMatrix_CopyFromMat(tight, from, kCuNoTrans) == kCuOk;
}

const thoroughness kInFull = {INT64_MAX, INT64_MAX, 1};

static _Thread_local char mismatch[256];

static void report_mismatch(line *l, int64_t i, long double value, long double allowed) {
  if (l->wrong) return;
  l->wrong = true;
  snprintf(mismatch, sizeof mismatch,
           "element %" PRId64 " of line %" PRId64 " is %.17g, not %.17Lg within %.3Lg", i, l->index,
           l->got[i], value, allowed);
}

void line_expect_exactly(line *l, int64_t i, double value) {
  if (isnan(value) ? !isnan(l->got[i]) : l->got[i] != value) report_mismatch(l, i, value, 0);
}

static const struct {
  long double epsilon, smallest, largest;
} kStored[] = {[kCuFloat] = {FLT_EPSILON, 2 * FLT_MIN, FLT_MAX},
               [kCuDouble] = {DBL_EPSILON, 2 * DBL_MIN, DBL_MAX},
               [kCuHalf] = {0x1p-10, 0x1p-24, 65504},
               [kCuBFloat16] = {0x1p-7, 2 * FLT_MIN, 0x1.fep127}};

// A value that underflows or overflows the type may be 0 or infinite. NaN matches only NaN.
bool is_close(long double got, long double value, long double allowed, CuDtype stored) {
  if (!isfinite(value)) return isnan(value) ? isnan(got) : got == value;
  allowed += kStored[stored].smallest;
  if (isinf(got)) return got * value > 0 && fabsl(value) + allowed > kStored[stored].largest;
  return fabsl(got - value) <= allowed;
}

void line_expect(line *l, int64_t i, long double value, long double slack) {
  const CuDtype computed =
      l->p->type->in == kCuDouble || l->p->type->in == kCuComplexDouble ? kCuDouble : kCuFloat;
  const CuDtype stored =
      l->p->op->result == kScalar || is_complex(l->p->type->out) ? computed : l->p->type->out;
  const long double allowed =
      l->leniency * slack * kStored[computed].epsilon + fabsl(value) * kStored[stored].epsilon / 2;
  if (!is_close(l->got[i], value, allowed, stored)) report_mismatch(l, i, value, allowed);
}

static const char *verify_lines(const call *c, thoroughness how, double *buffer) {
  const operation *op = c->p.op;
  const int64_t lines = problem_lines(&c->p), length = problem_line_length(&c->p);
  const int64_t count = lines < how.lines ? lines : how.lines;
  double *a = buffer, *b = a + 2 * length, *got = b + 2 * length;
  line l = {length, length / how.elements + 1, a, b, got, {0}, how.leniency, &c->p, 0, false};
  for (int64_t n = 0; n < count && !l.wrong; n++) {
    l.index = count == lines ? n : n * (lines - 1) / (count - 1);
    got[0] = c->scalar;
    if (!fetch(a, line_of(c, c->a.m, false, l.index)) ||
        (op->inputs == 2 && !fetch(b, line_of(c, c->b.m, true, l.index))) ||
        (op->result != kScalar && !fetch(got, output_of(c, c->out.m, l.index))) ||
        (c->p.beta != 0 && !fetch(l.old, output_of(c, c->old.m, l.index)))) {
      return CuError_Message();
    }
    op->reference(&l);
  }
  return l.wrong ? mismatch : NULL;
}

static bool copy_to_host(CuMatrix *m) {
  const CuMatrix original = *m;
  return CuMatrix_InitOn(m, original.rows, original.cols, original.dtype, kCuHost, kCuUndefined) ==
             kCuOk &&
         CuMatrix_CopyFromMat(*m, original, kCuNoTrans) == kCuOk;
}

const char *call_verify(const call *c, thoroughness how) {
  if (c->p.op->lines == kCells) return call_verify_cells(c, how);
  enum { kFewLines = 16 };  // for more lines, copying whole operands from a GPU is faster
  const bool mirror =
      c->a.m.device != kCuHost && how.lines > kFewLines && problem_lines(&c->p) > kFewLines;
  call seen = *c;
  CuMatrix *const matrices[] = {&seen.a.m, &seen.b.m, &seen.out.m, &seen.old.m};
  int mirrored = 0;
  const char *result = NULL;
  for (; mirror && result == NULL && mirrored < 4; mirrored++) {
    if (!copy_to_host(matrices[mirrored])) result = CuError_Message();
  }
  double *buffer = malloc((5 * (size_t)problem_line_length(&c->p) + 2) * sizeof *buffer);
  if (buffer == NULL) result = "there is no memory for the reference";
  if (result == NULL) result = verify_lines(&seen, how, buffer);
  free(buffer);
  while (mirrored > 0) CuMatrix_Free(matrices[--mirrored]);
  return result;
}
