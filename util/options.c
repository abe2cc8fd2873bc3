// The parser of command lines and configuration files. It stages every value and stores them only
// at the end, so a failed parse changes nothing.
#include "cumatrix/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/allocate.h"
#include "cudamatrix/ops/gemm/gemm.h"
#include "cumatrix/log.h"
#include "util/decimal.h"
#include "util/input.h"
#include "util/opaque.h"
#include "util/output.h"
#include "util/text.h"

enum { kMaxConfigBytes = 1 << 20, kHelpIndent = 24 };

typedef enum { kBool, kInt, kDouble, kString } option_type;

static const struct {
  const char *name, *expected;
  size_t size;
} kTypes[] = {
    [kBool] = {"bool", "true or false", sizeof(bool)},
    [kInt] = {"int", "a whole number that fits in 64 bits", sizeof(int64_t)},
    [kDouble] = {"double", "a number such as 0.5 or 1e-3", sizeof(double)},
    [kString] = {"string", "text", sizeof(const char *)},
};

typedef union {
  bool flag;
  int64_t integer;
  double real;
  const char *text;
} option_value;

typedef struct option {
  struct option *next;
  const char *name, *help;
  option_type type;
  void *variable;
  option_value initial, staged;
  bool given;
} option;

// All of a parser's allocations are on one list, and are freed with the parser.
typedef struct allocation {
  struct allocation *next;
  max_align_t bytes[];
} allocation;

typedef struct {
  cmx_opaque opaque;
  allocation *allocations;
  const char *usage;
  option *first, *verbose_option;
  const char **args;
  int32_t arg_count;
  bool help;
  int64_t verbosity;
  const char *config;
} option_parser;

static void *allocate(option_parser *options, size_t size) {
  allocation *block = cmx_calloc(1, sizeof *block + size);
  if (block == NULL) return NULL;
  block->next = options->allocations;
  options->allocations = block;
  return block->bytes;
}

static CuStatus copy_string(option_parser *options, const char *text, const char **copy) {
  const size_t size = strlen(text) + 1;
  char *kept = allocate(options, size);
  if (kept == NULL) return cmx_no_memory();
  *copy = memcpy(kept, text, size);
  return kCuOk;
}

static int normalised(char c) { return c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

// Finds the option named by `written`, up to any '='. Case is ignored, and '_' equals '-'.
static option *find(const option_parser *options, const char *written) {
  const size_t length = strcspn(written, "=");
  for (option *o = options->first; o != NULL; o = o->next) {
    size_t i = 0;
    while (i < length && normalised(o->name[i]) == normalised(written[i])) i++;
    if (i == length && o->name[i] == '\0') return o;
  }
  return NULL;
}

static CuStatus add(CuOptions *handle, const char *name, option_type type, void *value,
                    const char *help) {
  CMX_TRY_FIND(option_parser, options, handle, kCmxOptions);
  CMX_TRY(cmx_require_pointer(name, "name"));
  CMX_TRY(cmx_require_pointer(value, "value"));
  if (name[0] == '\0' || name[0] == '-' || name[strcspn(name, "= \t")] != '\0') {
    return cmx_fail(kCuErrorArgument, "'%s' cannot name an option", name);
  }
  if (find(options, name) != NULL) {
    return cmx_fail(kCuErrorArgument, "--%s is already registered", name);
  }
  option *added = allocate(options, sizeof *added);
  if (added == NULL) return cmx_no_memory();
  *added = (option){.type = type, .variable = value};
  memcpy(&added->initial, value, kTypes[type].size);
  CMX_TRY(copy_string(options, name, &added->name));
  CMX_TRY(copy_string(options, help != NULL ? help : "", &added->help));
  if (type == kString && added->initial.text != NULL) {
    CMX_TRY(copy_string(options, added->initial.text, &added->initial.text));
  }
  // The program's own options are listed first, in their order.
  option **place = &options->first;
  while (*place != NULL && *place != options->verbose_option) place = &(*place)->next;
  added->next = *place;
  *place = added;
  return kCuOk;
}

static CuStatus set_up(option_parser *options, const char *usage) {
  CMX_TRY(copy_string(options, usage != NULL ? usage : "", &options->usage));
  options->verbosity = CuLog_Verbosity();
  CMX_TRY(add(options->opaque.handle, "verbose", kInt, &options->verbosity, "How much to log"));
  CMX_TRY(add(options->opaque.handle, "config", kString, &options->config,
              "A file of options, one per line"));
  CMX_TRY(add(options->opaque.handle, "help", kBool, &options->help, "Print this text"));
  options->verbose_option = options->first;
  return kCuOk;
}

CuStatus CuOptions_Create(CuOptions **options, const char *usage) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(options, "options")));
  *options = NULL;
  option_parser *parser = cmx_opaque_create(kCmxOptions, sizeof *parser);
  if (parser == NULL) return cmx_report(__func__, cmx_no_memory());
  const CuStatus status = set_up(parser, usage);
  if (status == kCuOk) {
    *options = parser->opaque.handle;
  } else {
    CuOptions_Free(parser->opaque.handle);
  }
  return cmx_report(__func__, status);
}

void CuOptions_Free(CuOptions *options) {
  if (options == NULL) return;
  option_parser *parser = cmx_opaque_find(options, kCmxOptions);
  if (parser == NULL) {
    cmx_report(__func__, cmx_opaque_refuse(options, kCmxOptions));
    return;
  }
  while (parser->allocations != NULL) {
    allocation *block = parser->allocations;
    parser->allocations = block->next;
    free(block);
  }
  cmx_opaque_free(parser);
}

CuStatus CuOptions_RegisterBool(CuOptions *options, const char *name, bool *value,
                                const char *help) {
  return cmx_report(__func__, add(options, name, kBool, value, help));
}

CuStatus CuOptions_RegisterInt(CuOptions *options, const char *name, int64_t *value,
                               const char *help) {
  return cmx_report(__func__, add(options, name, kInt, value, help));
}

CuStatus CuOptions_RegisterDouble(CuOptions *options, const char *name, double *value,
                                  const char *help) {
  return cmx_report(__func__, add(options, name, kDouble, value, help));
}

CuStatus CuOptions_RegisterString(CuOptions *options, const char *name, const char **value,
                                  const char *help) {
  return cmx_report(__func__, add(options, name, kString, value, help));
}

static bool is_option(const char *word) { return strncmp(word, "--", 2) == 0; }

static bool parse_bool(const char *text, bool *value) {
  static const char *const kFalseThenTrue[] = {"false", "true", "f", "t", "0", "1"};
  for (int i = 0; i < CMX_COUNT(kFalseThenTrue); i++) {
    if (strcasecmp(text, kFalseThenTrue[i]) != 0) continue;
    *value = i % 2 == 1;
    return true;
  }
  return false;
}

// `word` is "--name" or "--name=value".
static CuStatus stage(option_parser *options, const char *word) {
  const char *equals = strchr(word, '=');
  option *o = find(options, word + 2);
  if (o == NULL) {
    return cmx_fail(kCuErrorArgument, "there is no option %.*s (--help lists them)",
                    (int)strcspn(word, "="), word);
  }
  if (equals == NULL && o->type != kBool) {
    return cmx_fail(kCuErrorArgument, "--%s needs a value: write --%s=VALUE", o->name, o->name);
  }
  const char *text = equals != NULL ? equals + 1 : "true";
  o->given = true;
  if (o->type == kString) return copy_string(options, text, &o->staged.text);
  const bool understood = o->type == kBool  ? parse_bool(text, &o->staged.flag)
                          : o->type == kInt ? cmx_parse_int(text, &o->staged.integer)
                                            : cmx_parse_double(text, &o->staged.real);
  if (understood) return kCuOk;
  return cmx_fail(kCuErrorArgument, "--%s must be %s, not '%s'", o->name, kTypes[o->type].expected,
                  text);
}

static bool names_config(const option_parser *options, const char *word) {
  const option *o = find(options, word + 2);
  return o != NULL && o->variable == &options->config;
}

static CuStatus stage_line(option_parser *options, char *line) {
  line[strcspn(line, "#")] = '\0';
  line = cmx_trim(line);
  if (line[0] == '\0') return kCuOk;
  if (!is_option(line)) return cmx_fail(kCuErrorArgument, "'%.80s' is not --name=value", line);
  if (names_config(options, line)) {
    return cmx_fail(kCuErrorArgument, "a file of options cannot name another");
  }
  // In a file, people put spaces around the '=', since no shell splits the word there.
  char *equals = strchr(line, '=');
  if (equals != NULL) {
    *equals = '\0';
    const char *value = cmx_trim(equals + 1);
    equals = line + strlen(cmx_trim(line));
    *equals = '=';
    memmove(equals + 1, value, strlen(value) + 1);
  }
  return stage(options, line);
}

static CuStatus stage_lines(option_parser *options, cmx_input *in, cmx_bytes *line) {
  do {
    line->size = 0;
    const CuStatus status = cmx_read_line(in, kMaxConfigBytes, line);
    if (cmx_max(in->size, in->offset) > kMaxConfigBytes)
      return cmx_fail(kCuErrorIo, "the file is longer than the limit of %d bytes", kMaxConfigBytes);
    if (status != kCuOk) return status == kCuErrorOutOfMemory ? status : kCuErrorIo;
    CMX_TRY(stage_line(options, cmx_skip_byte_order_mark(line->data)));
  } while (cmx_accept_line_end(in));
  return kCuOk;
}

static CuStatus stage_file(option_parser *options, const char *path) {
  cmx_input in;
  cmx_bytes line = {0};
  CuStatus status = cmx_input_open_path(&in, path);
  if (status == kCuOk) status = cmx_input_locate(&in, NULL, stage_lines(options, &in, &line));
  free(line.data);
  return cmx_input_close(&in, status);
}

static CuStatus copy_args(option_parser *options, int count, char *const *words) {
  const char **args = allocate(options, (size_t)count * sizeof *args);
  if (args == NULL) return cmx_no_memory();
  for (int i = 0; i < count; i++) CMX_TRY(copy_string(options, words[i], &args[i]));
  options->args = args;
  options->arg_count = count;
  return kCuOk;
}

static CuStatus parse(CuOptions *handle, int argc, char *const *argv) {
  CMX_TRY_FIND(option_parser, options, handle, kCmxOptions);
  CMX_TRY(cmx_require_pointer(argv, "argv"));
  for (int i = 1; i < argc; i++) CMX_TRY(cmx_require_pointer(argv[i], "an argument"));
  for (option *o = options->first; o != NULL; o = o->next) o->given = false;

  int end = 1;
  while (end < argc && is_option(argv[end]) && argv[end][2] != '\0') end++;
  for (int i = 1; i < end; i++) {
    const char *equals = strchr(argv[i], '=');
    if (equals != NULL && names_config(options, argv[i])) CMX_TRY(stage_file(options, equals + 1));
  }
  for (int i = 1; i < end; i++) CMX_TRY(stage(options, argv[i]));
  if (end < argc && strcmp(argv[end], "--") == 0) end++;
  CMX_TRY(copy_args(options, (int)cmx_max(0, argc - end), argv + end));

  for (const option *o = options->first; o != NULL; o = o->next) {
    if (o->given) memcpy(o->variable, &o->staged, kTypes[o->type].size);
  }
  if (options->verbose_option->given) {
    CuLog_SetVerbosity((int32_t)cmx_clamp(options->verbosity, INT32_MIN, INT32_MAX));
  }
  return kCuOk;
}

CuStatus CuOptions_Parse(CuOptions *options, int argc, char *const *argv) {
  return cmx_report(__func__, parse(options, argc, argv));
}

bool CuOptions_HelpRequested(const CuOptions *options) {
  const option_parser *parser = cmx_opaque_find(options, kCmxOptions);
  return parser != NULL && parser->help;
}

static void put_option(cmx_output *out, const option *o) {
  cmx_put_format(out, "  --%-*s %s (%s, default ", kHelpIndent - 5, o->name, o->help,
                 kTypes[o->type].name);
  char number[kCmxNumberSize];
  switch (o->type) {
    case kBool: cmx_put_text(out, o->initial.flag ? "true" : "false"); break;
    case kInt: cmx_put_integer(out, o->initial.integer); break;
    case kString:
      cmx_put_format(out, "\"%s\"", o->initial.text != NULL ? o->initial.text : "");
      break;
    case kDouble: cmx_format_number(number, o->initial.real, kCuDouble); cmx_put_text(out, number);
  }
  cmx_put_text(out, ")\n");
}

static CuStatus print_usage(const CuOptions *handle, FILE *file) {
  CMX_TRY_FIND(const option_parser, options, handle, kCmxOptions);
  CMX_TRY(cmx_require_pointer(file, "file"));
  cmx_output out;
  const CuStatus status = cmx_output_open(&out, CuFile_Stream(file), 0, false);
  if (status == kCuOk) {
    cmx_put_format(&out, "%s\n\nOptions:\n", options->usage);
    for (const option *o = options->first; o != NULL; o = o->next) put_option(&out, o);
  }
  return cmx_output_close(&out, status);
}

CuStatus CuOptions_PrintUsage(const CuOptions *options, FILE *file) {
  return cmx_report(__func__, print_usage(options, file));
}

int32_t CuOptions_NumArgs(const CuOptions *options) {
  const option_parser *parser = cmx_opaque_find(options, kCmxOptions);
  return parser != NULL ? parser->arg_count : 0;
}

const char *CuOptions_GetArg(const CuOptions *options, int32_t position) {
  const option_parser *parser = cmx_opaque_find(options, kCmxOptions);
  return parser != NULL && position >= 1 && position <= parser->arg_count
             ? parser->args[position - 1]
             : NULL;
}

CuStatus CuDevice_RegisterDeviceOptions(CuOptions *options) {
  CMX_TRY(
      cmx_report(__func__, add(options, "cuda-use-tensor-cores", kBool, &cmx_tensor_cores_option,
                               "Let float products round their operands to half")));
  return cmx_report(__func__, add(options, "cuda-use-tf32-compute", kBool, &cmx_tf32_option,
                                  "Let float products round their operands to TF32"));
}
