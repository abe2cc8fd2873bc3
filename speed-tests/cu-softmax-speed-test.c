// The driver's defaults for timing softmax, and the shapes of --sweep.
#include "speed-tests/driver/suite.h"

static int sweep(shape shapes[kMaxShapes]) {
  int count = 0;
  for (int64_t width = 64; width <= 4096; width *= 2) {
    for (int64_t batch = 2; batch * width <= 1 << 24; batch *= 2)
      shapes[count++] = (shape){2, {batch, width}};
  }
  for (int64_t batch = 1; batch <= 256; batch *= 2)
    shapes[count++] = (shape){3, {batch, 1024, 1024}};
  return count;
}

int main(int argc, char **argv) {
  static const suite kSoftmax = {
      .name = "cu-softmax-speed-test",
      .purpose = "Times softmax on vectors, rows, columns and the axes of arrays.",
      .operations = "ApplySoftMax,SoftMaxPerRow,LogSoftMaxPerRow,SoftMaxPerCol,SoftMaxAlongAxis",
      .types = "float",
      .sizes = "16,1024,65536,1048576,16x64,128x256,1024x1024,65536x64,128x32768,4x1024x1024",
      .sweep_operations = "SoftMaxPerRow,SoftMaxPerCol,SoftMaxAlongAxis",
      .sweep = sweep,
  };
  return suite_main(&kSoftmax, argc, argv);
}
