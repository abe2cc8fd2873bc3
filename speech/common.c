// Host memory for the speech library.
#include "speech/common.h"

#include <stdlib.h>

void *cmx_speech_realloc(void *old, int64_t count, size_t size) {
  size_t bytes;
  if (count < 0 || __builtin_mul_overflow(count, size, &bytes)) return NULL;
  if (bytes == 0) bytes = 1;
  void *memory = realloc(old, bytes);
  if (memory != NULL) return memory;
  CuDevice_TrimMemory(kCuHost);
  return realloc(old, bytes);
}

void *cmx_speech_extend(speech_list *list, int64_t count, size_t size) {
  if (list->items == NULL || count > list->capacity - list->count) {
    const int64_t capacity = 2 * list->count + count;
    void *items = cmx_speech_realloc(list->items, capacity, size);
    if (items == NULL) return NULL;
    list->items = items, list->capacity = capacity;
  }
  list->count += count;
  return (char *)list->items + (size_t)(list->count - count) * size;
}
