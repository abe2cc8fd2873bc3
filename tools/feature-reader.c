// Chooses each utterance's channel, rate and VTLN warp, and computes its features.
#include "tools/feature-reader.h"

#include <inttypes.h>

#include "tools/program-files.h"

static CuFeatureOptions settings;
static int64_t channel = -1;
static double min_duration;
static bool subtract_mean, allow_downsample, allow_upsample;
static const char *vtln_map = "", *utt2spk = "";

static CuFeatureComputer computer;
static CuResampler resampler;  // for the last rate that needed one
static bool is_permissive;
static CuTableLookup *warps, *speakers;

const CuFeatureOptions *feature_reader_register(CuOptions *options, CuFeatureKind kind) {
  static bool ignored;
  static int64_t ignored_count = -1;
  settings = CuFeatureOptions_Default(kind);
  CuFeatureOptions_Register(&settings, options);
  CuOptions_RegisterInt(options, "channel", &channel, "0 for left, 1 for right, -1 to expect mono");
  CuOptions_RegisterDouble(options, "min-duration", &min_duration,
                           "Skip audio shorter than this, in seconds");
  CuOptions_RegisterBool(options, "subtract-mean", &subtract_mean,
                         "Subtract each utterance's mean");
  CuOptions_RegisterString(options, "vtln-map", &vtln_map,
                           "A table of each utterance's --vtln-warp");
  CuOptions_RegisterString(options, "utt2spk", &utt2spk,
                           "A table of speakers, if --vtln-map is keyed by speaker");
  CuOptions_RegisterBool(options, "allow-downsample", &allow_downsample,
                         "Resample audio whose rate is above --sample-frequency");
  CuOptions_RegisterBool(options, "allow-upsample", &allow_upsample,
                         "Resample audio whose rate is below --sample-frequency");
  CuOptions_RegisterBool(options, "debug-mel", &ignored, "Ignored");
  CuOptions_RegisterInt(options, "max-feature-vectors", &ignored_count,
                        "Ignored, as it is by Kaldi's program");
  return &settings;
}

static void make_computer(void) {
  CuFeatureComputer_Free(&computer);
  CuFeatureComputer_Init(&computer, &settings, CuDevice_Selected());
}

void feature_reader_open(const char *wav_rspecifier) {
  if (channel < -1) program_fail("--channel must be -1 or more");
  if (utt2spk[0] != '\0' && vtln_map[0] == '\0') program_fail("--utt2spk is only for --vtln-map");
  is_permissive = specifier_has_option(wav_rspecifier, "p");
  make_computer();
  utterances_open(wav_rspecifier);
  if (vtln_map[0] != '\0') CuTableLookup_Open(&warps, vtln_map, program_read_flags());
  if (utt2spk[0] != '\0') CuTableLookup_Open(&speakers, utt2spk, program_read_flags());
}

static bool choose_warp(const char *key) {
  bool found = true;
  float warp = 1;
  if (speakers != NULL) CuTableLookup_FindToken(speakers, key, &key, &found);
  if (found) CuTableLookup_FindFloat(warps, key, &warp, &found);
  if (found && warp != settings.vtln_warp) settings.vtln_warp = warp, make_computer();
  return found;
}

// Returns the samples on the feature computer's device and at its rate. If that needs a copy,
// *owned receives it.
static CuVector prepare_samples(CuVector samples, int rate, CuVector *owned) {
  if (computer.device != kCuHost) {
    CuVector_Init(owned, samples.dim, samples.dtype);
    CuVector_CopyFromVec(*owned, samples);
    samples = *owned;
  }
  if (rate == settings.sample_frequency) return samples;
  if (rate != resampler.input_rate) {
    CuResampler_Free(&resampler);
    CuResampler_Init(&resampler, rate, (int64_t)settings.sample_frequency, NULL, computer.device);
  }
  CuVector resampled;
  CuVector_InitOn(&resampled, CuResampler_NumSamples(&resampler, samples.dim), kCuFloat,
                  computer.device, kCuUndefined);
  CuVector_Resample(resampled, samples, &resampler);
  CuVector_Free(owned);
  return *owned = resampled;
}

static CuMatrix compute(CuVector samples) {
  CuMatrix features, stats = {0};
  CuMatrix_Init(&features, CuFeatureComputer_NumFrames(&computer, samples.dim), computer.dim,
                kCuFloat);
  CuMatrix_ComputeFeatures(features, samples, &computer);
  if (subtract_mean && features.rows > 0) {
    CuMatrix_Init(&stats, 2, features.cols + 1, kCuDouble);
    CuMatrix_AccCmvnStats(stats, features);
    CuMatrix_ApplyCmvn(features, stats, false);
  }
  CuMatrix_Free(&stats);
  return features;
}

// Returns false if the audio is to be skipped. Without the rspecifier's option p, a wrong rate ends
// the program instead.
static bool check_rate(const char *key, int rate) {
  const bool is_higher = rate > settings.sample_frequency;
  if (rate == settings.sample_frequency || (is_higher ? allow_downsample : allow_upsample))
    return true;
  char cause[256];
  snprintf(cause, sizeof cause, "is at %d Hz, but --sample-frequency is %g, and %s is not set",
           rate, settings.sample_frequency, is_higher ? "--allow-downsample" : "--allow-upsample");
  if (!is_permissive) program_fail("%s %s", key, cause);
  CuLog_Write(kCuLogWarning, "Skipping %s: it %s.", key, cause);
  return false;
}

static bool is_usable(const utterance *u) {
  const char *key = u->key;
  if ((double)u->samples.rows / u->rate < min_duration)
    return program_skip(key, "it is shorter than --min-duration");
  if (channel >= u->samples.cols) return program_skip(key, "it has no such --channel");
  if (warps != NULL && !choose_warp(key)) return program_skip(key, "it is not in --vtln-map");
  if (!check_rate(key, u->rate)) return false;
  if (u->warning != NULL) CuLog_Write(kCuLogWarning, "%s: %s.", key, u->warning);
  if (channel < 0 && u->samples.cols > 1)
    CuLog_Write(kCuLogWarning, "%s has %" PRId64 " channels: taking the first.", key,
                u->samples.cols);
  return true;
}

bool feature_reader_next(utterance *u, CuMatrix *features) {
  do {
    if (!utterances_next(u)) return false;
  } while (!is_usable(u));
  const CuVector samples = CuMatrix_Col(u->samples, channel < 0 ? 0 : channel);
  CuVector owned = {0};
  CuMatrix_Free(features);
  *features = compute(prepare_samples(samples, u->rate, &owned));
  CuVector_Free(&owned);
  return true;
}

int64_t feature_reader_close(void) {
  const int64_t count = utterances_close();
  CuTableLookup_Close(warps);
  CuTableLookup_Close(speakers);
  CuResampler_Free(&resampler);
  CuFeatureComputer_Free(&computer);
  return count;
}
