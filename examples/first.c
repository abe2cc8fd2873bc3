#include <cumatrix/cumatrix.h>
#include <stdio.h>

int main(void) {
  CuMatrix scores;
  double sum;
  const char *message;
  CuDevice_SelectGpuId("optional");
  CuMatrix_Init(&scores, 128, 6024, kCuFloat);
  CuMatrix_SetRandn(scores);
  CuMatrix_ApplySoftMaxPerRow(scores);
  CuVector_Sum(CuMatrix_Row(scores, 0), &sum);
  CuMatrix_Free(&scores);
  if (CuError_TakeFirst(&message) != kCuOk) { /* one check for the whole run of calls */
    fprintf(stderr, "%s\n", message);
    return 1;
  }
  printf("The first row sums to %.4f\n", sum);
  return 0;
}
