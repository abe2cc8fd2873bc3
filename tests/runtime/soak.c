// Sixteen threads, each on its own stream, pass matrices round a ring. Each matrix is made by one
// thread, changed by the next, and freed by that one while its work may still be queued.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"
#include "tests/harness.h"

#ifdef CMX_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

enum { kThreads = 16, kSide = 48 };

typedef struct {
  void *stream;
  CuMatrix handed;  // passed by this thread to the next
  bool wrong;
} member;

static member ring[kThreads];
static pthread_barrier_t barrier;
static int rounds;

static void take_a_turn(member *self, const member *before, int round, CuMatrix sum) {
  const int64_t rows = 1 + (round * 7 + (self - ring)) % kSide;
  CuMatrix_Init(&self->handed, rows, kSide, kCuFloat);
  CuMatrix_Set(self->handed, round);
  pthread_barrier_wait(&barrier);
  CuMatrix taken = before->handed;
  pthread_barrier_wait(&barrier);
  if (CuDevice_Enabled()) CuDevice_WaitForStream(taken.device, before->stream);
  CuMatrix_ApplySoftMaxPerRow(CuMatrix_ColRange(taken, 0, 32));
  CuMatrix_Scale(CuMatrix_ColRange(taken, 0, 32), 32);
  CuMatrix_AddMatMat(sum, 1, taken, kCuTrans, taken, kCuNoTrans, 0);
  const double count = (double)taken.rows;
  CuMatrix_Free(&taken);
  double corner = 0;
  CuMatrix_GetElement(sum, 0, kSide - 1, &corner);
  self->wrong |= corner != count * round;
}

static void *serve(void *context) {
  member *self = context;
  CuMatrix sum;
  if (CuDevice_Enabled()) CuDevice_SetStream(CuDevice_Selected(), self->stream);
  CuMatrix_Init(&sum, kSide, kSide, kCuFloat);
  for (int round = 0; round < rounds; round++)
    take_a_turn(self, &ring[(self - ring + kThreads - 1) % kThreads], round, sum);
  CuMatrix_Free(&sum);
  CuDevice_Synchronize();
  self->wrong |= CuError_TakeFirst(NULL) != kCuOk;
  return NULL;
}

// A sanitizer keeps freed memory resident, so under one this uses the sanitizer's own count.
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static double process_bytes(void) {
  if (__sanitizer_get_current_allocated_bytes != NULL)
    return (double)__sanitizer_get_current_allocated_bytes();
  char line[256], *resident;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file != NULL);
  const bool has_line = fgets(line, sizeof line, file) != NULL;
  fclose(file);
  CHECK(has_line && strtod(line, &resident) > 0);
  return strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
}

// Returns the memory that all processes hold on the selected GPU.
static double driver_bytes(void) {
  size_t available = 0, total = 0;
#ifdef CMX_HAVE_CUDA
  if (CuDevice_Enabled()) {
    CHECK_EQUAL(cudaSetDevice(CuDevice_GpuIndex(CuDevice_Selected())), cudaSuccess);
    CHECK_EQUAL(cudaMemGetInfo(&available, &total), cudaSuccess);
  }
#endif
  return (double)(total - available);
}

// Three measures of the bytes that are held, whether in use or not.
typedef struct {
  double library, process, driver;
} holdings;

static holdings soak(int count) {
  pthread_t threads[kThreads];
  rounds = count;
  CHECK(pthread_barrier_init(&barrier, NULL, kThreads) == 0);
  for (int i = 0; i < kThreads; i++) CHECK(pthread_create(&threads[i], NULL, serve, &ring[i]) == 0);
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&barrier);
  for (int i = 0; i < kThreads; i++) CHECK(!ring[i].wrong);
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  return (holdings){(double)usage.pooled_bytes, process_bytes(), driver_bytes()};
}

// How many small blocks the host caches depends on how many were alive at once, and so on the
// threads' timing, until the cache is full.
static void fill_the_cache_of_small_blocks(void) {
  CuMatrix alive[kThreads];
  for (int rows = 1; rows <= kSide; rows++) {
    for (int i = 0; i < kThreads; i++) CHECK_OK(CuMatrix_Init(&alive[i], rows, kSide, kCuFloat));
    for (int i = 0; i < kThreads; i++) CHECK_OK(CuMatrix_Free(&alive[i]));
  }
}

// Memory that was never reused would come to over 64 MB.
TEST(sixteen_threads_hand_objects_round_in_flat_memory, kOnEachDevice) {
  const CuDevice d = CuDevice_Selected();
  for (int i = 0; i < kThreads; i++) {
    ring[i] = (member){0};
    if (d != kCuHost) CHECK_OK(CuDevice_CreateStream(d, &ring[i].stream));
  }
  if (d == kCuHost) fill_the_cache_of_small_blocks();
  const holdings warm = soak(50), soaked = soak(1000);
  CHECK_NEAR(soaked.library, warm.library, d == kCuHost ? 0 : 32 << 20);
  CHECK_NEAR(fmax(soaked.process - warm.process, 0), 0, 32 << 20);
  CHECK_NEAR(fmax(soaked.driver - warm.driver, 0), 0, 32 << 20);
  for (int i = 0; i < kThreads && d != kCuHost; i++)
    CHECK_OK(CuDevice_DestroyStream(d, ring[i].stream));
}
