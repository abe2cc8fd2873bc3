// Computes features from samples, in blocks of frames that stay in the cache.
#include "base/task/features.h"
#include "cudamatrix/features/features.h"

typedef struct {
  CuMatrix frames, power, spare;  // the last holds the noise, and later the mel energies
} workspace;

static cmx_view table(const CuFeatureComputer *c, int which, CuTranspose t) {
  return cmx_matrix_op("computer", &c->private_tables[which], t);
}

static CuStatus cut_frames(CuMatrix frames, CuVector energies, CuVector samples, int64_t first,
                           CuMatrix noise, const CuFeatureComputer *c) {
  const CuFeatureOptions *o = &c->private_options;
  if (o->dither != 0) CMX_TRY(CuMatrix_SetRandn(noise));
  return cmx_execute(
      &(cmx_frames_task){.out = MAT(frames),
                         .log_energies = o->use_energy ? VEC(energies) : (cmx_view){0},
                         .samples = VEC(samples),
                         .window = table(c, kCmxWindowTable, kCuNoTrans),
                         .noise = o->dither != 0 ? MAT(noise) : (cmx_view){0},
                         .first = first,
                         .shift = c->frame_shift,
                         .dither = (float)o->dither,
                         .preemphasis = (float)o->preemphasis_coefficient,
                         .least_energy = (float)fmax(FLT_EPSILON, o->energy_floor),
                         .removes_mean = o->remove_dc_offset,
                         .raw_energy = o->raw_energy});
}

static CuStatus compute_block(CuMatrix features, CuVector samples, int64_t first,
                              const workspace *w, const CuFeatureComputer *c) {
  const CuFeatureOptions *o = &c->private_options;
  const bool is_mfcc = o->kind == kCuFeaturesMfcc, is_fbank = o->kind == kCuFeaturesFbank;
  const int64_t rows = features.rows;
  const CuTranspose layout = cmx_band_layout(c->device);
  const CuVector energies = CuMatrix_Col(features, o->htk_compat ? c->dim - 1 : 0);
  const CuMatrix frames = CuMatrix_RowRange(w->frames, 0, rows),
                 power = CuMatrix_RowRange(w->power, 0, rows),
                 noise = CuMatrix_Range(w->spare, 0, rows, 0, c->frame_length),
                 rest = CuMatrix_ColRange(features, o->use_energy && !o->htk_compat,
                                          c->dim - o->use_energy),
                 mel = is_mfcc ? CuMatrix_Range(w->spare, 0, rows, 0, o->num_mel_bins) : rest;
  CMX_TRY(cut_frames(frames, energies, samples, first, noise, c));
  CMX_TRY(CuMatrix_RealFftPowerPerRow(power, frames));
  if (is_fbank && !o->use_power) CMX_TRY(CuMatrix_ApplyPow(power, 0.5));
  CMX_TRY(cmx_execute(&(cmx_bands_task){.out = MAT(mel),
                                        .in = MAT(power),
                                        .weights = table(c, kCmxFilterTable, layout),
                                        .ranges = table(c, kCmxRangeTable, kCuNoTrans),
                                        .takes_log = !is_fbank || o->use_log_fbank}));
  if (!is_mfcc) return kCuOk;
  return cmx_execute(&(cmx_bands_task){
      .out = MAT(rest), .in = MAT(mel), .weights = table(c, kCmxCosineTable, layout)});
}

CuStatus cmx_compute_frames(CuMatrix features, CuVector samples, int64_t first,
                            const CuFeatureComputer *c) {
  const int64_t padded = cmx_padded_length(c),
                max_frames = cmx_ceil_div(cmx_block_floats(c->device), padded),
                block = cmx_min(max_frames, features.rows);
  const workspace w = {
      cmx_temporary_on(c->device, block, padded, kCuFloat),
      cmx_temporary_on(c->device, block, padded / 2 + 1, kCuFloat),
      cmx_temporary_on(c->device, block, cmx_max(c->frame_length, c->private_options.num_mel_bins),
                       kCuFloat)};
  CMX_TRY(cmx_composite_status());
  for (int64_t row = 0; row < features.rows; row += block) {
    CMX_TRY(compute_block(CuMatrix_RowRange(features, row, cmx_min(block, features.rows - row)),
                          samples, first + row * c->frame_shift, &w, c));
  }
  return kCuOk;
}

// Whisper's features are computed on the scale of int16, where their least energy is above the
// FLT_EPSILON at which the bands primitive floors it.
static CuStatus compute_whisper(CuMatrix features, CuVector samples, const CuFeatureComputer *c) {
  const double full_scale = 32768, log_unit = 2 * log(full_scale), least_energy = 1e-10,
               dynamic_range = 1e8;
  CMX_TRY(cmx_require_eager("computing Whisper's features"));
  if (features.rows == 0) return kCuOk;

  // Unlike Kaldi's reflection, Whisper's does not repeat the sample at each end.
  const int64_t half = cmx_half_frame(c), count = samples.dim;
  const CuMatrix padded = cmx_temporary_on(c->device, 1, count + 2 * half, kCuFloat);
  const CuVector middle = CuVector_Range(CuMatrix_Row(padded, 0), half, count),
                 reversal = CuMatrix_Row(c->private_tables[kCmxReversalTable], 0);
  CMX_TRY(CuVector_CopyFromVec(middle, samples));
  if (samples.dtype == kCuFloat) CMX_TRY(CuVector_Scale(middle, full_scale));
  CMX_TRY(CuMatrix_CopyCols(CuMatrix_ColRange(padded, 0, half),
                            CuMatrix_ColRange(padded, half + 1, half), reversal));
  CMX_TRY(CuMatrix_CopyCols(CuMatrix_ColRange(padded, half + count, half),
                            CuMatrix_ColRange(padded, count - 1, half), reversal));
  CMX_TRY(cmx_compute_frames(features, CuMatrix_Row(padded, 0), 0, c));

  double greatest;
  CMX_TRY(CuMatrix_Max(features, &greatest));
  CMX_TRY(CuMatrix_ApplyFloor(features,
                              fmax(greatest - log(dynamic_range), log_unit + log(least_energy))));
  CMX_TRY(CuMatrix_Add(features, 4 * M_LN10 - log_unit));
  return CuMatrix_Scale(features, 1 / (4 * M_LN10));
}

int64_t CuFeatureComputer_NumFrames(const CuFeatureComputer *computer, int64_t samples) {
  if (computer == NULL || computer->frame_shift == 0 || samples <= 0) return 0;
  const int64_t shift = computer->frame_shift;
  if (cmx_is_whisper(&computer->private_options))
    return samples > cmx_half_frame(computer) ? samples / shift : 0;
  return computer->private_options.snip_edges
             ? cmx_whole_frames(computer, samples)
             : samples / shift + (samples % shift + shift / 2) / shift;
}

CuStatus cmx_check_samples(CuVector samples, const CuFeatureComputer *c) {
  CMX_TRY(cmx_require_pointer(c, "computer"));
  if (c->frame_shift == 0)
    return cmx_fail(kCuErrorArgument, "the computer has not been initialised");
  return cmx_check_audio(VEC(samples), table(c, kCmxWindowTable, kCuNoTrans));
}

static CuStatus compute(CuMatrix features, CuVector samples, const CuFeatureComputer *c) {
  CMX_TRY(cmx_check_samples(samples, c));
  if (features.dtype != kCuFloat) return cmx_fail(kCuErrorType, "features must be float");
  if (features.rows != CuFeatureComputer_NumFrames(c, samples.dim) || features.cols != c->dim)
    return cmx_fail(kCuErrorShape,
                    "features must have a row for each frame, and the computer's dim");
  if (cmx_is_whisper(&c->private_options)) return compute_whisper(features, samples, c);
  return cmx_compute_frames(features, samples, cmx_frame_start(c, 0), c);
}

CuStatus CuMatrix_ComputeFeatures(CuMatrix features, CuVector samples,
                                  const CuFeatureComputer *computer) {
  return CMX_COMPOSE(compute(features, samples, computer), OUT(MAT(features), ""),
                     AS(kCmxAnyType, VEC(samples), ""));
}
