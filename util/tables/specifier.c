// Parses Kaldi's rspecifiers and wspecifiers, such as "ark,t:file".
#include "util/tables/tables.h"

enum { kReading = 1, kWriting = 2, kEither = 3 };

#define FIELD(name) offsetof(cmx_table_options, name)
static const struct {
  const char *name;
  size_t field;
  bool value;
  int use;
} kOptions[] = {
    {"ark", FIELD(archive), true, kEither},
    {"scp", FIELD(script), true, kEither},
    {"t", FIELD(text), true, kEither},
    {"b", FIELD(text), false, kEither},
    {"f", FIELD(flush), true, kWriting},
    {"nf", FIELD(flush), false, kWriting},
    {"p", FIELD(permissive), true, kEither},
    {"np", FIELD(permissive), false, kReading},
    {"s", FIELD(sorted), true, kReading},
    {"ns", FIELD(sorted), false, kReading},
    {"cs", FIELD(called_sorted), true, kReading},
    {"ncs", FIELD(called_sorted), false, kReading},
    {"o", FIELD(once), true, kReading},
    {"no", FIELD(once), false, kReading},
    {"bg", FIELD(read_ahead), true, kReading},
};

static CuStatus set_option(const char *word, size_t length, bool to_write,
                           cmx_table_options *options) {
  for (int i = 0; i < CMX_COUNT(kOptions); i++) {
    if (strlen(kOptions[i].name) != length || strncmp(word, kOptions[i].name, length) != 0)
      continue;
    if (!(kOptions[i].use & (to_write ? kWriting : kReading))) break;
    if (kOptions[i].field == FIELD(archive) && options->script && to_write) {
      return cmx_fail(kCuErrorArgument, "'ark' must come before 'scp'");
    }
    *(bool *)((char *)options + kOptions[i].field) = kOptions[i].value;
    return kCuOk;
  }
  return cmx_fail(kCuErrorArgument, "'%.*s' is not an option for %s a table",
                  (int)cmx_min((int64_t)length, 40), word, to_write ? "writing" : "reading");
}

// Parses the part before the colon.
static CuStatus parse_options(const char *text, size_t length, bool to_write,
                              cmx_table_options *options) {
  for (size_t at = 0, size = 0; at <= length; at += size + 1) {
    size = (size_t)cmx_min((int64_t)strcspn(text + at, ","), (int64_t)(length - at));
    CMX_TRY(set_option(text + at, size, to_write, options));
  }
  if (options->archive != options->script || (to_write && options->archive)) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the options need one of 'ark' and 'scp'");
}

CuStatus cmx_parse_request(cmx_table_request request, bool to_write, cmx_table_options *options,
                           CuFile *file) {
  const char *text = request.options;
  CMX_TRY(cmx_require_pointer(text, "the specifier"));
  CMX_TRY(cmx_check_file_flags(request.flags));
  if (request.file == NULL && !CuTable_IsSpecifier(text)) {
    return cmx_fail(kCuErrorArgument,
                    "'%.200s' does not name a table: start it with 'ark:' or 'scp:'", text);
  }
  const size_t length = request.file != NULL ? strlen(text) : strcspn(text, ":");
  *file = request.file != NULL ? *request.file : CuFile_Path(text + length + 1);
  *options = (cmx_table_options){.text = request.flags & kCuFileText};
  const CuStatus status = parse_options(text, length, to_write, options);
  return status == kCuOk ? kCuOk : cmx_fail(status, "in '%.200s', %s", text, cmx_cause());
}
