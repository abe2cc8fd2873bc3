#include "tools/kaldi-program.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { kErrorStatus = 255, kMaxWriters = 2 };

static bool print_args = true, allow_commands = true, in_double, binary = true, exact;
static const char *use_gpu = "no";
static CuTableWriter *writers[kMaxWriters];
static int writer_count;

static void abandon_writers(void) {
  while (writer_count > 0) CuTableWriter_Abandon(writers[--writer_count]);
}

CuOptions *kaldi_start(const char *name, const char *usage) {
  program_failure_status = kErrorStatus;
  atexit(abandon_writers);
  CuOptions *options = program_start(name, usage);
  CuOptions_RegisterBool(options, "print-args", &print_args, "Echo the command line to stderr");
  CuOptions_RegisterBool(options, "allow-commands", &allow_commands,
                         "Run the shell commands in locations and scp files");
  CuOptions_RegisterString(options, "use-gpu", &use_gpu,
                           "yes, no, optional, wait or a GPU's number");
  return options;
}

void kaldi_register_double(CuOptions *options) {
  CuOptions_RegisterBool(options, "double", &in_double, "Work and write in double, not float");
}

// So that the line in a log can be pasted into a shell.
static void print_quoted(const char *word) {
  static const char kPlain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:.,/";
  const bool plain = word[0] != '\0' && word[strspn(word, kPlain)] == '\0';
  fputs(plain ? "" : "'", stderr);
  for (; *word != '\0'; word++) fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, stderr);
  fputs(plain ? " " : "' ", stderr);
}

void kaldi_parse(CuOptions *options, int argc, char **argv, int arguments) {
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);  // programs in a pipeline share a log
  CuOptions_Parse(options, argc, argv);
  const bool help = CuOptions_HelpRequested(options);
  for (int i = 0; i < argc && print_args && !help; i++) print_quoted(argv[i]);
  if (print_args && !help) fputs("\n", stderr);
  if (help || CuOptions_NumArgs(options) != arguments) {
    CuOptions_PrintUsage(options, stderr);
    CuOptions_Free(options);
    exit(help ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  if (strcmp(use_gpu, "no") != 0) CuDevice_SelectGpuId(use_gpu);
}

CuFileFlags kaldi_read_flags(void) { return allow_commands ? kCuFileAllowCommands : 0; }
CuDtype kaldi_type(void) { return in_double ? kCuDouble : kCuFloat; }

void kaldi_register_output(CuOptions *options) {
  CuOptions_RegisterBool(options, "binary", &binary,
                         "Write one object in binary; a table has 'ark,t'");
  CuOptions_RegisterBool(options, "exact", &exact, "Give text all its digits, not Kaldi's 7");
}

static bool has_extension(const char *name, const char *extension) {
  const char *dot = strrchr(name, '.');
  return name[0] != '|' && dot != NULL && strcasecmp(dot, extension) == 0;
}

CuFileFlags kaldi_write_flags(const char *output) {
  const CuFileFlags format = CuTable_IsSpecifier(output)     ? kCuFileBinary
                             : has_extension(output, ".npy") ? kCuFileNpy
                             : has_extension(output, ".csv") ? kCuFileCsv
                             : binary                        ? kCuFileBinary
                                                             : kCuFileText;
  return kaldi_read_flags() | format | (exact ? kCuFileExact : 0);
}

bool kaldi_has_option(const char *specifier, const char *option) {
  bool is_set = false;
  for (const char *word = specifier;; word++) {
    const size_t length = strcspn(word, ",:"), negations = word[0] == 'n';
    if (length == negations + strlen(option) &&
        memcmp(word + negations, option, strlen(option)) == 0)
      is_set = negations == 0;
    word += length;
    if (*word != ',') return is_set;
  }
}

bool kaldi_copies_tables(const char *input, const char *output) {
  if (CuTable_IsSpecifier(input) != CuTable_IsSpecifier(output)) {
    program_fail("'%s' and '%s' must both be tables, or both single objects", input, output);
  }
  return CuTable_IsSpecifier(input);
}

// Of two tables in one file, the later would replace the other.
static void take_file(const char *path) {
  static struct stat taken[2 * kMaxWriters];
  static int count;
  struct stat file;
  if (strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0) return;  // appended
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink > 1) return;
  for (int i = 0; i < count; i++) {
    if (taken[i].st_dev == file.st_dev && taken[i].st_ino == file.st_ino)
      program_fail("two tables cannot both be written to '%s'", path);
  }
  taken[count++] = file;
}

static void take_files(const char *specifier) {
  char *options = strdup(specifier), *names = options;
  if (options == NULL) program_fail("there is no memory");
  strsep(&names, ":");
  if (strstr(options, "ark") != NULL) {
    if (strstr(options, "scp") != NULL) take_file(strsep(&names, ","));
    if (names != NULL) take_file(names);
  }
  free(options);
}

CuTableWriter *kaldi_open_writer(const char *specifier, CuFileFlags flags) {
  CuTableWriter_Open(&writers[writer_count], specifier, flags);
  CuTableWriter *writer = writers[writer_count++];
  take_files(specifier);
  return writer;
}

void kaldi_close_writers(void) {
  while (writer_count > 0) CuTableWriter_Close(writers[--writer_count]);
}
