// The forward computation of per_frame kind of nnet3 component.
#include "examples/nnet3/nnet3.h"

static void require(bool holds, const nnet3_component *c, const char *problem) {
  if (!holds) program_fail("the component %s %s", c->name, problem);
}

// A TDNN component is an affine layer whose input is spliced at several time offsets. Each term is
// multiplied by its own columns of the weights, so the spliced input is never built.
static void prepare_affine(nnet3_layer *layer, const nnet3_component *c, CuWeightFormat format) {
  if (c->time_offsets.dim > 0) {
    const nnet3_descriptor one = layer->input;
    layer->input = (nnet3_descriptor){0};
    for (int64_t i = 0; i < c->time_offsets.dim; i++) {
      const int32_t offset = ((const int32_t *)c->time_offsets.data)[i];
      require(offset >= -kMaxTimeOffset && offset <= kMaxTimeOffset, c,
              "has a time offset past 10000");
      nnet3_add_terms(&layer->input, &one, layer->input.dim, offset);
    }
    free(one.terms);
  }
  require(c->linear.cols == layer->input.dim, c, "does not fit its input");
  require(c->bias.dim == 0 || c->bias.dim == c->linear.rows, c, "has a bias of the wrong size");
  layer->dim = c->linear.rows;

  // A fixed transform such as LDA stays in float: it is small, and its inputs differ widely in
  // magnitude.
  if (strcmp(c->type, "<FixedAffineComponent>") == 0) format = kCuWeightsFloat;
  for (nnet3_term *t = layer->input.terms; t < layer->input.terms + layer->input.count; t++)
    CuWeights_Init(&t->weights, CuMatrix_ColRange(c->linear, t->to_col, t->cols), format);
  CuVector_Init(&layer->offset, c->bias.dim, kCuFloat);
  CuVector_CopyFromVec(layer->offset, c->bias);
}

static void prepare_batch_norm(nnet3_layer *layer, const nnet3_component *c) {
  require(c->count > 0, c, "has no statistics: it has not been trained");
  CuVector_Init(&layer->scale, layer->dim, kCuFloat);
  CuVector_Init(&layer->offset, layer->dim, kCuFloat);
  for (int64_t col = 0; col < layer->dim; col += layer->settings.block_dim) {
    CuVector_CopyFromVec(CuVector_Range(layer->scale, col, layer->settings.block_dim), c->variance);
    CuVector_CopyFromVec(CuVector_Range(layer->offset, col, layer->settings.block_dim), c->mean);
  }
  CuVector_ApplyFloor(layer->scale, 0);
  CuVector_Add(layer->scale, c->epsilon);
  CuVector_ApplyPow(layer->scale, -0.5);
  CuVector_Scale(layer->scale, c->target_rms);
  CuVector_MulElements(layer->offset, layer->scale);
  CuVector_Scale(layer->offset, -1);
}

void nnet3_prepare(nnet3_layer *layer, const nnet3_component *c, CuWeightFormat format) {
  nnet3_component *s = &layer->settings;
  if (c->kind == kUnknown)
    program_fail("the component %s is a %s, which is not supported", c->name, c->type);
  *s = *c;
  if (s->block_dim == 0) s->block_dim = s->dim;
  if (s->input_period == 0) s->input_period = 1;
  if (c->kind == kStatsExtraction) s->right_context = s->output_period - s->input_period;
  require(
      s->input_period > 0 && s->left_context >= 0 && s->right_context >= 0 && s->log_counts >= 0, c,
      "has an impossible period, context or count");
  if (c->kind == kAffine) {
    prepare_affine(layer, c, format);
    return;
  }

  require(s->dim == layer->input.dim && s->block_dim > 0 && s->dim % s->block_dim == 0, c,
          "does not fit its input");
  layer->dim = c->kind == kStatsExtraction ? 1 + (int64_t)s->dim * (1 + s->has_variance)
               : c->kind == kStatsPooling  ? s->dim - 1 + (int64_t)s->log_counts
               : s->adds_log_stddev        ? s->dim + s->dim / s->block_dim
                                           : s->dim;
  if (c->kind == kBatchNorm) prepare_batch_norm(layer, c);
}

static void normalize(CuMatrix y, CuMatrix x, const nnet3_component *c) {
  const int64_t width = c->block_dim + c->adds_log_stddev;
  for (int64_t block = 0; block < c->dim / c->block_dim; block++) {
    CuMatrix_NormalizePerRow(CuMatrix_ColRange(y, block * width, width),
                             CuMatrix_ColRange(x, block * c->block_dim, c->block_dim),
                             c->target_rms, c->adds_log_stddev);
  }
}

// Each output row has a count, the sums, and optionally the sums of squares.
static void extract_stats(CuMatrix y, CuMatrix x, CuMatrix windows) {
  CuMatrix per_frame = program_matrix(x.rows, y.cols);
  CuMatrix_Set(CuMatrix_ColRange(per_frame, 0, 1), 1);
  CuMatrix_CopyFromMat(CuMatrix_ColRange(per_frame, 1, x.cols), x, kCuNoTrans);
  if (y.cols > 1 + x.cols) CuMatrix_Pow(CuMatrix_ColRange(per_frame, 1 + x.cols, x.cols), x, 2);
  CuMatrix_SetZero(y);
  CuMatrix_AddRowRanges(y, per_frame, windows);
  CuMatrix_Free(&per_frame);
}

// Each output row has copies of the log count, the means, and optionally the standard deviations.
static void pool_stats(CuMatrix y, CuMatrix x, CuMatrix windows, const nnet3_component *c) {
  CuMatrix counts;
  CuMatrix_Init(&counts, y.rows, 1, kCuFloat);
  CuMatrix_AddRowRanges(counts, CuMatrix_ColRange(x, 0, 1), windows);
  const CuMatrix moments = CuMatrix_ColRange(y, c->log_counts, x.cols - 1);
  CuMatrix_SetZero(moments);
  CuMatrix_AddRowRanges(moments, CuMatrix_ColRange(x, 1, moments.cols), windows);
  CuMatrix_DivRowsVec(moments, CuMatrix_Col(counts, 0));
  CuMatrix_ApplyLog(counts);
  CuMatrix_AddVecToCols(CuMatrix_ColRange(y, 0, c->log_counts), 1, CuMatrix_Col(counts, 0), 0);
  CuMatrix_Free(&counts);
  if (!c->has_variance) return;
  const int64_t dim = moments.cols / 2;
  const CuMatrix means = CuMatrix_ColRange(moments, 0, dim),
                 deviations = CuMatrix_ColRange(moments, dim, dim);
  CuMatrix_AddMatMatElements(deviations, -1, means, means, 1);
  CuMatrix_ApplyFloor(deviations, c->variance_floor);
  CuMatrix_ApplyPow(deviations, 0.5);
}

void nnet3_apply(const nnet3_layer *layer, CuMatrix *x, CuMatrix windows) {
  const nnet3_component *c = &layer->settings;
  const bool in_place = windows.rows == 0 && layer->dim == x->cols;
  const CuMatrix y =
      in_place ? *x : program_matrix(windows.rows > 0 ? windows.rows : x->rows, layer->dim);
  switch (c->kind) {
    case kRelu: CuMatrix_ApplyFloor(y, 0); break;
    case kDropout: CuMatrix_Scale(y, 1 - c->dropout); break;
    case kBatchNorm:
      CuMatrix_MulColsVec(y, layer->scale);
      CuMatrix_AddVecToRows(y, 1, layer->offset, 1);
      break;
    case kLogSoftmax: CuMatrix_ApplyLogSoftMaxPerRow(y); break;
    case kNormalize: normalize(y, *x, c); break;
    case kStatsExtraction: extract_stats(y, *x, windows); break;
    case kStatsPooling: pool_stats(y, *x, windows, c); break;
    default: break;
  }
  if (!in_place) CuMatrix_Free(x);
  *x = y;
}
