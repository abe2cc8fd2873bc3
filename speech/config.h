// The settings in a model's JSON files. Errors name the file and the key. A key whose value is null
// counts as absent. The files stay in memory until loading ends, so a model must copy any string
// that it keeps.
#pragma once

#include <jansson.h>

#include "speech/loader.h"

// A JSON object. `json` is NULL if it is absent, and then every key is absent too.
typedef struct {
  const char *file;
  json_t *json;
} speech_config;

speech_config cmx_speech_read_config(speech_loader *l, const char *file);
speech_config cmx_speech_read_optional_config(speech_loader *l, const char *file);

// Returns the feature extractor's settings. As in transformers, those nested in
// processor_config.json take precedence over preprocessor_config.json. Both files are optional.
speech_config cmx_speech_read_preprocessor_config(speech_loader *l);

// Reports a key's value as invalid or unsupported. The text follows "in FILE, KEY ".
void cmx_speech_config_fail(speech_loader *l, CuStatus status, speech_config c, const char *key,
                            const char *format, ...) CUMATRIX_PRINTF(5, 6);

// Returns the value of a key, or NULL if it is absent.
json_t *cmx_speech_config_get(speech_config c, const char *key);

// Returns a nested object, which may be absent.
speech_config cmx_speech_config_object(speech_loader *l, speech_config c, const char *key);

// These return `fallback` if the key is absent.
bool cmx_speech_config_bool(speech_loader *l, speech_config c, const char *key, bool fallback);
double cmx_speech_config_number(speech_loader *l, speech_config c, const char *key,
                                double fallback);
const char *cmx_speech_config_string(speech_loader *l, speech_config c, const char *key,
                                     const char *fallback);

// The value must be from `min` to `max`. The key is required if `fallback` is outside that range.
// After a failure the result is `min`.
enum { kSpeechRequired = INT32_MIN };
int64_t cmx_speech_config_int(speech_loader *l, speech_config c, const char *key, int64_t min,
                              int64_t max, int64_t fallback);

// Returns a list of integers from `min` to `max`, which the model keeps. An absent list is empty.
typedef struct {
  const int32_t *values;
  int64_t count;
} speech_int_list;
speech_int_list cmx_speech_config_ints(speech_loader *l, speech_config c, const char *key,
                                       int32_t min, int32_t max);

// Returns the index of the key's string in `choices`, which ends with NULL. An absent key selects
// the first choice, and an unknown string is refused.
int cmx_speech_config_choice(speech_loader *l, speech_config c, const char *key,
                             const char *const *choices);

// Refuses a setting that is not implemented. The key must be absent or have the value `supported`,
// which is JSON text such as "false", "1" or "null".
void cmx_speech_config_expect(speech_loader *l, speech_config c, const char *key,
                              const char *supported);
