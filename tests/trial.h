// A trial runs one row of the case table as a test. Its operands are surrounded by guard elements,
// its output starts as NaN, and the result is checked against the reference.
#pragma once

#include "tests/cases/cases.h"
#include "tests/harness.h"

// The distribution of the inputs.
typedef enum {
  kMixedSigns,  // from -1 to 1
  kLogits,      // from -12 to 12
  kMasked,      // logits, with -inf in the first half and in a third of the rest
  kFarAbove,    // logits about 10000
  kFarBelow,    // logits about -10000
  kNonFinite,   // from -1 to 1, with about one NaN or infinity in each line
  kFlavours,
  // Numerically hard data. In half, these magnitudes are replaced by their fourth roots, to stay in
  // range.
  kWideRange,     // each element has its own magnitude, from 2^-32 to 2^32
  kConstantRows,  // each row repeats one value, of magnitude 2^-16 to 2^16
  kLargeOffsets,  // from -1 to 1, plus an offset for each row of up to 2^16
  kOutliers,      // from -1 to 1, with about one value of 2^32 in each line
  kExtremeRows,   // each row has its own magnitude: 2^-60, 1 or 2^60
  kHostileEnd,
  kBadIndexes,  // from -1 to 1, with some indexes out of range
} flavour;

// Fills a contiguous array with values from that distribution, suited to a matrix of type t.
void draw_values(double *to, int64_t rows, int64_t cols, CuDtype t, flavour inputs,
                 int64_t line_length);

typedef enum {
  kOwnLayout,        // as Init makes it
  kGuardedLayout,    // still aligned, with guards on every side
  kTightLayout,      // rows of odd length are then unaligned
  kShiftedLayout,    // unaligned, and vectors are strided
  kMixedLayout,      // aligned inputs, and an unaligned output
  kOddStrideLayout,  // an aligned start, but rows of even length have an odd stride
  kLayouts,
} layout_choice;

// Draws alpha, beta and conjugation.
void choose_scalars(problem *p);

// Draws every operand that the call reads, and saves those that it updates.
void fill_inputs(call *c, flavour inputs);

thoroughness thoroughness_for(const problem *p, flavour inputs);

// While this is on, each trial is deferred behind a small task, with which it may share a launch.
void defer_trials(bool defers);

void trial(problem p, layout_choice where, flavour inputs);

// Trials of the named operation in each type and variant that it has, and in every layout.
void trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);

// As `trials`, but in one random layout for each type and variant. It is for sizes that take
// longer.
void sampled_trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);
