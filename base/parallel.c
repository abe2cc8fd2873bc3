// The thread pool behind cmx_parallel_for.
#include "base/parallel.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/allocate.h"
#include "base/cpu-quota.h"
#include "base/error.h"
#include "cumatrix/cpu.h"
#include "cumatrix/timer.h"

enum { kMaxThreads = 256, kChunksPerThread = 4, kOneForEachCpu = -1, kUsualStackBytes = 8 << 20 };

// Idle workers spin this long. Calls tend to come in bursts, and waking a sleeping thread takes
// longer than many calls do.
static const double kSpinSeconds = 100e-6;

// The CPU mask is cached this long, because reading it takes two system calls.
static const double kCpuQuerySeconds = 2e-3;

typedef struct {
  cmx_parallel_body body;
  void *context;
  int64_t count, chunk;
  fenv_t rounding;  // the caller's, so that workers round exactly as it does
  _Atomic int64_t next;
} job;

// The pool runs one job at a time. A caller that finds the pool taken does its job alone.
typedef struct {
  atomic_flag taken;
  // The next five fields belong to the thread that has taken the pool.
  int started;
  cpu_set_t cpus;           // every CPU that the process has been allowed so far
  _Atomic int cpu_count;    // other threads may read this
  _Atomic int usable_cpus;  // cpu_count, limited by the cgroup quota
  atomic_bool may_spin;     // false with more threads than usable_cpus: spinning would waste quota
  CuTimer queried;
  pthread_mutex_t mutex;
  pthread_cond_t posted, finished;
  job *current;
  _Atomic int open_slots;  // how many more workers may join the job; changed under the mutex
  _Atomic int active;      // the workers on the job; changed under the mutex
} thread_pool;

#define IDLE_POOL                                                            \
  {                                                                          \
    .taken = ATOMIC_FLAG_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER,           \
    .posted = PTHREAD_COND_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER \
  }

static thread_pool pool = IDLE_POOL;
static _Atomic int32_t thread_limit;  // 0 until first needed

// A forked child has no worker threads, so its pool starts afresh.
static void forget_workers(void) { pool = (thread_pool)IDLE_POOL; }

__attribute__((constructor)) static void guard_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

static void run_chunks(job *work) {
  for (;;) {
    const int64_t first = atomic_fetch_add(&work->next, work->chunk);
    if (first >= work->count) return;
    work->body(work->context, first, cmx_min(first + work->chunk, work->count));
  }
}

static void spin_briefly(const _Atomic int *counter, bool while_zero) {
  if (!pool.may_spin) return;
  const CuTimer timer = CuTimer_Start();
  while ((*counter == 0) == while_zero && CuTimer_Elapsed(timer) < kSpinSeconds) cmx_pause();
}

// The mutex is held for nanoseconds, so spinning on it is much cheaper than sleeping.
static void lock_pool(void) {
  for (int attempt = 0; attempt < 200; attempt++) {
    if (pthread_mutex_trylock(&pool.mutex) == 0) return;
    cmx_pause();
  }
  pthread_mutex_lock(&pool.mutex);
}

static void *worker_main(void *unused) {
  for (int own_cpus = 0;;) {
    spin_briefly(&pool.open_slots, true);
    lock_pool();
    while (pool.open_slots == 0) pthread_cond_wait(&pool.posted, &pool.mutex);
    pool.open_slots--;
    pool.active++;
    job *work = pool.current;
    pthread_mutex_unlock(&pool.mutex);

    // A thread inherits the affinity of its creator, which may be pinned to one CPU.
    if (own_cpus != pool.cpu_count) sched_setaffinity(0, sizeof pool.cpus, &pool.cpus);
    own_cpus = pool.cpu_count;
    fesetenv(&work->rounding);
    run_chunks(work);

    lock_pool();
    pool.open_slots = 0;  // no chunk is left
    if (--pool.active == 0) pthread_cond_signal(&pool.finished);
    pthread_mutex_unlock(&pool.mutex);
  }
  return unused;
}

static bool start_worker(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, worker_main, NULL) == 0 && pthread_detach(thread) == 0;
}

// If the system refuses to create a thread, the job runs with the workers that exist.
static void start_workers(int wanted) {
  if (pool.started >= wanted) return;
  sigset_t all, callers;  // the host program's signals must go to its own threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  // cmx_has_room_for empties the host pool, which helps if the failure was a lack of memory.
  while (pool.started < wanted &&
         (start_worker() || (cmx_has_room_for(kUsualStackBytes) && start_worker())))
    pool.started++;
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static void run_with_workers(job *work, int workers) {
  start_workers(workers);
  fegetenv(&work->rounding);
  lock_pool();
  pool.current = work;
  pool.open_slots = workers;
  pthread_mutex_unlock(&pool.mutex);
  for (int i = 0; i < workers; i++) pthread_cond_signal(&pool.posted);

  run_chunks(work);

  lock_pool();
  pool.open_slots = 0;
  pthread_mutex_unlock(&pool.mutex);
  spin_briefly(&pool.active, false);
  lock_pool();
  while (pool.active > 0) pthread_cond_wait(&pool.finished, &pool.mutex);
  pool.current = NULL;
  pthread_mutex_unlock(&pool.mutex);
}

// Linux keeps an affinity mask for each thread. The process's mask is taken to be the union of the
// main thread's and the caller's.
static int add_process_cpus(cpu_set_t *cpus) {
  const pid_t threads[] = {getpid(), 0};
  for (int i = 0; i < CMX_COUNT(threads); i++) {
    cpu_set_t allowed;
    if (sched_getaffinity(threads[i], sizeof allowed, &allowed) == 0) CPU_OR(cpus, cpus, &allowed);
  }
  const int count = CPU_COUNT(cpus);
  return count > 0 ? count : (int)cmx_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

static int32_t within_quota(int32_t cpus) {
  return cpus > 1 ? (int32_t)cmx_min(cpus, cmx_cpu_quota()) : 1;
}

int32_t cmx_allowed_cpus(void) { return within_quota(add_process_cpus(&(cpu_set_t){0})); }

static int32_t chosen_limit(void) {
  int32_t limit = thread_limit;
  if (limit != 0) return limit;
  const char *setting = getenv("OMP_NUM_THREADS");
  const long asked = setting != NULL ? strtol(setting, NULL, 10) : 0;
  const int32_t fallback = asked > 0 ? (int32_t)cmx_min(asked, kMaxThreads) : kOneForEachCpu;
  return atomic_compare_exchange_strong(&thread_limit, &limit, fallback) ? fallback : limit;
}

static int32_t threads_for(int32_t limit, int32_t cpus) {
  return limit != kOneForEachCpu ? limit : (int32_t)cmx_min(cpus, kMaxThreads);
}

static int64_t threads_worth(int64_t cost) { return 2 * (cost / kCmxParallelCost); }

int64_t cmx_parallel_threads(int64_t cost) {
  const int32_t limit = chosen_limit(), seen = pool.usable_cpus;
  if (limit == 1 || cost < kCmxParallelCost) return 1;
  return cmx_min(threads_for(limit, seen > 1 ? seen : cmx_allowed_cpus()), threads_worth(cost));
}

// Returns false, having done nothing, if the job is not worth a second thread.
static bool run_in_pool(job *work, int32_t limit, int64_t useful_threads) {
  if (pool.cpu_count < 2 || CuTimer_Elapsed(pool.queried) > kCpuQuerySeconds) {
    pool.cpu_count = add_process_cpus(&pool.cpus);
    pool.usable_cpus = within_quota(pool.cpu_count);
    pool.queried = CuTimer_Start();
  }
  const int64_t threads = cmx_min(threads_for(limit, pool.usable_cpus), useful_threads);
  if (threads < 2) return false;
  work->chunk = cmx_ceil_div(work->count, threads * kChunksPerThread);
  // More threads than CPUs cannot run at once, but threads beyond the quota can still shorten a
  // call.
  const int running = (int)cmx_min(threads, pool.cpu_count);
  pool.may_spin = running <= pool.usable_cpus;
  int cancel_state;  // workers use data on the caller's stack, so the caller must not be cancelled
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  run_with_workers(work, running - 1);
  pthread_setcancelstate(cancel_state, NULL);
  return true;
}

void cmx_parallel_run(int64_t count, int64_t cost, cmx_parallel_body body, void *context) {
  const int32_t limit = chosen_limit();
  bool done = false;
  if (limit != 1 && !atomic_flag_test_and_set(&pool.taken)) {
    job work = {.body = body, .context = context, .count = count};
    done = run_in_pool(&work, limit, cmx_min(count, threads_worth(cost)));
    atomic_flag_clear(&pool.taken);
  }
  if (!done) body(context, 0, count);
}

CuStatus CuCpu_SetNumThreads(int32_t count) {
  if (count < 0 || count > kMaxThreads) {
    return cmx_report(
        __func__,
        cmx_fail(kCuErrorArgument, "the thread count %d is not from 0 to %d", count, kMaxThreads));
  }
  thread_limit = count;
  return kCuOk;
}

int32_t CuCpu_NumThreads(void) { return threads_for(chosen_limit(), cmx_allowed_cpus()); }
