// Checks a call's results against the reference, cell by cell.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/cases/cells.h"

// A host copy of an operand that is on a GPU or has 16 bits. Blocks of rows are fetched on demand.
struct operand_mirror {
  CuMatrix source, copy;
  int64_t band_rows;
  bool *fetched;
};

static void start_mirror(operand_mirror *m, CuMatrix source) {
  enum { kBandElements = 1 << 18 };
  *m = (operand_mirror){source, source, kBandElements / (source.cols + 1) + 1, NULL};
  if (source.device == kCuHost && !is_16bit(source.dtype)) return;
  CuMatrix_InitOn(&m->copy, source.rows, source.cols,
                  is_16bit(source.dtype) ? kCuFloat : source.dtype, kCuHost, kCuUndefined);
  m->fetched = calloc((size_t)(source.rows / m->band_rows + 1), sizeof(bool));
  if (m->fetched == NULL || m->copy.rows != source.rows) abort();
}

static void end_mirror(operand_mirror *m) {
  if (m->fetched != NULL) CuMatrix_Free(&m->copy);
  free(m->fetched);
}

static double element_of(operand_mirror *m, int64_t row, int64_t col) {
  if (row < 0 || row >= m->copy.rows || col < 0 || col >= m->copy.cols)
    abort();  // the reference is wrong
  if (m->fetched != NULL && !m->fetched[row / m->band_rows]) {
    const int64_t top = row - row % m->band_rows, left = m->source.rows - top;
    const int64_t rows = left < m->band_rows ? left : m->band_rows;
    CuMatrix_CopyFromMat(CuMatrix_RowRange(m->copy, top, rows),
                         CuMatrix_RowRange(m->source, top, rows), kCuNoTrans);
    m->fetched[row / m->band_rows] = true;
  }
  const int64_t at = row * m->copy.stride + col;
  if (m->copy.dtype == kCuInt32) return ((const int32_t *)m->copy.data)[at];
  return m->copy.dtype == kCuFloat ? ((const float *)m->copy.data)[at]
                                   : ((const double *)m->copy.data)[at];
}

long double cell_input(cell *x, int k, int64_t row, int64_t col) {
  const operand *o = &x->c->operands[k];
  return o->form.role == '>' ? poison_of(o->form.dtype) : element_of(&x->mirrors[k], row, col);
}

long double cell_output(cell *x, int k, int64_t row, int64_t col) {
  return element_of(&x->results[k], row, col);
}

double call_returned(const call *c, int k) {
  const char which = c->operands[k].form.letters[0];
  return which == 'x'   ? c->scalar
         : which == 'y' ? c->second
         : which == 'c' ? (double)c->whole
                        : c->flag;
}

static double rounded(long double value, CuDtype t) {
  if (!is_16bit(t)) return t == kCuFloat ? (float)value : (double)value;
  double x = (double)value;
  const CuVector stored = CuVector_Wrap(&(uint16_t){0}, 1, 1, t, kCuHost);
  CuVector_SetElement(stored, 0, x), CuVector_GetElement(stored, 0, &x);
  return x;
}

static const char *check_cell(cell *x, double got, double leniency) {
  static _Thread_local char mismatch[256];
  const operation *op = x->c->p.op;
  const operand_form *f = &x->c->operands[x->operand].form;
  x->magnitude = 0;
  long double value = op->value(x);
  const bool whole =
      f->dtype == kCuInt32 || (f->role == '=' && (f->letters[0] == 'c' || f->letters[0] == 'f'));
  const CuDtype computed = x->c->p.type->in == kCuDouble ? kCuDouble : kCuFloat;
  const bool is_rounded = is_16bit(f->dtype) && f->role != '=';
  long double allowed = whole ? 0
                              : leniency * op->ulps *
                                    (computed == kCuFloat ? FLT_EPSILON : DBL_EPSILON) *
                                    (fabsl(value) + x->magnitude);
  if (allowed == 0 && !whole)
    value = rounded(value, is_rounded || !is_16bit(f->dtype) ? f->dtype : kCuFloat);
  if (is_rounded) allowed += fabsl(value) * (f->dtype == kCuHalf ? 0x1p-11 : 0x1p-8);
  if (whole || op->ulps == 0 ? got == value || (isnan(got) && isnan(value))
                             : is_close(got, value, allowed, is_rounded ? f->dtype : computed))
    return NULL;
  const bool terms_overflow =
      isfinite(x->magnitude) && x->magnitude > (computed == kCuFloat ? FLT_MAX : DBL_MAX);
  if (terms_overflow && !isfinite(got)) return NULL;
  if (operation_has_trait(op, "#nan-or-inf") && !isfinite(value + x->magnitude) &&
      (isfinite(value) || !isfinite(got)))
    return NULL;
  snprintf(mismatch, sizeof mismatch,
           "cell (%" PRId64 ", %" PRId64 ") of operand %d is %.17g, not %.17Lg within %.3Lg",
           x->row, x->col, x->operand, got, value, allowed);
  return mismatch;
}

static const char *check_operand(cell *x, thoroughness how) {
  const operand *o = &x->c->operands[x->operand];
  if (o->form.role == '=') {
    x->row = x->col = 0;
    return check_cell(x, call_returned(x->c, x->operand), how.leniency);
  }
  const char *mismatch = NULL;
  const int64_t cells = o->m.rows * o->m.cols, count = cells < how.lines ? cells : how.lines;
  for (int64_t n = 0; n < count && mismatch == NULL; n++) {
    const int64_t i = count == cells ? n : n * (cells - 1) / (count - 1);
    x->known &= n > 0 && x->row == i / o->m.cols;
    x->row = i / o->m.cols;
    x->col = i % o->m.cols;
    mismatch = check_cell(x, (double)cell_output(x, x->operand, x->row, x->col), how.leniency);
  }
  return mismatch;
}

const char *call_verify_cells(const call *c, thoroughness how) {
  operand_mirror mirrors[kMaxOperands], results[kMaxOperands];
  for (int k = 0; k < c->count; k++) {
    const operand *o = &c->operands[k];
    start_mirror(&mirrors[k], o->form.role == '+' ? o->before : o->m);
    start_mirror(&results[k], operand_is_result(o) ? o->m : (CuMatrix){0});
  }
  const char *mismatch = NULL;
  for (cell x = {c, .mirrors = mirrors, .results = results};
       x.operand < c->count && mismatch == NULL; x.operand++) {
    if (operand_is_result(&c->operands[x.operand])) mismatch = check_operand(&x, how);
  }
  for (int k = 0; k < c->count; k++) end_mirror(&mirrors[k]), end_mirror(&results[k]);
  return mismatch;
}
