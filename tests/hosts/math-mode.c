// Prints the mode that a program starts in, and then the mode after each of two changes.
#include <stdio.h>

#include "cumatrix/cumatrix.h"

int main(void) {
  CuLog_SetHandler(CuLog_ToStderr, NULL);
  const CuMathMode first = CuDevice_MathMode();
  CuDevice_SetMathMode(kCuMathFull);
  const CuMathMode chosen = CuDevice_MathMode();
  CuDevice_SetMathMode(kCuMathDefault);
  printf("%d %d %d\n", first, chosen, CuDevice_MathMode());
  return 0;
}
