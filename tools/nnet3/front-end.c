// Reads or computes features, with the settings in a model's own config files.
#include "tools/nnet3/front-end.h"

#include "config.h"
#include "tools/feature-reader.h"
#include "tools/program-files.h"

static const char *feature_type = "", *mfcc_config = "", *fbank_config = "", *vad_config = "";
static const char *cmvn_config = "", *global_stats_file = "";
static int64_t cmn_window;
static CuOnlineCmvnOptions cmvn;
static CuMatrix global_stats, speaker_stats;
static CuVadOptions vad;
static CuTableReader *table;  // NULL if the input is audio
static int64_t table_count;

void front_end_register(CuOptions *options) {
  static const char *ignored = "";
  CuOptions_RegisterString(options, "mfcc-config", &mfcc_config,
                           "Read audio, and compute MFCCs with the options in this file");
  CuOptions_RegisterString(options, "fbank-config", &fbank_config,
                           "Read audio, and compute filterbanks with the options in this file");
  CuOptions_RegisterString(options, "feature-type", &feature_type,
                           "mfcc or fbank; by default, the one that has a config file");
  CuOptions_RegisterInt(options, "cmn-window", &cmn_window,
                        "Subtract the mean of a centred window of this many frames; 0 for none");
  CuOptions_RegisterString(options, "cmvn-config", &cmvn_config,
                           "Apply online CMVN, with the options of apply-cmvn-online in this file");
  CuOptions_RegisterString(options, "global-cmvn-stats", &global_stats_file,
                           "The global statistics for --cmvn-config");
  CuOptions_RegisterString(options, "vad-config", &vad_config,
                           "Keep only voiced frames, by the options of compute-vad in this file");
  CuOptions_RegisterString(options, "endpoint.silence-phones", &ignored,
                           "Ignored, so that --config can take a model's online.conf");
#ifdef CMX_HAVE_SNDFILE
  utterances_register(options);
#endif
}

bool front_end_changes_features(void) { return cmn_window > 0 || vad_config[0] != '\0'; }

static void parse_config(CuOptions *parser, const char *path) {
  char name[] = "nnet3-forward", *option = program_format("--config=%s", path);
  CuOptions_Parse(parser, path[0] != '\0' ? 2 : 1, (char *[]){name, option, NULL});
  free(option);
}

static void read_vad_config(void) {
  CuOptions *parser;
  vad = CuVadOptions_Default();
  CuOptions_Create(&parser, "");
  CuOptions_RegisterDouble(parser, "vad-energy-threshold", &vad.energy_threshold, "");
  CuOptions_RegisterDouble(parser, "vad-energy-mean-scale", &vad.energy_mean_scale, "");
  CuOptions_RegisterInt(parser, "vad-frames-context", &vad.frames_context, "");
  CuOptions_RegisterDouble(parser, "vad-proportion-threshold", &vad.proportion_threshold, "");
  parse_config(parser, vad_config);
  CuOptions_Free(parser);
}

static void read_cmvn_config(void) {
  if ((cmvn_config[0] == '\0') != (global_stats_file[0] == '\0'))
    program_fail("--cmvn-config and --global-cmvn-stats must be given together");
  if (cmvn_config[0] == '\0') return;
  if (front_end_changes_features())
    program_fail("--cmvn-config cannot be used with --cmn-window or --vad-config");
  CuOptions *parser;
  cmvn = CuOnlineCmvnOptions_Default();
  CuOptions_Create(&parser, "");
  CuOnlineCmvnOptions_Register(&cmvn, parser);
  parse_config(parser, cmvn_config);
  CuOptions_Free(parser);
  CuMatrix_InitOn(&global_stats, 0, 0, kCuDouble, kCuHost, kCuUndefined);
  CuMatrix_Read(&global_stats, CuFile_Path(global_stats_file), program_read_flags());
}

static void open_audio(const char *rspecifier) {
  const bool is_mfcc = strcmp(feature_type, "mfcc") == 0;
  if (!is_mfcc && strcmp(feature_type, "fbank") != 0)
    program_fail("--feature-type must be mfcc or fbank, not '%s'", feature_type);
  if (!is_mfcc && fbank_config[0] == '\0' && mfcc_config[0] != '\0')
    program_fail("--feature-type is fbank, but only --mfcc-config is given");
  if (is_mfcc && mfcc_config[0] == '\0' && fbank_config[0] != '\0')
    program_fail("--feature-type is mfcc, but only --fbank-config is given");
#ifdef CMX_HAVE_SNDFILE
  CuOptions *parser;
  CuOptions_Create(&parser, "");
  feature_reader_register(parser, is_mfcc ? kCuFeaturesMfcc : kCuFeaturesFbank);
  parse_config(parser, is_mfcc ? mfcc_config : fbank_config);
  feature_reader_open(rspecifier);
  CuOptions_Free(parser);
#else
  program_fail("cannot read the audio in '%s': this build has no libsndfile", rspecifier);
#endif
}

void front_end_open(const char *rspecifier) {
  if (cmn_window < 0) program_fail("--cmn-window must be 0 or more");
  read_vad_config();
  read_cmvn_config();
  if (feature_type[0] == '\0') {
    if (mfcc_config[0] != '\0' && fbank_config[0] != '\0')
      program_fail("--feature-type must choose between --mfcc-config and --fbank-config");
    feature_type = mfcc_config[0] != '\0' ? "mfcc" : fbank_config[0] != '\0' ? "fbank" : "";
  }
  if (feature_type[0] != '\0') {
    open_audio(rspecifier);
    return;
  }
#ifdef CMX_HAVE_SNDFILE
  if (utterances_are_segments()) program_fail("--segments is for audio: see --mfcc-config");
#endif
  CuTableReader_Open(&table, rspecifier, program_read_flags());
}

static const char *read_features(CuMatrix *features) {
  CuMatrix_InitOn(features, 0, 0, kCuFloat, kCuHost, kCuUndefined);
#ifdef CMX_HAVE_SNDFILE
  utterance u;
  if (table == NULL) return feature_reader_next(&u, features) ? u.key : NULL;
#endif
  const char *key;
  CuTableReader_NextMatrix(table, &key, features);
  table_count += key != NULL;
  return key;
}

// Returns the indexes of the voiced frames, on the host.
static CuVector find_voiced(CuMatrix features) {
  CuVector decisions, voiced, rows;
  CuVector_InitOn(&decisions, features.rows, kCuFloat, features.device, kCuUndefined);
  CuVector_InitOn(&voiced, features.rows, kCuFloat, kCuHost, kCuUndefined);
  CuVector_InitOn(&rows, features.rows, kCuInt32, kCuHost, kCuUndefined);
  CuVector_ComputeVadEnergy(decisions, features, &vad);
  CuVector_CopyFromVec(voiced, decisions);
  int64_t count = 0;
  for (int32_t t = 0; t < voiced.dim; t++) {
    if (((const float *)voiced.data)[t] != 0) ((int32_t *)rows.data)[count++] = t;
  }
  CuVector_Free(&decisions), CuVector_Free(&voiced);
  CuVector_Resize(&rows, count, kCuCopyData);
  return rows;
}

static void keep_rows(CuMatrix *features, CuVector host_rows) {
  CuMatrix kept;
  CuVector rows;
  CuVector_InitOn(&rows, host_rows.dim, kCuInt32, features->device, kCuUndefined);
  CuVector_CopyFromVec(rows, host_rows);
  CuMatrix_InitOn(&kept, rows.dim, features->cols, kCuFloat, features->device, kCuUndefined);
  CuMatrix_CopyRows(kept, *features, rows);
  CuVector_Free(&rows), CuMatrix_Free(features);
  *features = kept;
}

// VAD needs the energies before CMN, and CMN takes in the unvoiced frames too.
static bool prepare(const char *key, CuMatrix *features) {
  if (features->rows == 0) return program_skip(key, "it has no frames");
  CuVector voiced = {0};
  if (vad_config[0] != '\0') voiced = find_voiced(*features);
  if (cmn_window > 0) {
    CuSlidingCmvnOptions cmn = CuSlidingCmvnOptions_Default();
    cmn.cmn_window = cmn.min_cmn_window = cmn_window, cmn.center = true;
    CuMatrix_SlidingWindowCmvn(*features, *features, &cmn);
  }
  const bool has_frames = vad_config[0] == '\0' || voiced.dim > 0;
  if (voiced.dim > 0) keep_rows(features, voiced);
  CuVector_Free(&voiced);
  return has_frames || program_skip(key, "it has no voiced frames");
}

const char *front_end_next(CuMatrix *features) {
  for (;;) {
    const char *key = read_features(features);
    if (key != NULL && prepare(key, features)) return key;
    CuMatrix_Free(features);
    if (key == NULL) return NULL;
  }
}

void front_end_apply_online_cmvn(CuMatrix features, bool is_new_speaker) {
  if (cmvn_config[0] == '\0') return;
  if (is_new_speaker) {
    CuMatrix_Free(&speaker_stats);
    CuMatrix_InitOn(&speaker_stats, 2, features.cols + 1, kCuDouble, features.device, kCuSetZero);
  }
  CuMatrix earlier;
  CuMatrix_InitOn(&earlier, 2, speaker_stats.cols, kCuDouble, kCuHost, kCuUndefined);
  CuMatrix_CopyFromMat(earlier, speaker_stats, kCuNoTrans);
  CuMatrix_AccCmvnStats(speaker_stats, features);
  CuMatrix_OnlineCmvn(features, features, global_stats, earlier, &cmvn);
  CuMatrix_Free(&earlier);
}

int64_t front_end_close(void) {
  CuMatrix_Free(&global_stats), CuMatrix_Free(&speaker_stats);
#ifdef CMX_HAVE_SNDFILE
  if (table == NULL) return feature_reader_close();
#endif
  CuTableReader_Close(table);
  return table_count;
}
