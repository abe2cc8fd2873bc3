// A host program that loads the library as a plug-in, uses it and unloads it, three times.
#include <dlfcn.h>
#include <stdlib.h>

#include "cumatrix/cumatrix.h"

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static bool sums_correctly(void *library, const char *use_gpu) {
  enum { kEnoughForThreads = 1 << 20 };
  CuVector v;
  double sum = 0;
  CALL(CuDevice_SelectGpuId, use_gpu);
  CALL(CuVector_Init, &v, kEnoughForThreads, kCuFloat);
  CALL(CuVector_Set, v, 1);
  CALL(CuVector_Sum, v, &sum);
  CALL(CuVector_Free, &v);
  return CALL(CuError_TakeFirst, NULL) == kCuOk && sum == kEnoughForThreads;
}

int main(int argc, char **argv) {
  if (argc != 3) return EXIT_FAILURE;
  for (int i = 0; i < 3; i++) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL || !sums_correctly(library, argv[2]) || dlclose(library) != 0)
      return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
