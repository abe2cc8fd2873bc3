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

enum { kMaxThreads = 256, kSharesPerThread = 4, kOneForEachCpu = -1, kUsualStackBytes = 8 << 20 };

// Calls tend to come in runs, and waking a sleeping thread takes longer than many of them.
static const double kSpinSeconds = 100e-6;

// Asking for the CPUs takes two system calls, which is too much for every job.
static const double kSurveySeconds = 2e-3;

typedef struct {
  cmx_parallel_body body;
  void *context;
  int64_t count, share;
  fenv_t rounding;  // the caller's, so that helpers give the same bits as it would
  _Atomic int64_t next;
} job;

// One job runs at a time. A caller that finds the pool taken works alone.
typedef struct {
  atomic_flag taken;
  // These belong to whoever has taken the pool.
  int started;
  cpu_set_t cpus;           // all that the process has been seen to run on
  _Atomic int cpu_count;    // which others may read
  _Atomic int usable_cpus;  // no more than the quota pays for
  atomic_bool may_spin;     // not with more threads than that, since it would take another's time
  CuTimer surveyed;
  pthread_mutex_t mutex;
  pthread_cond_t posted, finished;
  job *current;
  _Atomic int vacancies;  // helpers that the job still has room for; changed under the mutex
  _Atomic int helping;    // likewise
} thread_pool;

#define IDLE_POOL                                                            \
  {                                                                          \
    .taken = ATOMIC_FLAG_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER,           \
    .posted = PTHREAD_COND_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER \
  }

static thread_pool pool = IDLE_POOL;
static _Atomic int32_t thread_limit;  // 0 until first needed

// A forked child has none of the helpers, so it starts again from nothing.
static void forget_helpers(void) { pool = (thread_pool)IDLE_POOL; }

__attribute__((constructor)) static void guard_forks(void) {
  pthread_atfork(NULL, NULL, forget_helpers);
}

static void take_shares(job *work) {
  for (;;) {
    const int64_t first = atomic_fetch_add(&work->next, work->share);
    if (first >= work->count) return;
    work->body(work->context, first, cmx_min(first + work->share, work->count));
  }
}

static void spin_briefly(const _Atomic int *counter, bool while_zero) {
  if (!pool.may_spin) return;
  const CuTimer timer = CuTimer_Start();
  while ((*counter == 0) == while_zero && CuTimer_Elapsed(timer) < kSpinSeconds) cmx_pause();
}

// The mutex is held for nanoseconds, so sleeping on it would cost far more than waiting for it.
static void lock_pool(void) {
  for (int attempt = 0; attempt < 200; attempt++) {
    if (pthread_mutex_trylock(&pool.mutex) == 0) return;
    cmx_pause();
  }
  pthread_mutex_lock(&pool.mutex);
}

static void *help(void *unused) {
  for (int own_cpus = 0;;) {
    spin_briefly(&pool.vacancies, true);
    lock_pool();
    while (pool.vacancies == 0) pthread_cond_wait(&pool.posted, &pool.mutex);
    pool.vacancies--;
    pool.helping++;
    job *work = pool.current;
    pthread_mutex_unlock(&pool.mutex);

    // A thread inherits the CPUs of its maker, which may be pinned to one.
    if (own_cpus != pool.cpu_count) sched_setaffinity(0, sizeof pool.cpus, &pool.cpus);
    own_cpus = pool.cpu_count;
    fesetenv(&work->rounding);
    take_shares(work);

    lock_pool();
    pool.vacancies = 0;  // no share is left
    if (--pool.helping == 0) pthread_cond_signal(&pool.finished);
    pthread_mutex_unlock(&pool.mutex);
  }
  return unused;
}

static bool start_helper(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, help, NULL) == 0 && pthread_detach(thread) == 0;
}

// If the system refuses a thread, the job makes do with those that there are.
static void start_helpers(int wanted) {
  if (pool.started >= wanted) return;
  sigset_t all, callers;  // the host program's signals must go to its own threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  // Asking for room empties the host's pool, if it was memory that the system lacked.
  while (pool.started < wanted &&
         (start_helper() || (cmx_has_room_for(kUsualStackBytes) && start_helper())))
    pool.started++;
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static void run_with_helpers(job *work, int helpers) {
  start_helpers(helpers);
  fegetenv(&work->rounding);
  lock_pool();
  pool.current = work;
  pool.vacancies = helpers;
  pthread_mutex_unlock(&pool.mutex);
  for (int i = 0; i < helpers; i++) pthread_cond_signal(&pool.posted);

  take_shares(work);

  lock_pool();
  pool.vacancies = 0;
  pthread_mutex_unlock(&pool.mutex);
  spin_briefly(&pool.helping, false);
  lock_pool();
  while (pool.helping > 0) pthread_cond_wait(&pool.finished, &pool.mutex);
  pool.current = NULL;
  pthread_mutex_unlock(&pool.mutex);
}

// Linux keeps a mask for each thread. The process's is taken to be its main thread's and the
// caller's together.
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
static bool share_in_pool(job *work, int32_t limit, int64_t useful_threads) {
  if (pool.cpu_count < 2 || CuTimer_Elapsed(pool.surveyed) > kSurveySeconds) {
    pool.cpu_count = add_process_cpus(&pool.cpus);
    pool.usable_cpus = within_quota(pool.cpu_count);
    pool.surveyed = CuTimer_Start();
  }
  const int64_t threads = cmx_min(threads_for(limit, pool.usable_cpus), useful_threads);
  if (threads < 2) return false;
  work->share = cmx_ceil_div(work->count, threads * kSharesPerThread);
  // Threads beyond the CPUs could only take turns. Those beyond the quota can still shorten a call.
  const int running = (int)cmx_min(threads, pool.cpu_count);
  pool.may_spin = running <= pool.usable_cpus;
  int cancel_state;  // helpers use the caller's stack, so it must not vanish
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  run_with_helpers(work, running - 1);
  pthread_setcancelstate(cancel_state, NULL);
  return true;
}

void cmx_parallel_share(int64_t count, int64_t cost, cmx_parallel_body body, void *context) {
  const int32_t limit = chosen_limit();
  bool done = false;
  if (limit != 1 && !atomic_flag_test_and_set(&pool.taken)) {
    job work = {.body = body, .context = context, .count = count};
    done = share_in_pool(&work, limit, cmx_min(count, threads_worth(cost)));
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
