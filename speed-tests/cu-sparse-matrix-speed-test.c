// The driver's defaults for timing sparse matrices.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kSparseMatrices = {
      .name = "cu-sparse-matrix-speed-test",
      .purpose =
          "Times sparse R x C matrices of 2% density. In a product, the dense operand\n"
          "has 128 rows or columns.",
      .operations = "sparse",
      .types = "float",
      .sizes = "256x256,2048x2048",
  };
  return suite_main(&kSparseMatrices, argc, argv);
}
