// Gives a call's operands values of the kinds that they must hold.
#include <math.h>
#include <stdlib.h>

#include "tests/cases/cells.h"

static _Thread_local uint64_t state;

// The high bits of Knuth's MMIX generator.
static int64_t below(int64_t limit) {
  state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return limit > 0 ? (int64_t)((state >> 31) % (uint64_t)limit) : 0;
}

static int32_t bad_index(int64_t limit) {
  const int64_t bad[] = {limit, limit + 1, INT32_MAX};
  return (int32_t)bad[below(3)];
}

static void draw_singles(int32_t *to, int64_t step, int64_t count, int64_t limit, bool or_none,
                         index_style style) {
  for (int64_t i = 0; i < count; i++) {
    if (style == kOneToOne) {
      const int64_t other = below(i + 1);
      to[i * step] = to[other * step];
      to[other * step] = (int32_t)(limit > 0 ? i % limit : 0);
    } else {
      to[i * step] = or_none && (limit == 0 || below(5) == 0) ? -1 : (int32_t)below(limit);
    }
    if (style == kSomeBad && (i == 0 || below(4) == 0))
      to[i * step] = !or_none && below(2) ? -1 : bad_index(limit);
  }
}

static void draw_ranges(int32_t *to, int64_t count, int64_t limit, int64_t group,
                        index_style style) {
  for (int64_t i = 0; i < count; i++, to += 2) {
    const int64_t first = style == kOneToOne ? i * group : below(limit);
    const int64_t end = first + (style == kOneToOne ? group : below(2 * group + 1));
    to[0] = (int32_t)first;
    to[1] = (int32_t)(end < limit ? end : limit);
    if (style == kSomeBad && (i == 0 || below(4) == 0)) {
      const int32_t bad[][2] = {{-1, 1}, {1, 0}, {0, bad_index(limit + 1)}, {INT32_MIN, INT32_MAX}};
      const int64_t which = below(4);
      to[0] = bad[which][0], to[1] = bad[which][1];
    }
  }
}

static void draw_integers(int32_t *to, const operand_form *f, const problem *p, index_style style) {
  const int64_t rows = p->sizes[0], cols = p->sizes[1], n = f->rows;
  switch (f->holds) {
    case kRowIndex:
    case kRowOrNone: draw_singles(to, 1, n, rows, f->holds == kRowOrNone, style); break;
    case kColumnIndex:
    case kColumnOrNone: draw_singles(to, 1, n, cols, f->holds == kColumnOrNone, style); break;
    case kCellPairs:
      draw_singles(to, 2, n, rows, false, style);
      draw_singles(to + 1, 2, n, style == kOneToOne || cols < 3 ? cols : 3, false,
                   style == kSomeBad ? kAnyValid : style);
      if (style == kSomeBad && n > 1) to[3] = bad_index(cols);
      break;
    case kRowRanges: draw_ranges(to, n, rows, problem_group(p), style); break;
    case kColumnRanges: draw_ranges(to, n, cols, problem_group(p), style); break;
    case kShifts:
      for (int64_t i = 0; i < n; i++)
        to[i] = style == kOneToOne ? (int32_t)(i - n / 2)
                : below(8) == 0    ? INT32_MIN
                                   : (int32_t)below(9) - 4;
      break;
    default:
      for (int64_t i = 0; i < n * f->cols; i++) to[i] = (int32_t)(below(UINT32_MAX) + INT32_MIN);
  }
}

CuStatus operand_fill_integers(const operand *o, const problem *p, index_style style) {
  const operand_form *f = &o->form;
  int32_t *values = calloc((size_t)(f->rows * f->cols + 1), sizeof *values);
  if (values == NULL) return kCuErrorOutOfMemory;
  draw_integers(values, f, p, style);
  const CuStatus status = CuMatrix_CopyFromMat(
      o->m, CuMatrix_Wrap(values, f->rows, f->cols, f->cols, kCuInt32, kCuHost), kCuNoTrans);
  free(values);
  return status;
}

static void fill_through(CuVector v, CuDtype t, void (*fill)(CuVector)) {
  CuVector other;
  CuVector_InitOn(&other, v.dim, t, v.device, kCuUndefined);
  fill(other);
  CuVector_CopyFromVec(v, other);
  CuVector_Free(&other);
}

static void fill_normal(CuVector v) {  // NOLINT(misc-no-recursion)
  v.dtype == kCuFloat || v.dtype == kCuDouble ? (void)CuVector_SetRandn(v)
                                              : fill_through(v, kCuFloat, fill_normal);
}

static void randomise(const operand *o, const problem *p, index_style style) {
  const CuVector all = o->storage;
  const content holds = o->form.holds;
  if (holds > kIntegers) {
    operand_fill_integers(o, p, style);
  } else if (is_complex(all.dtype) || is_integer(all.dtype)) {
    CuMatrix_SetPattern(CuMatrix_Wrap(all.data, 1, all.dim, all.dim, all.dtype, all.device),
                        (uint64_t)below(INT32_MAX));
  } else if (holds == kPositive || holds == kDoubles) {
    CuVector_SetRandUniform(all);
  } else if (holds == kTies && style != kOneToOne) {
    fill_through(all, kCuInt8, fill_normal);
  } else {
    fill_normal(all);
  }
}

void call_seed_indexes(uint64_t seed) { state = seed; }

void call_randomise(call *c, index_style style) {
  for (int k = 0; k < c->count; k++) {
    const operand *o = &c->operands[k];
    if (o->form.role == '>' || o->form.role == '=') continue;
    randomise(o, &c->p, style);
  }
  randomise(&c->old, &c->p, style);
  call_remember(c);
}
