// Tests the parser of command-line options.
#include <stdlib.h>
#include <unistd.h>

#include "tests/harness.h"

static struct {
  CuOptions *parser;
  bool binary;
  int64_t count;
  double scale;
  const char *label;
} options;

static CuStatus parse(char **argv) {
  CuOptions_Free(options.parser);
  options.binary = false;
  options.count = 3;
  options.scale = 0.1;
  options.label = "none";
  CHECK_OK(CuOptions_Create(&options.parser, "Usage: demo"));
  CHECK_OK(CuOptions_RegisterBool(options.parser, "binary", &options.binary, "Write binary"));
  CHECK_OK(CuOptions_RegisterInt(options.parser, "frame-count", &options.count, "Frames"));
  CHECK_OK(CuOptions_RegisterDouble(options.parser, "scale", &options.scale, "Scale"));
  CHECK_OK(CuOptions_RegisterString(options.parser, "label", &options.label, "Label"));
  int argc = 0;
  while (argv[argc] != NULL) argc++;
  return CuOptions_Parse(options.parser, argc, argv);
}

#define PARSE(...) parse((char *[]){"demo", __VA_ARGS__, NULL})

TEST(options_set_their_variables, kOnHost) {
  CHECK_OK(PARSE("--binary", "--Frame_Count=-7", "--scale=1", "--scale=2.5e-1", "--label=a=b %s",
                 "in", "--out"));
  CHECK(options.binary && options.count == -7 && options.scale == 0.25 &&
        strcmp(options.label, "a=b %s") == 0);
  CHECK(CuOptions_NumArgs(options.parser) == 2 &&
        strcmp(CuOptions_GetArg(options.parser, 2), "--out") == 0);
  CHECK(CuOptions_GetArg(options.parser, 0) == NULL && CuOptions_GetArg(options.parser, 3) == NULL);
  CHECK_OK(PARSE("--verbose=2", "--binary=F", "--", "--binary"));
  CHECK(!options.binary && CuLog_Verbosity() == 2 && CuOptions_NumArgs(options.parser) == 1);
  CuLog_SetVerbosity(0);
}

TEST(a_bad_option_changes_nothing, kOnHost) {
  CHECK_ERROR(PARSE("--binary", "--frames=1"), kCuErrorArgument, "there is no option --frames");
  CHECK(!options.binary);
  CHECK_ERROR(PARSE("--frame-count=1.5"), kCuErrorArgument, "whole number");
  CHECK_ERROR(PARSE("--frame-count=99999999999999999999"), kCuErrorArgument, "64 bits");
  CHECK_ERROR(PARSE("--scale=0,5"), kCuErrorArgument, "not '0,5'");
  CHECK_ERROR(PARSE("--scale="), kCuErrorArgument, "not ''");
  CHECK_ERROR(PARSE("--scale", "2"), kCuErrorArgument, "--scale=VALUE");
  CHECK_ERROR(PARSE("--binary=maybe"), kCuErrorArgument, "true or false");
  CHECK_ERROR(CuOptions_RegisterBool(options.parser, "Frame_count", &options.binary, ""),
              kCuErrorArgument, "already");
}

static CuStatus parse_file(const char *text, size_t size) {
  char option[] = "--config=/tmp/cumatrix-options-XXXXXX";
  char *path = strchr(option, '=') + 1;
  const int file = mkstemp(path);
  CHECK(file >= 0 && write(file, text, size) == (ssize_t)size && close(file) == 0);
  const CuStatus status = PARSE("--scale=9", option);
  unlink(path);
  return status;
}

#define PARSE_FILE(literal) parse_file(literal, sizeof(literal) - 1)

TEST(a_file_of_options_reads_as_people_save_it, kOnHost) {
  CHECK_OK(
      PARSE_FILE("\xEF\xBB\xBF--frame-count=5 # five\r\n\r\n# note\r--scale=2\n\t--label = two "
                 "words \r\n--binary"));
  CHECK(options.count == 5 && options.scale == 9 && options.binary &&
        strcmp(options.label, "two words") == 0);
  CHECK_ERROR(PARSE_FILE("--binary\r\nscale=2\r\n"), kCuErrorArgument,
              "line 2: 'scale=2' is not --name=value");
  CHECK(!options.binary);
  CHECK_ERROR(PARSE_FILE("\xFF\xFE-\0-\0"), kCuErrorIo, "UTF-16");
  CHECK_ERROR(PARSE_FILE("--config=other"), kCuErrorArgument, "cannot name another");
  CHECK_ERROR(parse_file(new_memory(2 << 20), 2 << 20), kCuErrorIo, "limit");
  CHECK_ERROR(PARSE("--config=/no/such/file"), kCuErrorIo, "cannot open '/no/such/file'");
}

TEST(help_lists_options_with_their_defaults, kOnHost) {
  enum { kSize = 4096 };
  char *text = new_memory(kSize);
  CHECK_OK(PARSE("--scale=5", "--help"));
  CHECK(CuOptions_HelpRequested(options.parser));
  FILE *file = fmemopen(text, kSize, "w");
  CHECK_OK(CuOptions_PrintUsage(options.parser, file));
  fclose(file);
  CHECK(strstr(text, "Usage: demo") == text && strstr(text, "Scale (double, default 0.1)") != NULL);
  CHECK(strstr(text, "--label") < strstr(text, "--verbose"));
}
