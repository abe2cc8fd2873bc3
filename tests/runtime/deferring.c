// Tests calls between CuDefer_Begin and CuDefer_End. random-programs.c checks their arithmetic.
#include <pthread.h>

#include "tests/harness.h"

static CuMemoryUsage usage(void) {
  CuMemoryUsage found;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &found));
  return found;
}

static float first_of(CuMatrix on_host) { return *(const float *)on_host.data; }

static void in_another_thread(void *(*work)(void *), void *context) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, context) == 0 && pthread_join(thread, NULL) == 0);
}

TEST(calls_wait_for_a_flush_or_the_end_of_any_pair, kOnHost) {
  const CuMatrix m = MATRIX(1, 1, kCuFloat, 1);
  CHECK_OK(CuDefer_Flush());
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_EQUAL(first_of(m), 1);
  CHECK_OK(CuDefer_Flush());
  CHECK_EQUAL(first_of(m), 2);
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_OK(CuDefer_End());
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_EQUAL(first_of(m), 4);
  CHECK_OK(CuDevice_Synchronize());
  CHECK_EQUAL(first_of(m), 8);
  CHECK_OK(CuDefer_End());
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_EQUAL(first_of(m), 16);
  CHECK_ERROR(CuDefer_End(), kCuErrorArgument, "not deferring");
}

TEST(a_deferred_call_is_checked_at_once, kOnEachDevice) {
  const CuMatrix m = MATRIX(1, 2, kCuFloat, 1, 2);
  CuMatrix freed;
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_Init(&freed, 1, 2, kCuFloat));
  const CuMatrix stale = CuMatrix_RowRange(freed, 0, 1);
  CHECK_OK(CuMatrix_Add(freed, 5));
  CHECK_OK(CuMatrix_AddMat(m, 1, freed, kCuNoTrans));
  CHECK_OK(CuMatrix_Free(&freed));
  CHECK_ERROR(CuMatrix_AddMat(m, 1, stale, kCuNoTrans), kCuErrorLifetime, "freed");
  CHECK_ERROR(CuMatrix_AddMat(m, 1, new_matrix(2, 2, kCuFloat), kCuNoTrans), kCuErrorShape, "");
  CHECK_OK(CuDefer_End());
  CHECK_MATRIX(m, 0, 6, 7);
}

TEST(wrapped_memory_is_the_callers_when_a_call_returns, kOnHost) {
  float own[2] = {1, 2};
  const CuMatrix wrapped = CuMatrix_Wrap(own, 1, 2, 2, kCuFloat, kCuHost),
                 m = MATRIX(1, 2, kCuFloat, 10, 20);
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_OK(CuMatrix_AddMat(m, 1, wrapped, kCuNoTrans));
  own[0] = -1;
  CHECK_OK(CuMatrix_Scale(m, 2));
  CHECK_OK(CuMatrix_CopyFromMat(wrapped, m, kCuNoTrans));
  CHECK(own[0] == 42 && own[1] == 84);
  CHECK_OK(CuDefer_End());
}

TEST(calls_that_need_results_see_what_is_pending, kOnEachDevice) {
  CuMatrix m;
  CuWeights weights;
  CuGraph graph;
  const CuMatrix y = new_matrix(1, 1, kCuFloat);
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_Init(&m, 1, 1, kCuFloat));
  CHECK_OK(CuMatrix_Add(m, 1));
  CHECK_EQUAL(matrix_sum(m), 1);

  CHECK_OK(CuMatrix_Add(m, 1));
  CHECK_OK(CuWeights_Init(&weights, m, kCuWeightsFloat));
  CHECK_OK(CuMatrix_AddMatWeights(y, 1, m, weights, 0));
  CHECK_OK(CuWeights_Free(&weights));
  CHECK_MATRIX(y, 0, 4);

  CHECK_OK(CuMatrix_Add(m, 1));
  FILE *file = tmpfile();
  CHECK_OK(CuMatrix_Write(m, CuFile_Stream(file), 0));
  CHECK_OK(CuMatrix_Set(m, 9));
  rewind(file);
  CHECK_OK(CuMatrix_Read(&m, CuFile_Stream(file), 0));
  fclose(file);
  CHECK_MATRIX(m, 0, 3);

  CHECK_OK(CuMatrix_Add(m, 1));
  CHECK_OK(CuGraph_Begin());
  CHECK_OK(CuMatrix_Scale(m, 10));
  CHECK_OK(CuGraph_End(&graph));
  CHECK_OK(CuMatrix_Add(m, 1));
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Free(&graph));

  CHECK_OK(CuMatrix_Add(m, 1));
  CHECK_OK(CuMatrix_Resize(&m, 1, 2, kCuCopyData));
  CHECK_OK(CuDefer_End());
  CHECK_MATRIX(m, 0, 51, 0);
  CHECK_OK(CuMatrix_Free(&m));
}

// Eager calls would hold two of the matrices at a time, in addition to the ballast.
TEST(deferring_keeps_little_that_has_been_freed, kOnEachDevice) {
  enum { kSide = 64, kLinks = 100 };
  for (int64_t ballast = 0; ballast <= 200; ballast = 2 * ballast + 8) {
    new_matrix(ballast * kSide, kSide, kCuFloat);
    const int64_t before = usage().used_bytes, plain = before + 2 * kSide * kSide * 4;
    CuMatrix x, y;
    CHECK_OK(CuDefer_Begin());
    CHECK_OK(CuMatrix_Init(&x, kSide, kSide, kCuFloat));
    for (int i = 0; i < kLinks; i++, x = y) {
      CHECK_OK(CuMatrix_Init(&y, kSide, kSide, kCuFloat));
      CHECK(10 * usage().used_bytes <= 13 * plain);
      CHECK_OK(CuMatrix_AddMat(y, 1, x, kCuNoTrans));
      CHECK_OK(CuMatrix_Add(y, 1));
      CHECK_OK(CuMatrix_Free(&x));
    }
    CHECK_OK(CuDefer_End());
    CHECK_EQUAL(matrix_sum(x), kLinks * kSide * kSide);
    CHECK_OK(CuMatrix_Free(&x));
    CHECK_EQUAL(usage().used_bytes, before);
    fixtures_end();
  }
}

static void *free_matrix(void *m) { return CuMatrix_Free(m) == kCuOk ? NULL : m; }

TEST(a_late_error_names_its_call_once_and_spares_the_others, kOnEachDevice) {
  const CuMatrix other = MATRIX(1, 1, kCuFloat, 3);
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 2, 2, kCuFloat));
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuMatrix_ApplyExp(m));
  CHECK_OK(CuMatrix_Scale(other, 2));
  in_another_thread(free_matrix, &m);
  CHECK_ERROR(CuDefer_Flush(), kCuErrorLifetime, "in a deferred CuMatrix_ApplyExp, another thread");
  CHECK_OK(CuDefer_End());
  CHECK_MATRIX(other, 0, 6);
}

// The temporary is freed while pending calls still read it.
static void *end_while_deferring(void *context) {
  const CuMatrix m = *(const CuMatrix *)context;
  CuMatrix temporary;
  CuDefer_Begin();
  CuDefer_Begin();
  CuMatrix_InitOn(&temporary, 1, 1, kCuFloat, m.device, kCuSetZero);
  CuMatrix_Add(temporary, 2);
  CuMatrix_AddMat(m, 1, temporary, kCuNoTrans);
  CuMatrix_Free(&temporary);
  return NULL;
}

static void *end_on_own_stream(void *m) {
  const CuDevice gpu = ((const CuMatrix *)m)->device;
  void *stream = NULL;
  CuDevice_CreateStream(gpu, &stream);
  CuDevice_SetStream(gpu, stream);
  end_while_deferring(m);
  pthread_exit(stream);
}

static void defer_in_destructor(void *m) { end_while_deferring(m); }

static pthread_key_t hosts_key;

static void *end_twice(void *m) {
  pthread_setspecific(hosts_key, m);
  return end_while_deferring(m);
}

TEST(a_thread_that_ends_while_deferring_runs_its_calls_and_leaks_nothing, kOnEachDevice) {
  CuMatrix m = MATRIX(1, 1, kCuFloat, 3);
  new_matrix(100, 1, kCuFloat);  // so that there is room to hold the temporary
  const int64_t objects = usage().objects;
  in_another_thread(end_while_deferring, &m);
  CHECK_MATRIX(m, 0, 5);
  CHECK(pthread_key_create(&hosts_key, defer_in_destructor) == 0);
  in_another_thread(end_twice, &m);
  CHECK(pthread_key_delete(hosts_key) == 0);
  CHECK_MATRIX(m, 0, 9);
  CHECK_EQUAL(usage().objects, objects);
}

TEST(a_thread_that_ends_while_deferring_on_its_own_stream_runs_its_calls, kOnGpu) {
  CuMatrix m = MATRIX(1, 1, kCuFloat, 3);
  new_matrix(100, 1, kCuFloat);
  pthread_t thread;
  void *stream = NULL;
  CHECK_OK(CuDevice_Synchronize());
  CHECK(pthread_create(&thread, NULL, end_on_own_stream, &m) == 0 &&
        pthread_join(thread, &stream) == 0);
  CHECK(stream != NULL);
  CHECK_OK(CuDevice_DestroyStream(m.device, stream));
  CHECK_MATRIX(m, 0, 5);
}

static void *end_with_freed_operand(void *m) {
  pthread_t other;
  CuDefer_Begin();
  CuMatrix_ApplyExp(*(CuMatrix *)m);
  if (pthread_create(&other, NULL, free_matrix, m) == 0) pthread_join(other, NULL);
  return NULL;
}

static void note_status(CuStatus status, const char *message, void *heard) {
  if (strstr(message, "in a deferred CuMatrix_ApplyExp") != NULL) *(CuStatus *)heard = status;
}

TEST(the_handler_hears_of_a_failure_as_a_thread_ends, kOnEachDevice) {
  static CuStatus heard;
  CuMatrix m;
  heard = kCuOk;
  CHECK_OK(CuMatrix_Init(&m, 2, 2, kCuFloat));
  CuError_SetHandler(note_status, &heard);
  in_another_thread(end_with_freed_operand, &m);
  CHECK_EQUAL(heard, kCuErrorLifetime);
}

enum { kThreads = 4, kRounds = 500 };

// Adds kRounds to the matrix, through temporaries that the window has to hold.
static void *count_deferred(void *context) {
  const CuMatrix total = *(const CuMatrix *)context;
  CuDefer_Begin();
  for (int i = 0; i < kRounds; i++) {
    CuMatrix one;
    CuMatrix_InitOn(&one, 1, 1, kCuFloat, total.device, kCuSetZero);
    CuMatrix_Add(one, 1);
    CuMatrix_AddMat(total, 1, one, kCuNoTrans);
    CuMatrix_Free(&one);
  }
  CuDefer_End();
  return NULL;
}

TEST(each_thread_defers_by_itself, kOnEachDevice) {
  const CuMatrix totals = new_matrix(100, 1, kCuFloat);
  CuMatrix own[kThreads];
  pthread_t threads[kThreads];
  CHECK_OK(CuMatrix_SetZero(totals));
  for (int i = 0; i < kThreads; i++) {
    own[i] = CuMatrix_RowRange(totals, i, 1);
    CHECK(pthread_create(&threads[i], NULL, count_deferred, &own[i]) == 0);
  }
  for (int i = 0; i < kThreads; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK_MATRIX(CuMatrix_RowRange(totals, 0, kThreads), 0, kRounds, kRounds, kRounds, kRounds);
}

static CuVector reversed_indexes(int64_t count) {
  double *values = new_memory((size_t)count * sizeof *values);
  for (int64_t i = 0; i < count; i++) values[i] = (double)(count - 1 - i);
  return CuMatrix_Row(matrix_from(1, count, kCuInt32, values), 0);
}

// Each call reads elements that other threads wrote in the call before.
static double run_small_calls(CuMatrix y, CuMatrix x, CuVector reversed) {
  const CuMatrix z = new_matrix(x.rows, x.cols, x.dtype);
  const CuVector of_rows = new_vector(x.rows, x.dtype), total = new_vector(1, x.dtype);
  double sum = 0;
  CHECK_OK(CuMatrix_CopyFromMat(y, x, kCuNoTrans));
  for (int round = 0; round < 5; round++) {
    CHECK_OK(CuMatrix_CopyCols(z, y, reversed));
    CHECK_OK(CuMatrix_SoftMaxPerRow(y, z));
    CHECK_OK(CuMatrix_DiffSoftmaxPerRow(z, y, x));
    CHECK_OK(CuMatrix_NormalizePerRow(y, z, 1, false));
    CHECK_OK(
        CuVector_AddMatVec(of_rows, 1.0 / (double)x.cols, y, kCuNoTrans, CuMatrix_Row(x, 0), 0.5));
    CHECK_OK(CuMatrix_AddVecToCols(y, 1, of_rows, 0.5));
    CHECK_OK(CuVector_NormInto(total, CuMatrix_Row(y, 0), INFINITY));
    CHECK_OK(CuMatrix_ScaleBy(y, total));
    CHECK_OK(CuMatrix_LayerNormPerRow(y, y, CuMatrix_Row(x, 0), (CuVector){0}, 1e-5));
    CHECK_OK(CuMatrix_Tanh(y, y));  // which keeps rounding errors from growing
  }
  if (!CuGraph_IsRecording()) CHECK_OK(CuMatrix_FrobeniusNorm(y, &sum));
  return sum;
}

// The shapes lie on both sides of the limit in base/task/small.h, and the calls fill several lists.
TEST(a_long_run_of_small_calls_matches_ordinary_calls, kOnEachDevice) {
  static const int64_t kShapes[][2] = {{3, 7}, {32, 32}, {1, 1024}, {3, 1000}, {64, 64}, {65, 64}};
  for (int i = 0; i < 2 * COUNT(kShapes); i++) {
    const int64_t rows = kShapes[i / 2][0], cols = kShapes[i / 2][1];
    const CuDtype type = i % 2 ? kCuDouble : kCuFloat;
    const CuMatrix x = new_matrix(rows, cols, type), wanted = new_matrix(rows, cols, type);
    const CuVector reversed = reversed_indexes(cols);
    CHECK_OK(CuMatrix_CopyFromMat(x, normal_matrix(rows, cols), kCuNoTrans));
    const double norm = run_small_calls(wanted, x, reversed), tolerance = i % 2 ? 1e-12 : 1e-4;
    for (int records = 0; records < 2; records++) {
      const CuMatrix y = new_matrix(rows, cols, type);
      CuGraph graph = {0};
      CuDifference difference;
      CHECK_OK(records ? CuGraph_Begin() : CuDefer_Begin());
      const double returned = run_small_calls(y, x, reversed);
      CHECK_OK(records ? CuGraph_End(&graph) : CuDefer_End());
      CHECK_OK(CuGraph_Replay(graph) || CuGraph_Free(&graph));
      CHECK_OK(CuMatrix_Difference(y, wanted, &difference));
      CHECK_NEAR(difference.frobenius, 0, tolerance);
      if (!records) CHECK_NEAR(returned, norm, tolerance * norm);
    }
    fixtures_end();
  }
}
