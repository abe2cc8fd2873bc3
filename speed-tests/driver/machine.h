// A device under test, and its roofline: the limits that no operation on it can beat.
#pragma once

#include "tests/cases/cases.h"

typedef struct {
  CuDevice device;
  CuDeviceProperties properties;
  char name[320];  // with the threads and instruction set, for the host
  // Set by machine_measure_limits. The two times are 0 on the host.
  double copy_bytes_per_second;  // read plus written
  double float_flops;            // the peak rate without tensor cores
  double launch_seconds;         // an empty kernel
  double poll_seconds;           // a kernel whose result the host waits for
} machine;

machine machine_describe(CuDevice d);
void machine_measure_limits(machine *m);
void machine_print_limits(const machine *m, FILE *file);

// The roofline time of the problem, in seconds. docs/speed-tests.md gives the rule.
double machine_limit_for(const machine *m, const problem *p);

// Evicts everything from the selected device's cache. The buffer that it reads is kept until
// machine_end_flushing.
void machine_flush_cache(void);
void machine_end_flushing(void);
