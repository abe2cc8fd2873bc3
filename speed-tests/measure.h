// Checks and times one implementation on one problem.
#pragma once

#include "speed-tests/peer.h"
#include "speed-tests/timing.h"

// The library itself, in the form of a peer.
extern const peer kLibrary;

// Random operands on the selected device. To time a cold cache or fresh operands there are many
// sets, each used once in a sample.
typedef struct {
  call *sets;
  int64_t count;
  bool cold, fresh;
} workload;

workload workload_create(const problem *p, layout where, bool cold);
void workload_free(workload *w);

// Returns false if the implementation cannot do the problem. A wrong result from the library ends
// the program.
bool measure(const workload *w, const peer *who, double seconds, timing *result);

// The relative Frobenius error in a corner of the last result, if it is a matrix product; else NaN.
double workload_error(const workload *w);

// Checks the options --seconds and --threads, and applies the second.
void apply_timing_options(double seconds, int64_t threads);

// Reads sizes such as "16,128" or "64x64,2x1024", each of up to three numbers, or ends the program.
typedef struct {
  int rank;
  int64_t sizes[3];
} shape;

enum { kMaxShapes = 512 };
int parse_shapes(const char *text, shape shapes[kMaxShapes]);
