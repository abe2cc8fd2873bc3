// Implements the file options, and keeps track of the open output tables.
#include "tools/program-files.h"

#include <strings.h>
#include <sys/stat.h>

enum { kMaxWriters = 2 };

static bool allow_commands = true, in_double, binary = true, exact;
static CuTableWriter *writers[kMaxWriters];
static int writer_count;

void program_register_input(CuOptions *options) {
  CuOptions_RegisterBool(options, "allow-commands", &allow_commands,
                         "Run the shell commands in filenames and scp files");
}

void program_register_double(CuOptions *options) {
  CuOptions_RegisterBool(options, "double", &in_double, "Work and write in double, not float");
}

CuFileFlags program_read_flags(void) { return allow_commands ? kCuFileAllowCommands : 0; }
CuDtype program_dtype(void) { return in_double ? kCuDouble : kCuFloat; }

void program_register_output(CuOptions *options) {
  CuOptions_RegisterBool(options, "binary", &binary,
                         "Write a single object in binary; tables use 'ark,t' for text");
  CuOptions_RegisterBool(options, "exact", &exact,
                         "Write text with full precision, not Kaldi's 7 digits");
}

static bool has_extension(const char *name, const char *extension) {
  const char *dot = strrchr(name, '.');
  return name[0] != '|' && dot != NULL && strcasecmp(dot, extension) == 0;
}

CuFileFlags program_write_flags(const char *output) {
  const CuFileFlags format = CuTable_IsSpecifier(output)     ? kCuFileBinary
                             : has_extension(output, ".npy") ? kCuFileNpy
                             : has_extension(output, ".csv") ? kCuFileCsv
                             : binary                        ? kCuFileBinary
                                                             : kCuFileText;
  return program_read_flags() | format | (exact ? kCuFileExact : 0);
}

bool specifier_has_option(const char *specifier, const char *option) {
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

bool program_copies_tables(const char *input, const char *output) {
  if (CuTable_IsSpecifier(input) != CuTable_IsSpecifier(output)) {
    program_fail("'%s' and '%s' must both be tables, or both single objects", input, output);
  }
  return CuTable_IsSpecifier(input);
}

// Refuses a file that another output table already uses, since one table would replace the other.
static void claim_file(const char *path) {
  static struct stat taken[2 * kMaxWriters];
  static int count;
  struct stat file;
  if (strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0)
    return;  // these are appended to
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink > 1) return;
  for (int i = 0; i < count; i++) {
    if (taken[i].st_dev == file.st_dev && taken[i].st_ino == file.st_ino)
      program_fail("two tables cannot both be written to '%s'", path);
  }
  taken[count++] = file;
}

static void claim_files(const char *specifier) {
  char *options = program_format("%s", specifier), *names = options;
  strsep(&names, ":");
  if (strstr(options, "ark") != NULL) {
    if (strstr(options, "scp") != NULL) claim_file(strsep(&names, ","));
    if (names != NULL) claim_file(names);
  }
  free(options);
}

static void abandon_writers(void) {
  while (writer_count > 0) CuTableWriter_Abandon(writers[--writer_count]);
}

CuTableWriter *program_open_writer(const char *specifier, CuFileFlags flags) {
  if (writer_count == 0) atexit(abandon_writers);
  CuTableWriter_Open(&writers[writer_count], specifier, flags);
  CuTableWriter *writer = writers[writer_count++];
  claim_files(specifier);
  return writer;
}

void program_close_writers(void) {
  while (writer_count > 0) CuTableWriter_Close(writers[--writer_count]);
}
