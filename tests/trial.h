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
  kBadIndexes,  // from -1 to 1, with some indexes out of range
} flavour;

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

void trial(problem p, layout_choice where, flavour inputs);

// Trials of the named operation in each type and variant that it has, and in every layout.
void trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);

// The same in one random layout for each type and variant, for sizes that take longer.
void sampled_trials(const char *name, int64_t size0, int64_t size1, int64_t size2, flavour inputs);
