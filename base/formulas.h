// Formulas, written once. Each back end expands them with its own kind of number: a scalar on the
// GPU, a SIMD vector on the CPU.
#pragma once

#include "base/common.h"

// X(name, value): a map sets each element of its output to `value`, from the element a of its
// input.
// clang-format off
#define CMX_MAPS(X) \
  X(Scale, alpha * a)
// clang-format on

#define CMX_MAP_ID(name, value) kCmxMap##name,
typedef enum { CMX_MAPS(CMX_MAP_ID) } cmx_map;
#undef CMX_MAP_ID

// X(name, inputs, term): a reduction adds up `term` over the elements a and b of its inputs.
// A term must be 0 where a and b are, because kernels pad short runs with zeros.
// clang-format off
#define CMX_REDUCTIONS(X)                                               \
  X(Sum,             1, a)                                              \
  X(Dot,             2, a * b)                                          \
  X(SquaredNorm,     1, (alpha * a) * (alpha * a))                      \
  X(SquaredDistance, 2, (alpha * (a - b)) * (alpha * (a - b)))
// clang-format on

#define CMX_REDUCTION_ID(name, inputs, term) kCmxReduce##name,
typedef enum { CMX_REDUCTIONS(CMX_REDUCTION_ID) } cmx_reduction;
#undef CMX_REDUCTION_ID
