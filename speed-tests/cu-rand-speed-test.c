// The driver's defaults for timing random number generation.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kRandom = {
      .name = "cu-rand-speed-test",
      .purpose = "Times the random generators.",
      .operations =
          "MatrixSetRandUniform,MatrixSetRandn,AddGaussNoise,BinarizeProbs,RandCategorical",
      .types = "float,double",
      .sizes = "16x16,256x256,1024x1024",
  };
  return suite_main(&kRandom, argc, argv);
}
