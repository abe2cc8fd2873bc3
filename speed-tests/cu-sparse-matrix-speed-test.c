#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kSparseMatrices = {
      .name = "cu-sparse-matrix-speed-test",
      .purpose = "Times R x C matrices with 2% of their elements stored, against 128 dense lines.",
      .operations = "sparse",
      .types = "float",
      .sizes = "256x256,2048x2048",
  };
  return suite_main(&kSparseMatrices, argc, argv);
}
