// A generator is a seed and a count of fills. It lives on the host, so one sequence runs through
// fills on any mixture of devices and streams.
#include "cumatrix/random.h"

#include "base/lock.h"
#include "cudamatrix/submit.h"

static cmx_random_key process_generator;  // under kCmxLockSettings
static _Thread_local cmx_random_key thread_generator;
static _Thread_local bool thread_has_generator;

void CuRand_Seed(uint64_t seed) {
  cmx_lock(kCmxLockSettings);
  process_generator = (cmx_random_key){seed, 0};
  cmx_unlock(kCmxLockSettings);
  thread_has_generator = false;
}

void CuRand_SeedThread(uint64_t seed) {
  thread_generator = (cmx_random_key){seed, 0};
  thread_has_generator = true;
}

static cmx_random_key advance(cmx_random_key *generator) {
  return (cmx_random_key){generator->seed, generator->fill++};
}

cmx_random_key cmx_take_random_key(void) {
  if (thread_has_generator) return advance(&thread_generator);
  cmx_lock(kCmxLockSettings);
  const cmx_random_key key = advance(&process_generator);
  cmx_unlock(kCmxLockSettings);
  return key;
}

static CuStatus draw(const char *function, cmx_view out, cmx_distribution distribution) {
  return cmx_submit(function,
                    &(cmx_task){.primitive = kCmxRandom, .variant = distribution, .out = out});
}

CuStatus CuVector_SetRandn(CuVector v) { return draw(__func__, cmx_vector("v", &v), kCmxNormal); }
CuStatus CuMatrix_SetRandn(CuMatrix m) { return draw(__func__, cmx_matrix("m", &m), kCmxNormal); }

CuStatus CuVector_SetRandUniform(CuVector v) {
  return draw(__func__, cmx_vector("v", &v), kCmxUniform);
}

CuStatus CuMatrix_SetRandUniform(CuMatrix m) {
  return draw(__func__, cmx_matrix("m", &m), kCmxUniform);
}
