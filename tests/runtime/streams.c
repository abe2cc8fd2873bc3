// Tests the ordering of work within and between streams.
#include "tests/harness.h"

// Queues some milliseconds of work on the thread's stream.
static void keep_busy(CuMatrix ballast) {
  for (int i = 0; i < 100; i++) CHECK_OK(CuMatrix_Set(ballast, i));
}

static CuMatrix new_ballast(void) { return new_matrix(4096, 8192, kCuFloat); }

static void *switch_to_new_stream(void) {
  void *stream = NULL;
  CHECK_OK(CuDevice_Synchronize());
  CHECK_OK(CuDevice_CreateStream(CuDevice_Selected(), &stream));
  CHECK_OK(CuDevice_SetStream(CuDevice_Selected(), stream));
  CHECK(stream != NULL && CuDevice_GetStream(CuDevice_Selected()) == stream);
  return stream;
}

TEST(one_stream_can_wait_for_another, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuMatrix ballast = new_ballast();
  const CuVector v = new_vector(10, kCuFloat);
  void *stream = switch_to_new_stream();
  keep_busy(ballast);
  CHECK_OK(CuVector_Set(v, 1));
  CHECK_OK(CuDevice_SetStream(gpu, NULL));
  CHECK_OK(CuDevice_WaitForStream(gpu, stream));
  CHECK_EQUAL(vector_sum(v), 10);
  CHECK_OK(CuDevice_SetStream(gpu, stream));
  CHECK_OK(CuDevice_DestroyStream(gpu, stream));
  CHECK(CuDevice_GetStream(gpu) == NULL);
}

TEST(free_waits_for_uses_on_other_streams, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuMatrix ballast = new_ballast();
  const CuVector result = new_vector(1, kCuFloat);
  CuVector v, successor;
  CHECK_OK(CuVector_Init(&v, 100000, kCuFloat));
  CHECK_OK(CuVector_Set(v, 1));
  CHECK_OK(CuVector_SumInto(result, CuVector_Range(v, 0, 50000)));  // loading a kernel would wait
  void *stream = switch_to_new_stream();
  keep_busy(ballast);
  CHECK_OK(CuVector_SumInto(result, v));
  CHECK_OK(CuDevice_SetStream(gpu, NULL));
  CHECK_OK(CuVector_Free(&v));
  CHECK_OK(CuVector_Init(&successor, 100000, kCuFloat));
  CHECK_OK(CuDevice_SynchronizeAllStreams(gpu));
  CHECK_VECTOR(result, 0, 100000);
  CHECK_OK(CuVector_Free(&successor));
  CHECK_OK(CuDevice_DestroyStream(gpu, stream));
}

TEST(reductions_repeat_beside_a_busy_stream, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuMatrix ballast = new_ballast(), m = new_matrix(1000, 1000, kCuFloat);
  CuRand_Seed(1);
  CHECK_OK(CuMatrix_SetRandn(m));
  double first[2] = {matrix_sum(m)}, log_sum = 0;
  CHECK_OK(CuMatrix_LogSumExp(m, &first[1]));
  void *stream = switch_to_new_stream();
  keep_busy(ballast);
  CHECK_OK(CuDevice_SetStream(gpu, NULL));
  for (int i = 0; i < 100; i++) {
    CHECK_EQUAL(matrix_sum(m), first[0]);
    CHECK_OK(CuMatrix_LogSumExp(m, &log_sum));
    CHECK_EQUAL(log_sum, first[1]);
  }
  CHECK_OK(CuDevice_DestroyStream(gpu, stream));
}

// A kernel may start before the previous one has ended, and must still see what that one wrote.
TEST(a_chain_of_calls_runs_in_order, kOnGpu) {
  enum { kSteps = 200 };
  const CuMatrix a = new_matrix(700, 900, kCuFloat), b = new_matrix(900, 700, kCuFloat);
  const CuVector sums = new_vector(kSteps, kCuDouble);
  for (int i = 0; i < kSteps; i++) {
    CHECK_OK(CuMatrix_Set(a, i));
    CHECK_OK(CuMatrix_CopyFromMat(b, a, kCuTrans));
    CHECK_OK(CuMatrix_SumInto(CuVector_Range(sums, i, 1), b));
  }
  const double *got = vector_values(sums);
  for (int i = 0; i < kSteps; i++) CHECK_EQUAL(got[i], 630000.0 * i);
}

TEST(the_host_has_no_streams, kOnHost) {
  void *stream = &stream;
  CHECK_ERROR(CuDevice_CreateStream(kCuHost, &stream), kCuErrorDevice, "must be a GPU");
  CHECK(stream == NULL && CuDevice_GetStream(kCuHost) == NULL);
  CHECK_OK(CuDevice_SynchronizeAllStreams(kCuHost));
}

TEST(a_call_that_returns_a_number_has_finished_its_outputs, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuVector v = new_vector(1 << 27, kCuFloat);
  void *writer = NULL, *reader = NULL;
  CHECK_OK(CuDevice_Synchronize());
  CHECK_OK(CuDevice_CreateStream(gpu, &writer));
  CHECK_OK(CuDevice_CreateStream(gpu, &reader));
  double log_sum = 0, first = 0;
  CHECK_OK(CuDevice_SetStream(gpu, writer));
  CHECK_OK(CuVector_ApplySoftMaxWithLogSum(v, &log_sum));
  CHECK_OK(CuDevice_SetStream(gpu, reader));
  CHECK_OK(CuVector_GetElement(v, 0, &first));  // the last to be written
  CHECK_OK(CuDevice_DestroyStream(gpu, writer));
  CHECK_OK(CuDevice_DestroyStream(gpu, reader));
  CHECK_NEAR(first, 0x1p-27, 0x1p-47);
}
