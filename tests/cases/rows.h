// The macros that the rows-*.h files use. Each file defines its references, and then lists its
// rows:
//
//   X(name, form, variants, ulps, flops, value, call)
//
// `value` is the reference for cell x, in long double. The error allowed is `ulps` epsilons of
// |value| plus the absolute values of its TERMs, so 0 means exact. `flops` counts the operations
// for each of the R x C elements.
#pragma once

#include <float.h>
#include <math.h>

#include "tests/cases/cells.h"

// For use in a row's call.
#define M(k) (c->operands[k].m)
#define V(k) (c->operands[k].v)
#define ALPHA (c->p.alpha)
#define BETA (c->p.beta)
#define VARIANT (c->p.variant)
#define PARAMETER problem_parameter(&c->p)  // the number in the variant's name
#define GROUP problem_group(&c->p)

#define UNLESS_EMPTY(k, call) \
  (c->operands[k].form.rows * c->operands[k].form.cols == 0 ? kCuOk : (call))

// For use in a row's value, along with those above.
#define ROW (x->row)
#define COL (x->col)
#define AT(k, row, col) cell_input(x, k, row, col)
#define IN(k) AT(k, ROW, COL)
#define EL(k, i) AT(k, i, 0)
#define OP(k, row, col) (VARIANT ? AT(k, col, row) : AT(k, row, col))
#define OLD IN(x->operand)
#define KEPT (BETA == 0 ? 0 : TERM(BETA * OLD))
#define TERM(value) term(x, value)
#define REFERENCE(name, ...) \
  static inline long double name(cell *x, __attribute__((unused)) const call *c, ##__VA_ARGS__)

// The elements of a matrix or vector in row-major order.
#define COUNT_OF(k) (M(k).rows * M(k).cols)
#define FLAT(k, i) (M(k).cols == 1 ? AT(k, i, 0) : AT(k, (i) / M(k).cols, (i) % M(k).cols))

static inline long double term(cell *x, long double value) {
  x->magnitude += fabsl(value);
  return value;
}

// The sum of TERM(value) for i from `first` to end - 1.
#define SUM(i, first, end, value)                                \
  __extension__({                                                \
    compensated sum_##i = {0};                                   \
    for (int64_t i = (first), end_##i = (end); i < end_##i; i++) \
      compensated_add(&sum_##i, TERM(value));                    \
    sum_##i.sum;                                                 \
  })

static inline long double larger(long double a, long double b) { return isnan(a) || a > b ? a : b; }
static inline long double smaller(long double a, long double b) { return -larger(-a, -b); }

// The p-norm of the elements [first, end) of operand k.
REFERENCE(norm, int k, int64_t first, int64_t end, double p) {
  long double largest = 0;
  for (int64_t i = first; i < end && isinf(p); i++) largest = larger(largest, fabsl(FLAT(k, i)));
  if (isinf(p)) return largest;
  const long double sum = SUM(i, first, end,
                              p == 2              ? FLAT(k, i) * FLAT(k, i)
                              : p == 1            ? fabsl(FLAT(k, i))
                              : p != 0            ? powl(fabsl(FLAT(k, i)), p)
                              : isnan(FLAT(k, i)) ? NAN
                                                  : FLAT(k, i) != 0);
  x->magnitude = 0;
  return p == 0 ? sum : powl(sum, 1 / (long double)p);
}

static inline long double wrapped(long double x) { return (int32_t)(uint32_t)(int64_t)x; }

static const char *const kTransposes[] = {"N", "T", NULL};
static const char *const kPrecisions[] = {"same", "mixed", NULL};
static const char *const kNorms[] = {"p=2", "p=1", "p=0", "p=inf", "p=2.5", NULL};
