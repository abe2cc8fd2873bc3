// Tests several GPUs, busy ones and unusable ones, with a fake back end that computes on the host.
#include <pthread.h>
#include <stdlib.h>

#include "base/task/small.h"
#include "cudamatrix/device/gpu.h"
#include "tests/harness.h"
#include "tests/runtime/fake-backend.h"

static const fake kUnusable = {.free_bytes = 100, .unusable = true};
static fake with_free(int64_t bytes) { return (fake){.free_bytes = bytes}; }
static fake busy_for(int probes) { return (fake){.free_bytes = 100, .busy_probes = probes}; }

static int32_t selected_by(const char *use_gpu) {
  CHECK_OK(CuDevice_SelectGpuId(use_gpu));
  return CuDevice_GpuIndex(CuDevice_Selected());
}

TEST(the_usable_gpu_with_most_free_memory_is_chosen, kOnHost) {
  install_fakes(with_free(1), with_free(3), with_free(2), with_free(0));
  CHECK_EQUAL(selected_by("yes"), 1);
  install_fakes(kUnusable, busy_for(9), with_free(2), with_free(1));
  CHECK_EQUAL(selected_by("optional"), 2);
  CHECK_EQUAL(selected_by("wait"), 2);
}

TEST(a_gpu_taken_after_its_probe_gives_way_to_the_next, kOnHost) {
  install_fakes(with_free(2), with_free(1), with_free(1), with_free(9));
  CHECK_EQUAL(selected_by("yes"), 0);
}

TEST(an_index_names_its_gpu, kOnHost) {
  install_fakes(with_free(9), with_free(1), with_free(1), with_free(1));
  CHECK_EQUAL(selected_by("2"), 2);
  CHECK_ERROR(CuDevice_SelectGpuId("3"), kCuErrorGpuBusy, "GPU 3 is busy");
  CHECK_ERROR(CuDevice_SelectGpuId("4"), kCuErrorDevice, "4 are visible");
  CHECK_EQUAL(CuDevice_Selected(), CuDevice_Gpu(2));
}

TEST(only_wait_outlasts_a_busy_gpu, kOnHost) {
  install_fakes(kUnusable, busy_for(4), kUnusable, kUnusable);
  CHECK_ERROR(CuDevice_SelectGpuId("yes"), kCuErrorGpuBusy, "GPU 0 is too old; GPU 1 is busy");
  CHECK_EQUAL(selected_by("optional"), -1);
  CHECK_EQUAL(fakes[1].busy_probes, 2);
  CHECK_EQUAL(selected_by("wait"), 1);
}

TEST(wait_gives_up_on_gpus_that_can_never_serve, kOnHost) {
  install_fakes(kUnusable, kUnusable, kUnusable, kUnusable);
  CHECK_ERROR(CuDevice_SelectGpuId("wait"), kCuErrorNoGpu, "GPU 3 is too old");
}

TEST(operands_decide_which_gpu_works, kOnHost) {
  install_fakes(with_free(1), with_free(1), with_free(1), kUnusable);
  const CuMatrix first = new_matrix_on(CuDevice_Gpu(0), 2, 2, kCuFloat);
  const CuMatrix second = new_matrix_on(CuDevice_Gpu(1), 2, 2, kCuFloat);
  CHECK_EQUAL(selected_by("0"), 0);
  fakes[0].tasks = fakes[1].tasks = 0;
  CHECK_OK(CuMatrix_ApplySoftMaxPerRow(second));
  CHECK_ERROR(CuMatrix_SoftMaxPerRow(first, second), kCuErrorDevice, "GPU 1");
  CHECK(fakes[0].tasks == 0 && fakes[1].tasks == 1);
  CHECK_MATRIX(second, 0, 0.5, 0.5, 0.5, 0.5);
}

TEST(a_copy_between_gpus_converts_and_transposes, kOnHost) {
  install_fakes(with_free(1), with_free(1), with_free(1), kUnusable);
  CHECK_OK(CuDevice_SelectForThread(CuDevice_Gpu(2)));
  const CuMatrix from = MATRIX(2, 3, kCuFloat, 1, 2, 3, 4, 5, 6);
  const CuMatrix to = new_matrix_on(CuDevice_Gpu(1), 3, 2, kCuDouble);
  CHECK_EQUAL(from.device, CuDevice_Gpu(2));
  CHECK_OK(CuMatrix_CopyFromMat(to, from, kCuTrans));
  CHECK_MATRIX(to, 0, 1, 4, 2, 5, 3, 6);
  CHECK(fakes[1].allocations == 1 && fakes[2].allocations == 1);

  CHECK_OK(CuMatrix_SetZero(from));
  fakes[1].full = true;
  CHECK_ERROR(CuMatrix_CopyFromMat(to, from, kCuTrans), kCuErrorOutOfMemory, "full");
  CHECK_MATRIX(to, 0, 1, 4, 2, 5, 3, 6);
  CuDevice_ClearThreadSelection();
}

static void run_layer(CuMatrix y, CuMatrix x, CuMatrix w) {
  CuMatrix sum;
  CHECK_OK(CuMatrix_InitOn(&sum, 1, 2, kCuFloat, y.device, kCuSetZero));
  CHECK_OK(CuMatrix_CopyRowsFromVec(sum, CuMatrix_Row(w, 0)));
  for (int i = 0; i < 2; i++) CHECK_OK(CuMatrix_AddMatMat(sum, 1, x, kCuNoTrans, w, kCuTrans, 1));
  CHECK_OK(CuMatrix_ApplyFloor(sum, 0));
  CHECK_OK(CuMatrix_AddMat(sum, 2, x, kCuNoTrans));
  CHECK_OK(CuMatrix_CopyFromMat(y, sum, kCuNoTrans));
  CHECK_OK(CuMatrix_Free(&sum));
}

TEST(a_deferred_layer_is_one_task_on_its_own_gpu, kOnHost) {
  enum { kLayers = 10 };
  install_fakes(with_free(1), with_free(1), with_free(1), kUnusable);
  CHECK_OK(CuDevice_SelectForThread(CuDevice_Gpu(1)));
  const CuMatrix w = MATRIX(2, 2, kCuFloat, 1, 0, 0, -1), x = MATRIX(1, 2, kCuFloat, 1, 1),
                 y = new_matrix(100, 2, kCuFloat);
  const CuMatrix elsewhere = new_matrix_on(CuDevice_Gpu(0), 1, 2, kCuFloat);
  fakes[0].tasks = fakes[1].tasks = 0;
  CHECK_OK(CuDefer_Begin());
  for (int i = 0; i < kLayers; i++)
    run_layer(CuMatrix_RowRange(y, i, 1), i == 0 ? x : CuMatrix_RowRange(y, i - 1, 1), w);
  CHECK_OK(CuMatrix_Set(elsewhere, 1));
  CHECK_OK(CuDefer_End());
  CHECK_EQUAL(fakes[0].tasks, 1);
  CHECK_EQUAL(fakes[1].tasks, kLayers);
  CHECK_MATRIX(CuMatrix_RowRange(y, 0, 3), 0, 5, 2, 21, 4, 85, 8);
  CuDevice_ClearThreadSelection();
}

static fake *select_one_gpu(void) {
  install_fakes(with_free(1), kUnusable, kUnusable, kUnusable);
  CHECK_OK(CuDevice_SelectForThread(CuDevice_Gpu(0)));
  return fakes;
}

TEST(large_deferred_calls_leave_the_window_one_by_one, kOnHost) {
  enum { kCalls = 20 };
  fake *gpu = select_one_gpu();
  const CuMatrix m = new_matrix(kCalls, kCmxSmallElements + kCalls, kCuFloat);
  gpu->launches = 0;
  CHECK_OK(CuDefer_Begin());
  for (int i = 0; i < kCalls; i++)  // their shapes differ, so they cannot fuse
    CHECK_OK(CuMatrix_Set(CuMatrix_Range(m, i, 1, 0, m.cols - i), 1));
  CHECK(gpu->launches > 0 && gpu->launches < kCalls);
  CHECK_OK(CuDefer_End());
  CHECK_EQUAL(gpu->launches, kCalls);
  CuDevice_ClearThreadSelection();
}

TEST(small_deferred_calls_share_launches_with_the_scalar_that_ends_them, kOnHost) {
  fake *gpu = select_one_gpu();
  const int64_t dims[] = {kCmxSmallElements, kCmxSmallElements + 1};
  for (int k = 0; k < 2; k++) {
    const CuVector v = new_vector(dims[k], kCuFloat);
    double sum = 0;
    gpu->launches = 0;
    CHECK_OK(CuDefer_Begin());
    for (int i = 0; i < kCmxMaxSmallTasks + 3; i++) CHECK_OK(CuVector_ApplySoftMax(v));
    CHECK_OK(CuVector_Scale(v, 3));
    CHECK_OK(CuVector_Sum(v, &sum));
    CHECK_EQUAL(gpu->launches, k == 0 ? 2 : kCmxMaxSmallTasks + 5);
    CHECK_OK(CuDefer_End());
    CHECK(fabs(sum - 3) < 1e-4);
  }
  CuDevice_ClearThreadSelection();
}

TEST(a_deferring_thread_reuses_its_small_blocks, kOnHost) {
  fake *gpu = select_one_gpu();
  const CuVector v = new_vector(16, kCuFloat);
  const int allocations = gpu->allocations;
  gpu->allocations_ever = allocations;
  CHECK_OK(CuDefer_Begin());
  for (int i = 0; i < 100; i++) {
    CuVector ones;
    double sum = 0;
    CHECK_OK(CuVector_Init(&ones, v.dim, kCuFloat));
    CHECK_OK(CuVector_Add(ones, 1));  // wrong unless the block was zeroed again
    CHECK_OK(CuVector_AddVec(v, 1, ones, 1));
    CHECK_OK(CuVector_VecVec(v, ones, &sum));
    const CuVector stale = ones;
    CHECK_OK(CuVector_Free(&ones));
    CHECK_ERROR(CuVector_Set(stale, 0), kCuErrorLifetime, "freed");
    CHECK_EQUAL(sum, 16 * (i + 1));
  }
  CHECK_EQUAL(gpu->allocations_ever, allocations + 1);
  CHECK_OK(CuDefer_End());
  CHECK_EQUAL(gpu->allocations, allocations);
  CuDevice_ClearThreadSelection();
}

static void *free_vector(void *v) {
  CuVector_Free(v);
  return NULL;
}

TEST(a_waiting_small_call_notices_that_another_thread_freed_its_operand, kOnHost) {
  select_one_gpu();
  const CuVector kept = new_vector(2, kCuFloat);
  CuVector v;
  pthread_t other;
  double sum = 0;
  CHECK_OK(CuVector_Init(&v, 4, kCuFloat));
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuVector_ApplySoftMax(v));
  CHECK_OK(CuVector_ApplySoftMax(kept));
  CHECK(pthread_create(&other, NULL, free_vector, &v) == 0 && pthread_join(other, NULL) == 0);
  CHECK_ERROR(CuVector_Sum(kept, &sum), kCuErrorLifetime, "deferred CuVector_ApplySoftMax");
  CHECK_OK(CuVector_Sum(kept, &sum));
  CHECK_OK(CuDefer_End());
  CHECK_EQUAL(sum, 1);
  CuDevice_ClearThreadSelection();
}

TEST(conjugate_gradients_take_one_launch_for_each_scalar, kOnHost) {
  enum { kDim = 8 };
  fake *gpu = select_one_gpu();
  const CuSpMatrix s = {new_matrix(kDim, kDim, kCuDouble)};
  const CuVector x = new_vector(kDim, kCuDouble), b = new_vector(kDim, kCuDouble);
  for (int i = 0; i < kDim; i++) CHECK_OK(CuMatrix_SetElement(s.full, i, i, i + 1));
  CHECK_OK(CuVector_Set(b, 1));
  int64_t iterations = 0;
  double last = 0;
  gpu->launches = 0;
  CuDevice_SetGenericKernels(true);  // or so small a problem would go to the host
  const CuStatus status = CuSpMatrix_LinearCgd(x, s, b, kDim, 0, &iterations);
  CuDevice_SetGenericKernels(false);
  CHECK_OK(status);
  CHECK_EQUAL(iterations, kDim);
  CHECK_EQUAL(gpu->launches, 2 * kDim + 4);
  CHECK_OK(CuVector_GetElement(x, kDim - 1, &last));
  CHECK(fabs(last - 1.0 / kDim) < 1e-12);
  CuDevice_ClearThreadSelection();
}

// Returns the launches that it takes to invert twice the unit matrix.
static int launches_to_invert(fake *gpu, int64_t n) {
  const CuMatrix m = new_matrix(n, n, kCuDouble);
  CHECK_OK(CuMatrix_SetUnit(m) || CuMatrix_Scale(m, 2));
  gpu->launches = 0;
  CHECK_OK(CuMatrix_Invert(m));
  const int launches = gpu->launches;
  CHECK_EQUAL(matrix_sum(m), (double)n / 2);
  return launches;
}

TEST(only_a_small_factorisation_goes_to_the_host, kOnHost) {
  need_lapack();
  fake *gpu = select_one_gpu();
  CHECK(launches_to_invert(gpu, 16) <= 1);
  CHECK(launches_to_invert(gpu, 300) > 5);
  CuDevice_SetGenericKernels(true);
  const int generic_launches = launches_to_invert(gpu, 16);
  CuDevice_SetGenericKernels(false);
  CHECK(generic_launches > 5);
  CuDevice_ClearThreadSelection();
}

static int waits_for_all;
static const cmx_gpu_backend *usual_backend;

static CuStatus synchronize_all(cmx_queue queue) {
  (void)queue;
  waits_for_all++;
  return kCuOk;
}

static CuStatus run_unless_destroyed(cmx_queue queue, const cmx_task *tasks, int task_count) {
  const bool is_in_order = queue.stream == NULL && waits_for_all > 0;
  return is_in_order ? usual_backend->run(queue, tasks, task_count)
                     : cmx_fail(kCuErrorCuda, "the stream has been destroyed");
}

static void *end_while_deferring(void *context) {
  const CuMatrix *m = context;
  CuDevice_SetStream(m->device, &waits_for_all);
  CuDefer_Begin();
  CuMatrix_Add(*m, 2);
  return NULL;
}

TEST(the_calls_that_a_thread_leaves_do_not_need_its_stream, kOnHost) {
  static cmx_gpu_backend backend;
  install_fakes(with_free(1), with_free(1), with_free(1), kUnusable);
  CuMatrix m = new_matrix_on(CuDevice_Gpu(0), 1, 1, kCuFloat);
  usual_backend = cmx_gpu;
  backend = *cmx_gpu;
  backend.synchronize_all = synchronize_all;
  backend.run = run_unless_destroyed;
  cmx_gpu = &backend;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, end_while_deferring, &m) == 0 &&
        pthread_join(thread, NULL) == 0);
  CHECK_MATRIX(m, 0, 2);
}

TEST(the_profile_fetches_indexes_from_their_gpu, kOnHost) {
  install_fakes(with_free(1), with_free(1), with_free(1), kUnusable);
  CHECK_OK(CuDevice_SelectForThread(CuDevice_Gpu(1)));
  const CuMatrix from = new_matrix(50, 10, kCuFloat), to = new_matrix(3, 10, kCuFloat);
  const CuVector rows = VECTOR(3, kCuInt32, 7, -1, 9);
  CuProfileNode node;
  CuDevice_SetProfiling(true);
  const CuStatus status = CuMatrix_CopyRows(to, from, rows);
  CuDevice_SetProfiling(false);
  CHECK(status == kCuOk && CuDevice_GetProfileNodes(&node, 1) == 1);
  CHECK_EQUAL(node.bytes, 4 * (3 + 20 + 30));
  CuDevice_ClearThreadSelection();
}
