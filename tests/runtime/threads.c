// Tests the library on unusual threads of the host program: very many, with small stacks, pinned,
// forking and short-lived.
#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cases/cases.h"
#include "tests/harness.h"

static pthread_t start_thread(void *(*body)(void *), void *context) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, context) == 0);
  return thread;
}

// ---- The table of objects ----

enum { kContenders = 4, kContested = 3000 };

typedef struct {
  const CuVector *contested;
  int freed, wrong;
} contender;

static void *create_and_free(void *context) {
  contender *c = context;
  for (int i = 0; i < kContested; i++) {
    for (int k = 0; k < 20; k++) {
      CuVector own;
      double zeros = NAN, ones = NAN;
      CuVector_InitOn(&own, 1 + k, kCuFloat, kCuHost, kCuSetZero);
      CuVector_Sum(own, &zeros), CuVector_Set(own, 1), CuVector_Sum(own, &ones);
      c->wrong += zeros != 0 || ones != 1 + k || CuVector_Free(&own) != kCuOk;
    }
    CuVector copy = c->contested[i];
    c->freed += CuVector_Free(&copy) == kCuOk;
  }
  return NULL;
}

TEST(threads_never_share_a_block_and_only_one_frees_an_object, kOnHost) {
  static CuVector contested[kContested];
  CuMemoryUsage before, after;
  CHECK_OK(CuDevice_GetMemoryUsage(kCuHost, &before));
  for (int i = 0; i < kContested; i++) CHECK_OK(CuVector_Init(&contested[i], 8, kCuFloat));
  contender contenders[kContenders];
  pthread_t threads[kContenders];
  for (int t = 0; t < kContenders; t++) {
    contenders[t] = (contender){.contested = contested};
    threads[t] = start_thread(create_and_free, &contenders[t]);
  }
  int freed = 0, wrong = 0;
  for (int t = 0; t < kContenders; t++) {
    pthread_join(threads[t], NULL);
    freed += contenders[t].freed, wrong += contenders[t].wrong;
  }
  CHECK_OK(CuDevice_GetMemoryUsage(kCuHost, &after));
  CHECK(freed == kContested && wrong == 0);
  CHECK(after.objects == before.objects && after.used_bytes == before.used_bytes);
}

// ---- Objects that never change ----

typedef struct {
  const CuFeatureComputer *computer;
  CuWeights weights;
  CuVector samples;
  CuMatrix out;
  CuStatus status;
} listener;

static void *listen_to_samples(void *context) {
  listener *l = context;
  CuMatrix features = {.device = l->samples.device}, hidden;
  CuMatrix_InitOn(&hidden, l->out.rows, l->out.cols, kCuFloat, l->out.device, kCuUndefined);
  CuDefer_Begin();
  for (int i = 0; i < 5; i++) {
    CuFeatureStream_Accept(&(CuFeatureStream){0}, &features, l->samples, true, l->computer);
    CuMatrix_AddConv1d(hidden, 1, features, l->weights, 0, &(CuConv1dOptions){.pad_before = 1});
    CuMatrix_LayerNormPerRow(hidden, hidden, (CuVector){0}, (CuVector){0}, 1e-5);
    CuMatrix_Attention(l->out, hidden, hidden, hidden, NULL);
  }
  CuDefer_End();
  CuMatrix_Free(&features), CuMatrix_Free(&hidden);
  CuDevice_SynchronizeAllStreams(l->out.device);
  l->status = CuError_TakeFirst(NULL);
  return NULL;
}

TEST(threads_share_weights_and_a_feature_computer, kOnEachDevice) {
  enum { kThreads = 6, kSamples = 16000, kWidth = 48 };
  CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesMfcc);
  options.dither = 0;
  CuFeatureComputer computer;
  CHECK_OK(CuFeatureComputer_Init(&computer, &options, CuDevice_Selected()));
  const CuMatrix filters = new_matrix(kWidth, 2 * computer.dim, kCuFloat);
  listener all[1 + kThreads] = {{&computer, .samples = new_vector(kSamples, kCuFloat)}};
  CHECK_OK(CuVector_SetRandn(all->samples) || CuMatrix_SetRandn(filters) ||
           CuWeights_Init(&all->weights, filters, kCuWeightsFloat) || CuDevice_Synchronize());
  pthread_t threads[COUNT(all)];
  for (int i = 0; i < COUNT(all); i++) {
    all[i] = all[0];
    all[i].out = new_matrix(CuFeatureComputer_NumFrames(&computer, kSamples), kWidth, kCuFloat);
  }
  listen_to_samples(all);
  for (int i = 1; i < COUNT(all); i++) threads[i] = start_thread(listen_to_samples, &all[i]);
  for (int i = 1; i < COUNT(all); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  for (int i = 0; i < COUNT(all); i++) {
    CuDifference difference;
    CHECK_OK(all[i].status || CuMatrix_Difference(all[i].out, all->out, &difference));
    CHECK(difference.frobenius == 0);
  }
  CHECK_OK(CuWeights_Free(&all->weights) || CuFeatureComputer_Free(&computer));
}

// ---- The BLAS ----

typedef struct {
  CuMatrix ones;
  int rounds;
  pthread_barrier_t start;
  atomic_int wrong;
  atomic_bool stop;
} products;

static bool square_is_right(CuMatrix ones) {
  CuMatrix square;
  double least = 0, most = 0;
  CuMatrix_Init(&square, ones.rows, ones.rows, kCuFloat);
  CuMatrix_AddMatMat(square, 1, ones, kCuNoTrans, ones, kCuNoTrans, 0);
  CuMatrix_Min(square, &least);
  CuMatrix_Max(square, &most);
  CuMatrix_Free(&square);
  return least == (double)ones.rows && most == least;
}

static void *multiply(void *context) {
  products *p = context;
  pthread_barrier_wait(&p->start);
  for (int i = 0; i < p->rounds && !p->stop; i++) p->wrong += !square_is_right(p->ones);
  return NULL;
}

static void prepare(products *p, int64_t side, int rounds, unsigned starters) {
  *p = (products){new_matrix(side, side, kCuFloat), rounds, .stop = false};
  CHECK_OK(CuMatrix_Set(p->ones, 1));
  CHECK(pthread_barrier_init(&p->start, NULL, starters) == 0);
}

TEST(a_fork_may_fall_in_another_threads_product, kOnHost) {
  static products p;
  prepare(&p, 300, INT_MAX, 2);
  const pthread_t thread = start_thread(multiply, &p);
  pthread_barrier_wait(&p.start);
  alarm(300);  // the bug would show as a hang
  int failures = 0;
  for (int i = 0; i < 20; i++) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(300);
      _exit(!square_is_right(p.ones));
    }
    int status = -1;
    failures += child < 0 || waitpid(child, &status, 0) != child || status != 0;
  }
  p.stop = true;
  pthread_join(thread, NULL);
  alarm(0);
  CHECK_EQUAL(failures + p.wrong, 0);
}

TEST(eight_hundred_threads_multiply_at_once_in_silence, kOnHost) {
  static products p;
  static pthread_t threads[800];
  prepare(&p, CuBuild_Blas() != NULL ? 256 : 64, 2, COUNT(threads));
  FILE *heard = tmpfile();
  const int kept = dup(STDERR_FILENO);
  CHECK(heard != NULL && kept >= 0 && dup2(fileno(heard), STDERR_FILENO) >= 0);
  for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(multiply, &p);
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  const off_t printed = lseek(STDERR_FILENO, 0, SEEK_END);
  CHECK(dup2(kept, STDERR_FILENO) >= 0 && close(kept) == 0 && fclose(heard) == 0);
  CHECK_EQUAL(p.wrong, 0);
  CHECK_EQUAL(printed, 0);
}

// ---- Stacks ----

// Instrumented and unoptimised code has far larger frames.
static void need_ordinary_frames(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
  test_skip("this build's frames are not the usual ones");
#endif
}

// If asked only for a size, the C library may reuse a larger cached stack, so this maps one. No
// frame can skip over the guard.
static void run_on_small_stack(void *(*body)(void *), void *context) {
  enum { kStack = 128 << 10, kGuard = 4 << 20 };
  char *guard = mmap(NULL, kGuard + kStack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(guard != MAP_FAILED && mprotect(guard + kGuard, kStack, PROT_READ | PROT_WRITE) == 0);
  pthread_t thread;
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK(pthread_attr_setstack(&attributes, guard + kGuard, kStack) == 0);
  CHECK(pthread_create(&thread, &attributes, body, context) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
  CHECK(munmap(guard, kGuard + kStack) == 0);
}

typedef struct {
  call call;
  CuStatus status;
} job;

static void *run_call(void *context) {
  job *j = context;
  j->status = j->call.p.op->run(&j->call);
  if (j->status == kCuOk) j->status = CuDevice_Synchronize();
  return NULL;
}

TEST(every_operation_works_on_a_small_stack, kOnEachInstructionSet) {
  static const layout kLayouts[] = {{0}, {true, 3, 1}};
  need_ordinary_frames();
  FOR_EACH_OPERATION(op) {
    for (int i = 0; i < 2 * operation_types(op); i++) {
      const bool is_large = i == 0;  // enough for a BLAS to use its threads
      const problem p = {
          op,
          operation_type(op, i / 2),
          {is_large ? 300 : 41, is_large ? 300 : 50, op->lines == kProduct ? 300 : 3},
          (operation_variants(op) - 1) * (i % 2),
          .alpha = 1};
      static job j;
      CHECK_OK(call_create(&j.call, &p, kLayouts[i % 2], kLayouts[i % 2]));
      call_randomise(&j.call, kAnyValid);
      CHECK_OK(call_reset_output(&j.call));
      run_on_small_stack(run_call, &j);
      const char *complaint = j.status != kCuOk ? CuStatus_Name(j.status)
                              : operation_has_trait(op, "#random")
                                  ? NULL
                                  : call_verify(&j.call, (thoroughness){4, 50, 4});
      call_free(&j.call);
      if (complaint != NULL) FAIL("%s: %s", op->name, complaint);
    }
  }
}

static void *build_and_replay(void *context) {
  const CuMatrix *m = context;
  CuGraph graph;
  CuGraph_Begin();
  for (int i = 0; i < 16; i++) CuMatrix_AddVecToRows(m[0], 1, CuMatrix_Col(m[1], i % 2), 1);
  CuGraph_End(&graph);
  CuGraph_Optimize(graph);
  CuGraph_Replay(graph);
  CuGraph_Free(&graph);
  CuGraph_Begin();
  for (int i = 0; i < 16; i++) CuMatrix_Add(m[0], 1);
  CuGraph_End(&graph);
  CuGraph_Optimize(graph);
  CuGraph_Replay(graph);
  CuGraph_Free(&graph);
  return NULL;
}

TEST(a_fused_replay_works_on_a_small_stack, kOnEachInstructionSet) {
  need_ordinary_frames();
  CuMatrix m[] = {new_matrix(50, 301, kCuDouble), new_matrix(301, 2, kCuDouble)};
  CHECK_OK(CuMatrix_Set(m[1], 2));
  run_on_small_stack(build_and_replay, m);
  CHECK_EQUAL(matrix_sum(m[0]), 50 * 301 * 48);
}

// ---- Affinity ----

static cpu_set_t cpus_of(pid_t thread) {
  cpu_set_t cpus = {0};
  sched_getaffinity(thread, sizeof cpus, &cpus);
  return cpus;
}

typedef struct {
  CuMatrix large;
  int32_t thread_count;
} pinned_call;

static void *call_when_pinned(void *context) {
  pinned_call *c = context;
  cpu_set_t one = {0};
  CPU_SET(sched_getcpu(), &one);
  if (sched_setaffinity(0, sizeof one, &one) != 0) return NULL;
  c->thread_count = CuCpu_NumThreads();
  for (int i = 0; i < 50; i++) CuMatrix_ApplySoftMaxPerRow(c->large);
  return NULL;
}

static int threads_with_cpus(int count) {
  DIR *threads = opendir("/proc/self/task");
  int found = 0;
  for (struct dirent *entry; threads != NULL && (entry = readdir(threads)) != NULL;) {
    const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
    const cpu_set_t cpus = cpus_of(thread);
    found += thread != 0 && CPU_COUNT(&cpus) == count;
  }
  if (threads != NULL) closedir(threads);
  return found;
}

// A forked child has no workers yet, so there the pinned thread is the one that starts them.
TEST(a_pinned_caller_does_not_confine_the_helpers, kOnHost) {
  const cpu_set_t all = cpus_of(0);
  if (CuCpu_NumThreads() < 2 || getenv("OMP_NUM_THREADS") != NULL) test_skip("it needs two CPUs");
  pinned_call c = {new_matrix(1000, 1000, kCuFloat), 0};
  const pid_t child = fork();
  if (child == 0) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, call_when_pinned, &c) == 0) pthread_join(thread, NULL);
    _exit(c.thread_count < 2 ? 1 : threads_with_cpus(CPU_COUNT(&all)) < 2 ? 2 : 0);
  }
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK_EQUAL(status, 0);
}

TEST(a_single_cpu_gets_no_helpers_whatever_the_thread_count, kOnHost) {
  pinned_call c = {new_matrix(1000, 1000, kCuFloat), 0};
  CHECK_OK(CuCpu_SetNumThreads(32));
  const pid_t child = fork();
  if (child == 0) {
    call_when_pinned(&c);
    _exit(c.thread_count != 32 ? 1 : threads_with_cpus(1) != 1 ? 2 : 0);
  }
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK_EQUAL(status, 0);
}

// ---- Ending ----

static void *end_while_recording(void *context) {
  const CuMatrix *m = context;
  CuMatrix temporary;
  CuGraph_Begin();
  CuMatrix_Init(&temporary, m->rows, m->cols, m->dtype);
  CuMatrix_Add(temporary, 1);
  CuMatrix_AddMat(*m, 1, temporary, kCuNoTrans);
  CuMatrix_Free(&temporary);
  return NULL;
}

// The harness fails a test that leaves objects behind.
TEST(a_thread_that_ends_while_recording_leaves_nothing, kOnEachDevice) {
  CuMatrix m = new_matrix(30, 20, kCuFloat);
  for (int i = 0; i < 3; i++) pthread_join(start_thread(end_while_recording, &m), NULL);
  CHECK_EQUAL(matrix_sum(m), 0);
}
