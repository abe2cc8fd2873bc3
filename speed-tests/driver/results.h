// A measurement, and the table and the CSV file that it goes into.
#pragma once

#include "speed-tests/driver/machine.h"
#include "speed-tests/driver/timing.h"
#include "tests/cases/cases.h"

typedef struct {
  problem p;
  const char *layout;
  const char *implementation;
  const machine *on;  // NULL if nothing was measured
  bool cold;
  timing time;
  double error;  // NaN unless operation_is_product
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

// ---- The start and the end of a run ----

// The devices that are timed: the CPU, the GPU, or both in that order.
extern machine machines[2];
extern int machine_count;

extern const char *csv_path;  // the value of --csv, which is empty by default

// Adds --cpu and --csv.
void results_register_options(CuOptions *options);

// Opens any CSV file, measures the devices' limits, and prints those with a key to the columns.
void results_begin(void);
void results_end(void);

// Reports on stderr, every few seconds, how many problems are done.
typedef struct {
  int64_t done, total;
  CuTimer timer;
  double next_report;
} progress;

progress progress_start(int64_t total);
void progress_advance(progress *p);

// ---- The table on standard output, which has a group of columns for each device ----

void table_begin(const machine *shown, int count, const problem *first);

// `row` has an entry for each machine, and `ours` is the library's row for the same problem.
void table_add(const result *row, const result *ours, int count);

// Prints a note that the problem is too large for the device.
void table_add_skipped(const problem *p, const machine *m);

// ---- The CSV file. Any failure ends the program. ----

// Creates the file, or checks that it has these columns and notes the rows that it holds.
void csv_open(const char *path);
bool csv_has(const result *r);

// The whole row has been written to the file when this returns.
void csv_add(const result *r);
void csv_close(void);
