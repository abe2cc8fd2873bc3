// The most arithmetic that one CPU core can do.
#pragma once

// Float operations a second, measured with the instruction set that the library is using.
double peak_flops_of_a_core(void);
