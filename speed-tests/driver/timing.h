// Timing repeated calls, with a wait for the device before the clock stops.
#pragma once

#include "cumatrix/options.h"

typedef struct {
  void (*call)(void *context, int64_t index);  // `index` counts the calls within a sample
  void *context;
  // If set, it runs untimed before each sample, which then makes exactly `calls_per_sample` calls.
  void (*before_sample)(void *context);
  int64_t calls_per_sample;
  int samples;  // if fewer than usual are wanted
} timed_work;

typedef struct {
  double median, deviation;  // seconds for a call
  int samples;
} timing;

// Warms up, then takes at least 20 samples, each of many calls in a row. Unless single calls are
// too slow for that, it takes about `seconds`.
timing time_work(const timed_work *work, double seconds);

// Adds --seconds and --threads with these defaults, calls program_parse, and sets the number of
// threads. Returns the value of --seconds.
double timing_parse_options(CuOptions *options, int argc, char **argv, double default_seconds,
                            int64_t default_threads);
