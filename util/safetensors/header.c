// Parses and formats the JSON header of a safetensors file.
#include "util/safetensors/header.h"

#include "base/allocate.h"
#include "config.h"
#include "util/safetensors/json.h"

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

// A dimension of 0 must not hide other dimensions whose product overflows.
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

// ---- Reading ----

typedef struct {
  cmx_json json;
  cmx_bytes key, tensors, *strings;
} header_parser;

// Reads an array of integers. If there are more than `capacity`, the last element of `list` gets
// the product of all the rest.
static CuStatus parse_integers(cmx_json *json, int64_t *list, int64_t capacity, int64_t *count) {
  CMX_TRY(cmx_json_enter(json, '['));
  for (*count = 0;; ++*count) {
    bool found = false;
    int64_t x = 0;
    CMX_TRY(cmx_json_next_element(json, &found));
    if (!found) return kCuOk;
    CMX_TRY(cmx_json_read_integer(json, &x));
    if (*count >= capacity) x = cmx_count_elements((int64_t[]){list[capacity - 1], x}, 2);
    list[cmx_min(*count, capacity - 1)] = x;
  }
}

typedef enum { kType, kShape, kOffsets, kFieldCount } field;
static const char *const kFieldNames[] = {"dtype", "shape", "data_offsets"};

static CuStatus parse_field(header_parser *p, field which, cmx_tensor *t) {
  if (which == kType) return cmx_json_read_string(&p->json, p->strings);
  if (which == kShape) {
    CMX_TRY(parse_integers(&p->json, t->info.shape, kCuMaxTensorRank, &t->info.stored_rank));
    t->info.rank = cmx_min(t->info.stored_rank, kCuMaxTensorRank);
    return kCuOk;
  }
  int64_t offsets[2] = {0}, count = 0;
  CMX_TRY(parse_integers(&p->json, offsets, 2, &count));
  t->begin = offsets[0], t->end = offsets[1];
  return count == 2 ? kCuOk : cmx_malformed("there must be two offsets");
}

// The reference implementation also accepts the fields as an array, in this order.
static CuStatus parse_fields(header_parser *p, cmx_tensor *t) {
  const bool is_array = cmx_json_peek(&p->json) == '[';
  bool seen[kFieldCount] = {false};
  CMX_TRY(cmx_json_enter(&p->json, is_array ? '[' : '{'));
  for (bool found = true;;) {
    CMX_TRY(is_array ? cmx_json_next_element(&p->json, &found)
                     : cmx_json_next_member(&p->json, &p->key, &found));
    if (!found) break;
    field f = 0;
    while (f < kFieldCount && (is_array ? seen[f] : strcmp(p->key.data, kFieldNames[f]) != 0)) f++;
    if (f == kFieldCount) {
      CMX_TRY(cmx_json_skip(&p->json));
      continue;
    }
    if (seen[f]) return cmx_malformed("it has a duplicate %s", kFieldNames[f]);
    seen[f] = true;
    CMX_TRY(parse_field(p, f, t));
  }
  for (field f = 0; f < kFieldCount; f++) {
    if (!seen[f]) return cmx_malformed("it has no %s", kFieldNames[f]);
  }
  return kCuOk;
}

// Adds the tensor's name to the strings, and then its type.
static CuStatus parse_tensor(header_parser *p) {
  const size_t name = p->strings->size;
  cmx_tensor t = {0};
  CMX_TRY(cmx_bytes_append(p->strings, p->key.data, p->key.size));
  const CuStatus status = parse_fields(p, &t);
  if (status == kCuOk) return cmx_bytes_append(&p->tensors, &t, sizeof t);
  if (status != kCuErrorFormat) return status;
  return cmx_fail(status, "the header's entry for '%.200s' is damaged: %s", p->strings->data + name,
                  cmx_cause());
}

static CuStatus parse_entries(header_parser *p) {
  if (cmx_json_enter(&p->json, '{') != kCuOk)
    return cmx_malformed("the header is not a JSON object");
  CMX_TRY(cmx_bytes_reserve(&p->tensors, 0));  // qsort and bsearch take no null pointer
  for (bool found = true;;) {
    CMX_TRY(cmx_json_next_member(&p->json, &p->key, &found));
    if (!found) break;
    CMX_TRY(strcmp(p->key.data, kMetadata) == 0 ? cmx_json_skip(&p->json) : parse_tensor(p));
  }
  if (cmx_json_peek(&p->json) == EOF) return kCuOk;
  return cmx_malformed("the header goes on after its JSON object");
}

CuStatus cmx_parse_tensor_header(cmx_tensor_header *header, const cmx_bytes *text) {
  header_parser p = {{text->data, text->data, .end = text->data + text->size},
                     .strings = &header->strings};
  const CuStatus status = parse_entries(&p);
  free(p.key.data);
  header->tensors = (cmx_tensor *)p.tensors.data;
  CMX_TRY(status);
  header->count = (int64_t)(p.tensors.size / sizeof(cmx_tensor));
  const char *next = header->strings.data;  // this buffer will not be reallocated again
  for (cmx_tensor *t = header->tensors; t < header->tensors + header->count; t++) {
    t->info.name = next;
    t->info.type = strchr(next, '\0') + 1;
    next = strchr(t->info.type, '\0') + 1;
  }
  return kCuOk;
}

// ---- Writing ----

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
  errno = 0;
  if (json_object_set_new(all, t->info.name, entry) == 0 && !is_taken) return kCuOk;
  if (errno == ENOMEM && !is_taken) return cmx_no_memory();
  return cmx_fail(kCuErrorArgument, "the name '%.200s' is taken, or is not UTF-8", t->info.name);
}

static CuStatus format(cmx_bytes *text, const cmx_tensor *tensors, int64_t count) {
  text->size = 0;
  json_t *all = json_object();
  CuStatus status = all != NULL ? kCuOk : cmx_no_memory();
  for (int64_t i = 0; i < count && status == kCuOk; i++) status = describe(all, &tensors[i]);
  const size_t size = json_dumpb(all, NULL, 0, JSON_COMPACT);
  if (status == kCuOk) status = cmx_bytes_reserve(text, size);
  if (status == kCuOk) text->size = json_dumpb(all, text->data, size, JSON_COMPACT);
  json_decref(all);
  return status == kCuOk && (size == 0 || text->size != size) ? cmx_no_memory() : status;
}

// Jansson's allocator belongs to the host program, so it does not empty our pool when memory is
// short. This does that, and tries again.
CuStatus cmx_format_tensor_header(cmx_bytes *text, const cmx_tensor *tensors, int64_t count) {
  const CuStatus status = format(text, tensors, count);
  if (status != kCuErrorOutOfMemory) return status;
  cmx_host_trim();
  return format(text, tensors, count);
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

CuStatus cmx_format_tensor_header(CMX_UNUSED cmx_bytes *text, CMX_UNUSED const cmx_tensor *tensors,
                                  CMX_UNUSED int64_t count) {
  return no_jansson();
}
#endif
