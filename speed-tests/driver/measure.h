// Checks and times one implementation on one problem.
#pragma once

#include "speed-tests/driver/timing.h"
#include "speed-tests/peers/peer.h"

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

typedef struct {
  int rank;
  int64_t sizes[kMaxSizes];
} shape;

enum { kMaxShapes = 512 };

// Parses a list such as "16,128" or "64x64,2x1024", and returns its length. Any other text ends the
// program.
int parse_shapes(const char *text, shape shapes[kMaxShapes]);
