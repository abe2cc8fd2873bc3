// Checks and times one implementation on one problem.
#pragma once

#include "speed-tests/driver/timing.h"
#include "speed-tests/peers/peer.h"

// The library itself, in the form of a peer.
extern const peer kLibrary;

// Random operands on the selected device. With a cold cache, or with operands that must be reset,
// there are many sets, and each is used once in a sample.
typedef struct {
  call *sets;
  int64_t count;
  bool cold, fresh;
  bool deferred;  // the caller may set this, to time the calls while the thread defers
} workload;

workload workload_create(const problem *p, layout where, bool cold);
void workload_free(workload *w);

// Returns false if the implementation does not support the problem. A wrong result from the library
// ends the program.
bool measure(const workload *w, const peer *who, double seconds, timing *result);

// The relative Frobenius error in a sample of the last result. It is NaN unless the operation is a
// GEMM or a custom operation.
double workload_error(const workload *w);

typedef struct {
  int rank;
  int64_t sizes[kMaxSizes];
} shape;

enum { kMaxShapes = 512 };

// Parses a list such as "16,128" or "64x64,2x1024", and returns its length. Any other text ends the
// program.
int parse_shapes(const char *text, shape shapes[kMaxShapes]);
