// A minimal program that uses the library.
#include "cumatrix/cumatrix.h"

int main(void) {
  CuVector v;
  return CuVector_Init(&v, 1, kCuFloat) != kCuOk || CuVector_Free(&v) != kCuOk;
}
