// The driver's defaults for timing all the dense operations.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  static const suite kEverything = {
      .name = "cu-matrix-speed-test",
      .purpose = "Times every dense operation. A vector operand has R x C elements.",
      .operations = "lines,copy,elementwise,reduce,index,nnet,random,fft",
      .types = "float",
      .sizes = "1024x1024",
      .seconds = 0.02,
      .adapts_sizes = true,
  };
  return suite_main(&kEverything, argc, argv);
}
