// A random generator is a seed and a count of fills. It lives on the host, so one sequence
// continues across any mixture of devices and streams.
#include "cudamatrix/device/generator.h"

#include "base/lock.h"
#include "cumatrix/random.h"

static cmx_random_key process_generator;  // under kCmxLockSettings
static _Thread_local cmx_random_key thread_generator;
static _Thread_local bool thread_has_generator;

void CuRand_Seed(uint64_t seed) {
  cmx_lock(kCmxLockSettings);
  process_generator = (cmx_random_key){.seed = seed};
  cmx_unlock(kCmxLockSettings);
  thread_has_generator = false;
}

void CuRand_SeedThread(uint64_t seed) {
  thread_generator = (cmx_random_key){.seed = seed};
  thread_has_generator = true;
}

static cmx_random_key advance(cmx_random_key *generator, int64_t fills) {
  const cmx_random_key first = *generator;
  generator->fill += (uint64_t)fills;
  return first;
}

cmx_random_key cmx_take_random_keys(int64_t fills) {
  if (thread_has_generator || fills == 0) return advance(&thread_generator, fills);
  cmx_lock(kCmxLockSettings);
  const cmx_random_key key = advance(&process_generator, fills);
  cmx_unlock(kCmxLockSettings);
  return key;
}
