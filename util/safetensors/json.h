// Reads JSON a token at a time. Jansson decodes each string and number, but is not given a whole
// header: its tree can take 80 times the memory of the text, and it refuses \u0000 in a key.
#pragma once

#include "util/bytes.h"

typedef struct {
  const char *start, *next, *end;
  bool at_first_item;  // of the object or array that was last entered
} cmx_json;

// The next character that is not white space, or EOF.
int cmx_json_peek(cmx_json *json);

// Enters an object or an array: `bracket` is '{' or '['.
CuStatus cmx_json_enter(cmx_json *json, char bracket);

// These move to the value of the next item, or else leave the object or array and clear *found.
// The key replaces the contents of `key`, unless that is NULL.
CuStatus cmx_json_next_member(cmx_json *json, cmx_bytes *key, bool *found);
CuStatus cmx_json_next_element(cmx_json *json, bool *found);

// Appends a string and a final zero. A zero within it becomes the bytes C0 80, as in modified
// UTF-8.
CuStatus cmx_json_read_string(cmx_json *json, cmx_bytes *text);
CuStatus cmx_json_read_integer(cmx_json *json, int64_t *x);

// Checks a value of any kind, and keeps nothing of it.
CuStatus cmx_json_skip(cmx_json *json);
