// Builds a feature computer's tables from its options: the window, the mel filters and the liftered
// DCT.
#include <float.h>
#include <inttypes.h>

#include "cudamatrix/features/features.h"

enum { kMaxFrameLength = 1 << 20, kMaxMelBins = 4096 };

static const CuFeatureOptions kWhisperDefaults = {.kind = kCuFeaturesWhisper,
                                                  .sample_frequency = 16000,
                                                  .frame_length = 25,
                                                  .frame_shift = 10,
                                                  .window_type = "hanning",
                                                  .blackman_coeff = 0.42,
                                                  .num_mel_bins = 80,
                                                  .vtln_warp = 1,
                                                  .vtln_low = 100,
                                                  .vtln_high = -500};

CuFeatureOptions CuFeatureOptions_Default(CuFeatureKind kind) {
  if (kind == kCuFeaturesWhisper) return kWhisperDefaults;
  return (CuFeatureOptions){.kind = kind,
                            .sample_frequency = 16000,
                            .frame_length = 25,
                            .frame_shift = 10,
                            .dither = 1,
                            .preemphasis_coefficient = 0.97,
                            .window_type = "povey",
                            .blackman_coeff = 0.42,
                            .num_mel_bins = 23,
                            .low_freq = 20,
                            .vtln_warp = 1,
                            .vtln_low = 100,
                            .vtln_high = -500,
                            .num_ceps = 13,
                            .cepstral_lifter = 22,
                            .remove_dc_offset = true,
                            .round_to_power_of_two = true,
                            .snip_edges = true,
                            .use_energy = kind == kCuFeaturesMfcc,
                            .raw_energy = true,
                            .use_log_fbank = true,
                            .use_power = true};
}

// ---- Options ----

// Kaldi stores its options as floats, which decides how a nearly whole length is truncated.
static double samples_in(const CuFeatureOptions *o, double milliseconds) {
  return trunc((float)o->sample_frequency * 0.001 * (float)milliseconds);
}

static bool is_within(double x, double low, double high) { return x >= low && x <= high; }

// Checks the options, and turns frequencies that are relative to the Nyquist frequency into
// absolute ones.
static CuStatus resolve_options(CuFeatureOptions *o) {
  const double nyquist = o->sample_frequency / 2, length = samples_in(o, o->frame_length);
  if (o->high_freq <= 0) o->high_freq += nyquist;
  if (o->vtln_high < 0) o->vtln_high += nyquist;
  const bool is_mfcc = o->kind == kCuFeaturesMfcc, warps = o->vtln_warp != 1;
  const struct {
    bool holds;
    const char *text;
  } rules[] = {
      {is_mfcc || o->kind == kCuFeaturesFbank || cmx_is_whisper(o),
       "kind must be kCuFeaturesFbank, kCuFeaturesMfcc or kCuFeaturesWhisper"},
      {!cmx_is_whisper(o) || !(o->snip_edges || o->use_energy),
       "snip-edges and use-energy must be false for Whisper's features"},
      {is_within(nyquist, FLT_MIN, FLT_MAX), "sample-frequency must be above 0"},
      {is_within(length, 2, kMaxFrameLength), "frame-length must come to 2 to 2^20 samples"},
      {is_within(samples_in(o, o->frame_shift), 1, kMaxFrameLength),
       "frame-shift must come to 1 to 2^20 samples"},
      {o->round_to_power_of_two || fmod(length, 2) == 0,
       "without round-to-power-of-two, frame-length must come to an even number of samples"},
      {isfinite(o->dither), "dither must be finite"},
      {is_within(o->preemphasis_coefficient, 0, 1), "preemphasis-coefficient must be from 0 to 1"},
      {isfinite(o->blackman_coeff), "blackman-coeff must be finite"},
      {isfinite(o->energy_floor), "energy-floor must be finite"},
      {o->num_mel_bins >= 3 && o->num_mel_bins <= kMaxMelBins,
       "num-mel-bins must be from 3 to 4096"},
      {o->low_freq >= 0 && o->low_freq < nyquist,
       "low-freq must be 0 or more, and below the Nyquist frequency"},
      {o->high_freq > o->low_freq && o->high_freq <= nyquist,
       "high-freq must be above low-freq, and not above the Nyquist frequency"},
      {!warps ||
           (o->low_freq < o->vtln_low && o->vtln_low < o->vtln_high && o->vtln_high < o->high_freq),
       "vtln-low and vtln-high must lie in that order between low-freq and high-freq"},
      {!warps ||
           (o->vtln_warp > 0 && o->vtln_low * fmax(o->vtln_warp, 1 / o->vtln_warp) < o->vtln_high),
       "vtln-warp must be between vtln-low / vtln-high and its inverse"},
      {!is_mfcc || (o->num_ceps >= 1 && o->num_ceps <= o->num_mel_bins),
       "num-ceps must be from 1 to num-mel-bins"},
      {!is_mfcc || isfinite(o->cepstral_lifter), "cepstral-lifter must be finite"},
  };
  for (int i = 0; i < CMX_COUNT(rules); i++) {
    if (!rules[i].holds) return cmx_fail(kCuErrorArgument, "%s", rules[i].text);
  }
  return kCuOk;
}

static CuStatus keep_table(CuFeatureComputer *c, int table, CuMatrix m, CuTranspose t) {
  return cmx_keep_table(&c->private_tables[table], m, t, c->device);
}

static float *row_of(CuMatrix m, int64_t row) { return (float *)m.data + row * m.stride; }

// ---- The window ----

// Each window is (a - b cos(x) + c cos(2 x)) ^ power, for x from 0 to 2 pi. Whisper's stops one
// step short of 2 pi.
static CuStatus make_window(CuFeatureComputer *c, const char *type) {
  const double blackman = c->private_options.blackman_coeff;
  const struct {
    const char *name;
    double a, b, c, power;
  } shapes[] = {{"povey", 0.5, 0.5, 0, 0.85}, {"hamming", 0.54, 0.46, 0, 1},
                {"hanning", 0.5, 0.5, 0, 1},  {"sine", 0.5, 0.5, 0, 0.5},
                {"rectangular", 1, 0, 0, 1},  {"blackman", blackman, 0.5, 0.5 - blackman, 1}};
  const CuMatrix window = cmx_temporary_on(kCuHost, 1, c->frame_length, kCuFloat);
  const int64_t period = window.cols - !cmx_is_whisper(&c->private_options);
  CMX_TRY(cmx_prepare_host_access());
  for (int s = 0; s < CMX_COUNT(shapes) && type != NULL; s++) {
    if (strcmp(shapes[s].name, type) != 0) continue;
    for (int64_t i = 0; i < window.cols; i++) {
      const double x = 2 * M_PI * (double)i / (double)period;
      row_of(window, 0)[i] = (float)pow(
          shapes[s].a - shapes[s].b * cos(x) + shapes[s].c * cos(2 * x), shapes[s].power);
    }
    return keep_table(c, kCmxWindowTable, window, kCuNoTrans);
  }
  return cmx_fail(kCuErrorArgument,
                  "window-type must be povey, hamming, hanning, sine, blackman or rectangular");
}

// ---- Mel filters ----

// Whisper uses Slaney's mel scale. It has 15 linear steps up to 1 kHz, and then 27 steps for each
// factor of 6.4.
static double mel_of(const CuFeatureOptions *o, double hertz) {
  if (!cmx_is_whisper(o)) return 1127 * log1p(hertz / 700);
  return hertz < 1000 ? 15 * hertz / 1000 : 15 + 27 * log(hertz / 1000) / log(6.4);
}

static double hertz_of(const CuFeatureOptions *o, double mel) {
  if (!cmx_is_whisper(o)) return 700 * expm1(mel / 1127);
  return mel < 15 ? 1000 * mel / 15 : 1000 * pow(6.4, (mel - 15) / 27);
}

// The VTLN warp: frequencies between the two cutoffs are divided by the factor, and the two ends of
// the range stay fixed.
static double warped(const CuFeatureOptions *o, double hertz) {
  const double warp = o->vtln_warp, lower = o->vtln_low * fmax(1, warp),
               upper = o->vtln_high * fmin(1, warp);
  if (warp == 1 || (hertz >= lower && hertz <= upper)) return hertz / warp;
  const double end = hertz < lower ? o->low_freq : o->high_freq,
               corner = hertz < lower ? lower : upper;
  return end + (hertz - end) * (corner / warp - end) / (corner - end);
}

// Returns a frequency in Hz. Filter j rises from edge j to edge j + 1, and falls to edge j + 2.
static double edge(const CuFeatureOptions *o, int64_t j) {
  const double low = mel_of(o, o->low_freq), high = mel_of(o, o->high_freq);
  return warped(o, hertz_of(o, low + (high - low) * (double)j / (double)(o->num_mel_bins + 1)));
}

// Kaldi's triangles are straight in mels, and have a height of 1. Slaney's are straight in Hz, and
// have an area of 1.
static double triangle_axis(const CuFeatureOptions *o, double hertz) {
  return cmx_is_whisper(o) ? hertz : mel_of(o, hertz);
}

static CuStatus make_filters(CuFeatureComputer *c) {
  const CuFeatureOptions *o = &c->private_options;
  const int64_t padded = cmx_padded_length(c);
  const double spacing = o->sample_frequency / (double)padded;
  const CuMatrix ranges = cmx_temporary_on(kCuHost, o->num_mel_bins, 2, kCuInt32);
  CMX_TRY(cmx_prepare_host_access());
  int32_t(*range)[2] = ranges.data;
  int64_t widest = 0;
  for (int64_t j = 0; j < ranges.rows; j++) {
    range[j][0] = (int32_t)fmax(0, floor(edge(o, j) / spacing) + 1);
    range[j][1] = (int32_t)cmx_min((int64_t)ceil(edge(o, j + 2) / spacing), padded / 2);
    if (range[j][1] <= range[j][0]) {
      return cmx_fail(kCuErrorArgument,
                      "num-mel-bins is too large for frame-length: bin %" PRId64 " is empty", j);
    }
    widest = cmx_max(widest, range[j][1] - range[j][0]);
  }
  const CuMatrix filters = cmx_temporary_on(kCuHost, ranges.rows, widest, kCuFloat);
  CMX_TRY(cmx_prepare_host_access());
  for (int64_t j = 0; j < ranges.rows; j++) {
    const double left = triangle_axis(o, edge(o, j)), peak = triangle_axis(o, edge(o, j + 1)),
                 right = triangle_axis(o, edge(o, j + 2)),
                 height = cmx_is_whisper(o) ? 2 / (right - left) : 1;
    for (int64_t k = 0; k < widest; k++) {
      const double x = triangle_axis(o, spacing * (double)(range[j][0] + k));
      row_of(filters, j)[k] =
          (float)(height * fmax(0, fmin((x - left) / (peak - left), (right - x) / (right - peak))));
    }
  }
  CMX_TRY(keep_table(c, kCmxRangeTable, ranges, kCuNoTrans));
  return keep_table(c, kCmxFilterTable, filters, cmx_band_layout(c->device));
}

// ---- Cepstra ----

// Keeps the rows of the DCT that the output needs, in its order. For HTK, C0 goes after the last.
static CuStatus make_cosines(CuFeatureComputer *c) {
  const CuFeatureOptions *o = &c->private_options;
  const int64_t n = o->num_ceps;
  const CuMatrix cosines = cmx_temporary_on(kCuHost, n + 1, o->num_mel_bins, kCuFloat);
  CMX_TRY(CuMatrix_ComputeDctMatrix(CuMatrix_RowRange(cosines, 0, n)));
  for (int64_t i = 1; i < n && o->cepstral_lifter != 0; i++) {
    const double q = o->cepstral_lifter;
    CMX_TRY(CuVector_Scale(CuMatrix_Row(cosines, i), 1 + q / 2 * sin(M_PI * (double)i / q)));
  }
  CMX_TRY(CuVector_AddVec(CuMatrix_Row(cosines, n), M_SQRT2, CuMatrix_Row(cosines, 0), 0));
  return keep_table(c, kCmxCosineTable,
                    CuMatrix_RowRange(cosines, o->use_energy || o->htk_compat, n - o->use_energy),
                    cmx_band_layout(c->device));
}

// ---- Whisper's padding ----

// Keeps the indexes that reverse half a frame.
static CuStatus make_reversal(CuFeatureComputer *c) {
  const CuMatrix indexes = cmx_temporary_on(kCuHost, 1, cmx_half_frame(c), kCuInt32);
  CMX_TRY(cmx_prepare_host_access());
  for (int64_t i = 0; i < indexes.cols; i++)
    ((int32_t *)indexes.data)[i] = (int32_t)(indexes.cols - 1 - i);
  return keep_table(c, kCmxReversalTable, indexes, kCuNoTrans);
}

// ---- Lifetime ----

static CuStatus fill(CuFeatureComputer *c, const CuFeatureOptions *given, CuDevice d) {
  CMX_TRY(cmx_require_pointer(given, "options"));
  CuFeatureOptions o = *given;
  CMX_TRY(resolve_options(&o));
  o.window_type = NULL;  // the caller's string need not outlive this call
  *c = (CuFeatureComputer){o.kind == kCuFeaturesMfcc ? o.num_ceps : o.num_mel_bins + o.use_energy,
                           (int64_t)samples_in(&o, o.frame_length),
                           (int64_t)samples_in(&o, o.frame_shift), d, .private_options = o};
  CMX_TRY(make_window(c, given->window_type));
  CMX_TRY(make_filters(c));
  if (cmx_is_whisper(&o)) return make_reversal(c);
  return o.kind == kCuFeaturesMfcc ? make_cosines(c) : kCuOk;
}

static CuStatus release(CuFeatureComputer *c) {
  CMX_TRY(cmx_require_pointer(c, "computer"));
  for (int i = 0; i < CMX_COUNT(c->private_tables); i++)
    CMX_TRY(CuMatrix_Free(&c->private_tables[i]));
  *c = (CuFeatureComputer){0};
  return kCuOk;
}

static CuStatus create(CuFeatureComputer *c, const CuFeatureOptions *options, CuDevice d) {
  CMX_TRY(cmx_require_pointer(c, "computer"));
  *c = (CuFeatureComputer){0};
  const CuStatus status = fill(c, options, d);
  if (status != kCuOk) release(c);
  return status;
}

CuStatus CuFeatureComputer_Init(CuFeatureComputer *computer, const CuFeatureOptions *options,
                                CuDevice d) {
  return CMX_COMPOSE(create(computer, options, d), kCmxNoArguments);
}

CuStatus CuFeatureComputer_Free(CuFeatureComputer *computer) {
  return CMX_COMPOSE(release(computer), kCmxNoArguments);
}
