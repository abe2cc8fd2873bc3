// Computes filterbank or MFCC features for a table of audio, with the options of Kaldi's programs.
#include "tools/compute-feats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/audio.h"
#include "tools/program-files.h"

static CuFeatureOptions settings;
static int64_t channel = -1;
static double min_duration;
static bool subtract_mean, allow_downsample, allow_upsample;
static const char *output_format = "kaldi", *vtln_map = "", *utt2spk = "", *write_utt2dur = "";

static void register_options(CuOptions *options) {
  static bool ignored;
  static int64_t ignored_count = -1;
  CuFeatureOptions_Register(&settings, options);
  CuOptions_RegisterInt(options, "channel", &channel, "0 for left, 1 for right, -1 to expect mono");
  CuOptions_RegisterDouble(options, "min-duration", &min_duration,
                           "Skip audio shorter than this, in seconds");
  CuOptions_RegisterBool(options, "subtract-mean", &subtract_mean,
                         "Subtract each utterance's mean");
  CuOptions_RegisterString(options, "output-format", &output_format, "kaldi or htk");
  CuOptions_RegisterString(options, "vtln-map", &vtln_map,
                           "A table of each utterance's --vtln-warp");
  CuOptions_RegisterString(options, "utt2spk", &utt2spk,
                           "A table of speakers, if --vtln-map is keyed by speaker");
  CuOptions_RegisterString(options, "write-utt2dur", &write_utt2dur,
                           "A table to write each utterance's duration to, in seconds");
  CuOptions_RegisterBool(options, "allow-downsample", &allow_downsample,
                         "Resample audio whose rate is above --sample-frequency");
  CuOptions_RegisterBool(options, "allow-upsample", &allow_upsample,
                         "Resample audio whose rate is below --sample-frequency");
  CuOptions_RegisterBool(options, "debug-mel", &ignored, "Ignored");
  CuOptions_RegisterInt(options, "max-feature-vectors", &ignored_count,
                        "Ignored, as it is by Kaldi's program");
}

typedef struct {
  CuFeatureComputer computer;
  CuResampler resampler;  // for the last rate that needed one
  bool is_permissive;
  CuTableLookup *warps, *speakers;
  CuTableWriter *output, *durations;
} job;

static void make_computer(job *j) {
  CuFeatureComputer_Free(&j->computer);
  CuFeatureComputer_Init(&j->computer, &settings, CuDevice_Selected());
}

static bool choose_warp(job *j, const char *key) {
  bool found = true;
  float warp = 1;
  if (j->speakers != NULL) CuTableLookup_FindToken(j->speakers, key, &key, &found);
  if (found) CuTableLookup_FindFloat(j->warps, key, &warp, &found);
  if (found && warp != settings.vtln_warp) settings.vtln_warp = warp, make_computer(j);
  return found;
}

static CuStatus write_htk(CuTokenWriter *out, const void *features) {
  enum { kPeriod = 100000, kMfcc = 6, kFbank = 7, kWithEnergy = 0100, kWithC0 = 020000 };
  char *bytes = NULL;
  size_t size = 0;
  CuMatrix_WriteHtk(*(const CuMatrix *)features, CuFile_NewMemory(&bytes, &size), kPeriod,
                    (settings.kind == kCuFeaturesMfcc ? kMfcc : kFbank) |
                        (settings.use_energy ? kWithEnergy : kWithC0),
                    0);
  const CuStatus status = CuTokenWriter_WriteBytes(out, bytes, size);
  free(bytes);
  return status;
}

static bool writes_htk(void) { return strcmp(output_format, "htk") == 0; }

// Returns the samples on the feature computer's device and at its rate. If that needs a copy,
// *owned receives it.
static CuVector prepare_samples(job *j, CuVector samples, int rate, CuVector *owned) {
  if (j->computer.device != kCuHost) {
    CuVector_Init(owned, samples.dim, samples.dtype);
    CuVector_CopyFromVec(*owned, samples);
    samples = *owned;
  }
  if (rate == settings.sample_frequency) return samples;
  if (rate != j->resampler.input_rate) {
    CuResampler_Free(&j->resampler);
    CuResampler_Init(&j->resampler, rate, (int64_t)settings.sample_frequency, NULL,
                     j->computer.device);
  }
  CuVector resampled;
  CuVector_InitOn(&resampled, CuResampler_NumSamples(&j->resampler, samples.dim), kCuFloat,
                  j->computer.device, kCuUndefined);
  CuVector_Resample(resampled, samples, &j->resampler);
  CuVector_Free(owned);
  return *owned = resampled;
}

static void write_features(const job *j, const char *key, CuVector samples) {
  CuMatrix features, stats = {0};
  CuMatrix_Init(&features, CuFeatureComputer_NumFrames(&j->computer, samples.dim), j->computer.dim,
                kCuFloat);
  CuMatrix_ComputeFeatures(features, samples, &j->computer);
  if (subtract_mean && features.rows > 0) {
    CuMatrix_Init(&stats, 2, features.cols + 1, kCuDouble);
    CuMatrix_AccCmvnStats(stats, features);
    CuMatrix_ApplyCmvn(features, stats, false);
  }
  writes_htk() ? CuTableWriter_WriteObject(j->output, key, write_htk, &features)
               : CuTableWriter_WriteMatrix(j->output, key, features);
  CuMatrix_Free(&stats);
  CuMatrix_Free(&features);
}

// Returns false if the audio is to be skipped. Without the rspecifier's option p, a wrong rate ends
// the program instead.
static bool check_rate(const job *j, const char *key, int rate) {
  const bool is_higher = rate > settings.sample_frequency;
  if (rate == settings.sample_frequency || (is_higher ? allow_downsample : allow_upsample))
    return true;
  char cause[256];
  snprintf(cause, sizeof cause, "is at %d Hz, but --sample-frequency is %g, and %s is not set",
           rate, settings.sample_frequency, is_higher ? "--allow-downsample" : "--allow-upsample");
  if (!j->is_permissive) program_fail("%s %s", key, cause);
  CuLog_Write(kCuLogWarning, "Skipping %s: it %s.", key, cause);
  return false;
}

static bool process(job *j, const char *key, const audio *a) {
  const double seconds = (double)a->samples.rows / a->rate;
  if (seconds < min_duration) return program_skip(key, "it is shorter than --min-duration");
  if (channel >= a->samples.cols) return program_skip(key, "it has no such --channel");
  if (j->warps != NULL && !choose_warp(j, key)) return program_skip(key, "it is not in --vtln-map");
  if (!check_rate(j, key, a->rate)) return false;
  if (a->warning != NULL) CuLog_Write(kCuLogWarning, "%s: %s.", key, a->warning);
  if (channel < 0 && a->samples.cols > 1)
    CuLog_Write(kCuLogWarning, "%s has %" PRId64 " channels: taking the first.", key,
                a->samples.cols);
  const CuVector samples = CuMatrix_Col(a->samples, channel < 0 ? 0 : channel);
  CuVector owned = {0};
  write_features(j, key, prepare_samples(j, samples, a->rate, &owned));
  CuVector_Free(&owned);
  if (j->durations != NULL) CuTableWriter_WriteFloat(j->durations, key, (float)seconds);
  return true;
}

int compute_feats_main(const char *name, const char *usage, CuFeatureKind kind, int argc,
                       char **argv) {
  settings = CuFeatureOptions_Default(kind);
  CuOptions *options = program_start(
      (program_info){name, usage, .use_gpu = "no", .arguments = 2, .like_kaldi = true});
  program_register_input(options);
  register_options(options);
  program_parse(argc, argv);
  if (!writes_htk() && strcmp(output_format, "kaldi") != 0)
    program_fail("--output-format must be kaldi or htk");
  if (channel < -1) program_fail("--channel must be -1 or more");
  if (utt2spk[0] != '\0' && vtln_map[0] == '\0') program_fail("--utt2spk is only for --vtln-map");

  const char *input = CuOptions_GetArg(options, 1);
  job j = {.is_permissive = specifier_has_option(input, "p")};
  make_computer(&j);
  const CuFileFlags flags = program_read_flags();
  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, input, flags);
  if (vtln_map[0] != '\0') CuTableLookup_Open(&j.warps, vtln_map, flags);
  if (utt2spk[0] != '\0') CuTableLookup_Open(&j.speakers, utt2spk, flags);
  // HTK entries must not start with Kaldi's binary marker, so the table is opened as text.
  j.output =
      program_open_writer(CuOptions_GetArg(options, 2), flags | (writes_htk() ? kCuFileText : 0));
  if (write_utt2dur[0] != '\0') j.durations = program_open_writer(write_utt2dur, flags);

  audio recording = {.in_archive = specifier_has_option(input, "ark")};
  int64_t count = 0, done = 0;
  for (const char *key;
       CuTableReader_NextObject(reader, &key, audio_read, &recording) == kCuOk && key != NULL;
       count++)
    done += process(&j, key, &recording);
  CuTableReader_Close(reader);
  CuTableLookup_Close(j.warps);
  CuTableLookup_Close(j.speakers);
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Done %" PRId64 " out of %" PRId64 " utterances.", done, count);
  audio_free(&recording);
  CuResampler_Free(&j.resampler);
  CuFeatureComputer_Free(&j.computer);
  return program_finish(done > 0);
}
