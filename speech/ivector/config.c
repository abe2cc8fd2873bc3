// Reads an i-vector extractor's config files, and finds the files that they name.
#include <string.h>
#include <sys/stat.h>

#include "speech/ivector/extractor.h"

// These bound a stream's buffers.
enum { kMaxPeriod = 10000, kMaxContext = 1000, kMaxCmnWindow = 1000000 };

static const char *const kFileOptions[kIvectorFiles] = {[kSpliceConfig] = "splice-config",
                                                        [kCmvnConfig] = "cmvn-config",
                                                        [kGlobalCmvnStats] = "global-cmvn-stats",
                                                        [kLdaMatrix] = "lda-matrix",
                                                        [kDiagUbm] = "diag-ubm",
                                                        [kIvectorModel] = "ivector-extractor"};

// The parser treats '_' and '-' alike, so each option is named after its field.
#define REGISTER(Type, field) SPEECH_TRY(CuOptions_Register##Type(parser, #field, &s->field, ""))

#define REQUIRE(condition, rule) \
  if (!(condition)) return CuError_Report(kCuErrorFormat, kIvectorOpen, "%s: %s", file, rule)

static CuStatus parse(CuOptions *parser, const char *file) {
  char option[PATH_MAX + sizeof "--config="];
  if (snprintf(option, sizeof option, "--config=%s", file) >= (int)sizeof option)
    return CuError_Report(kCuErrorIo, kIvectorOpen, "the config's path is too long");
  return CuOptions_Parse(parser, 2, (char *[]){option, option});
}

// Sets `path` to the first `length` bytes of `folder`, then `step`, then `tail`.
static bool is_file(char *path, const char *folder, int length, const char *step,
                    const char *tail) {
  struct stat info;
  return snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, step, tail) < PATH_MAX &&
         stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

// Kaldi's scripts write the paths of the machine that trained the model.
static CuStatus find_file(char *path, const char *option, const char *written, const char *config) {
  if (written[0] == '\0')
    return CuError_Report(kCuErrorFormat, kIvectorOpen, "%s: --%s is missing", config, option);
  if (strcmp(written, "-") != 0 && is_file(path, "", 0, "", written)) return kCuOk;
  const char *slash = strrchr(config, '/');
  const int folder = slash != NULL ? (int)(slash + 1 - config) : 0;
  for (const char *tail = written; tail != NULL; tail = strchr(tail, '/')) {
    tail += strspn(tail, "/");
    if (is_file(path, config, folder, "./", tail) || is_file(path, config, folder, "../", tail))
      return kCuOk;
  }
  return CuError_Report(kCuErrorIo, kIvectorOpen, "%s: --%s names '%s', but there is no such file",
                        config, option, written);
}

static CuStatus read_main(CuOptions *parser, ivector_settings *s, ivector_paths *paths,
                          const char *file) {
  const char *written[kIvectorFiles];
  for (int i = 0; i < kIvectorFiles; i++) {
    written[i] = "";
    SPEECH_TRY(CuOptions_RegisterString(parser, kFileOptions[i], &written[i], ""));
  }
  REGISTER(Bool, online_cmvn_iextractor);
  REGISTER(Int, ivector_period);
  REGISTER(Int, num_gselect);
  REGISTER(Double, min_post);
  REGISTER(Double, posterior_scale);
  REGISTER(Double, max_count);
  REGISTER(Double, max_remembered_frames);
  bool greedy = false, most_recent = false;
  SPEECH_TRY(CuOptions_RegisterBool(parser, "greedy-ivector-extractor", &greedy, ""));
  SPEECH_TRY(CuOptions_RegisterBool(parser, "use-most-recent-ivector", &most_recent, ""));
  SPEECH_TRY(parse(parser, file));

  if (greedy || most_recent)
    return CuError_Report(kCuErrorUnsupported, kIvectorOpen,
                          "%s: --%s=true would make the result depend on how the input is cut",
                          file, greedy ? "greedy-ivector-extractor" : "use-most-recent-ivector");
  REQUIRE(s->ivector_period >= 1 && s->ivector_period <= kMaxPeriod,
          "--ivector-period must be from 1 to 10000");
  REQUIRE(s->num_gselect >= 1, "--num-gselect must be positive");
  REQUIRE(s->min_post >= 0 && s->min_post < 0.5, "--min-post must be at least 0, and below 0.5");
  REQUIRE(s->posterior_scale > 0 && s->posterior_scale <= 1,
          "--posterior-scale must be above 0, and at most 1");
  REQUIRE(s->max_count >= 0, "--max-count must be at least 0");
  REQUIRE(s->max_remembered_frames >= 0, "--max-remembered-frames must be at least 0");
  for (int i = 0; i < kIvectorFiles; i++)
    SPEECH_TRY(find_file(paths->of[i], kFileOptions[i], written[i], file));
  return kCuOk;
}

static CuStatus read_splice(CuOptions *parser, ivector_settings *s, const char *file) {
  REGISTER(Int, left_context);
  REGISTER(Int, right_context);
  SPEECH_TRY(parse(parser, file));
  REQUIRE(speech_min(s->left_context, s->right_context) >= 0 &&
              speech_max(s->left_context, s->right_context) <= kMaxContext,
          "--left-context and --right-context must be from 0 to 1000");
  return kCuOk;
}

static CuStatus read_cmvn(CuOptions *parser, CuOnlineCmvnOptions *o, const char *file) {
  const char *skip_dims = "";
  SPEECH_TRY(CuOnlineCmvnOptions_Register(o, parser));
  SPEECH_TRY(CuOptions_RegisterString(parser, "skip-dims", &skip_dims, ""));
  SPEECH_TRY(parse(parser, file));
  if (skip_dims[0] != '\0')
    return CuError_Report(kCuErrorUnsupported, kIvectorOpen, "%s: --skip-dims is not supported",
                          file);
  REQUIRE(o->cmn_window >= 1 && o->cmn_window <= kMaxCmnWindow,
          "--cmn-window must be from 1 to 1000000");
  REQUIRE(o->speaker_frames >= 0 && o->global_frames >= 0,
          "--speaker-frames and --global-frames must be at least 0");
  REQUIRE(o->norm_means || !o->norm_vars, "--norm-vars needs --norm-means");
  return kCuOk;
}

CuStatus cmx_ivector_read_config(ivector_settings *s, ivector_paths *paths, const char *config) {
  *s = (ivector_settings){.left_context = 4,
                          .right_context = 4,
                          .cmvn = CuOnlineCmvnOptions_Default(),
                          .ivector_period = 10,
                          .num_gselect = 5,
                          .min_post = 0.025,
                          .posterior_scale = 0.1,
                          .max_remembered_frames = 1000};
  CuOptions *parsers[3] = {NULL};
  CuStatus status = kCuOk;
  for (int i = 0; i < SPEECH_COUNT(parsers) && status == kCuOk; i++)
    status = CuOptions_Create(&parsers[i], "");
  if (status == kCuOk) status = read_main(parsers[0], s, paths, config);
  if (status == kCuOk) status = read_splice(parsers[1], s, paths->of[kSpliceConfig]);
  if (status == kCuOk) status = read_cmvn(parsers[2], &s->cmvn, paths->of[kCmvnConfig]);
  for (int i = 0; i < SPEECH_COUNT(parsers); i++) CuOptions_Free(parsers[i]);
  return status;
}
