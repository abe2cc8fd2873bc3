// The body of every table-printing speed test. A program only says what it times by default.
#pragma once

#include "speed-tests/measure.h"

typedef struct {
  const char *name, *purpose;
  const char *operations, *types, *sizes;  // defaults for the options of these names
  const char *transpositions;              // likewise; NULL is all
  const char *sweep_operations;
  int (*sweep)(shape shapes[kMaxShapes]);  // gives the number of shapes for --sweep; may be NULL
  double seconds;                          // the default for that option, unless 0
  bool stretches_sizes;  // RxC serves the operations that take one size or three, too
  bool reports_peak;     // of a CPU core
} suite;

int suite_main(const suite *s, int argc, char **argv);
