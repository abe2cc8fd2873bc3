// Reads the recordings that an argument names, and carries on after a bad one.
#include "tools/recordings.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "tools/program-files.h"

// A file's name may look like a command, an offset or a specifier. If the file exists, it wins. An
// empty argument, as from an unset variable, counts as a file so that it does not read stdin.
static bool is_file(const char *argument) {
  return argument[0] == '\0' || (strcmp(argument, "-") != 0 && access(argument, F_OK) == 0);
}

// Whether CuFile_Path takes a name as it is. Its messages are better than a stream's.
static bool is_plain_path(const char *name) {
  const size_t length = strlen(name);
  return length > 0 && strpbrk(name, "|:[") == NULL && !isspace((unsigned char)name[0]) &&
         !isspace((unsigned char)name[length - 1]);
}

static bool is_script_file(const char *argument) {
  const char *dot = strrchr(argument, '.');
  return dot != NULL && strcmp(dot, ".scp") == 0 && is_file(argument);
}

bool recordings_are_in_table(const char *argument) {
  return is_script_file(argument) || (!is_file(argument) && CuTable_IsSpecifier(argument));
}

typedef struct {
  const char *argument;
  FILE *stream;  // NULL unless the argument is a file whose name is not a plain path
  recording_consumer consume;
  void *context;
} input;

static CuFile file_of(const input *in) {
  return in->stream != NULL ? CuFile_Stream(in->stream) : CuFile_Path(in->argument);
}

static bool report(const input *in) {
  if (in->stream != NULL)
    CuLog_Write(kCuLogError, "%s: %s", in->argument, CuError_Message());
  else
    CuLog_Write(kCuLogError, "%s", CuError_Message());
  return false;
}

static void deliver(const input *in, audio *a, const char *key) {
  const char *name = key != NULL ? key : in->argument;
  if (a->warning != NULL) CuLog_Write(kCuLogWarning, "%s: %s.", name, a->warning);
  in->consume((recording){program_format("%s", name), key != NULL, *a}, in->context);
  *a = (audio){.in_archive = a->in_archive, .is_streamed = true};
}

static bool read_single(const input *in) {
  audio a = {.is_streamed = true};
  CuTokenReader *reader;
  CuStatus status = CuTokenReader_Open(&reader, file_of(in), program_read_flags());
  if (status == kCuOk) status = audio_read(reader, &a);
  const bool is_read = CuTokenReader_Close(reader) == kCuOk && status == kCuOk;
  if (is_read) deliver(in, &a, NULL);
  audio_free(&a);
  return is_read || report(in);
}

// A table that cannot go on repeats its error, whereas each bad entry's error has its own line
// number.
static bool read_table(const input *in) {
  const bool is_specifier = !is_script_file(in->argument);
  audio a = {.in_archive = is_specifier && specifier_has_option(in->argument, "ark"),
             .is_streamed = true};
  CuTableReader *reader;
  const CuStatus opened =
      is_specifier ? CuTableReader_Open(&reader, in->argument, program_read_flags())
                   : CuTableReader_OpenFile(&reader, "scp", file_of(in), program_read_flags());
  if (opened != kCuOk) return report(in);
  char *last_error = NULL;
  bool is_empty = true;
  for (const char *key;; is_empty = false) {
    if (CuTableReader_NextObject(reader, &key, audio_read, &a) == kCuOk) {
      if (key == NULL) break;
      deliver(in, &a, key);
    } else {
      if (last_error != NULL && strcmp(last_error, CuError_Message()) == 0) break;
      free(last_error);
      last_error = program_format("%s", CuError_Message());
      report(in);
    }
  }
  CuTableReader_Close(reader);  // any error that it has was reported above
  if (is_empty) CuLog_Write(kCuLogError, "%s has no recordings", in->argument);
  const bool succeeded = !is_empty && last_error == NULL;
  free(last_error);
  audio_free(&a);
  return succeeded;
}

bool recordings_read(const char *argument, recording_consumer consume, void *context) {
  input in = {argument, NULL, consume, context};
  if (is_file(argument) && !is_plain_path(argument) &&
      (in.stream = fopen(argument, "rbe")) == NULL) {
    CuLog_Write(kCuLogError, "cannot open '%s': %s", argument, strerror(errno));
    return false;
  }
  const bool succeeded = recordings_are_in_table(argument) ? read_table(&in) : read_single(&in);
  if (in.stream != NULL) fclose(in.stream);
  return succeeded;
}
