// A host program that ends with one object never freed, and others freed by atexit handlers that
// run before and after CUDA's own. It exits with deferred calls still pending.
#include <stdlib.h>
#include <unistd.h>

#include "cumatrix/cumatrix.h"

static CuMatrix early, late, never, on_host;

static void free_or_fail(CuMatrix *m) {
  if (CuMatrix_Free(m) != kCuOk) _exit(EXIT_FAILURE);
}

static void free_early(void) { free_or_fail(&early); }
static void free_late(void) {
  if (on_host.data != NULL && *(const float *)on_host.data != 7) _exit(EXIT_FAILURE);
  free_or_fail(&late);
}

int main(int argc, char **argv) {
  if (argc != 2 || atexit(free_late) != 0) return EXIT_FAILURE;
  CuDevice_SelectGpuId(argv[1]);
  CuMatrix_Init(&early, 3, 5, kCuFloat);
  CuMatrix_Init(&late, 3, 5, kCuFloat);
  CuMatrix_Init(&never, 1000, 1000, kCuFloat);
  CuMatrix_ApplySoftMaxPerRow(never);  // starts the thread pool, or leaves the GPU at work
  CuMatrix_InitOn(&on_host, 1, 1, kCuFloat, kCuHost, kCuSetZero);
  CuDefer_Begin();
  CuMatrix_Add(on_host, 7);
  return atexit(free_early) == 0 && CuError_TakeFirst(NULL) == kCuOk ? EXIT_SUCCESS : EXIT_FAILURE;
}
