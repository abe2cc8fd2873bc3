// Draws keys from the calling thread's random generator, or from the process's if it has none.
#pragma once

#include "base/task/primitives.h"

// Reserves `fills` consecutive keys, and returns the first.
cmx_random_key cmx_take_random_keys(int64_t fills);
