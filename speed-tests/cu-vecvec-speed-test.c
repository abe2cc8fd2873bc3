// The driver's defaults for timing dot products.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  return suite_main(&(suite){.name = "cu-vecvec-speed-test",
                             .purpose = "Times the dot product of two vectors.",
                             .operations = "VecVec",
                             .types = "float,double",
                             .sizes = "16,1024,65536,1048576,16777216"},
                    argc, argv);
}
