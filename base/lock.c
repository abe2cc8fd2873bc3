// Implements the process-wide locks, and holds them all across a fork.
#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_MUTEX_INITIALIZER};
_Static_assert(sizeof locks == kCmxLockCount * sizeof locks[0], "one mutex for each id");

void cmx_lock(cmx_lock_id id) { pthread_mutex_lock(&locks[id]); }
void cmx_unlock(cmx_lock_id id) { pthread_mutex_unlock(&locks[id]); }

static void lock_all(void) {
  for (int id = 0; id < kCmxLockCount; id++) cmx_lock(id);
}

static void unlock_all(void) {
  for (int id = 0; id < kCmxLockCount; id++) cmx_unlock(id);
}

__attribute__((constructor)) static void guard_forks(void) {
  pthread_atfork(lock_all, unlock_all, unlock_all);
}
