// Checks and converts the settings in a model's JSON files.
#include "speech/config.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

void cmx_speech_config_fail(speech_loader *l, CuStatus status, speech_config c, const char *key,
                            const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  cmx_speech_load_fail(l, status, "in %s/%s, %s %s", l->folder, c.file, key, text);
}

json_t *cmx_speech_config_get(speech_config c, const char *key) {
  json_t *value = json_object_get(c.json, key);
  return json_is_null(value) ? NULL : value;
}

// Returns NULL if the key is absent, or fails and returns NULL if its value is of another kind.
static json_t *get_checked(speech_loader *l, speech_config c, const char *key, bool is_valid,
                           const char *kind) {
  json_t *value = cmx_speech_config_get(c, key);
  if (value != NULL && !is_valid)
    cmx_speech_config_fail(l, kCuErrorFormat, c, key, "must be %s", kind);
  return l->status == kCuOk ? value : NULL;
}

#define GET(l, c, key, is_kind, kind) \
  get_checked(l, c, key, is_kind(cmx_speech_config_get(c, key)), kind)

speech_config cmx_speech_config_object(speech_loader *l, speech_config c, const char *key) {
  return (speech_config){c.file, GET(l, c, key, json_is_object, "an object")};
}

bool cmx_speech_config_bool(speech_loader *l, speech_config c, const char *key, bool fallback) {
  const json_t *value = GET(l, c, key, json_is_boolean, "true or false");
  return value != NULL ? json_is_true(value) : fallback;
}

double cmx_speech_config_number(speech_loader *l, speech_config c, const char *key,
                                double fallback) {
  const json_t *value = GET(l, c, key, json_is_number, "a number");
  return value != NULL ? json_number_value(value) : fallback;
}

const char *cmx_speech_config_string(speech_loader *l, speech_config c, const char *key,
                                     const char *fallback) {
  const json_t *value = GET(l, c, key, json_is_string, "a string");
  return value != NULL ? json_string_value(value) : fallback;
}

static bool is_integer_within(const json_t *value, int64_t min, int64_t max) {
  const double x = json_number_value(value);
  return json_is_number(value) && x == floor(x) && x >= (double)min && x <= (double)max &&
         x < 0x1p63;
}

int64_t cmx_speech_config_int(speech_loader *l, speech_config c, const char *key, int64_t min,
                              int64_t max, int64_t fallback) {
  const json_t *value = cmx_speech_config_get(c, key);
  if (value != NULL ? !is_integer_within(value, min, max) : fallback < min || fallback > max)
    cmx_speech_config_fail(l, kCuErrorFormat, c, key, "must be a whole number from %lld to %lld",
                           (long long)min, (long long)max);
  if (l->status != kCuOk) return min;
  return value != NULL ? (int64_t)json_number_value(value) : fallback;
}

speech_int_list cmx_speech_config_ints(speech_loader *l, speech_config c, const char *key,
                                       int32_t min, int32_t max) {
  const json_t *list = GET(l, c, key, json_is_array, "a list");
  const int64_t count = (int64_t)json_array_size(list);
  int32_t *values = cmx_speech_load_array(l, count, sizeof *values);
  for (int64_t i = 0; i < count && l->status == kCuOk; i++) {
    const json_t *value = json_array_get(list, (size_t)i);
    if (is_integer_within(value, min, max))
      values[i] = (int32_t)json_number_value(value);
    else
      cmx_speech_config_fail(l, kCuErrorFormat, c, key, "must hold whole numbers from %d to %d",
                             min, max);
  }
  return l->status == kCuOk ? (speech_int_list){values, count} : (speech_int_list){0};
}

int cmx_speech_config_choice(speech_loader *l, speech_config c, const char *key,
                             const char *const *choices) {
  const char *value = cmx_speech_config_string(l, c, key, choices[0]);
  char list[256] = "";
  for (int i = 0; choices[i] != NULL; i++) {
    if (strcmp(value, choices[i]) == 0) return i;
    const char *separator = choices[i + 1] != NULL ? ", " : " or ";
    const size_t used = strlen(list);
    snprintf(list + used, sizeof list - used, "%s\"%s\"", i > 0 ? separator : "", choices[i]);
  }
  cmx_speech_config_fail(l, kCuErrorUnsupported, c, key, "must be %s, not \"%.100s\"", list, value);
  return 0;
}

void cmx_speech_config_expect(speech_loader *l, speech_config c, const char *key,
                              const char *supported) {
  const json_t *value = cmx_speech_config_get(c, key);
  if (value == NULL || l->status != kCuOk) return;
  json_t *wanted = json_loads(supported, JSON_DECODE_ANY, NULL);
  const bool are_numbers = json_is_number(value) && json_is_number(wanted);
  if (wanted == NULL)
    cmx_speech_load_no_memory(l);
  else if (are_numbers ? json_number_value(value) != json_number_value(wanted)
                       : !json_equal(value, wanted))
    cmx_speech_config_fail(l, kCuErrorUnsupported, c, key,
                           "must be %s: no other value is supported", supported);
  json_decref(wanted);
}
