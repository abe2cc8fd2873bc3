// The properties of operations and problems: their types, variants, names, flops and bytes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cases/cells.h"

int operation_rank(const operation *op) {
  if (op->lines == kCustom) return op->custom->rank;
  return op->lines == kVector ? 1 : op->lines == kAxis || op->lines == kProduct ? 3 : 2;
}

static bool lacks_double(const operation *op) { return operation_has_trait(op, "#no-double"); }

int operation_types(const operation *op) {
  return operation_has_trait(op, "#no-16bit") ? 2 : op->types - lacks_double(op);
}

const case_type *operation_type(const operation *op, int i) {
  return &kCaseTypes[i + (i > 0 && lacks_double(op))];
}

const char *const kTranspositions[5] = {"NN", "NT", "TN", "TT", NULL};

bool operation_is_product(const operation *op) {
  return op->lines == kProduct || op->lines == kCustom;
}

bool operation_transposes(const operation *op) {
  return op->lines == kDiagonal || op->lines == kProduct;
}

const char *const kWeightFormats[5] = {"float", "half", "bfloat16", "int8", NULL};

bool operation_takes_weights(const operation *op) { return op->variants == kWeightFormats; }

int operation_variants(const operation *op) {
  int count = 1;
  while (op->variants != NULL && op->variants[count] != NULL) count++;
  return op->lines == kAxis ? 3 : operation_transposes(op) ? 4 : count;
}

bool operation_factorises(const operation *op) {
  return strcmp(op->topic, "linalg") == 0 || strcmp(op->topic, "spectral") == 0;
}

bool operation_is_available(const operation *op) {
  return !operation_factorises(op) || CuDevice_Enabled() || CuBuild_Lapack() != NULL;
}

bool operation_waits(const operation *op) {
  return op->result == kScalar || operation_has_trait(op, " =");
}

const char *problem_shape(const problem *p, char text[64]) {
  int used = 0;
  for (int i = 0; i < operation_rank(p->op) && i < 3; i++) {
    used += snprintf(text + used, (size_t)(64 - used), "%s%" PRId64, i > 0 ? "x" : "", p->sizes[i]);
  }
  return text;
}

const char *problem_type(const problem *p, char text[64]) {
  snprintf(text, 64, p->type->mode == kCuMathFull ? "%s" : "%s/%s", p->type->name,
           p->type->mode_name);
  return text;
}

const char *problem_variant(const problem *p) {
  static const char *const kAxes[] = {"axis0", "axis1", "axis2"};
  if (operation_variants(p->op) == 1) return p->variant_name;
  if (p->op->variants != NULL) return p->op->variants[p->variant];
  return p->op->lines == kAxis ? kAxes[p->variant] : kTranspositions[p->variant];
}

double problem_parameter(const problem *p) {
  return strtod(strchr(problem_variant(p), '=') + 1, NULL);
}

int64_t problem_group(const problem *p) { return p->sizes[2] > 0 ? p->sizes[2] : 10; }

int64_t problem_lines(const problem *p) {
  switch (p->op->lines) {
    case kRows:
    case kDiagonal: return p->sizes[0];
    case kColumns: return p->sizes[1];
    case kAxis: return p->sizes[(p->variant + 1) % 3] * p->sizes[(p->variant + 2) % 3];
    case kProduct: return p->sizes[0] * p->sizes[1];
    default: return 1;
  }
}

int64_t problem_line_length(const problem *p) {
  switch (p->op->lines) {
    case kRows:
    case kDiagonal: return p->sizes[1];
    case kCells:
    case kWhole: return p->sizes[0] * p->sizes[1];
    case kAxis: return p->sizes[p->variant];
    case kProduct: return p->sizes[2];
    default: return p->sizes[0];
  }
}

double problem_flops(const problem *p) {
  if (p->flops > 0) return p->flops;
  return (double)problem_lines(p) * (double)problem_line_length(p) * p->op->flops *
         (is_complex(p->type->in)                ? 4
          : operation_has_trait(p->op, "#cubic") ? (double)p->sizes[0]
                                                 : 1);
}

double problem_bytes(const problem *p) {
  if (p->bytes > 0) return p->bytes;
  if (p->op->lines == kCells) return form_bytes(p);
  const double lines = (double)problem_lines(p), length = (double)problem_line_length(p);
  const double read = p->op->lines == kProduct ? (double)(p->sizes[0] + p->sizes[1]) * length
                                               : p->op->inputs * lines * length;
  const double written = p->op->result <= kInPlace ? lines * length : lines;
  static const double kSavedOnAWeight[] = {0, 2, 2, 3};
  const double saved = operation_takes_weights(p->op) ? kSavedOnAWeight[p->variant] : 0;
  return read * (double)CuDtype_Size(p->type->in) - saved * (double)p->sizes[1] * length +
         written * (double)CuDtype_Size(p->type->out);
}
