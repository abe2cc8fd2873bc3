// The driver's defaults for timing GEMM.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kGemm = {
      .name = "cu-gemm-speed-test",
      .purpose =
          "Times the matrix product in any type and math mode, and gives its error.\n"
          "--operations=AddMatWeights times products by prepacked weights in each format.",
      .operations = "AddMatMatEx",
      .types = "float,half,int8-int32",
      .sizes = "1024,1023,8448x160x1536,82x1536x160,6400x6024x256",
      .transpositions = "NN",
      .reports_peak = true,
  };
  return suite_main(&kGemm, argc, argv);
}
