#include "util/safetensors/header.h"

#include "base/allocate.h"
#include "base/stack.h"
#include "config.h"

static const cmx_tensor_type kTypes[] = {
    {"F32", 4, 'f', kCuFloat},     {"F64", 8, 'f', kCuDouble}, {"F16", 2, 'f', kCuHalf},
    {"BF16", 2, 'f', kCuBFloat16}, {"I8", 1, 'i', kCuInt8},    {"I16", 2, 'i', kCuInt16},
    {"I32", 4, 'i', kCuInt32},     {"I64", 8, 'i', -1},        {"U8", 1, 'u', -1},
    {"U16", 2, 'u', -1},           {"U32", 4, 'u', -1},        {"U64", 8, 'u', -1},
    {"BOOL", 1, 'u', -1}};

const cmx_tensor_type *cmx_tensor_type_named(const char *name) {
  for (int i = 0; i < CMX_COUNT(kTypes); i++) {
    if (strcmp(kTypes[i].name, name) == 0) return &kTypes[i];
  }
  return NULL;
}

const cmx_tensor_type *cmx_tensor_type_for(CuDtype t) {
  for (int i = 0; i < CMX_COUNT(kTypes); i++) {
    if (kTypes[i].dtype == t) return &kTypes[i];
  }
  return NULL;
}

// A 0 must not hide sizes whose product overflows.
int64_t cmx_count_elements(const int64_t *shape, int64_t rank) {
  int64_t count = 1;
  bool is_empty = false;
  for (int64_t i = 0; i < rank; i++) {
    is_empty |= shape[i] == 0;
    if (shape[i] < 0 || __builtin_mul_overflow(count, cmx_max(1, shape[i]), &count) ||
        count > INT64_MAX / 16)
      return -1;
  }
  return is_empty ? 0 : count;
}

#ifdef CMX_HAVE_JANSSON
#include <jansson.h>

bool CuBuild_HasSafetensors(void) { return true; }

static const char kMetadata[] = "__metadata__";

static CuStatus parse_tensor(cmx_tensor *t, const char *name, json_t *entry) {
  json_t *shape = NULL;
  json_int_t begin = 0, end = 0;
  json_error_t error;
  t->info.name = name;
  if (json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]!}", "dtype", &t->info.type, "shape",
                     &shape, "data_offsets", &begin, &end) != 0)
    return cmx_fail(kCuErrorFormat, "the header's entry for '%.200s' is damaged: %s", name,
                    error.text);
  t->begin = begin, t->end = end, t->info.rank = (int64_t)json_array_size(shape);
  if (!json_is_array(shape) || t->info.rank > kCuMaxTensorRank)
    return cmx_fail(kCuErrorFormat, "the shape of '%.200s' is not a list of up to 8 sizes", name);
  for (int64_t i = 0; i < t->info.rank; i++) {
    const json_t *size = json_array_get(shape, (size_t)i);
    if (!json_is_integer(size))
      return cmx_fail(kCuErrorFormat, "a size of '%.200s' is not an integer", name);
    t->info.shape[i] = json_integer_value(size);
  }
  return kCuOk;
}

static CuStatus parse(cmx_tensor_header *header, const cmx_bytes *text) {
  json_error_t error;
  header->json = json_loadb(text->data, text->size, JSON_REJECT_DUPLICATES, &error);
  if (!json_is_object(header->json))
    return cmx_fail(kCuErrorFormat, "the header is not a JSON object: %s",
                    header->json == NULL ? error.text : "it is a list");
  header->tensors = cmx_calloc(json_object_size(header->json) + 1, sizeof(cmx_tensor));
  if (header->tensors == NULL) return cmx_no_memory();
  const char *name;
  json_t *entry;
  json_object_del(header->json, kMetadata);
  json_object_foreach(header->json, name, entry) {
    CMX_TRY(parse_tensor(&header->tensors[header->count++], name, entry));
  }
  return kCuOk;
}

typedef struct {
  cmx_tensor_header *header;
  const cmx_bytes *text;
} parsing;

static CuStatus parse_or_drop(const void *context) {
  const parsing *p = context;
  const CuStatus status = parse(p->header, p->text);
  if (status != kCuOk) json_decref(p->header->json), p->header->json = NULL;
  return status;
}

// Jansson recurses through up to 2048 levels, both to parse and to free. What is kept has three.
CuStatus cmx_parse_tensor_header(cmx_tensor_header *header, const cmx_bytes *text) {
  return cmx_call_with_stack(512 << 10, parse_or_drop, &(parsing){header, text});
}

void cmx_free_tensor_header(cmx_tensor_header *header) {
  json_decref(header->json);
  free(header->tensors);
}

static CuStatus describe(json_t *all, const cmx_tensor *t) {
  json_t *shape = json_array();
  bool failed = false;
  for (int64_t i = 0; i < t->info.rank; i++)
    failed |= json_array_append_new(shape, json_integer(t->info.shape[i])) != 0;
  json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", t->info.type, "shape", shape,
                            "data_offsets", (json_int_t)t->begin, (json_int_t)t->end);
  const bool is_taken =
      strcmp(t->info.name, kMetadata) == 0 || json_object_get(all, t->info.name) != NULL;
  if (failed || entry == NULL) return json_decref(entry), cmx_no_memory();
  if (json_object_set_new(all, t->info.name, entry) == 0 && !is_taken) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the name '%.200s' is taken, or is not UTF-8", t->info.name);
}

CuStatus cmx_format_tensor_header(cmx_bytes *text, const cmx_tensor *tensors, int64_t count) {
  json_t *all = json_object();
  CuStatus status = all != NULL ? kCuOk : cmx_no_memory();
  for (int64_t i = 0; i < count && status == kCuOk; i++) status = describe(all, &tensors[i]);
  const size_t size = json_dumpb(all, NULL, 0, JSON_COMPACT);
  if (status == kCuOk) status = cmx_bytes_reserve(text, size);
  if (status == kCuOk) text->size = json_dumpb(all, text->data, size, JSON_COMPACT);
  json_decref(all);
  return status == kCuOk && (size == 0 || text->size != size) ? cmx_no_memory() : status;
}

#else
bool CuBuild_HasSafetensors(void) { return false; }

static CuStatus no_jansson(void) {
  return cmx_fail(kCuErrorUnsupported, "safetensors files need a build with Jansson");
}

CuStatus cmx_parse_tensor_header(CMX_UNUSED cmx_tensor_header *header,
                                 CMX_UNUSED const cmx_bytes *text) {
  return no_jansson();
}

void cmx_free_tensor_header(CMX_UNUSED cmx_tensor_header *header) {}

CuStatus cmx_format_tensor_header(CMX_UNUSED cmx_bytes *text, CMX_UNUSED const cmx_tensor *tensors,
                                  CMX_UNUSED int64_t count) {
  return no_jansson();
}
#endif
