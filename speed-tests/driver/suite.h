// The driver of the speed tests. A program only says what it times by default, and the driver
// parses the options, checks and times each implementation, and prints the results.
#pragma once

#include "speed-tests/driver/measure.h"

typedef struct {
  const char *name, *purpose;
  const char *operations, *types, *sizes;  // the defaults of the options with these names
  const char *transpositions;              // the default of that option; NULL means all
  const char *sweep_operations;            // the default of --operations with --sweep
  int (*sweep)(
      shape shapes[kMaxShapes]);  // list_has the shapes for --sweep, and returns their count
  double seconds;                 // the default of --seconds; 0 means 0.05
  bool adapts_sizes;              // RxC also serves the operations that take one size or three
  bool draws_shapes;              // the program chooses sizes and layouts, so no option does
  bool reports_peak;              // prints the peak rate of a CPU core
  // If these are set, the program times this one operation instead of those in the case table.
  // `operations` is its name. It takes float, half and bfloat16, in unpadded rows.
  const custom_operation *custom;
  CuStatus (*run)(call *c);
} suite;

int suite_main(const suite *s, int argc, char **argv);
