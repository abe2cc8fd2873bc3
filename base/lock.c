// Implements the process-wide locks, and holds them all across a fork.
#include "base/lock.h"

#include <pthread.h>
#include <time.h>

#include "base/parallel.h"

static pthread_mutex_t locks[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_MUTEX_INITIALIZER};
_Static_assert(sizeof locks == kCmxLockCount * sizeof locks[0], "one mutex for each id");

void cmx_lock_mutex(cmx_lock_id id) { pthread_mutex_lock(&locks[id]); }
void cmx_unlock_mutex(cmx_lock_id id) { pthread_mutex_unlock(&locks[id]); }

atomic_int cmx_storage_lock;

// Waiters queue on the mutex, so only one of them spins. That one soon sleeps too, because the
// owner may have been preempted, even by the waiter. Sleeping must not make this a cancellation
// point.
void cmx_wait_for_storage_lock(void) {
  enum { kSpins = 200, kSleepNs = 20000 };
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  cmx_lock_mutex(kCmxLockStorage);
  for (int64_t tries = 0; cmx_storage_lock != 0 || !cmx_try_storage_lock(); tries++) {
    tries < kSpins ? cmx_pause() : (void)nanosleep(&(struct timespec){0, kSleepNs}, NULL);
  }
  cmx_unlock_mutex(kCmxLockStorage);
  pthread_setcancelstate(cancel_state, NULL);
}

static void lock_all(void) {
  for (int id = 0; id < kCmxLockCount; id++) cmx_lock(id);
}

static void unlock_all(void) {
  for (int id = 0; id < kCmxLockCount; id++) cmx_unlock(id);
}

// A thread that does not exist in the child may have held the waiters' mutex.
static void unlock_all_in_child(void) {
  pthread_mutex_init(&locks[kCmxLockStorage], NULL);
  unlock_all();
}

__attribute__((constructor)) static void guard_forks(void) {
  pthread_atfork(lock_all, unlock_all, unlock_all_in_child);
}
