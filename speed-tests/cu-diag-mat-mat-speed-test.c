// The driver's defaults for timing AddDiagMatMat.
#include "speed-tests/driver/suite.h"

int main(int argc, char **argv) {
  return suite_main(
      &(suite){.name = "cu-diag-mat-mat-speed-test",
               .purpose = "Times the diagonal of a matrix product, in all four transpositions.",
               .operations = "AddDiagMatMat",
               .types = "float,double",
               .sizes = "16,128,1024,2048"},
      argc, argv);
}
