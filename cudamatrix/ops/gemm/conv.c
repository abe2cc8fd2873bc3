// One-dimensional convolutions, as implicit GEMMs: see cmx_taps.
#include "cudamatrix/ops/compose.h"
#include "cudamatrix/ops/gemm/gemm.h"

enum { kMaxOption = 1 << 20, kMaxSize = 1 << 29 };

static bool resolve_options(CuConv1dOptions *o, const CuConv1dOptions *given) {
  *o = given != NULL ? *given : (CuConv1dOptions){0};
  const int64_t all[] = {o->stride,    o->dilation, o->pad_before,
                         o->pad_after, o->groups,   o->sequences};
  for (int i = 0; i < CMX_COUNT(all); i++) {
    if (all[i] < 0 || all[i] > kMaxOption) return false;
  }
  o->stride += o->stride == 0, o->dilation += o->dilation == 0, o->groups += o->groups == 0;
  o->sequences += o->sequences == 0;
  return true;
}

int64_t CuConv1d_NumFrames(int64_t frames, int64_t taps, const CuConv1dOptions *options) {
  CuConv1dOptions o;
  if (!resolve_options(&o, options) || frames < 0 || frames >= kMaxSize || taps < 1 ||
      taps >= kMaxSize || frames % o.sequences != 0)
    return -1;
  const int64_t spare =
      o.pad_before + frames / o.sequences + o.pad_after - (taps - 1) * o.dilation - 1;
  return spare < 0 ? 0 : (spare / o.stride + 1) * o.sequences;
}

static CuStatus convolve(cmx_gemm_task *t, const CuConv1dOptions *options) {
  CuConv1dOptions o;
  if (!resolve_options(&o, options))
    return cmx_fail(kCuErrorArgument, "each option must be from 0 to 2^20");
  t->taps = (cmx_taps){1,
                       (int32_t)o.stride,
                       (int32_t)o.dilation,
                       (int32_t)o.pad_before,
                       (int32_t)o.groups,
                       .sequences = (int32_t)o.sequences};
  CMX_TRY(cmx_check(t));
  const int64_t channels = t->a.cols / o.groups, k = t->b.rows,
                taps = channels > 0 ? k / channels : 1;
  const char *rule =
      (t->a.rows | t->out.rows | t->a.cols | k | t->b.cols) >= kMaxSize
          ? "each size must be below 2^29"
      : t->a.rows % o.sequences != 0 ? "the rows of x must be a multiple of the number of sequences"
      : t->a.cols % o.groups != 0 || t->b.cols % o.groups != 0
          ? "the channels of x and of y must be multiples of the number of groups"
      : taps == 0 || (taps * channels != k && t->b.cols > 0)
          ? "a row of w must have a group's channels for each of its taps"
      : t->out.cols != t->b.cols ||
              (channels > 0 && t->out.rows != CuConv1d_NumFrames(t->a.rows, taps, &o))
          ? "y must have CuConv1d_NumFrames rows, and a column for each row of w"
          : NULL;
  if (rule != NULL) return cmx_fail(kCuErrorShape, "%s", rule);
  t->taps.count = (int32_t)taps;
  t->taps.input_frames = (int32_t)(t->a.rows / o.sequences);
  t->taps.output_frames = (int32_t)(t->out.rows / o.sequences);
  return cmx_dispatch(t);
}

CuStatus CuMatrix_AddConv1d(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta,
                            const CuConv1dOptions *options) {
  cmx_gemm_task task = cmx_product_with_weights(y, alpha, x, &w, beta);
  return CMX_OPERATION(__func__, &task, convolve(&task, options));
}

static CuStatus reorder(CuWeights *w, CuMatrix m, int64_t taps, CuWeightFormat f) {
  if (taps < 1 || m.cols % taps != 0 || m.cols >= kMaxSize)
    return cmx_fail(kCuErrorShape, "a row of m must have `taps` weights for each channel");
  const int64_t channels = m.cols / taps;
  const CuVector order = cmx_host_vector(m.cols, kCuInt32);
  const CuMatrix by_tap = cmx_temporary(m.rows, m.cols);
  CMX_TRY(cmx_prepare_host_access());
  for (int64_t i = 0; i < m.cols; i++)
    ((int32_t *)order.data)[i] = (int32_t)(i % channels * taps + i / channels);
  CMX_TRY(CuMatrix_CopyCols(by_tap, m, cmx_copy_to(m.device, order, kCuInt32)));
  return CuWeights_Init(w, by_tap, f);
}

CuStatus CuWeights_InitConv1d(CuWeights *w, CuMatrix m, int64_t taps, CuWeightFormat f) {
  if (w != NULL) *w = (CuWeights){0};
  return CMX_COMPOSE(reorder(w, m, taps, f), AS(kCmxAnyType, MAT(m), ""));
}
