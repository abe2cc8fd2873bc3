// The driver's defaults for timing symmetric and triangular matrices.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kAlgebra = {
      .name = "cu-sp-matrix-speed-test",
      .purpose = "Times symmetric and triangular matrices, and the factorisations.",
      .operations = "packed,linalg,spectral",
      .types = "float",
      .sizes = "32x32,256x256",
      .seconds = 0.02,
  };
  return suite_main(&kAlgebra, argc, argv);
}
