// Builds a problem's operands.
#include <math.h>

#include "tests/cases/cells.h"

typedef struct {
  int64_t rows, cols;
  bool vector;
} extent;

static extent transposed_if(bool transposed, int64_t rows, int64_t cols) {
  return transposed ? (extent){cols, rows, false} : (extent){rows, cols, false};
}

// An array is held as a matrix, with a column for each index along the axes after the softmax axis.
static extent input_extent(const call *c, bool second) {
  const int64_t *s = c->p.sizes;
  const int64_t length = problem_line_length(&c->p);
  switch (c->p.op->lines) {
    case kVector: return (extent){s[0], 1, true};
    case kAxis:
      if (c->p.variant == 0) return (extent){s[0], s[1] * s[2], true};
      return c->p.variant == 1 ? (extent){s[0] * s[1], s[2], true}
                               : (extent){s[0] * s[1] * s[2], 1, true};
    case kDiagonal:
    case kProduct:
      if (!second) return transposed_if(c->ta, s[0], length);
      return transposed_if(c->tb, length, s[c->p.op->lines == kProduct]);
    default: return (extent){s[0], s[1], false};
  }
}

static extent output_extent(const call *c) {
  if (c->p.op->result <= kInPlace) return input_extent(c, false);
  if (c->p.op->lines == kProduct) return (extent){c->p.sizes[0], c->p.sizes[1], false};
  return (extent){problem_lines(&c->p), 1, true};
}

static operand_form form_of(char role, extent e, CuDtype t) {
  return (operand_form){role, e.rows, e.cols, .vector = e.vector, .dtype = t};
}

static void describe_lines(call *c) {
  const problem *p = &c->p;
  c->out.form = form_of('>', output_extent(c), p->type->out);
  if (p->op->result == kScalar) c->out.form = (operand_form){'=', .letters = {'x'}};
  c->a.form = form_of(' ', input_extent(c, false), p->type->in);
  if (p->op->inputs == 2) c->b.form = form_of(' ', input_extent(c, true), p->type->in);
  if (operation_takes_weights(p->op)) c->b.form.holds = kWeights;
  if (p->beta != 0) c->old.form = form_of(' ', output_extent(c), p->type->out);
  c->count = 1 + p->op->inputs;
}

static CuStatus create_operand(operand *o, const problem *p, layout l) {
  const operand_form e = o->form;
  const CuDtype t = e.dtype;
  if (e.role == '=' || e.role == '\0') return kCuOk;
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
  return e.role == '+' ? CuMatrix_InitOn(&o->before, e.rows, e.cols, t, d, kCuUndefined) : kCuOk;
}

static void describe(call *c, const problem *p) {
  const CuTranspose trans = p->conjugate ? kCuConjTrans : kCuTrans;
  *c = (call){.p = *p, .ta = p->variant / 2 * trans, .tb = p->variant % 2 * trans, .scalar = NAN};
  if (operation_takes_weights(p->op)) c->ta = kCuNoTrans, c->tb = kCuTrans;
  switch (p->op->lines) {
    case kCells: call_read_form(c); break;
    case kCustom: p->op->custom->describe_operands(c); break;
    default: describe_lines(c);
  }
}

double call_footprint(const problem *p) {
  call c;
  describe(&c, p);
  double bytes = 0;
  for (const operand *o = c.operands; o < c.operands + c.count; o++) {
    const double elements = (double)o->form.rows * (double)o->form.cols;
    bytes += elements * (double)CuDtype_Size(o->form.dtype) * (o->form.role == '+' ? 2 : 1);
  }
  return bytes;
}

CuStatus call_create(call *c, const problem *p, layout inputs, layout output) {
  describe(c, p);
  CuStatus status = create_operand(&c->old, p, inputs);
  for (operand *o = c->operands; o < c->operands + c->count && status == kCuOk; o++)
    status = create_operand(o, p, operand_is_result(o) ? output : inputs);
  if (status != kCuOk) call_free(c);
  return status;
}

void call_free(call *c) {
  for (operand *o = c->operands; o < c->operands + c->count; o++) {
    CuVector_Free(&o->storage);
    CuMatrix_Free(&o->before);
  }
  CuVector_Free(&c->old.storage);
  CuSparseMatrix_Free(&c->sparse);
  CuWeights_Free(&c->weights);
}

void call_remember(call *c) {
  call_shape_operands(c);
  for (operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->form.holds == kWeights) {
      CuWeights_Free(&c->weights);
      CuWeights_Init(&c->weights, o->m, c->p.variant);
    }
    if (o->form.role == '+') CuMatrix_CopyFromMat(o->before, o->m, kCuNoTrans);
  }
}

CuStatus call_reset_output(call *c) {
  c->scalar = c->second = NAN;
  c->whole = -1;
  c->flag = false;
  if (c->p.op->result == kInPlace) return CuMatrix_CopyFromMat(c->out.m, c->a.m, kCuNoTrans);
  if (c->old.form.role != '\0') return CuMatrix_CopyFromMat(c->out.m, c->old.m, kCuNoTrans);
  CuStatus status = kCuOk;
  for (operand *o = c->operands; o < c->operands + c->count && status == kCuOk; o++) {
    if (o->form.role == '+') status = CuMatrix_CopyFromMat(o->m, o->before, kCuNoTrans);
    if (o->form.role == '>') status = CuMatrix_Set(o->m, poison_of(o->m.dtype));
  }
  return status;
}
