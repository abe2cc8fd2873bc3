// Times repeated calls, synchronising with the device before the clock stops.
#pragma once

#include "cumatrix/options.h"

typedef struct {
  void (*call)(void *context, int64_t index);  // `index` counts the calls within a sample
  void *context;
  // If set, it runs untimed before each sample, which then makes exactly `calls_per_sample` calls.
  void (*before_sample)(void *context);
  int64_t calls_per_sample;
  int samples;  // 0 means the default of 21
} timed_work;

typedef struct {
  double median, deviation;  // seconds for a call
  int samples;
} timing;

// Warms up, and then takes samples that each consist of many back-to-back calls. The whole
// measurement takes about `seconds`, unless single calls are too slow for that.
timing time_work(const timed_work *work, double seconds);

// Adds --seconds and --threads with these defaults, calls program_parse, and sets the number of
// threads. Returns the value of --seconds.
double timing_parse_options(CuOptions *options, int argc, char **argv, double default_seconds,
                            int64_t default_threads);
