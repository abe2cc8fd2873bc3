// Sixteen threads, each on its own stream, pass matrices round a ring. Each matrix is made by one
// thread, changed by the next, and freed by that one while its work may still be queued.
#include <pthread.h>

#include "tests/harness.h"

enum { kThreads = 16, kSide = 48 };

typedef struct {
  void *stream;
  CuMatrix handed;  // by this thread to the next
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

// Returns what the device then holds, in use or not.
static double soak(int count) {
  pthread_t threads[kThreads];
  rounds = count;
  CHECK(pthread_barrier_init(&barrier, NULL, kThreads) == 0);
  for (int i = 0; i < kThreads; i++) CHECK(pthread_create(&threads[i], NULL, serve, &ring[i]) == 0);
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&barrier);
  for (int i = 0; i < kThreads; i++) CHECK(!ring[i].wrong);
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  return (double)usage.pooled_bytes;
}

// Memory that was never reused would come to over 64 MB.
TEST(sixteen_threads_hand_objects_round_in_flat_memory, kOnEachDevice) {
  const CuDevice d = CuDevice_Selected();
  for (int i = 0; i < kThreads; i++) {
    ring[i] = (member){0};
    if (d != kCuHost) CHECK_OK(CuDevice_CreateStream(d, &ring[i].stream));
  }
  const double warm = soak(50);
  CHECK_NEAR(soak(1000), warm, d == kCuHost ? 0 : 32 << 20);
  for (int i = 0; i < kThreads && d != kCuHost; i++)
    CHECK_OK(CuDevice_DestroyStream(d, ring[i].stream));
}
