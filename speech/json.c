// Reads the JSON files of a model's folder.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "speech/config.h"

// Jansson needs up to about 100 bytes of memory for each byte of a file.
enum { kMaxFileBytes = 8 << 20, kMaxExpansion = 100 };

typedef struct {
  int descriptor;
  off_t position;
  size_t token_bytes;  // since the last quote that is not escaped
  bool is_escaped;
  int error;  // an errno value
} json_source;

// Jansson reads past the end of its token buffer if that buffer fails to grow. So it is given each
// chunk only if there is enough memory to parse it.
static size_t read_chunk(void *buffer, size_t capacity, void *context) {
  json_source *s = context;
  const ssize_t size = TEMP_FAILURE_RETRY(pread(s->descriptor, buffer, capacity, s->position));
  if (size < 0) {
    s->error = errno;
    return (size_t)-1;
  }
  void *room = cmx_speech_realloc(NULL, 1, 4 * s->token_bytes + kMaxExpansion * capacity);
  if (room == NULL) {
    s->error = ENOMEM;
    return (size_t)-1;
  }
  free(room);
  for (const char *c = buffer; c < (const char *)buffer + size; c++) {
    s->token_bytes = *c == '"' && !s->is_escaped ? 0 : s->token_bytes + 1;
    s->is_escaped = *c == '\\' && !s->is_escaped;
  }
  s->position += size;
  return (size_t)size;
}

static json_t *parse(speech_loader *l, const char *path, int descriptor) {
  json_source source = {.descriptor = descriptor};
  json_error_t error = {0};
  errno = 0;
  json_t *json = json_load_callback(read_chunk, &source, 0, &error);
  // transformers writes 10^30 for a model_max_length that has no limit.
  if (json == NULL && json_error_code(&error) == json_error_numeric_overflow) {
    source = (json_source){.descriptor = descriptor};
    json = json_load_callback(read_chunk, &source, JSON_DECODE_INT_AS_REAL, &error);
  }
  if (source.error == ENOMEM || (json == NULL && errno == ENOMEM))
    cmx_speech_load_no_memory(l);
  else if (source.error != 0)
    cmx_speech_load_fail(l, kCuErrorIo, "cannot read %s: %s", path, strerror(source.error));
  else if (json == NULL)
    cmx_speech_load_fail(l, kCuErrorFormat, "%s, line %d: %s", path, error.line, error.text);
  else if (!json_is_object(json))
    cmx_speech_load_fail(l, kCuErrorFormat, "%s is not a JSON object", path);
  return json;
}

static void free_json(void *json) { json_decref(*(json_t **)json); }

static speech_config read_config(speech_loader *l, const char *file, bool is_required) {
  const char *path = cmx_speech_load_path(l, file);
  json_t **json = cmx_speech_load_temporary(l, sizeof(json_t *), free_json);
  if (json == NULL) return (speech_config){file, NULL};

  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat about;
  if (descriptor < 0) {
    // A dangling link, as in an unfinished download, is not an absent file.
    const int error = errno;
    if (is_required || error != ENOENT || lstat(path, &about) == 0)
      cmx_speech_load_fail(l, kCuErrorIo, "cannot read %s: %s", path, strerror(error));
    return (speech_config){file, NULL};
  }
  if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode))
    cmx_speech_load_fail(l, kCuErrorIo, "cannot read %s: it is not a regular file", path);
  else if (about.st_size > kMaxFileBytes)
    cmx_speech_load_fail(l, kCuErrorFormat, "%s is larger than %d MiB", path, kMaxFileBytes >> 20);
  else
    *json = parse(l, path, descriptor);
  close(descriptor);
  return (speech_config){file, l->status == kCuOk ? *json : NULL};
}

speech_config cmx_speech_read_config(speech_loader *l, const char *file) {
  return read_config(l, file, true);
}

speech_config cmx_speech_read_optional_config(speech_loader *l, const char *file) {
  return read_config(l, file, false);
}

speech_config cmx_speech_read_preprocessor_config(speech_loader *l) {
  const speech_config processor = cmx_speech_read_optional_config(l, "processor_config.json");
  speech_config c = cmx_speech_config_object(l, processor, "feature_extractor");
  if (c.json == NULL) c = cmx_speech_config_object(l, processor, "audio_processor");
  return c.json != NULL ? c : cmx_speech_read_optional_config(l, "preprocessor_config.json");
}
