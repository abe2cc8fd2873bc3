// Runs rows of the case table as tests: on guarded operands, into a poisoned output, against the
// reference.
#pragma once

#include "tests/cases/cases.h"
#include "tests/harness.h"

// What the inputs hold.
typedef enum {
  kMixedSigns,  // from -1 to 1
  kLogits,      // from -12 to 12
  kMasked,      // logits, a third of them -inf, and so is the first half of the operand
  kFarAbove,    // logits about 10000
  kFarBelow,    // logits about -10000
  kNonFinite,   // from -1 to 1, with about one NaN or infinity in each line
  kFlavours,
  // Hostile data. Half takes the fourth root of these sizes, to stay within its range.
  kWideRange,     // each element has its own size, from 2^-32 to 2^32
  kConstantRows,  // each row repeats one value, whose size is from 2^-16 to 2^16
  kLargeOffsets,  // from -1 to 1, plus an offset for each row of up to 2^16
  kOutliers,      // from -1 to 1, with about one value of 2^32 in each line
  kExtremeRows,   // each row has its own size: 2^-60, 1 or 2^60
  kHostileEnd,
  kBadIndexes,  // from -1 to 1, with some indexes out of range
} flavour;

// Tight values of that flavour, for a matrix of the type.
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

// Draws all that the call reads, and remembers it.
void fill_inputs(call *c, flavour inputs);

thoroughness thoroughness_for(const problem *p, flavour inputs);

void trial(problem p, layout_choice where, flavour inputs);

// Trials of the named operation in each type and variant that it has, and in every layout.
void trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);

// The same in one random layout for each type and variant, for sizes that take longer.
void sampled_trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);
