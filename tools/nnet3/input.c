// Finds or extracts each utterance's i-vectors, and checks the utterance against the model.
#include "tools/nnet3/input.h"

#include <cumatrix/ivector.h>
#include <inttypes.h>

#include "tools/nnet3/front-end.h"
#include "tools/program-files.h"

enum { kMaxFramesWithoutIvector = 50 };  // at the end of an utterance, as in Kaldi

static const char *fixed_table = "", *online_table = "", *extractor_config = "", *utt2spk = "";
static int64_t period;

static CuNnet3ModelInfo model;
static CuTableLookup *ivectors, *speakers;
static CuIvectorExtractor *extractor;
static CuIvectorStream *adaptation;
static char *last_speaker;

CuVector nnet3_utterance_ivector(const nnet3_utterance *u, int64_t frame) {
  if (u->ivectors.rows == 0) return (CuVector){0};
  const int64_t row = u->ivector_period > 0 ? frame / u->ivector_period : 0;
  return CuMatrix_Row(u->ivectors, row < u->ivectors.rows ? row : u->ivectors.rows - 1);
}

void nnet3_utterance_free(nnet3_utterance *u) {
  free(u->key);
  CuMatrix_Free(&u->features), CuMatrix_Free(&u->ivectors);
}

void nnet3_input_register(CuOptions *options) {
  front_end_register(options);
  CuOptions_RegisterString(options, "ivectors", &fixed_table,
                           "A table of each utterance's i-vector");
  CuOptions_RegisterString(options, "online-ivectors", &online_table,
                           "A table of each utterance's matrix of online i-vectors");
  CuOptions_RegisterInt(options, "online-ivector-period", &period,
                        "The number of frames for each row of --online-ivectors");
  CuOptions_RegisterString(options, "ivector-extraction-config", &extractor_config,
                           "Extract online i-vectors, with the options in this file");
  CuOptions_RegisterString(
      options, "utt2spk", &utt2spk,
      "A table of speakers, to look up --ivectors or to adapt online i-vectors and CMVN");
}

static void check_options(void) {
  const bool is_online = online_table[0] != '\0', extracts = extractor_config[0] != '\0';
  const int sources = (fixed_table[0] != '\0') + is_online + extracts;
  if (sources > 1)
    program_fail("give only one of --ivectors, --online-ivectors and --ivector-extraction-config");
  if (sources == 0 && model.ivector_dim > 0) {
    program_fail(
        "the model takes an i-vector: see --ivectors, --online-ivectors and "
        "--ivector-extraction-config");
  }
  if (sources > 0 && model.ivector_dim == 0)
    CuLog_Write(kCuLogWarning, "The model's output needs no i-vector, so none is read.");
  if (is_online && period < 1) program_fail("--online-ivectors needs --online-ivector-period");
  if ((is_online || extracts) && front_end_changes_features())
    program_fail("--cmn-window and --vad-config cannot be used with online i-vectors");
}

void nnet3_input_open(const char *rspecifier, const CuNnet3ModelInfo *info) {
  model = *info;
  check_options();
  front_end_open(rspecifier);
  const CuFileFlags flags = program_read_flags();
  if (utt2spk[0] != '\0') CuTableLookup_Open(&speakers, utt2spk, flags);
  if (model.ivector_dim == 0) return;
  if (extractor_config[0] != '\0') {
    CuIvectorExtractorInfo sizes;
    CuIvectorExtractor_Open(&extractor, extractor_config);
    CuIvectorExtractor_GetInfo(extractor, &sizes);
    period = sizes.period;
  } else {
    CuTableLookup_Open(&ivectors, fixed_table[0] != '\0' ? fixed_table : online_table, flags);
  }
}

static void extract_ivectors(nnet3_utterance *u, bool is_new_speaker) {
  if (is_new_speaker) {
    CuIvectorStream_Free(adaptation);
    CuIvectorStream_Create(&adaptation, extractor);
  }
  CuIvectorStream_Accept(adaptation, &u->ivectors, u->features, true);
}

static bool find_fixed_ivector(nnet3_utterance *u, const char *speaker) {
  bool found;
  CuVector ivector;
  CuVector_InitOn(&ivector, 0, kCuFloat, kCuHost, kCuUndefined);
  CuTableLookup_FindVector(ivectors, speaker, &ivector, &found);
  CuMatrix_Resize(&u->ivectors, 1, ivector.dim, kCuUndefined);
  CuMatrix_CopyRowFromVec(u->ivectors, ivector, 0);
  CuVector_Free(&ivector);
  return found;
}

static bool find_ivectors(nnet3_utterance *u, const char *speaker, bool is_new_speaker) {
  bool found = true;
  CuMatrix_InitOn(&u->ivectors, 0, 0, kCuFloat, kCuHost, kCuUndefined);
  u->ivector_period = fixed_table[0] != '\0' ? 0 : period;
  if (extractor != NULL)
    extract_ivectors(u, is_new_speaker);
  else if (u->ivector_period > 0)
    CuTableLookup_FindMatrix(ivectors, u->key, &u->ivectors, &found);
  else
    found = find_fixed_ivector(u, speaker);
  return found || program_skip(u->key, "it has no i-vector");
}

static void check_ivectors(const nnet3_utterance *u) {
  if (u->ivectors.cols != model.ivector_dim) {
    program_fail("%s has an i-vector of dimension %" PRId64
                 ", but the model takes dimension %" PRId64,
                 u->key, u->ivectors.cols, model.ivector_dim);
  }
  if (u->ivector_period == 0) return;
  const double frames_covered = (double)u->ivectors.rows * (double)period;
  if (u->ivectors.rows == 0 ||
      (double)u->features.rows > frames_covered + kMaxFramesWithoutIvector) {
    program_fail("%s has %" PRId64 " frames, but only %" PRId64
                 " online i-vectors: check --online-ivector-period",
                 u->key, u->features.rows, u->ivectors.rows);
  }
}

// Adaptation carries over for as long as a speaker's utterances follow each other.
static bool adapt_to_speaker(nnet3_utterance *u) {
  bool found = true;
  const char *speaker = u->key;
  if (speakers != NULL) CuTableLookup_FindToken(speakers, u->key, &speaker, &found);
  if (!found) return program_skip(u->key, "it is not in --utt2spk");
  const bool is_new =
      speakers == NULL || last_speaker == NULL || strcmp(speaker, last_speaker) != 0;
  if (model.ivector_dim > 0 && !find_ivectors(u, speaker, is_new)) return false;
  check_ivectors(u);
  front_end_apply_online_cmvn(u->features, is_new);
  free(last_speaker);
  last_speaker = program_format("%s", speaker);
  return true;
}

bool nnet3_input_next(nnet3_utterance *u) {
  CuMatrix features;
  for (const char *key; (key = front_end_next(&features)) != NULL;) {
    if (features.cols != model.feature_dim) {
      program_fail("%s has %" PRId64 " features, but the model takes %" PRId64, key, features.cols,
                   model.feature_dim);
    }
    *u = (nnet3_utterance){.key = program_format("%s", key), .features = features};
    if (adapt_to_speaker(u)) return true;
    nnet3_utterance_free(u);
  }
  return false;
}

int64_t nnet3_input_close(void) {
  CuIvectorStream_Free(adaptation), free(last_speaker);
  CuIvectorExtractor_Close(extractor);
  CuTableLookup_Close(ivectors), CuTableLookup_Close(speakers);
  return front_end_close();
}
