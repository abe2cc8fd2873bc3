// A pull parser for JSON, which uses Jansson to decode single strings and numbers.
#include "util/safetensors/json.h"

#include "config.h"

#ifdef CMX_HAVE_JANSSON
#include <jansson.h>

enum { kMaxDepth = 2048 };

static CuStatus malformed(const cmx_json *json, const char *problem) {
  return cmx_fail(kCuErrorFormat, "%s at byte %td of the JSON", problem, json->next - json->start);
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

int cmx_json_peek(cmx_json *json) {
  while (json->next < json->end && is_space(*json->next)) json->next++;
  return json->next < json->end ? (unsigned char)*json->next : EOF;
}

static CuStatus expect(cmx_json *json, char mark) {
  if (cmx_json_peek(json) != mark) return malformed(json, (char[]){'n', 'o', ' ', mark, '\0'});
  json->next++;
  return kCuOk;
}

// ---- Strings, numbers and literals ----

static size_t scalar_length(const cmx_json *json) {
  const char *text = json->next;
  const size_t left = (size_t)(json->end - text);
  size_t length = 0;
  if (left == 0 || text[0] != '"') {
    while (length < left && strchr(" \t\r\n,:[]{}", text[length]) == NULL) length++;  // or a zero
    return length;
  }
  for (length = 1; length < left && text[length] != '"'; length++) length += text[length] == '\\';
  return length < left ? length + 1 : left;
}

// Jansson does not notice when its token buffer fails to grow, and then reads past its end. So this
// first checks that there is enough memory. With Jansson's copies, a token needs up to four times
// its length.
static CuStatus decode_scalar(cmx_json *json, size_t flags, json_t **value) {
  cmx_json_peek(json);
  const size_t length = scalar_length(json);
  if (length == 0) return malformed(json, "no value");
  if (!cmx_has_room_for(4 * length + 256)) return cmx_no_memory();
  json_error_t error;
  for (int attempt = 0; *value == NULL; attempt++) {
    if (attempt == 2) return cmx_no_memory();
    if (attempt == 1) cmx_host_trim();  // another thread may have used that memory
    errno = 0;
    *value = json_loadb(json->next, length, JSON_DECODE_ANY | JSON_ALLOW_NUL | flags, &error);
    if (*value == NULL && errno != ENOMEM) return malformed(json, error.text);
  }
  json->next += length;
  return kCuOk;
}

static CuStatus append_string(cmx_bytes *text, const char *string, size_t length) {
  for (const char *end = string + length; string + strlen(string) < end;
       string += strlen(string) + 1) {
    CMX_TRY(cmx_bytes_append(text, string, strlen(string)));
    CMX_TRY(cmx_bytes_append(text, "\xC0\x80", 2));
  }
  return cmx_bytes_append(text, string, strlen(string) + 1);
}

CuStatus cmx_json_read_string(cmx_json *json, cmx_bytes *text) {
  json_t *value = NULL;
  if (cmx_json_peek(json) != '"') return malformed(json, "no string");
  CMX_TRY(decode_scalar(json, 0, &value));
  const CuStatus status =
      text != NULL ? append_string(text, json_string_value(value), json_string_length(value))
                   : kCuOk;
  json_decref(value);
  return status;
}

CuStatus cmx_json_read_integer(cmx_json *json, int64_t *x) {
  json_t *value = NULL;
  CMX_TRY(decode_scalar(json, 0, &value));
  const bool is_integer = json_is_integer(value);
  *x = json_integer_value(value);
  json_decref(value);
  return is_integer ? kCuOk : malformed(json, "the previous value is not an integer");
}

// ---- Objects and arrays ----

CuStatus cmx_json_enter(cmx_json *json, char bracket) {
  json->at_first_item = true;
  return expect(json, bracket);
}

static CuStatus next_item(cmx_json *json, char closing_bracket, bool *found) {
  const bool is_first = json->at_first_item;
  json->at_first_item = false;
  *found = cmx_json_peek(json) != closing_bracket;
  return !*found ? expect(json, closing_bracket) : is_first ? kCuOk : expect(json, ',');
}

CuStatus cmx_json_next_element(cmx_json *json, bool *found) { return next_item(json, ']', found); }

CuStatus cmx_json_next_member(cmx_json *json, cmx_bytes *key, bool *found) {
  CMX_TRY(next_item(json, '}', found));
  if (!*found) return kCuOk;
  if (key != NULL) key->size = 0;
  CMX_TRY(cmx_json_read_string(json, key));
  return expect(json, ':');
}

CuStatus cmx_json_skip(cmx_json *json) {
  bool is_object[kMaxDepth];
  int depth = 0;
  do {
    const int c = cmx_json_peek(json);
    if (c == '{' || c == '[') {
      if (depth == kMaxDepth) return malformed(json, "more than 2048 levels");
      is_object[depth++] = c == '{';
      CMX_TRY(cmx_json_enter(json, (char)c));
    } else {
      json_t *value = NULL;
      CMX_TRY(decode_scalar(json, JSON_DECODE_INT_AS_REAL, &value));  // so no integer overflows
      json_decref(value);
    }
    for (bool found = false; depth > 0 && !found; depth -= !found) {
      CMX_TRY(is_object[depth - 1] ? cmx_json_next_member(json, NULL, &found)
                                   : cmx_json_next_element(json, &found));
    }
  } while (depth > 0);
  return kCuOk;
}
#endif
