// The driver's defaults for timing a vector's sum.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  return suite_main(&(suite){.name = "cu-sum-speed-test",
                             .purpose = "Times the sum of a vector.",
                             .operations = "Sum",
                             .types = "float,double",
                             .sizes = "16,1024,65536,1048576,16777216"},
                    argc, argv);
}
