// Wraps the C library's allocating functions, so that they retry after emptying the host pool.
#include "base/allocate.h"

#include <search.h>
#include <string.h>
#include <sys/mman.h>

// Retry even if the pool was empty, because another thread may just have emptied it.
#define RETRIED(call)                                             \
  __extension__({                                                 \
    __auto_type result = (call);                                  \
    if (__builtin_expect(result == NULL && errno == ENOMEM, 0)) { \
      cmx_host_trim();                                            \
      result = (call);                                            \
    }                                                             \
    result;                                                       \
  })

void *cmx_malloc(size_t bytes) { return RETRIED(malloc(bytes)); }
void *cmx_calloc(size_t count, size_t size) { return RETRIED(calloc(count, size)); }
// Without `volatile`, an unoptimised GCC takes the second attempt for a use after free.
void *cmx_realloc(void *volatile old, size_t bytes) { return RETRIED(realloc(old, bytes)); }
char *cmx_strdup(const char *text) { return RETRIED(strdup(text)); }
char *cmx_strndup(const char *text, size_t max_length) {
  return RETRIED(strndup(text, max_length));
}

char *cmx_vasprintf(const char *format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  const int length = vsnprintf(NULL, 0, format, copy);
  va_end(copy);
  char *text = length >= 0 ? cmx_malloc((size_t)length + 1) : NULL;
  if (text != NULL) vsnprintf(text, (size_t)length + 1, format, arguments);
  return text;
}

char *cmx_asprintf(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = cmx_vasprintf(format, arguments);
  va_end(arguments);
  return text;
}

static void *map_pages(size_t bytes, int flags) {
  void *pages =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return pages != MAP_FAILED ? pages : NULL;
}

void *cmx_mmap(size_t bytes, int flags) { return RETRIED(map_pages(bytes, flags)); }

FILE *cmx_fopen(const char *path, const char *mode) {
  FILE *file = NULL;
  do file = RETRIED(fopen(path, mode));
  while (file == NULL && errno == EINTR);
  return file;
}

FILE *cmx_popen(const char *command, const char *mode) { return RETRIED(popen(command, mode)); }

FILE *cmx_fmemopen(const void *data, size_t size) {
  return RETRIED(fmemopen((void *)data, size, "rb"));
}

char *cmx_realpath(const char *path) { return RETRIED(realpath(path, NULL)); }

void *cmx_tsearch(const void *key, void **root, int (*compare)(const void *, const void *)) {
  return RETRIED(tsearch(key, root, compare));
}

bool cmx_has_room_for(size_t bytes) {
  void *volatile trial = cmx_malloc(bytes);  // volatile keeps the allocation from being elided
  const bool has_room = trial != NULL;
  free(trial);
  return has_room;
}
