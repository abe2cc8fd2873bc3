// A measurement, and the table and the CSV file that it goes into.
#pragma once

#include "speed-tests/machine.h"
#include "speed-tests/timing.h"
#include "tests/cases/cases.h"

typedef struct {
  problem p;
  const char *layout;
  const char *implementation;
  const machine *on;  // NULL if nothing was measured
  bool cold;
  timing time;
  double error;  // NaN except for matrix products
} result;

static inline double result_gigaflops(const result *r) {
  return problem_flops(&r->p) / r->time.median / 1e9;
}
static inline double result_gigabytes(const result *r) {
  return problem_bytes(&r->p) / r->time.median / 1e9;
}
static inline double result_fraction(const result *r) {
  return machine_limit_for(r->on, &r->p) / r->time.median;
}
static inline bool result_fits_in_cache(const result *r) {
  return problem_bytes(&r->p) <= (double)r->on->properties.cache_bytes;
}

// ---- The table, on standard output. It has a group of columns for each machine. ----

// Measures the limits of the CPU and the GPU, if each is wanted, and prints them with a key to the
// columns. Returns how many there are.
int table_start_machines(machine machines[2], const char *use_gpu, bool cpu);

// For a program with options of its own: adds --use-gpu, --cpu, --threads, --seconds and --csv,
// parses them all, opens any CSV file and starts the machines.
int table_parse_and_start(machine machines[2], CuOptions *options, int argc, char **argv,
                          double *seconds);

void table_begin(const machine *machines, int count, const problem *first);

// `row` has an entry for each machine, and `ours` is the library's row for the same problem.
void table_add(const result *row, const result *ours, int count);

// A note that the problem is too large for the machine.
void table_add_skipped(const problem *p, const machine *m);

// ---- The CSV file. Any failure ends the program. ----

// Creates the file, or checks that it has these columns and notes the rows that it holds.
void csv_open(const char *path);
bool csv_has(const result *r);

// The row is on disk, whole, when this returns.
void csv_add(const result *r);
void csv_close(void);
