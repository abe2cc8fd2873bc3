// A device under test, and the limits that no operation on it can beat.
#pragma once

#include "tests/cases/cases.h"

typedef struct {
  CuDevice device;
  CuDeviceProperties properties;
  char name[320];  // with the threads and instruction set, for the host
  // Set by machine_measure_limits. The two times are 0 on the host.
  double copy_bytes_per_second;  // read plus written
  double float_flops;            // its peak, without tensor cores
  double launch_seconds;         // an empty kernel
  double poll_seconds;           // a kernel whose result the host waits for
} machine;

machine machine_describe(CuDevice d);
void machine_measure_limits(machine *m);
void machine_print_limits(const machine *m, FILE *file);

// The least seconds that the problem could take. docs/speed-tests.md has the rule.
double machine_limit_for(const machine *m, const problem *p);

// Pushes everything out of the selected device's cache. It keeps the memory that it does that with
// until machine_end_flushing.
void machine_flush_cache(void);
void machine_end_flushing(void);
