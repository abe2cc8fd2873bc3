// Builds a problem's operands.
#include <math.h>

#include "tests/cases/cases.h"

typedef struct {
  int64_t rows, cols;
  bool vector;
} extent;

static extent transposed_if(bool transposed, int64_t rows, int64_t cols) {
  return transposed ? (extent){cols, rows, false} : (extent){rows, cols, false};
}

// An array is a matrix with a column for each place along the axes after the chosen one.
static extent input_extent(const call *c, bool second) {
  const int64_t *s = c->p.sizes;
  const int64_t terms = problem_line_length(&c->p);
  switch (c->p.op->lines) {
    case kVector: return (extent){s[0], 1, true};
    case kAxis:
      if (c->p.variant == 0) return (extent){s[0], s[1] * s[2], true};
      return c->p.variant == 1 ? (extent){s[0] * s[1], s[2], true}
                               : (extent){s[0] * s[1] * s[2], 1, true};
    case kDiagonal:
    case kProduct:
      if (!second) return transposed_if(c->ta, s[0], terms);
      return transposed_if(c->tb, terms, s[c->p.op->lines == kProduct]);
    default: return (extent){s[0], s[1], false};
  }
}

static extent output_extent(const call *c) {
  if (c->p.op->result <= kInPlace) return input_extent(c, false);
  if (c->p.op->lines == kProduct) return (extent){c->p.sizes[0], c->p.sizes[1], false};
  return (extent){problem_lines(&c->p), 1, true};
}

static CuStatus create_operand(operand *o, const problem *p, CuDtype t, extent e, layout l) {
  const int64_t size = CuDtype_Size(t), pack = 16 / size;
  const bool array = p->op->lines == kAxis;
  int64_t stride = e.cols;
  if (!l.tight && !e.vector && e.cols > pack) stride = (e.cols + pack - 1) / pack * pack;
  if (!array) stride += l.padding;
  const CuDevice d = CuDevice_Selected();
  const CuStatus status =
      CuVector_InitOn(&o->storage, 2 * l.offset + e.rows * stride, t, d, kCuUndefined);
  if (status != kCuOk) return status;
  char *first = o->storage.data != NULL ? (char *)o->storage.data + l.offset * size : NULL;
  o->m = CuMatrix_Wrap(first, e.rows, e.cols, stride, t, d);
  if (e.vector) o->v = CuVector_Wrap(first, e.rows * e.cols, array ? 1 : stride, t, d);
  return kCuOk;
}

CuStatus call_create(call *c, const problem *p, layout inputs, layout output) {
  const CuTranspose turned = p->conjugate ? kCuConjTrans : kCuTrans;
  *c = (call){.p = *p, .ta = p->variant / 2 * turned, .tb = p->variant % 2 * turned, .scalar = NAN};
  CuStatus status = create_operand(&c->a, p, p->type->in, input_extent(c, false), inputs);
  if (status == kCuOk && p->op->inputs == 2)
    status = create_operand(&c->b, p, p->type->in, input_extent(c, true), inputs);
  if (status == kCuOk && p->op->result != kScalar)
    status = create_operand(&c->out, p, p->type->out, output_extent(c), output);
  if (status == kCuOk && p->beta != 0)
    status = create_operand(&c->old, p, p->type->out, output_extent(c), inputs);
  if (status != kCuOk) call_free(c);
  return status;
}

void call_free(call *c) {
  CuVector_Free(&c->out.storage);
  CuVector_Free(&c->a.storage);
  CuVector_Free(&c->b.storage);
  CuVector_Free(&c->old.storage);
}

CuStatus call_reset_output(call *c) {
  c->scalar = NAN;
  if (c->p.op->result == kInPlace) return CuMatrix_CopyFromMat(c->out.m, c->a.m, kCuNoTrans);
  return c->p.beta != 0 ? CuMatrix_CopyFromMat(c->out.m, c->old.m, kCuNoTrans)
                        : CuMatrix_Set(c->out.m, is_integer(c->out.m.dtype) ? 1234567891.0 : NAN);
}
