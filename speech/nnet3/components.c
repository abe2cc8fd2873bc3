// What each type of nnet3 component computes at test time. The table of types is at the end.
#include "speech/nnet3/components.h"

#include <string.h>

typedef const nnet3_stored_component stored_component;

bool cmx_nnet3_require(speech_loader *l, stored_component *c, bool holds, const char *problem) {
  if (!holds) cmx_speech_load_fail(l, kCuErrorFormat, "the component %s %s", c->name, problem);
  return holds && l->status == kCuOk;
}

static bool require_sizes(speech_loader *l, stored_component *c, bool hold) {
  return cmx_nnet3_require(l, c, hold, "has sizes that do not agree");
}

static bool is_dim(int64_t n) { return n >= 1 && n <= kNnet3MaxDim; }
static bool is_offset(int64_t n) { return n >= 0 && n <= kNnet3MaxOffset; }
static bool divides(int64_t part, int64_t whole) { return part > 0 && whole % part == 0; }

static CuVector upload(speech_loader *l, CuVector on_host) {
  if (on_host.dim == 0) return (CuVector){0};
  const CuVector v = cmx_speech_new_vector(l, on_host.dim, on_host.dtype);
  SPEECH_RUN(l, CuVector_CopyFromVec(v, on_host));
  return v;
}

CuWeights cmx_nnet3_prepack(speech_loader *l, CuMatrix m, CuWeightFormat format) {
  if (l->device == kCuHost) return cmx_speech_new_weights(l, m, 1, format);
  CuMatrix copy = {0};
  SPEECH_RUN(l, CuMatrix_InitOn(&copy, m.rows, m.cols, kCuFloat, l->device, kCuUndefined));
  SPEECH_RUN(l, CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  const CuWeights weights = cmx_speech_new_weights(l, copy, 1, format);
  CuMatrix_Free(&copy);
  return weights;
}

// ---- Scales and offsets, which are also the biases of products ----

static void scale_and_offset(nnet3_call *call) {
  const nnet3_component *c = call->component;
  if (c->scales.dim > 0) SPEECH_RUN(call, CuMatrix_MulColsVec(call->y, c->scales));
  if (c->offsets.dim > 0) SPEECH_RUN(call, CuMatrix_AddVecToRows(call->y, 1, c->offsets, 1));
}

static void prepare_per_element(speech_loader *l, nnet3_component *c, stored_component *s) {
  const int64_t block = speech_max(s->scales.dim, s->offsets.dim);
  if (c->input_dim == 0) c->input_dim = c->output_dim = block;
  if (!require_sizes(l, s, divides(block, c->input_dim))) return;
  require_sizes(l, s, s->scales.dim % block == 0 && s->offsets.dim % block == 0);
  c->blocks = c->input_dim / block;
  c->scales = upload(l, s->scales), c->offsets = upload(l, s->offsets);
}

static void prepare_scale_and_offset(speech_loader *l, nnet3_component *c, stored_component *s) {
  prepare_per_element(l, c, s);
  SPEECH_RUN(l, CuVector_EnsureNonzero(c->scales, c->scales, 1e-4));  // as Kaldi does
}

static void prepare_batch_norm(speech_loader *l, nnet3_component *c, stored_component *s) {
  cmx_nnet3_require(l, s, s->settings.count > 0, "has no statistics: it has not been trained");
  require_sizes(l, s, s->means.dim * c->blocks == c->input_dim && s->variances.dim == s->means.dim);
  c->scales = upload(l, s->variances), c->offsets = upload(l, s->means);
  SPEECH_RUN(l, CuVector_ApplyFloor(c->scales, 0));
  SPEECH_RUN(l, CuVector_Add(c->scales, s->settings.epsilon));
  SPEECH_RUN(l, CuVector_ApplyPow(c->scales, -0.5));
  SPEECH_RUN(l, CuVector_Scale(c->scales, s->settings.target_rms));
  SPEECH_RUN(l, CuVector_MulElements(c->offsets, c->scales));
  SPEECH_RUN(l, CuVector_Scale(c->offsets, -1));
}

static void prepare_affine(speech_loader *l, nnet3_component *c, stored_component *s) {
  const int64_t taps = speech_max(s->integers.dim, 1);
  require_sizes(l, s, divides(taps, s->params.cols));
  require_sizes(l, s, s->offsets.dim == 0 || s->offsets.dim == s->params.rows);
  c->input_dim = s->params.cols / taps, c->output_dim = s->params.rows, c->blocks = 1;
  c->offsets = upload(l, s->offsets);
}

// A TDNN layer is one product, and only its narrower side is copied for each time offset. So the
// weights of a bottleneck are rearranged to have the offsets in their rows, not their columns.
static void prepare_tdnn(speech_loader *l, nnet3_component *c, stored_component *s) {
  prepare_affine(l, c, s);
  const int64_t taps = s->integers.dim;
  if (!require_sizes(l, s, taps > 0 && is_dim(s->params.cols))) return;
  if (taps == 1 || taps * c->output_dim > c->input_dim) {
    c->weights = cmx_nnet3_prepack(l, s->params, l->format);
    return;
  }
  CuMatrix stacked = {0};
  l->status = CuMatrix_InitOn(&stacked, taps * c->output_dim, c->input_dim, kCuFloat, kCuHost,
                              kCuUndefined);
  for (int64_t i = 0; i < taps; i++) {
    SPEECH_RUN(l, CuMatrix_CopyFromMat(CuMatrix_RowRange(stacked, i * c->output_dim, c->output_dim),
                                       CuMatrix_ColRange(s->params, i * c->input_dim, c->input_dim),
                                       kCuNoTrans));
  }
  c->weights = cmx_nnet3_prepack(l, stacked, l->format);
  CuMatrix_Free(&stacked);
}

static void prepare_convolution(speech_loader *l, nnet3_component *c, stored_component *s) {
  const nnet3_settings *f = &s->settings;
  require_sizes(l, s,
                is_dim(f->filters_in) && is_dim(f->height_in) && is_dim(f->height_out) &&
                    is_dim(f->height_stride) && is_dim(s->taps.rows) &&
                    s->params.rows == f->filters_out && s->offsets.dim == f->filters_out &&
                    s->params.cols == s->taps.rows * f->filters_in);
  c->input_dim = (int64_t)f->height_in * f->filters_in;
  c->output_dim = (int64_t)f->height_out * f->filters_out, c->blocks = f->height_out;
  c->offsets = upload(l, s->offsets);
}

// At test time, dropout multiplies by its mask's mean.
static void prepare_dropout(speech_loader *l, nnet3_component *c, stored_component *s) {
  cmx_nnet3_require(l, s, s->settings.dropout >= 0 && s->settings.dropout <= 1,
                    "has a proportion outside 0 to 1");
  c->settings.scale = s->settings.is_continuous ? 1 : 1 - s->settings.dropout;
  if (c->type->input == kNnet3NoInput) c->input_dim = c->output_dim = s->settings.output_dim;
}

static void scale(nnet3_call *call) {
  const double factor = call->component->settings.scale;
  if (factor != 1) SPEECH_RUN(call, CuMatrix_Scale(call->y, factor));
}

// ---- Nonlinearities ----

static void relu(nnet3_call *call) { SPEECH_RUN(call, CuMatrix_ApplyFloor(call->y, 0)); }
static void sigmoid(nnet3_call *call) { SPEECH_RUN(call, CuMatrix_Sigmoid(call->y, call->y)); }
static void apply_tanh(nnet3_call *call) { SPEECH_RUN(call, CuMatrix_Tanh(call->y, call->y)); }

static void softmax(nnet3_call *call) {
  SPEECH_RUN(call, CuMatrix_ApplySoftMaxPerRow(call->y));
  SPEECH_RUN(call, CuMatrix_ApplyFloor(call->y, 1e-20));  // as Kaldi does
}

static void log_softmax(nnet3_call *call) {
  SPEECH_RUN(call, CuMatrix_ApplyLogSoftMaxPerRow(call->y));
}

// In Kaldi a softmax's blocks affect only its statistics.
static void prepare_softmax(speech_loader *l, nnet3_component *c, stored_component *s) {
  (void)l, (void)s;
  c->blocks = 1;
}

static void prepare_normalize(speech_loader *l, nnet3_component *c, stored_component *s) {
  cmx_nnet3_require(l, s, s->settings.target_rms > 0, "has a target RMS that is not positive");
  if (s->settings.adds_log_stddev) c->output_dim += c->blocks;
}

static void normalize(nnet3_call *call) {
  const nnet3_settings *f = &call->component->settings;
  SPEECH_RUN(call, CuMatrix_NormalizePerRow(call->y, *call->x, f->target_rms, f->adds_log_stddev));
}

// ---- Components that rearrange or combine columns ----

static void prepare_permute(speech_loader *l, nnet3_component *c, stored_component *s) {
  const int32_t *map = s->integers.data;
  c->input_dim = c->output_dim = s->integers.dim, c->blocks = 1;
  for (int64_t i = 0; i < s->integers.dim; i++)
    cmx_nnet3_require(l, s, map[i] >= 0 && map[i] < c->input_dim, "names a column that it lacks");
  c->columns = upload(l, s->integers);
}

static void permute(nnet3_call *call) {
  SPEECH_RUN(call, CuMatrix_CopyCols(call->y, *call->x, call->component->columns));
}

static void prepare_reduction(speech_loader *l, nnet3_component *c, stored_component *s) {
  c->output_dim = s->settings.output_dim, c->blocks = 1;
  require_sizes(l, s, divides(c->output_dim, c->input_dim));
}

static void multiply_blocks(nnet3_call *call) {
  const CuMatrix x = *call->x, y = call->y;
  SPEECH_RUN(call, CuMatrix_CopyFromMat(y, CuMatrix_ColRange(x, 0, y.cols), kCuNoTrans));
  for (int64_t col = y.cols; col < x.cols; col += y.cols)
    SPEECH_RUN(call, CuMatrix_MulElements(y, CuMatrix_ColRange(x, col, y.cols)));
}

static void sum_blocks(nnet3_call *call) {
  const double factor = call->component->settings.scale;
  SPEECH_RUN(call, CuMatrix_SetZero(call->y));
  SPEECH_RUN(call, CuMatrix_AddMatBlocks(call->y, factor, *call->x, kCuNoTrans));
}

static void pnorm(nnet3_call *call) { SPEECH_RUN(call, CuMatrix_GroupPnorm(call->y, *call->x, 2)); }

// ---- Recurrent cells ----

static void prepare_lstm(speech_loader *l, nnet3_component *c, stored_component *s) {
  const int64_t cells = s->params.cols;
  if (!require_sizes(l, s, s->params.rows == 3)) return;
  c->input_dim = 5 * cells + (s->settings.uses_dropout ? 3 : 0);
  c->output_dim = 2 * cells, c->blocks = 1;
  c->params = cmx_speech_new_matrix(l, 3, cells, kCuFloat);
  SPEECH_RUN(l, CuMatrix_CopyFromMat(c->params, s->params, kCuNoTrans));
}

static void lstm(nnet3_call *call) {
  SPEECH_RUN(call, CuMatrix_ComputeLstmNonlinearity(call->y, *call->x, call->component->params));
}

// Both GRUs output h and c = (1 - z) * h + z * previous. On entry h lacks its tanh, and the input's
// first columns hold z.
static void finish_gru(nnet3_call *call, CuMatrix previous) {
  const int64_t cells = previous.cols;
  const CuMatrix z = CuMatrix_ColRange(*call->x, 0, cells),
                 h = CuMatrix_ColRange(call->y, 0, cells),
                 c = CuMatrix_ColRange(call->y, cells, cells);
  SPEECH_RUN(call, CuMatrix_Tanh(h, h));
  SPEECH_RUN(call, CuMatrix_CopyFromMat(c, h, kCuNoTrans));
  SPEECH_RUN(call, CuMatrix_AddMatMatElements(c, -1, z, h, 1));
  SPEECH_RUN(call, CuMatrix_AddMatMatElements(c, 1, z, previous, 1));
}

static void prepare_gru(speech_loader *l, nnet3_component *c, stored_component *s) {
  const int64_t cells = s->settings.cell_dim, recurrent = s->settings.recurrent_dim;
  require_sizes(l, s,
                s->params.rows == cells && s->params.cols == recurrent && recurrent > 0 &&
                    recurrent <= cells);
  c->input_dim = 3 * cells + (recurrent == cells ? 1 : 2) * recurrent;
  c->output_dim = 2 * cells, c->blocks = 1;
  c->weights = cmx_nnet3_prepack(l, s->params, l->format);
}

// The input is z, r, a part of h, the previous c and, in a projected GRU, the previous projection.
static void gru(nnet3_call *call) {
  const CuWeights w = call->component->weights;
  const CuMatrix x = *call->x, r = CuMatrix_ColRange(x, w.rows, w.cols),
                 h = CuMatrix_ColRange(call->y, 0, w.rows);
  SPEECH_RUN(call, CuMatrix_MulElements(r, CuMatrix_ColRange(x, x.cols - w.cols, w.cols)));
  SPEECH_RUN(call,
             CuMatrix_CopyFromMat(h, CuMatrix_ColRange(x, w.rows + w.cols, w.rows), kCuNoTrans));
  SPEECH_RUN(call, CuMatrix_AddMatWeights(h, 1, r, w, 1));
  finish_gru(call, CuMatrix_ColRange(x, 2 * w.rows + w.cols, w.rows));
}

static void prepare_output_gru(speech_loader *l, nnet3_component *c, stored_component *s) {
  require_sizes(l, s, s->scales.dim == s->settings.cell_dim);
  c->input_dim = 3 * s->scales.dim, c->output_dim = 2 * s->scales.dim, c->blocks = 1;
  c->scales = upload(l, s->scales);
}

// The input is z, a part of h, and the previous c.
static void output_gru(nnet3_call *call) {
  const CuVector w = call->component->scales;
  const CuMatrix previous = CuMatrix_ColRange(*call->x, 2 * w.dim, w.dim),
                 h = CuMatrix_ColRange(call->y, 0, w.dim);
  SPEECH_RUN(call, CuMatrix_CopyFromMat(h, CuMatrix_ColRange(*call->x, w.dim, w.dim), kCuNoTrans));
  SPEECH_RUN(call, CuMatrix_AddMatDiagVec(h, 1, previous, kCuNoTrans, w, 1));
  finish_gru(call, previous);
}

// ---- Attention ----

static void prepare_attention(speech_loader *l, nnet3_component *c, stored_component *s) {
  const nnet3_settings *f = &s->settings;
  if (!require_sizes(l, s,
                     is_dim(f->heads) && is_dim(f->key_dim) && is_dim(f->value_dim) &&
                         is_dim(f->time_stride) &&
                         is_offset((int64_t)f->left_inputs * f->time_stride) &&
                         is_offset((int64_t)f->right_inputs * f->time_stride) &&
                         f->left_required >= 0 && f->right_required >= 0))
    return;
  const int64_t context = f->left_inputs + 1 + f->right_inputs;
  c->blocks = f->heads;
  c->input_dim = c->blocks * (2 * f->key_dim + f->value_dim + context);
  c->output_dim = c->blocks * (f->value_dim + (f->outputs_context ? context : 0));
}

// A head's input is a key, a value and a query. The query ends with a bias for each neighbour. The
// output is the weighted sum of the values, optionally followed by the weights.
static void attend(nnet3_call *call) {
  const nnet3_settings *f = &call->component->settings;
  const int64_t context = f->left_inputs + 1 + f->right_inputs;
  const CuMatrix own = call->x[f->left_inputs],
                 queries = CuMatrix_ColRange(own, f->key_dim + f->value_dim, f->key_dim),
                 biases = CuMatrix_ColRange(own, own.cols - context, context),
                 sums = CuMatrix_ColRange(call->y, 0, f->value_dim);
  CuMatrix weights = {0};
  SPEECH_RUN(call,
             CuMatrix_InitOn(&weights, own.rows, context, kCuFloat, own.device, kCuUndefined));
  SPEECH_RUN(call, CuMatrix_CopyFromMat(weights, biases, kCuNoTrans));
  for (int64_t i = 0; i < context; i++) {
    const CuMatrix keys = CuMatrix_ColRange(call->x[i], 0, f->key_dim);
    SPEECH_RUN(call, CuVector_AddDiagMatMat(CuMatrix_Col(weights, i), f->scale, queries, kCuNoTrans,
                                            keys, kCuTrans, 1));
  }
  SPEECH_RUN(call, CuMatrix_ApplySoftMaxPerRow(weights));
  for (int64_t i = 0; i < context; i++) {
    const CuMatrix values = CuMatrix_ColRange(call->x[i], f->key_dim, f->value_dim);
    SPEECH_RUN(
        call, CuMatrix_AddDiagVecMat(sums, 1, CuMatrix_Col(weights, i), values, kCuNoTrans, i > 0));
  }
  if (f->outputs_context) {
    SPEECH_RUN(call, CuMatrix_CopyFromMat(CuMatrix_ColRange(call->y, f->value_dim, context),
                                          weights, kCuNoTrans));
  }
  CuMatrix_Free(&weights);
}

// ---- Statistics ----

static void require_window(speech_loader *l, nnet3_component *c, stored_component *s, bool holds) {
  const nnet3_settings *f = &c->settings;
  cmx_nnet3_require(l, s,
                    holds && is_offset(f->input_period) && is_offset(f->output_period) &&
                        f->left_context >= 0 && f->right_context >= 0 &&
                        divides(f->input_period, f->left_context) &&
                        divides(f->input_period, f->right_context),
                    "has an impossible period, context or count");
  c->blocks = 1;
}

static void prepare_extraction(speech_loader *l, nnet3_component *c, stored_component *s) {
  nnet3_settings *f = &c->settings;
  const bool has_periods = f->input_period > 0 && f->output_period > 0;
  if (has_periods) f->right_context = f->output_period - f->input_period;
  require_window(l, c, s, has_periods);
  c->output_dim = 1 + c->input_dim * (1 + f->has_variance);
}

// Each output row has a count, the sums, and optionally the sums of squares.
static void extract_stats(nnet3_call *call) {
  const CuMatrix x = *call->x, y = call->y;
  CuMatrix per_frame = {0};
  SPEECH_RUN(call, CuMatrix_InitOn(&per_frame, x.rows, y.cols, kCuFloat, y.device, kCuUndefined));
  SPEECH_RUN(call, CuMatrix_Set(CuMatrix_ColRange(per_frame, 0, 1), 1));
  SPEECH_RUN(call, CuMatrix_CopyFromMat(CuMatrix_ColRange(per_frame, 1, x.cols), x, kCuNoTrans));
  if (y.cols > 1 + x.cols)
    SPEECH_RUN(call, CuMatrix_Pow(CuMatrix_ColRange(per_frame, 1 + x.cols, x.cols), x, 2));
  SPEECH_RUN(call, CuMatrix_SetZero(y));
  SPEECH_RUN(call, CuMatrix_AddRowRanges(y, per_frame, call->windows));
  CuMatrix_Free(&per_frame);
}

static void prepare_pooling(speech_loader *l, nnet3_component *c, stored_component *s) {
  nnet3_settings *f = &c->settings;
  f->output_period = 1;
  require_window(l, c, s, f->log_counts >= 0);
  require_sizes(l, s, c->input_dim > 1 && (!f->has_variance || c->input_dim % 2 == 1));
  c->output_dim = c->input_dim - 1 + f->log_counts;
}

// Each output row has copies of the log count, the means, and optionally the standard deviations.
static void pool_stats(nnet3_call *call) {
  const nnet3_settings *f = &call->component->settings;
  const CuMatrix x = *call->x, y = call->y,
                 moments = CuMatrix_ColRange(y, f->log_counts, x.cols - 1);
  CuMatrix counts = {0};
  SPEECH_RUN(call, CuMatrix_InitOn(&counts, y.rows, 1, kCuFloat, y.device, kCuSetZero));
  SPEECH_RUN(call, CuMatrix_AddRowRanges(counts, CuMatrix_ColRange(x, 0, 1), call->windows));
  SPEECH_RUN(call, CuMatrix_SetZero(moments));
  SPEECH_RUN(call,
             CuMatrix_AddRowRanges(moments, CuMatrix_ColRange(x, 1, moments.cols), call->windows));
  SPEECH_RUN(call, CuMatrix_DivRowsVec(moments, CuMatrix_Col(counts, 0)));
  SPEECH_RUN(call, CuMatrix_ApplyLog(counts));
  SPEECH_RUN(call, CuMatrix_AddVecToCols(CuMatrix_ColRange(y, 0, f->log_counts), 1,
                                         CuMatrix_Col(counts, 0), 0));
  CuMatrix_Free(&counts);
  if (!f->has_variance) return;
  const int64_t dim = moments.cols / 2;
  const CuMatrix means = CuMatrix_ColRange(moments, 0, dim),
                 deviations = CuMatrix_ColRange(moments, dim, dim);
  SPEECH_RUN(call, CuMatrix_AddMatMatElements(deviations, -1, means, means, 1));
  SPEECH_RUN(call, CuMatrix_ApplyFloor(deviations, f->variance_floor));
  SPEECH_RUN(call, CuMatrix_ApplyPow(deviations, 0.5));
}

// ---- The table ----

#define TYPE(type, ...) \
  { .name = "<" #type "Component>", __VA_ARGS__ }

static const nnet3_component_type kTypes[] = {
    TYPE(Affine, kNnet3Product, prepare_affine, scale_and_offset),
    TYPE(NaturalGradientAffine, kNnet3Product, prepare_affine, scale_and_offset),
    TYPE(Linear, kNnet3Product, prepare_affine, scale_and_offset),
    TYPE(Tdnn, kNnet3Tdnn, prepare_tdnn, scale_and_offset),
    // A fixed transform such as LDA is small, and its inputs differ widely in magnitude.
    TYPE(FixedAffine, kNnet3FloatProduct, prepare_affine, scale_and_offset),
    TYPE(TimeHeightConvolution, kNnet3Convolution, prepare_convolution, scale_and_offset),

    TYPE(BatchNorm, kNnet3InPlace, prepare_batch_norm, scale_and_offset),
    TYPE(FixedScale, kNnet3InPlace, prepare_per_element, scale_and_offset),
    TYPE(FixedBias, kNnet3InPlace, prepare_per_element, scale_and_offset),
    TYPE(PerElementScale, kNnet3InPlace, prepare_per_element, scale_and_offset),
    TYPE(NaturalGradientPerElementScale, kNnet3InPlace, prepare_per_element, scale_and_offset),
    TYPE(PerElementOffset, kNnet3InPlace, prepare_per_element, scale_and_offset),
    TYPE(ScaleAndOffset, kNnet3InPlace, prepare_scale_and_offset, scale_and_offset),

    TYPE(RectifiedLinear, kNnet3InPlace, NULL, relu),
    TYPE(Sigmoid, kNnet3InPlace, NULL, sigmoid),
    TYPE(Tanh, kNnet3InPlace, NULL, apply_tanh),
    TYPE(Softmax, kNnet3InPlace, prepare_softmax, softmax),
    TYPE(LogSoftmax, kNnet3InPlace, prepare_softmax, log_softmax),
    TYPE(Normalize, kNnet3InPlace, prepare_normalize, normalize),

    TYPE(Permute, kNnet3Frame, prepare_permute, permute),
    TYPE(ElementwiseProduct, kNnet3Frame, prepare_reduction, multiply_blocks),
    TYPE(SumBlock, kNnet3Frame, prepare_reduction, sum_blocks),
    TYPE(Pnorm, kNnet3Frame, prepare_reduction, pnorm),
    TYPE(LstmNonlinearity, kNnet3Frame, prepare_lstm, lstm),
    TYPE(GruNonlinearity, kNnet3Frame, prepare_gru, gru),
    TYPE(OutputGruNonlinearity, kNnet3Frame, prepare_output_gru, output_gru),

    TYPE(RestrictedAttention, kNnet3Neighbours, prepare_attention, attend),
    TYPE(StatisticsExtraction, kNnet3Window, prepare_extraction, extract_stats),
    TYPE(StatisticsPooling, kNnet3Window, prepare_pooling, pool_stats),

    // These differ from a constant scale only in training.
    TYPE(Dropout, kNnet3InPlace, prepare_dropout, scale),
    TYPE(DropoutMask, kNnet3NoInput, prepare_dropout, NULL),
    TYPE(BackpropTruncation, kNnet3InPlace, NULL, scale),
    TYPE(ClipGradient, kNnet3InPlace, NULL, NULL),
    TYPE(GeneralDropout, kNnet3InPlace, NULL, NULL),
    TYPE(SpecAugmentTimeMask, kNnet3InPlace, NULL, NULL),
    TYPE(NoOp, kNnet3InPlace, NULL, NULL),
};

const nnet3_component_type *cmx_nnet3_find_type(const char *token) {
  for (int i = 0; i < SPEECH_COUNT(kTypes); i++) {
    if (strcmp(token, kTypes[i].name) == 0) return &kTypes[i];
  }
  return NULL;
}

const nnet3_component *cmx_nnet3_prepare(speech_loader *l, nnet3_stored_component *s) {
  if (s->prepared != NULL) return s->prepared;
  const nnet3_component_type *type = cmx_nnet3_find_type(s->type);
  if (type == NULL) {
    cmx_speech_load_fail(l, kCuErrorUnsupported, "the component %s is a %s, which is not supported",
                         s->name, s->type);
    return NULL;
  }
  const nnet3_settings *f = &s->settings;
  nnet3_component *c = cmx_speech_load_array(l, 1, sizeof *c);
  if (c == NULL || !require_sizes(l, s, f->block_dim == 0 || divides(f->block_dim, f->dim)))
    return NULL;
  *c = (nnet3_component){type, *f, f->dim, f->dim,
                         .blocks = f->block_dim == 0 ? 1 : f->dim / f->block_dim};
  if (type->prepare != NULL) type->prepare(l, c, s);
  const bool has_dims = is_dim(c->input_dim) && is_dim(c->output_dim);
  if (cmx_nnet3_require(l, s, has_dims, "has a dimension outside 1 to 2^20")) s->prepared = c;
  return s->prepared;
}
