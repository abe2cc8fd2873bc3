// The peak arithmetic rate of a device.
#pragma once

#include "tests/cases/cases.h"

// Float operations a second, measured with the instruction set that the library is using.
double peak_flops_of_a_core(void);

// The device's peak rate for this product's types and mode, divided by its peak rate in plain
// float.
double peak_over_float(const CuDeviceProperties *device, const problem *p);

// The float peak of a GPU, from its number of SMs and its maximum clock rate.
double peak_flops_of_a_gpu(const CuDeviceProperties *gpu, double hertz);
