// The driver's defaults for timing FFTs.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kFft = {
      .name = "cu-fft-speed-test",
      .purpose = "Times Fourier transforms of each row.",
      .operations = "RealFftPerRow,RealFftPowerPerRow,ComplexFftPerRow",
      .types = "float",
      .sizes = "1x512,100x512,1000x400,1000x512,1000x2048,100000x512",
  };
  return suite_main(&kFft, argc, argv);
}
