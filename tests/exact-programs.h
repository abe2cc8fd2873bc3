// Random programs over overlapping and shifted views. The values stay small whole numbers, so every
// order of arithmetic gives exactly the same result.
#pragma once

#include "tests/harness.h"

// What a program starts from, on the selected device.
CuMatrix exact_program_input(uint64_t seed);

// It works in a matrix of that kind. Some of its calls are refused.
void exact_program_run(CuMatrix all, uint64_t seed);
