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
