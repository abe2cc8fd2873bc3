// Operations on a moving window of frames: online CMVN, sliding-window CMVN and energy VAD.
#include "cudamatrix/ops/compose.h"

// ---- Sums over windows ----

// A window's sum is made of whole blocks of frames, and single frames at either end. That costs
// little more than a running sum, which would be serial and would carry a NaN beyond its window.
enum { kBlock = 16 };

typedef struct {
  CuMatrix ranges;  // on the host, with a row for each window
} windows;

// The columns of `ranges`, each of which begins a pair (first, end).
enum { kHead = 0, kBlocks = 2, kTail = 4, kRangeColumns = 6 };

static CuStatus make_windows(windows *w, int64_t count, int64_t frames) {
  if (frames > INT32_MAX) return cmx_fail(kCuErrorShape, "there are over 2^31 - 1 frames");
  *w = (windows){cmx_temporary_on(kCuHost, count, kRangeColumns, kCuInt32)};
  return cmx_prepare_host_access();
}

static void set_window(windows w, int64_t i, int64_t first, int64_t end) {
  const int64_t head_end = cmx_min(end, (first + kBlock - 1) / kBlock * kBlock),
                tail = cmx_max(head_end, end / kBlock * kBlock),
                ranges[] = {first, head_end, head_end / kBlock, tail / kBlock, tail, end};
  int32_t *row = (int32_t *)w.ranges.data + i * w.ranges.stride;
  for (int k = 0; k < kRangeColumns; k++) row[k] = (int32_t)ranges[k];
}

static CuMatrix on_device(CuDevice d, CuMatrix m) {
  if (m.device == d) return m;
  const CuMatrix copy = cmx_temporary_on(d, m.rows, m.cols, m.dtype);
  cmx_note_status(CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  return copy;
}

// Row i of `sums` = the sum of the rows of x in window i.
static CuStatus sum_windows(CuMatrix sums, CuMatrix x, windows w) {
  const int64_t count = x.rows / kBlock;
  const CuMatrix bounds = cmx_temporary_on(kCuHost, count, 2, kCuInt32),
                 blocks = cmx_temporary(count, x.cols), ranges = on_device(x.device, w.ranges);
  CMX_TRY(cmx_prepare_host_access());
  for (int64_t i = 0; i < 2 * count; i++)
    ((int32_t *)bounds.data)[i] = (int32_t)((i + 1) / 2 * kBlock);
  CMX_TRY(CuMatrix_SetZero(blocks));
  CMX_TRY(CuMatrix_AddRowRanges(blocks, x, on_device(x.device, bounds)));
  CMX_TRY(CuMatrix_SetZero(sums));
  CMX_TRY(CuMatrix_AddRowRanges(sums, x, CuMatrix_ColRange(ranges, kHead, 2)));
  CMX_TRY(CuMatrix_AddRowRanges(sums, blocks, CuMatrix_ColRange(ranges, kBlocks, 2)));
  return CuMatrix_AddRowRanges(sums, x, CuMatrix_ColRange(ranges, kTail, 2));
}

// ---- CMVN ----

enum { kSpeaker, kGlobal, kPriors };

// A frame's moment is the sum over its window, plus a weighted sum of the prior statistics, all
// divided by a count.
typedef struct {
  windows windows;
  CuMatrix weights;          // on the host: for each frame, the priors' weights and then the count
  CuMatrix priors[kPriors];  // CMVN statistics, or `{0}`
  bool norm_vars;
  double variance_floor;
} normaliser;

static CuStatus make_normaliser(normaliser *n, CuMatrix dst, CuMatrix features) {
  cmx_set_temporary_type(kCuDouble);
  n->weights = cmx_temporary_on(kCuHost, dst.rows, kPriors + 1, kCuDouble);
  return make_windows(&n->windows, dst.rows, features.rows);
}

static double *weights_of(const normaliser *n, int64_t frame) {
  return (double *)n->weights.data + frame * n->weights.stride;
}

// x holds the features if `row` is 0, and their squares if it is 1.
static CuStatus find_moments(CuMatrix moments, CuMatrix x, int64_t row, const normaliser *n) {
  const CuMatrix weights = on_device(x.device, n->weights);
  CMX_TRY(sum_windows(moments, x, n->windows));
  for (int i = 0; i < kPriors; i++) {
    if (!cmx_is_given(n->priors[i])) continue;
    const CuVector sums = CuVector_Range(CuMatrix_Row(n->priors[i], row), 0, x.cols);
    CMX_TRY(CuMatrix_AddVecVec(moments, 1, CuMatrix_Col(weights, i),
                               cmx_copy_to(x.device, sums, kCuDouble)));
  }
  return CuMatrix_DivRowsVec(moments, CuMatrix_Col(weights, kPriors));
}

// Normalises the last dst.rows frames.
static CuStatus normalise(CuMatrix dst, CuMatrix features, const normaliser *n) {
  if (dst.rows == 0 || dst.cols == 0) return kCuOk;
  const bool copies = features.dtype != kCuDouble || n->norm_vars;
  const CuMatrix x = copies ? cmx_copy_of(features, kCuNoTrans) : features,
                 y = cmx_copy_of(CuMatrix_RowRange(x, x.rows - dst.rows, dst.rows), kCuNoTrans),
                 means = cmx_temporary(dst.rows, dst.cols);
  CMX_TRY(find_moments(means, x, 0, n));
  CMX_TRY(CuMatrix_AddMat(y, -1, means, kCuNoTrans));
  if (n->norm_vars) {
    const CuMatrix variances = cmx_temporary(dst.rows, dst.cols);
    CMX_TRY(CuMatrix_MulElements(x, x));
    CMX_TRY(find_moments(variances, x, 1, n));
    CMX_TRY(CuMatrix_AddMatMatElements(variances, -1, means, means, 1));
    CMX_TRY(CuMatrix_ApplyFloor(variances, n->variance_floor));
    CMX_TRY(CuMatrix_ApplyPow(variances, 0.5));
    CMX_TRY(CuMatrix_DivElements(y, variances));
  }
  return CuMatrix_CopyFromMat(dst, y, kCuNoTrans);
}

CuOnlineCmvnOptions CuOnlineCmvnOptions_Default(void) {
  return (CuOnlineCmvnOptions){
      .cmn_window = 600, .speaker_frames = 600, .global_frames = 200, .norm_means = true};
}

static CuStatus read_count(CuMatrix stats, const char *name, int64_t dim, double *count) {
  if (stats.rows != 2 || stats.cols != dim + 1)
    return cmx_fail(kCuErrorShape, "%s must have 2 rows, and one more column than features", name);
  CMX_TRY(CuMatrix_GetElement(stats, 0, dim, count));
  if (*count >= 0 && isfinite(*count)) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the count in %s is %g", name, *count);
}

static CuStatus online_cmvn(CuMatrix dst, CuMatrix features, CuMatrix global_stats,
                            CuMatrix speaker_stats, CuOnlineCmvnOptions o) {
  if (o.cmn_window < 1 || o.speaker_frames < 0 || o.global_frames < 0)
    return cmx_fail(kCuErrorArgument,
                    "cmn_window must be positive, and speaker_frames and global_frames at least 0");
  if (o.norm_vars && !o.norm_means) return cmx_fail(kCuErrorArgument, "norm_vars needs norm_means");
  const int64_t history = features.rows - dst.rows;
  if (history < 0) return cmx_fail(kCuErrorShape, "dst has more rows than features");
  double counts[kPriors] = {0};
  CMX_TRY(cmx_prepare_host_access());
  if (cmx_is_given(speaker_stats))
    CMX_TRY(read_count(speaker_stats, "speaker_stats", dst.cols, &counts[kSpeaker]));
  CMX_TRY(read_count(global_stats, "global_stats", dst.cols, &counts[kGlobal]));
  if (counts[kGlobal] == 0) return cmx_fail(kCuErrorArgument, "the count in global_stats is 0");
  if (!o.norm_means)
    return CuMatrix_CopyFromMat(dst, CuMatrix_RowRange(features, history, dst.rows), kCuNoTrans);

  normaliser n = {.priors = {[kSpeaker] = speaker_stats, [kGlobal] = global_stats},
                  .norm_vars = o.norm_vars,
                  .variance_floor = 1e-20};
  CMX_TRY(make_normaliser(&n, dst, features));
  const double limits[kPriors] = {[kSpeaker] = fmin((double)o.speaker_frames, counts[kSpeaker]),
                                  [kGlobal] = (double)o.global_frames};
  for (int64_t t = 0; t < dst.rows; t++) {
    const int64_t end = history + t + 1, first = cmx_max(0, end - o.cmn_window);
    double *weights = weights_of(&n, t), count = (double)(end - first);
    set_window(n.windows, t, first, end);
    for (int i = 0; i < kPriors; i++) {
      const double borrowed = fmin((double)o.cmn_window - count, limits[i]);
      weights[i] = borrowed > 0 ? borrowed / counts[i] : 0;
      count += borrowed;
    }
    weights[kPriors] = count;
  }
  return normalise(dst, features, &n);
}

CuStatus CuMatrix_OnlineCmvn(CuMatrix dst, CuMatrix features, CuMatrix global_stats,
                             CuMatrix speaker_stats, const CuOnlineCmvnOptions *options) {
  return CMX_COMPOSE(online_cmvn(dst, features, global_stats, speaker_stats,
                                 options != NULL ? *options : CuOnlineCmvnOptions_Default()),
                     OUT(MAT(dst), "nd"), AS(kCmxMayBeOutput, MAT(features), "td"),
                     AS(kCmxCopied, MAT(global_stats), ""),
                     AS(kCmxCopied | kCmxOptional, MAT(speaker_stats), ""));
}

CuSlidingCmvnOptions CuSlidingCmvnOptions_Default(void) {
  return (CuSlidingCmvnOptions){.cmn_window = 600, .min_cmn_window = 100};
}

static CuStatus sliding_cmvn(CuMatrix dst, CuMatrix features, CuSlidingCmvnOptions o) {
  if (o.cmn_window < 1 || (!o.center && o.min_cmn_window < 1))
    return cmx_fail(kCuErrorArgument, "cmn_window and min_cmn_window must be positive");
  normaliser n = {.norm_vars = o.norm_vars, .variance_floor = 1e-10};
  CMX_TRY(make_normaliser(&n, dst, features));
  const int64_t frames = features.rows;
  for (int64_t t = 0; t < frames; t++) {
    const int64_t start = cmx_max(0, t - (o.center ? o.cmn_window / 2 : o.cmn_window)),
                  length = o.center ? o.cmn_window : cmx_max(t + 1, o.min_cmn_window) - start,
                  count = cmx_min(length, frames), first = cmx_min(start, frames - count);
    set_window(n.windows, t, first, first + count);
    weights_of(&n, t)[kPriors] = (double)count;
  }
  return normalise(dst, features, &n);
}

CuStatus CuMatrix_SlidingWindowCmvn(CuMatrix dst, CuMatrix features,
                                    const CuSlidingCmvnOptions *options) {
  return CMX_COMPOSE(
      sliding_cmvn(dst, features, options != NULL ? *options : CuSlidingCmvnOptions_Default()),
      OUT(MAT(dst), "td"), AS(kCmxMayBeOutput, MAT(features), "td"));
}

// ---- Voice activity detection ----

CuVadOptions CuVadOptions_Default(void) {
  return (CuVadOptions){
      .energy_threshold = 5, .energy_mean_scale = 0.5, .proportion_threshold = 0.6};
}

static CuStatus check_vad(CuMatrix features, CuVadOptions o) {
  if (!isfinite(o.energy_threshold) || !isfinite(o.energy_mean_scale) || o.energy_mean_scale < 0)
    return cmx_fail(kCuErrorArgument,
                    "energy_threshold must be finite, and energy_mean_scale finite and at least 0");
  if (o.frames_context < 0) return cmx_fail(kCuErrorArgument, "frames_context is negative");
  if (!(o.proportion_threshold > 0 && o.proportion_threshold < 1))
    return cmx_fail(kCuErrorArgument, "proportion_threshold must be between 0 and 1");
  if (features.rows == 0 || features.cols > 0) return kCuOk;
  return cmx_fail(kCuErrorShape, "features has no columns");
}

static CuStatus compute_vad(CuVector voiced, CuMatrix features, CuVadOptions o) {
  CMX_TRY(check_vad(features, o));
  const int64_t frames = features.rows, context = cmx_min(o.frames_context, frames);
  if (frames == 0) return kCuOk;
  cmx_set_temporary_type(kCuDouble);
  const CuMatrix loud = cmx_copy_of(CuMatrix_ColRange(features, 0, 1), kCuNoTrans),
                 votes = cmx_temporary(frames, 1),
                 too_few = cmx_temporary_on(kCuHost, frames, 1, kCuDouble);
  windows w;
  CMX_TRY(make_windows(&w, frames, frames));
  for (int64_t t = 0; t < frames; t++) {
    const int64_t first = cmx_max(0, t - context), end = cmx_min(frames, t + context + 1);
    set_window(w, t, first, end);
    // The product is rounded to float, as in Kaldi, so that 3 frames of 5 meet a threshold of 0.6.
    ((double *)too_few.data)[t] = ceilf((float)(end - first) * (float)o.proportion_threshold) - 1;
  }
  double total = 0;
  CMX_TRY(CuMatrix_Sum(loud, &total));
  if (!isfinite(total)) return cmx_fail(kCuErrorNotFinite, "a log energy is not finite");
  CMX_TRY(CuMatrix_Add(loud, -(o.energy_threshold + o.energy_mean_scale * total / (double)frames)));
  CMX_TRY(CuMatrix_ApplyHeaviside(loud));
  CMX_TRY(sum_windows(votes, loud, w));
  CMX_TRY(CuMatrix_AddMat(votes, -1, on_device(votes.device, too_few), kCuNoTrans));
  CMX_TRY(CuMatrix_ApplyHeaviside(votes));
  return CuVector_CopyColFromMat(voiced, votes, 0);
}

CuStatus CuVector_ComputeVadEnergy(CuVector voiced, CuMatrix features,
                                   const CuVadOptions *options) {
  return CMX_COMPOSE(
      compute_vad(voiced, features, options != NULL ? *options : CuVadOptions_Default()),
      OUT(VEC(voiced), "t"), IN(MAT(features), "td"));
}
