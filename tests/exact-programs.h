// Random programs over overlapping and shifted views. The values stay small whole numbers, so every
// order of arithmetic gives exactly the same result.
#pragma once

#include "tests/harness.h"

// Returns a program's initial matrix, on the selected device.
CuMatrix exact_program_input(uint64_t seed);

// Runs a program within a matrix from exact_program_input. The library refuses some of its calls.
void exact_program_run(CuMatrix all, uint64_t seed);
