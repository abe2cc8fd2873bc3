// The most arithmetic that a device can do.
#pragma once

#include "tests/cases/cases.h"

// Float operations a second, measured with the instruction set that the library is using.
double peak_flops_of_a_core(void);

// The operations that a device's peak allows in a product, for each that it allows in plain float.
double peak_over_float(const CuDeviceProperties *device, const problem *p);

// From its processors and its highest clock rate.
double peak_flops_of_a_gpu(const CuDeviceProperties *gpu, double hertz);
