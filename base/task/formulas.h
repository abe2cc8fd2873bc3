// The elementwise and reduction formulas, written once. Each back end expands them with its own
// number type: a scalar on the GPU, and a SIMD vector on the CPU. evaluate.h defines the functions
// that they call.
#pragma once

#include "base/common.h"

// clang-format off

// X(name, inputs, value): a map is an elementwise operation. It sets each output element to
// `value`, computed from the elements a, b, c and d of its inputs. The maps in this list can be
// fused.
#define CMX_ELEMENT_MAPS(X)                                                                       \
  X(Scale,          1, alpha * a)                                                                 \
  X(Shift,          1, a + alpha)                                                                 \
  X(Combine,        2, alpha * a + beta * b)                                                      \
  X(Multiply,       2, a * b)                                                                     \
  X(Divide,         2, a / b)                                                                     \
  X(Invert,         1, 1 / a)                                                                     \
  X(AddProduct,     3, alpha * a * b + beta * c)                                                  \
  X(AddQuotient,    3, alpha * a / b + beta * c)                                                  \
  X(ScaleByRatio,   3, pick(c == 0, a, a * (b / c)))                                              \
  X(Floor,          1, larger(a, alpha))                                                          \
  X(Ceiling,        1, smaller(a, alpha))                                                         \
  X(Larger,         2, larger(a, b))                                                              \
  X(Smaller,        2, smaller(a, b))                                                             \
  X(EnsureNonzero,  1, pick(abs_of(a) < alpha, pick(a < 0, -alpha, alpha), a))                    \
  X(Heaviside,      1, pick(a > 0, 1, zero_or_nan(a)))                                            \
  X(Replace,        1, pick(a == alpha, beta, a))                                                 \
  X(Equal,          2, pick(a == b, 1, 0))                                                        \
  X(Exp,            1, exp_of(a))                                                                 \
  X(ExpLimited,     1, exp_of(smaller(larger(a, alpha), beta)))                                   \
  X(ExpSpecial,     1, pick(a < 0, exp_of(a), 1 + a))                                             \
  X(Log,            1, log_of(a))                                                                 \
  X(Square,         1, a * a)                                                                     \
  X(Root,           1, half_power(a))                                                             \
  X(InverseRoot,    1, 1 / half_power(a))                                                         \
  X(Power,          1, pow_of(a, alpha))                                                          \
  X(PowerOfSize,    1, pick(a < 0, beta, 1) * pow_of(abs_of(a), alpha))                           \
  X(Sigmoid,        1, sigmoid(a))                                                                \
  X(DiffSigmoid,    2, b * a * (1 - a))                                                           \
  X(Tanh,           1, tanh_of(a))                                                                \
  X(DiffTanh,       2, b * (1 - a * a))                                                           \
  X(SoftHinge,      1, pick(a > 0, a, 0) + log1p_of(exp_of(-abs_of(a))))                          \
  X(Gelu,           1, max_of(a, constant(0)) - normal_tail_times(abs_of(a), abs_of(a)))          \
  X(DiffGelu,       2, b * gelu_slope(a))                                                         \
  X(GeluTanh,       1, gated(a, quick_sigmoid(gelu_logit(a))))                                    \
  X(DiffGeluTanh,   2, b * gate_slope(a, gelu_logit(a), gelu_logit_slope(a)))                     \
  X(Silu,           1, gated(a, quick_sigmoid(a)))                                                \
  X(DiffSilu,       2, b * gate_slope(a, a, constant(1)))                                         \
  X(ScaleBySign,    4, b * pick(a >= 0, c, pick(a < 0, d, a)))

// Maps in which every input after the first has one element for each group of the first's columns.
#define CMX_GROUP_MAPS(X)                                                                         \
  X(MultiplyGroups, 2, a * b)                                                                     \
  X(DiffGroupMax,   2, pick(a == b, 1, zero_or_nan(a) + zero_or_nan(b)))                          \
  X(DiffGroupNorm1, 3, pick((a == 0) | (b == 0), 0, c * sign_of(a) + zero_or_nan(b)))             \
  X(DiffGroupPeak,  3, pick(abs_of(a) == b, c * sign_of(a), zero_or_nan(a) + zero_or_nan(b)))     \
  X(DiffGroupNorm2, 3, pick((a == 0) | (b == 0), 0, c * (a / b)))                                 \
  X(DiffGroupNormP, 3, pick((a == 0) | (b == 0), 0, times_power(c * sign_of(a), abs_of(a) / b, alpha)))

// X(name, inputs, broadcast, outputs, sums): maps that have a function in evaluate.h. The function
// returns `outputs` elements, and then `sums` values that are each summed down the columns. The
// last `broadcast` inputs are the same in every row.
#define CMX_COMPOUND_MAPS(X)       \
  X(SplitProduct,  4, 0, 2,  0)    \
  X(RegularizeL1,  2, 0, 2,  0)    \
  X(ColumnSums,    1, 0, 0,  1)    \
  X(Moments,       2, 1, 0,  2)    \
  X(Asymmetry,     2, 0, 0,  2)    \
  X(Lstm,         11, 3, 2,  0)    \
  X(LstmRepair,    3, 0, 2,  0)    \
  X(LstmBackward, 18, 8, 5, 13)

#define CMX_MAPS(X) CMX_ELEMENT_MAPS(X) CMX_GROUP_MAPS(X)
#define CMX_ALL_MAPS(X) CMX_MAPS(X) CMX_COMPOUND_MAPS(X)

// X(name, inputs, fold, term, result): a reduction computes `term` from the elements a and b of its
// inputs, and folds it into `total`. With one input, b is beta.
#define CMX_REDUCTIONS(X)                                                                         \
  X(Sum,          1, Add, a,                                      total)                          \
  X(Dot,          2, Add, a * b,                                  total)                          \
  X(Max,          1, Max, a,                                      total)                          \
  X(Min,          1, Max, -a,                                     -total)                         \
  X(Norm0,        1, Add, abs_of(sign_of(a)),                     total)                          \
  X(Norm1,        1, Add, abs_of(a),                              total)                          \
  X(Norm2,        1, Add, (alpha * a) * (alpha * a),              sqrt(total))                    \
  X(NormP,        1, Add, pow_of(abs_of(a) / b, alpha),           b * pow(total, 1 / alpha))      \
  X(NormInfinity, 1, Max, abs_of(a),                              total < 0 ? 0 : total)          \
  X(Distance,     2, Add, (alpha * (a - b)) * (alpha * (a - b)),  sqrt(total))                    \
  X(Excess,       2, Add, (a - b) * (a - b) - alpha * a * a,      total)                          \
  X(FromUnit,     1, Add, (a - b) * (a - b),                      total)                          \
  X(FromDiagonal, 1, Add, pick(b == 0, 1, -alpha) * abs_of(a),    total)                          \
  X(SumLog,       1, Add, log_of(a),                              total)                          \
  X(LogSumExp,    1, Add, exp_of(a - b),                          b + log(total))                 \
  X(Weight,       1, Add, pick(a < 0, NAN, a),                    total)                          \
  X(Clip,         1, Add, pick(alpha * a < alpha * b, 1, 0),      total)                          \
  X(ClipEach,     2, Add, pick(a < b, 1, 0),                      total)

// The reductions that can also be applied to parts of rows.
#define CMX_POOLED_REDUCTIONS(X) \
  X(Sum) X(Max) X(Norm0) X(Norm1) X(Norm2) X(NormP) X(NormInfinity) X(LogSumExp) X(Weight)

// clang-format on

#define CMX_MAP_ID(name, ...) kCmxMap##name,
typedef enum { CMX_ALL_MAPS(CMX_MAP_ID) } cmx_map;
#undef CMX_MAP_ID

#define CMX_REDUCTION_ID(name, ...) kCmxReduce##name,
typedef enum { CMX_REDUCTIONS(CMX_REDUCTION_ID) } cmx_reduction;
#undef CMX_REDUCTION_ID

typedef struct {
  int inputs, broadcast, outputs, sums;
} cmx_arity;

enum { kCmxMaxInputs = 18, kCmxMaxOutputs = 5, kCmxMaxSums = 13 };

CMX_CONSTEXPR cmx_arity cmx_arity_of(cmx_map formula) {
#define CMX_SIMPLE(name, inputs, value) {inputs, 0, 1, 0},
#define CMX_COMPOUND(name, ...) {__VA_ARGS__},
  CMX_TABLE cmx_arity kArities[] = {CMX_MAPS(CMX_SIMPLE) CMX_COMPOUND_MAPS(CMX_COMPOUND)};
#undef CMX_SIMPLE
#undef CMX_COMPOUND
  return kArities[formula];
}

#define CMX_OR_IS(name, ...) || formula == kCmxMap##name
CMX_CONSTEXPR bool cmx_map_fuses(cmx_map formula) { return false CMX_ELEMENT_MAPS(CMX_OR_IS); }
CMX_CONSTEXPR bool cmx_map_takes_groups(cmx_map formula) { return false CMX_GROUP_MAPS(CMX_OR_IS); }
#undef CMX_OR_IS

static inline const char *cmx_map_name(cmx_map formula) {
#define CMX_NAME(name, ...) #name,
  static const char *const kNames[] = {CMX_ALL_MAPS(CMX_NAME)};
#undef CMX_NAME
  return kNames[formula];
}

// Whether the first input may be transposed.
CMX_CONSTEXPR bool cmx_map_transposes(cmx_map formula) {
  return formula == kCmxMapCombine || formula == kCmxMapAddProduct || formula == kCmxMapAsymmetry;
}

// Whether an input may be float when the output is double, or the reverse.
CMX_CONSTEXPR bool cmx_map_mixes(cmx_map formula) {
  return formula == kCmxMapCombine || formula == kCmxMapMultiply || formula == kCmxMapDivide ||
         formula == kCmxMapAddProduct || formula == kCmxMapLstmRepair;
}

CMX_CONSTEXPR bool cmx_map_needs_double(cmx_map formula) { return formula == kCmxMapMoments; }

// Whether the map compares a matrix with its transpose, so that one triangle gives its sums.
CMX_CONSTEXPR bool cmx_map_is_symmetric(cmx_map formula) { return formula == kCmxMapAsymmetry; }

// Whether the map's sums depend on each other when they are stored.
CMX_CONSTEXPR bool cmx_map_joins_sums(cmx_map formula) { return formula == kCmxMapMoments; }

typedef enum { kCmxFoldAdd, kCmxFoldMax } cmx_fold;

CMX_CONSTEXPR cmx_fold cmx_fold_of(cmx_reduction formula) {
#define CMX_FOLD(name, inputs, fold, term, result) kCmxFold##fold,
  CMX_TABLE cmx_fold kFolds[] = {CMX_REDUCTIONS(CMX_FOLD)};
#undef CMX_FOLD
  return kFolds[formula];
}

CMX_CONSTEXPR int cmx_reduction_inputs(cmx_reduction formula) {
#define CMX_INPUTS(name, inputs, ...) inputs,
  CMX_TABLE int kInputs[] = {CMX_REDUCTIONS(CMX_INPUTS)};
#undef CMX_INPUTS
  return kInputs[formula];
}

// In these reductions b is the identity matrix.
CMX_CONSTEXPR bool cmx_reduction_marks_diagonal(cmx_reduction formula) {
  return formula == kCmxReduceFromUnit || formula == kCmxReduceFromDiagonal;
}

// These reductions count the elements beyond the limit b, and write the input clamped to it.
CMX_CONSTEXPR bool cmx_reduction_clips(cmx_reduction formula) {
  return formula == kCmxReduceClip || formula == kCmxReduceClipEach;
}

// In these reductions a term, or a sum of a few terms, can overflow the element type.
CMX_CONSTEXPR bool cmx_reduction_can_overflow(cmx_reduction formula) {
  return formula == kCmxReduceSum || formula == kCmxReduceDot || formula == kCmxReduceNorm1 ||
         formula == kCmxReduceNorm2 || formula == kCmxReduceDistance ||
         formula == kCmxReduceExcess || formula == kCmxReduceFromUnit ||
         formula == kCmxReduceFromDiagonal;
}

// These reductions avoid overflow by first finding the maximum of the elements, which becomes b.
CMX_CONSTEXPR bool cmx_reduction_needs_max(cmx_reduction formula) {
  return formula == kCmxReduceNormP || formula == kCmxReduceLogSumExp;
}

CMX_CONSTEXPR cmx_reduction cmx_max_reduction_for(cmx_reduction formula) {
  return formula == kCmxReduceNormP ? kCmxReduceNormInfinity : kCmxReduceMax;
}
