// A fake GPU back end, which computes on the host. As on a real GPU, the host cannot touch the
// GPU's memory directly. It cannot compute features, whose tables are laid out for the CUDA
// kernels.
#pragma once

#include "cumatrix/types.h"

enum { kGpus = 4, kContested = 3 };  // another process always opens that GPU first

typedef struct {
  int64_t free_bytes;
  int busy_probes;  // how many more times it is found busy
  bool unusable, full;
  _Atomic int launches, tasks;
  _Atomic int allocations, allocations_ever;
} fake;

extern fake fakes[kGpus];

// Replaces the library's back end for the rest of the process.
void install_fakes(fake first, fake second, fake third, fake contested);
