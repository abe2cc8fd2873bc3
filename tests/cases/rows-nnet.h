// The case table's neural network layers.
#pragma once

#include <string.h>

#include "tests/cases/rows.h"

static const char *const kLogColumn[] = {"plain", "log", NULL};
static const char *const kDropout[] = {"plain", "scaled", NULL};
static const char *const kGradientNorms[] = {"p=2", "p=1", "p=inf", "p=2.5", NULL};

static inline long double logistic(long double x) { return 1 / (1 + expl(-x)); }
static inline long double sign(long double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

// ---- Activations of the form x * gate(x). A gate of 0 gives 0 even for infinite x. ----

static const long double kGeluGain = 1.59576912160573071175978423973752747L;  // sqrt(8 / pi)

static inline long double gated(long double x, long double gate) {
  return gate == 0 ? 0 : x * gate;
}
static inline long double normal_cdf(long double x) { return erfcl(-x / sqrtl(2)) / 2; }
static inline long double gelu_logit(long double x) {
  return kGeluGain * (x + 0.044715L * x * x * x);
}

// The error allowed is relative to the input.
REFERENCE(activation, long double gate) {
  if (isfinite(IN(1))) TERM(IN(1));
  return gated(IN(1), gate);
}

REFERENCE(diff_activation, long double gate, long double slope) {
  return TERM(IN(2)) * (gate + gated(IN(1), slope));
}

REFERENCE(diff_logistic_gate, long double logit, long double logit_slope) {
  if (isfinite(IN(1)) && fabsl(logit) < 40) TERM(IN(2) * IN(1) * logit_slope * logistic(logit));
  return diff_activation(x, c, logistic(logit),
                         gated(logit_slope, logistic(logit) * logistic(-logit)));
}

// ---- Layer norm. Operand 1 is the input. ----

#define IS_RMS (strstr(c->p.op->name, "Rms") != NULL)
static const double kEpsilon = 1e-3;

enum { kMean, kInverse, kPeak };

REFERENCE(standardised, int64_t col) {
  if (!x->known) {
    const long double n = (long double)M(1).cols,
                      mean = IS_RMS ? 0 : SUM(i, 0, M(1).cols, AT(1, ROW, i)) / n,
                      magnitude = x->magnitude / n,
                      squares = SUM(i, 0, M(1).cols, powl(AT(1, ROW, i) - mean, 2));
    x->of_row[kMean] = mean, x->of_row[kInverse] = 1 / sqrtl(squares / n + kEpsilon);
    x->of_row[kPeak] = magnitude * x->of_row[kInverse];
    x->magnitude = 0, x->known = true;
  }
  return (AT(1, ROW, col) - x->of_row[kMean]) * x->of_row[kInverse];
}

REFERENCE(layer_norm) {
  const long double y = standardised(x, c, COL) * EL(2, COL);
  TERM(x->of_row[kPeak] * EL(2, COL));
  return TERM(y) + (IS_RMS ? 0 : TERM(EL(3, COL)));
}

REFERENCE(diff_layer_norm) {
  const long double y = standardised(x, c, COL), n = (long double)M(1).cols,
                    along_ones = IS_RMS ? 0 : SUM(i, 0, M(1).cols, AT(2, ROW, i) * EL(3, i) / n),
                    along_y = SUM(i, 0, M(1).cols,
                                  AT(2, ROW, i) * EL(3, i) * y * standardised(x, c, i) / n),
                    slope = TERM(IN(2) * EL(3, COL)) - along_ones - along_y;
  x->magnitude *= x->of_row[kInverse] * (1 + x->of_row[kPeak]) * (1 + fabsl(y));
  return slope * x->of_row[kInverse];
}

// ---- A convolution of three taps with padding, and attention whose head dimension is the group
// magnitude ----

static inline CuStatus convolve(call *c) {
  return CuMatrix_AddConv1d(
      M(0), ALPHA, M(1), c->weights, BETA,
      &(CuConv1dOptions){
          .pad_before = 1, .pad_after = 1, .groups = M(2).cols == 3 ? M(1).cols : 1});
}

REFERENCE(convolved) {
  const int64_t channels = M(2).cols / 3, first = channels == 1 && M(1).cols > 1 ? COL : 0;
  const long double kept = KEPT;
  if (M(1).device != kCuHost) {  // what docs/gemm.md allows for float weights, which are split
    long double x_peak = 0, w_peak = 0;
    for (int64_t i = 0; i < 3 * channels; i++) {
      const int64_t row = ROW - 1 + i / channels;
      if (row >= 0 && row < M(1).rows)
        x_peak = fmaxl(x_peak, fabsl(AT(1, row, first + i % channels)));
      w_peak = fmaxl(w_peak, fabsl(AT(2, COL, i)));
    }
    TERM(0x1p-25L * (long double)channels * x_peak * w_peak);
  }
  return kept + SUM(i, ROW > 0 ? 0 : channels, (ROW + 1 < M(1).rows ? 3 : 2) * channels,
                    ALPHA * AT(1, ROW - 1 + i / channels, first + i % channels) * AT(2, COL, i));
}

// The rotation of a single head, whose positions are operand 2.
REFERENCE(rotated) {
  const int64_t pairs = M(1).cols / 2, i = COL % pairs;
  const long double angle = EL(2, ROW) * powl(10000, -(long double)i / (long double)pairs),
                    own = IN(1), other = COL < pairs ? -AT(1, ROW, COL + pairs) : AT(1, ROW, i);
  TERM(own), TERM(other);
  return own * cosl(angle) + other * sinl(angle);
}

#define DEPTH (GROUP <= 256 ? GROUP : 1)

REFERENCE(attended) {
  const int64_t first = COL - COL % DEPTH;
  long double sum = 0, magnitude = 0, total = 0, score_magnitude = 0, peak = -INFINITY;
  for (int64_t key = 0; key < M(2).rows; key++) {
    x->magnitude = 0;
    const long double score = SUM(i, first, first + DEPTH,
                                  AT(1, ROW, i) * AT(2, key, i) / sqrtl(DEPTH)),
                      kept = score > peak ? expl(peak - score) : 1,
                      weight = score > peak ? 1 : expl(score - peak);
    peak = fmaxl(peak, score), total = total * kept + weight;
    sum = sum * kept + weight * AT(3, key, COL),
    magnitude = magnitude * kept + weight * fabsl(AT(3, key, COL));
    score_magnitude = fmaxl(score_magnitude, x->magnitude);
  }
  const bool rounds_probabilities =
      M(0).device != kCuHost || (M(0).dtype == kCuBFloat16 && CuCpu_UsesDotProducts(kCuBFloat16));
  const CuDtype t = rounds_probabilities ? M(0).dtype : kCuFloat;
  x->magnitude = magnitude / total *
                 (1 + score_magnitude +
                  (t == kCuHalf       ? 0x1p10
                   : t == kCuBFloat16 ? 0x1p13
                                      : 0));
  return sum / total;
}

REFERENCE(slope_by_sign, int alpha) {
  return isnan(IN(1)) ? NAN : EL(IN(1) >= 0 ? alpha : alpha + 1, COL);
}

REFERENCE(group_max) {
  long double found = -INFINITY;
  for (int64_t k = 0; k < GROUP; k++) found = larger(found, AT(1, ROW, COL * GROUP + k));
  return found;
}

#define OF_GROUP(k) AT(k, ROW, COL / GROUP)

REFERENCE(diff_group_norm) {
  if (isinf(PARAMETER) && fabsl(IN(1)) != OF_GROUP(2))
    return isunordered(IN(1), OF_GROUP(2)) ? NAN : 0;
  if (isinf(PARAMETER)) return OF_GROUP(3) * sign(IN(1));
  if (IN(1) == 0 || OF_GROUP(2) == 0) return 0;
  if (isnan(OF_GROUP(2))) return NAN;
  return OF_GROUP(3) * sign(IN(1)) * powl(fabsl(IN(1)) / OF_GROUP(2), PARAMETER - 1);
}

static const long double kTargetRms = 0.5, kMinSquare = 0x1p-66;

enum { kScale, kDot, kDotMagnitude };

REFERENCE(row_scale, bool with_dot) {
  if (x->known) return x->of_row[kScale];
  const long double squares = SUM(i, 0, M(1).cols, AT(1, ROW, i) * AT(1, ROW, i));
  x->magnitude = 0;
  x->of_row[kDot] = with_dot ? SUM(i, 0, M(1).cols, AT(1, ROW, i) * AT(2, ROW, i)) : 0;
  x->of_row[kDotMagnitude] = x->magnitude;
  x->magnitude = 0;
  x->known = true;
  return x->of_row[kScale] =
             sqrtl(larger(squares / M(1).cols / (kTargetRms * kTargetRms), kMinSquare));
}

REFERENCE(normalized) {
  const long double s = row_scale(x, c, false);
  if (COL < M(1).cols) return IN(1) / s;
  x->magnitude = 1;
  return logl(kTargetRms * s);
}

REFERENCE(diff_normalized) {
  const long double s = row_scale(x, c, true), squares = M(1).cols * powl(kTargetRms * s, 2);
  const long double per_dot = s <= sqrtl(kMinSquare) ? 0 : IN(1) / (squares * s);
  x->magnitude = fabsl(per_dot * x->of_row[kDotMagnitude]);
  return TERM(OLD) + TERM(IN(2) / s) - per_dot * x->of_row[kDot] +
         (VARIANT ? TERM(AT(2, ROW, M(1).cols) * IN(1) / larger(squares, M(1).cols * kMinSquare))
                  : 0);
}

REFERENCE(regularized) {
  const long double w = IN(0), after = w - 0.5 * IN(1) - 0.125 * sign(w);
  if (w != 0 && !isnan(after) && (after > 0) != (w > 0)) return 0;
  return x->operand == 0 ? TERM(w) - 0.125 * sign(w) : OLD;
}

// One cell of an LSTM whose input is operand 1 and whose peepholes are operand 2.
typedef struct {
  long double p, si, sf, so, wi, wf, wo, i, f, g, c, o, tanh_c;
} lstm_cell;

static inline lstm_cell run_cell(cell *x, const call *c, int64_t row, int64_t h) {
  const int64_t n = M(2).cols;
  lstm_cell s = {.p = AT(1, row, 4 * n + h),
                 1,
                 1,
                 1,
                 AT(2, 0, h),
                 AT(2, 1, h),
                 AT(2, 2, h),
                 .g = tanhl(AT(1, row, 2 * n + h))};
  if (VARIANT) s.si = AT(1, row, 5 * n), s.sf = AT(1, row, 5 * n + 1), s.so = AT(1, row, 5 * n + 2);
  s.i = logistic(AT(1, row, h) + s.wi * s.p);
  s.f = logistic(AT(1, row, n + h) + s.wf * s.p);
  s.c = s.sf * s.f * s.p + s.si * s.i * s.g;
  s.o = logistic(AT(1, row, 3 * n + h) + s.wo * s.c);
  s.tanh_c = tanhl(s.c);
  return s;
}

// The scale of the error in a cell. An error in a gate's input, or in a gate's value near 1, is
// relative to these magnitudes rather than to the result.
static inline long double error_scale_of(const lstm_cell *s) {
  return (1 + fabsl(s->p)) * (1 + fabsl(s->wi) + fabsl(s->wf) + fabsl(s->wo)) *
         (1 + fabsl(s->si) + fabsl(s->sf)) * (1 + fabsl(s->so));
}

REFERENCE(lstm) {
  const lstm_cell s = run_cell(x, c, ROW, COL % M(2).cols);
  x->magnitude = error_scale_of(&s);
  return COL < M(2).cols ? s.c : s.so * s.o * s.tanh_c;
}

static const double kLstmCount = 0.5;

REFERENCE(is_under_repair, int64_t unit, int64_t h) {
  return AT(4, unit, h) / (kLstmCount + 1) < EL(5, unit);
}

// `which` from 0 to 4 gives the gradients of the five input blocks, 5 to 7 those of the peepholes,
// 8 to 12 the values of the five nonlinearities, and 13 to 17 their derivatives.
REFERENCE(cell_backward, int64_t row, int64_t h, int64_t which) {
#define REPAIR(unit) (is_under_repair(x, c, unit, h) ? EL(5, 5 + (unit)) : 0)
  const lstm_cell s = run_cell(x, c, row, h);
  const long double dc_out = AT(3, row, h), dm = AT(3, row, M(2).cols + h);
  const long double d_o = dm * s.so * s.tanh_c * s.o * (1 - s.o) - REPAIR(3) * (2 * s.o - 1);
  const long double dc =
      dc_out + dm * s.so * s.o * (1 - s.tanh_c * s.tanh_c) + d_o * s.wo - REPAIR(4) * s.tanh_c;
  const long double di = dc * s.si * s.g * s.i * (1 - s.i) - REPAIR(0) * (2 * s.i - 1);
  const long double df = dc * s.sf * s.p * s.f * (1 - s.f) - REPAIR(1) * (2 * s.f - 1);
  const long double dg = dc * s.si * s.i * (1 - s.g * s.g) - REPAIR(2) * s.g;
  const long double all[] = {di,
                             df,
                             dg,
                             d_o,
                             dc * s.sf * s.f + di * s.wi + df * s.wf,
                             di * s.p,
                             df * s.p,
                             d_o * s.c,
                             s.i,
                             s.f,
                             s.g,
                             s.o,
                             s.tanh_c,
                             s.i * (1 - s.i),
                             s.f * (1 - s.f),
                             1 - s.g * s.g,
                             s.o * (1 - s.o),
                             1 - s.tanh_c * s.tanh_c};
  const long double repairs = REPAIR(0) + REPAIR(1) + REPAIR(2) + REPAIR(3) + REPAIR(4);
  x->magnitude += error_scale_of(&s) * ((repairs > 64 ? repairs : 1) + fabsl(dc_out) + fabsl(dm)) *
                      (1 + fabsl(s.p)) +
                  0 * dc;
  // The gradient of the previous cell state also passes back through two peepholes.
  if (which == 4) x->magnitude += fabsl(dc) * (fabsl(s.si * s.wi) + fabsl(s.sf * s.p * s.wf));
  return all[which];
#undef REPAIR
}

REFERENCE(lstm_backward) {
  const int64_t n = M(2).cols, rows = M(1).rows;
  switch (x->operand) {
    case 0: return COL >= 5 * n ? OLD : cell_backward(x, c, ROW, COL % n, COL / n);
    case 6: return SUM(r, 0, rows, cell_backward(x, c, r, COL, 5 + ROW));
    case 7: return TERM(OLD) + SUM(r, 0, rows, cell_backward(x, c, r, COL, 8 + ROW));
    case 8: return TERM(OLD) + SUM(r, 0, rows, cell_backward(x, c, r, COL, 13 + ROW));
    default: return is_under_repair(x, c, ROW, COL) * rows;
  }
}

// clang-format off
#define NNET_ROWS(X)                                                                               \
  X(Sigmoid, ">RxC &RxC", NULL, 4, 3, logistic(IN(1)), CuMatrix_Sigmoid(M(0), M(1)))               \
  X(DiffSigmoid, ">RxC &RxC &RxC", NULL, 2, 3, IN(2) * IN(1) * (1 - IN(1)),                        \
    CuMatrix_DiffSigmoid(M(0), M(1), M(2)))                                                        \
  X(Tanh, ">RxC &RxC", NULL, 4, 3, tanhl(IN(1)), CuMatrix_Tanh(M(0), M(1)))                        \
  X(DiffTanh, ">RxC &RxC &RxC", NULL, 2, 3, TERM(IN(2)) * (1 - IN(1) * IN(1)),                     \
    CuMatrix_DiffTanh(M(0), M(1), M(2)))                                                           \
  X(SoftHinge, ">RxC &RxC", NULL, 4, 3, IN(1) > 99 ? IN(1) : log1pl(expl(IN(1))),                  \
    CuMatrix_SoftHinge(M(0), M(1)))                                                                \
  X(Gelu, ">RxC &RxC", NULL, 2, 12, activation(x, c, normal_cdf(IN(1))),                           \
    CuMatrix_Gelu(M(0), M(1)))                                                                     \
  X(GeluTanh, ">RxC &RxC", NULL, 2, 8, activation(x, c, logistic(gelu_logit(IN(1)))),              \
    CuMatrix_GeluTanh(M(0), M(1)))                                                                 \
  X(Silu, ">RxC &RxC", NULL, 2, 4, activation(x, c, logistic(IN(1))), CuMatrix_Silu(M(0), M(1)))   \
  X(DiffGelu, ">RxC &RxC &RxC #nan-or-inf", NULL, 3, 18,                                           \
    diff_activation(x, c, normal_cdf(IN(1)), kGeluGain / 4 * expl(-IN(1) * IN(1) / 2)),            \
    CuMatrix_DiffGelu(M(0), M(1), M(2)))                                                           \
  X(DiffGeluTanh, ">RxC &RxC &RxC #nan-or-inf", NULL, 3, 14,                                       \
    diff_logistic_gate(x, c, gelu_logit(IN(1)), kGeluGain * (1 + 0.134145L * IN(1) * IN(1))),      \
    CuMatrix_DiffGeluTanh(M(0), M(1), M(2)))                                                       \
  X(DiffSilu, ">RxC &RxC &RxC #nan-or-inf", NULL, 3, 8, diff_logistic_gate(x, c, IN(1), 1),        \
    CuMatrix_DiffSilu(M(0), M(1), M(2)))                                                           \
  X(LayerNormPerRow, ">RxC &RxC C C #nan-or-inf", NULL, 4, 7, layer_norm(x, c),                    \
    CuMatrix_LayerNormPerRow(M(0), M(1), V(2), V(3), kEpsilon))                                    \
  X(RmsNormPerRow, ">RxC &RxC C #nan-or-inf",      NULL, 4, 4, layer_norm(x, c),                   \
    CuMatrix_RmsNormPerRow(M(0), M(1), V(2), kEpsilon))                                            \
  X(DiffLayerNormPerRow, ">RxC &RxC &RxC C #nan-or-inf #slow", NULL, 3, 12, diff_layer_norm(x, c), \
    CuMatrix_DiffLayerNormPerRow(M(0), M(1), M(2), V(3), kEpsilon))                                \
  X(DiffRmsNormPerRow, ">RxC &RxC &RxC C #nan-or-inf #slow", NULL, 4, 9, diff_layer_norm(x, c),    \
    CuMatrix_DiffRmsNormPerRow(M(0), M(1), M(2), V(3), kEpsilon))                                  \
  X(AddConv1d, "~RxC RxK Cx3K:weights #no-double #nan-or-inf", NULL, 8, 60, convolved(x, c),       \
    convolve(c))                                                                                   \
  X(AddDepthwiseConv1d, "~RxC RxC Cx3:weights #no-double #nan-or-inf", NULL, 2, 6,                 \
    convolved(x, c),                                                                               \
    convolve(c))                                                                                   \
  X(Attention, ">RxW RxW BxW BxW #no-double #spreads-nan", NULL, 4, 512, attended(x, c),           \
    CuMatrix_Attention(M(0), M(1), M(2), M(3), &(CuAttentionOptions){.heads = M(1).cols / DEPTH})) \
  X(ParametricRelu, ">RxC &RxC C C", NULL, 1, 1, IN(1) * slope_by_sign(x, c, 2),                   \
    CuMatrix_ParametricRelu(M(0), M(1), V(2), V(3)))                                               \
  X(DiffParametricRelu, ">RxC &RxC:ties &RxC C C", NULL, 1, 1, IN(2) * slope_by_sign(x, c, 3),     \
    CuMatrix_DiffParametricRelu(M(0), M(1), M(2), V(3), V(4)))                                     \
  X(GroupPnorm, ">RxJ RxW", kNorms, 8, 2,                                                          \
    norm(x, c, 1, (ROW * M(0).cols + COL) * GROUP, (ROW * M(0).cols + COL + 1) * GROUP,            \
      PARAMETER), CuMatrix_GroupPnorm(M(0), M(1), PARAMETER))                                      \
  X(DiffGroupPnorm, ">RxW &RxW:ties RxJ:positive RxJ #nan-or-inf", kGradientNorms, 8, 3,           \
    diff_group_norm(x, c), CuMatrix_DiffGroupPnorm(M(0), M(1), M(2), M(3), PARAMETER))             \
  X(GroupMax, ">RxJ RxW", NULL, 0, 1, group_max(x, c), CuMatrix_GroupMax(M(0), M(1)))              \
  X(GroupMaxDeriv, ">RxW &RxW:ties RxJ:ties", NULL, 0, 1,                                          \
    isnan(IN(1)) || isnan(OF_GROUP(2)) ? NAN : IN(1) == OF_GROUP(2),                               \
    CuMatrix_GroupMaxDeriv(M(0), M(1), M(2)))                                                      \
  X(NormalizePerRow, ">RxC+1 &RxC", kLogColumn, 4, 3, M(1).cols == 0 ? OLD : normalized(x, c),     \
    UNLESS_EMPTY(1, CuMatrix_NormalizePerRow(M(0), M(1), kTargetRms, VARIANT)))                    \
  X(DiffNormalizePerRow, "+RxC RxC RxC+1 #nan-or-inf", kLogColumn, 8, 8, diff_normalized(x, c),    \
    UNLESS_EMPTY(1, CuMatrix_DiffNormalizePerRow(M(0), M(1), M(2), kTargetRms, VARIANT)))          \
  X(RegularizeL1, "+RxC:ties +RxC", NULL, 1, 4, regularized(x, c),                                 \
    CuMatrix_RegularizeL1(M(0), M(1), 0.125, 0.5))                                                 \
  X(ComputeLstmNonlinearity, ">Rx2H Rx5H+3 3xH #nan-or-inf #no-16bit", kDropout, 2, 6, lstm(x, c), \
    CuMatrix_ComputeLstmNonlinearity(M(0), M(1), M(2)))                                            \
  X(BackpropLstmNonlinearity, ">Rx5H+3 Rx5H+3 3xH Rx2H 5xH:double 10:positive "                    \
    ">3xH +5xH:double +5xH:double >5xH #nan-or-inf #no-16bit", kDropout, 2, 18,                    \
    lstm_backward(x, c),                                                                           \
    CuMatrix_BackpropLstmNonlinearity(M(0), M(1), M(2), M(3), M(4), V(5), kLstmCount, M(6),        \
      M(7), M(8), M(9)))                                                                           \
  X(RotaryEmbedding, ">Rx2V &Rx2V R:row #no-double #nan-or-inf", NULL, 4, 3, rotated(x, c),        \
    CuMatrix_RotaryEmbedding(M(0), M(1), V(2), NULL))
// clang-format on
