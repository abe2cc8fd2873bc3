// The calling thread's random generator, or else the process's.
#pragma once

#include "base/task/primitives.h"

// Gives the first of as many keys in a row.
cmx_random_key cmx_take_random_keys(int64_t fills);
