// Starts and ends a program, and reports its errors.
#include "tools/program.h"

#include <stdarg.h>

enum { kKaldiErrorStatus = 255 };

static program_info program;
static CuOptions *options;
static bool print_args, print_version;
static const char *weights = "float";

// ---- Errors ----

void program_fail(const char *format, ...) {
  char message[8192];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fflush(stdout);
  CuLog_ToStderr(kCuLogError, message, (void *)program.name);
  exit(program.like_kaldi ? kKaldiErrorStatus : EXIT_FAILURE);
}

static void fail_on_error(CuStatus status, const char *message, void *context) {
  (void)status;
  (void)context;
  program_fail("%s", message);
}

bool program_skip(const char *key, const char *reason) {
  CuLog_Write(kCuLogWarning, "Skipping %s: %s.", key, reason);
  return false;
}

// ---- The command line ----

CuOptions *program_start(program_info info) {
  program = info;
  print_args = program.like_kaldi;
  // Programs in a pipeline share a log, so each of its lines should be one write.
  if (program.like_kaldi) setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
  CuLog_SetHandler(CuLog_ToStderr, (void *)program.name);
  CuError_SetHandler(fail_on_error, NULL);
  CuOptions_Create(&options, program.usage);
  CuOptions_RegisterBool(options, "version", &print_version, "Print the version, and exit");
  if (program.like_kaldi)
    CuOptions_RegisterBool(options, "print-args", &print_args, "Echo the command line to stderr");
  if (program.use_gpu != NULL)
    CuOptions_RegisterString(options, "use-gpu", &program.use_gpu,
                             "yes, no, optional, wait or a GPU's index");
  return options;
}

// The quotes let a user paste the logged command line into a shell.
static void print_quoted(const char *word) {
  static const char kPlain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:.,/";
  const bool plain = word[0] != '\0' && word[strspn(word, kPlain)] == '\0';
  fputs(plain ? "" : "'", stderr);
  for (; *word != '\0'; word++) fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, stderr);
  fputs(plain ? " " : "' ", stderr);
}

static void check_argument_count(void) {
  const int count = CuOptions_NumArgs(options);
  if (count == program.arguments || (count > 0 && count == program.other_arguments)) return;
  if (program.last_repeats && count > program.arguments) return;
  if (program.arguments == 0) {
    program_fail("unexpected argument '%s': options are written --name=value (see --help)",
                 CuOptions_GetArg(options, 1));
  }
  CuOptions_PrintUsage(options, stderr);
  exit(program_finish(false));
}

void program_parse(int argc, char **argv) {
  CuOptions_Parse(options, argc, argv);
  if (CuOptions_HelpRequested(options)) {
    CuOptions_PrintUsage(options, program.like_kaldi ? stderr : stdout);
    exit(program_finish(true));
  }
  if (print_version) {
    printf("%s (cumatrix) %s\n", program.name, CuBuild_Version());
    exit(program_finish(true));
  }
  for (int i = 0; i < argc && print_args; i++) print_quoted(argv[i]);
  if (print_args) fputs("\n", stderr);
  check_argument_count();
  if (program.use_gpu != NULL) CuDevice_SelectGpuId(program.use_gpu);
}

int program_finish(bool succeeded) {
  CuOptions_Free(options);
  if (fflush(stdout) != 0 || ferror(stdout)) program_fail("cannot write to standard output");
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

void program_register_weights(void) {
  CuOptions_RegisterString(options, "weights", &weights, "float, half, bfloat16 or int8");
}

CuWeightFormat program_weight_format(void) {
  static const char *const kNames[] = {[kCuWeightsFloat] = "float",
                                       [kCuWeightsHalf] = "half",
                                       [kCuWeightsBFloat16] = "bfloat16",
                                       [kCuWeightsInt8] = "int8"};
  for (CuWeightFormat f = 0; f < PROGRAM_COUNT(kNames); f++) {
    if (strcmp(weights, kNames[f]) == 0) return f;
  }
  program_fail("--weights must be float, half, bfloat16 or int8, not '%s'", weights);
}

void program_register_model_weights(void) {
  weights = "auto";
  CuOptions_RegisterString(options, "weights", &weights,
                           "float, half, bfloat16, int8, or auto for the model's own choice");
}

const CuWeightFormat *program_model_weights(void) {
  static CuWeightFormat format;
  if (strcmp(weights, "auto") == 0) return NULL;
  format = program_weight_format();
  return &format;
}

// ---- Memory ----

char *program_format(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  const int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  return program_allocated(length >= 0 ? text : NULL);
}

CuMatrix program_matrix(int64_t rows, int64_t cols) {
  CuMatrix m = {0};
  CuMatrix_Resize(&m, rows, cols, kCuUndefined);
  return m;
}
