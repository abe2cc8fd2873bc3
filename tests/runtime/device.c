// Tests device selection, threads, forks and memory, on the real devices.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness.h"

TEST(bad_selections_are_refused_and_change_nothing, kOnEachDevice) {
  static const char *const kBad[] = {"", "maybe", "-1", "0x", " 0", "99999999999"};
  const CuDevice before = CuDevice_Selected();
  for (int i = 0; i < COUNT(kBad); i++)
    CHECK_ERROR(CuDevice_SelectGpuId(kBad[i]), kCuErrorArgument, "optional");
  CHECK_ERROR(CuDevice_SelectGpuId(NULL), kCuErrorArgument, "null");
  CHECK(CuDevice_SelectGpuId("1000") != kCuOk &&
        CuDevice_SelectForThread(CuDevice_Gpu(-1)) != kCuOk);
  CHECK_EQUAL(CuDevice_Selected(), before);
}

TEST(optional_takes_a_gpu_exactly_when_yes_would, kOnHost) {
  const CuStatus yes = CuDevice_SelectGpuId("yes");
  CHECK(yes == kCuOk || strlen(CuError_Message()) > strlen("CuDevice_SelectGpuId: no GPU"));
  CHECK_OK(CuDevice_SelectGpuId("optional"));
  CHECK_EQUAL(CuDevice_Enabled(), yes == kCuOk);
}

TEST(the_device_describes_itself, kOnEachDevice) {
  CuDeviceProperties p;
  CHECK_OK(CuDevice_GetProperties(CuDevice_Selected(), &p));
  CHECK(p.name[0] != '\0' && p.memory_bytes > 1 << 26 && p.processors > 0);
  CHECK_EQUAL(p.compute_major > 0, CuDevice_Enabled());
  CHECK(CuDevice_GpuIndex(CuDevice_Selected()) < CuDevice_GpuCount() &&
        CuDevice_DoublePrecisionSupported());
}

TEST(cpu_settings_are_checked, kOnHost) {
  CHECK_OK(CuCpu_SetNumThreads(3));
  CHECK_ERROR(CuCpu_SetNumThreads(257), kCuErrorArgument, "256");
  CHECK_EQUAL(CuCpu_NumThreads(), 3);
  CHECK_OK(CuCpu_SetInstructionSet("baseline"));
  CHECK_ERROR(CuCpu_SetInstructionSet("mmx"), kCuErrorArgument, "'mmx' is not available");
  CHECK(strcmp(CuCpu_InstructionSet(), "baseline") == 0);
  CHECK_OK(CuCpu_SetInstructionSet(NULL));
}

typedef struct {
  pthread_t thread;
  int number, wrong;
} worker;

// Odd workers take a stream of their own. Now and then the sum is large enough for the thread pool.
static void *create_fill_sum_free(void *context) {
  worker *w = context;
  const CuDevice d = CuDevice_Selected();
  void *stream = NULL;
  if (d != kCuHost && w->number % 2 == 1) {
    CuDevice_CreateStream(d, &stream);
    CuDevice_SetStream(d, stream);
  }
  for (int i = 0; i < 10000; i++) {
    CuMatrix m;
    double sum = 0;
    CuMatrix_Init(&m, i % 2500 == 0 ? 60000 : 3, 5, kCuFloat);
    CuMatrix_Set(m, w->number + i % 64);
    CuMatrix_Sum(m, &sum);
    w->wrong += sum != 5.0 * (double)m.rows * (w->number + i % 64);
    CuMatrix_Free(&m);
  }
  if (stream != NULL) CuDevice_DestroyStream(d, stream);
  w->wrong += CuError_TakeFirst(NULL) != kCuOk;
  return NULL;
}

TEST(eight_threads_work_at_once, kOnEachDevice) {
  worker workers[8];
  for (int i = 0; i < COUNT(workers); i++) {
    workers[i] = (worker){.number = i};
    CHECK(pthread_create(&workers[i].thread, NULL, create_fill_sum_free, &workers[i]) == 0);
  }
  for (int i = 0; i < COUNT(workers); i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < COUNT(workers); i++) CHECK_EQUAL(workers[i].wrong, 0);
}

static bool works_in_child(CuMatrix host, CuMatrix selected) {
  double sum = 0;
  CuMatrix fresh;
  if (CuMatrix_Set(host, 2) != kCuOk || CuMatrix_Sum(host, &sum) != kCuOk || sum != 2e6)
    return false;
  if (selected.device == kCuHost) return true;
  return CuMatrix_Sum(selected, &sum) == kCuErrorFork &&
         strstr(CuError_Message(), "fork") != NULL &&
         CuMatrix_Init(&fresh, 1, 1, kCuFloat) == kCuErrorFork &&
         CuDevice_Synchronize() == kCuErrorFork && CuDevice_SelectGpuId("yes") == kCuErrorFork &&
         CuDevice_SelectGpuId("optional") == kCuOk && !CuDevice_Enabled();
}

TEST(a_forked_child_keeps_the_cpu_and_is_refused_the_gpu, kOnEachDevice) {
  const CuMatrix host = new_matrix_on(kCuHost, 1000, 1000, kCuFloat),
                 selected = new_matrix(2, 2, kCuFloat);
  CHECK_OK(CuCpu_SetNumThreads(3));
  CHECK_EQUAL(matrix_sum(host) + matrix_sum(selected), 0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(works_in_child(host, selected) ? 0 : 1);
  }
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK_EQUAL(status, 0);
  CHECK_EQUAL(matrix_sum(selected), 0);
}

static int64_t pooled_bytes(void) {
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  return usage.pooled_bytes;
}

TEST(the_pool_does_not_grow_and_can_be_trimmed, kOnGpu) {
  const int64_t bytes = 542113792;
  int64_t after_first = 0;
  for (int i = 0; i < 100; i++) {
    CuVector v;
    CHECK_OK(CuVector_Init(&v, bytes, kCuInt8));
    CHECK_OK(CuVector_Free(&v));
    if (i % 10 == 0) CHECK_OK(CuDevice_Synchronize());
    if (i == 0) after_first = pooled_bytes();
    CHECK_EQUAL(pooled_bytes(), after_first);
  }
  CHECK(after_first >= bytes);
  CHECK_OK(CuDevice_TrimMemory(CuDevice_Selected()));
  CHECK(pooled_bytes() < bytes);
}

TEST(pinned_objects_copy_asynchronously, kOnEachDevice) {
  CuMatrix pinned;
  CHECK_OK(CuMatrix_InitOn(&pinned, 300, 301, kCuFloat, kCuHost, kCuPinned));
  CHECK_EQUAL(matrix_sum(pinned), 0);
  const CuMatrix m = new_matrix(301, 300, kCuDouble);
  CHECK_OK(CuMatrix_Set(m, 2));
  CHECK_OK(CuMatrix_CopyFromMatAsync(pinned, m, kCuTrans));
  CHECK_OK(CuDevice_Synchronize());
  CHECK_EQUAL(matrix_sum(pinned), 2 * 300 * 301);
  CHECK_OK(CuMatrix_Resize(&pinned, 1, 300, kCuSetZero));
  CHECK_OK(CuVector_CopyFromVecAsync(CuMatrix_Row(m, 0), CuMatrix_Row(pinned, 0)));
  CHECK_OK(CuMatrix_Free(&pinned));
  CHECK_EQUAL(matrix_sum(m), 2 * 300 * 300);
}
