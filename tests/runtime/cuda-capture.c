// Tests the library's calls inside a stream capture that the host program began.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "tests/cases/cases.h"
#include "tests/harness.h"

#define CHECK_CUDA(call) CHECK_EQUAL(call, cudaSuccess)

static void *stream;

static void begin_capture_of(unsigned flags) {
  CHECK_OK(CuDevice_Synchronize());
  CHECK_CUDA(cudaStreamCreateWithFlags((cudaStream_t *)&stream, flags));
  CHECK_OK(CuDevice_SetStream(CuDevice_Selected(), stream));
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

static void begin_capture(void) { begin_capture_of(cudaStreamNonBlocking); }

static cudaGraphExec_t end_capture(const char *of) {
  cudaGraph_t graph = NULL;
  cudaGraphExec_t ready = NULL;
  const cudaError_t error = cudaStreamEndCapture(stream, &graph);
  CHECK_OK(CuDevice_DestroyStream(CuDevice_Selected(), stream));
  if (error != cudaSuccess) FAIL("%s: %s; %s", of, cudaGetErrorName(error), CuError_Message());
  CHECK_CUDA(cudaGraphInstantiate(&ready, graph, 0));
  CHECK_CUDA(cudaGraphDestroy(graph));
  return ready;
}

static void capture_every_operation(unsigned flags, int64_t cols) {
  int captured = 0;
  FOR_EACH_OPERATION(op) {
    call c;
    CHECK_OK(call_create(&c, &(problem){op, kCaseTypes, {14, cols, 5}, .alpha = 1}, (layout){0},
                         (layout){0}));
    call_randomise(&c, kAnyValid);
    CHECK_OK(call_reset_output(&c));
    begin_capture_of(flags);
    const CuStatus status = op->run(&c);
    cudaGraphExec_t ready = end_capture(op->name);
    if (status != kCuOk && status != kCuErrorRecording) FAIL("%s", CuError_Message());
    if (status == kCuOk) {
      CHECK_CUDA(cudaGraphLaunch(ready, NULL));
      const char *complaint = call_verify(&c, kInFull);
      if (complaint != NULL && !operation_has_trait(op, "#random"))
        FAIL("%s: %s", op->name, complaint);
      captured++;
    }
    CHECK_CUDA(cudaGraphExecDestroy(ready));
    call_free(&c);
  }
  CHECK(captured > 150);
}

// When run alone, each of these tests initialises cuBLAS and cuFFT inside a capture.
TEST(asynchronous_operations_work_in_a_capture_and_the_rest_leave_it_whole, kOnGpu) {
  capture_every_operation(cudaStreamNonBlocking, 47);
}

TEST(operations_leave_the_capture_of_a_blocking_stream_whole, kOnGpu) {
  capture_every_operation(cudaStreamDefault, 220);
}

TEST(a_capture_holds_temporaries_replays_and_fresh_random_values, kOnGpu) {
  const CuVector sum = new_vector(1, kCuFloat), drawn = new_vector(1, kCuDouble);
  CuGraph inner;
  CuVector ones;
  CHECK_OK(CuGraph_Begin());
  CHECK_OK(CuVector_Scale(sum, 2));
  CHECK_OK(CuGraph_End(&inner));
  begin_capture();
  CHECK_OK(CuVector_Init(&ones, 1 << 22, kCuFloat));
  CHECK_OK(CuVector_Add(ones, 1));
  CHECK_OK(CuVector_SumInto(sum, ones));
  CHECK_OK(CuVector_Free(&ones));
  CHECK_OK(CuGraph_Replay(inner));
  CHECK_OK(CuVector_SetRandUniform(drawn));
  CHECK_ERROR(CuDevice_Synchronize(), kCuErrorRecording, "being captured");
  cudaGraphExec_t ready = end_capture("the run");
  double last = 0;
  for (int i = 0; i < 3; i++) {
    CHECK_CUDA(cudaGraphLaunch(ready, NULL));
    CHECK_VECTOR(sum, 0, 1 << 23);
    CHECK(vector_sum(drawn) != last);
    last = vector_sum(drawn);
  }
  CHECK_CUDA(cudaGraphExecDestroy(ready));
  CHECK_OK(CuGraph_Free(&inner));
}

TEST(calls_that_wait_for_the_whole_gpu_leave_a_capture_whole, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuVector v = new_vector(3, kCuFloat);
  CuVector older, pinned;
  CHECK_OK(CuVector_Init(&older, 1 << 26, kCuFloat));
  CHECK_OK(CuVector_InitOn(&pinned, 3, kCuFloat, kCuHost, kCuPinned));
  CHECK_OK(CuVector_CopyFromVecAsync(v, pinned));
  begin_capture();
  CHECK_ERROR(CuDevice_SynchronizeAllStreams(gpu), kCuErrorRecording, "being captured");
  CHECK_ERROR(CuDevice_TrimMemory(gpu), kCuErrorRecording, "being captured");
  CHECK_ERROR(CuDevice_DestroyStream(gpu, stream), kCuErrorRecording, "being captured");
  CHECK_OK(CuVector_Free(&older));
  CHECK_OK(CuVector_Free(&pinned));
  CHECK_OK(CuVector_Add(v, 1));
  cudaGraphExec_t ready = end_capture("the run");
  CHECK_CUDA(cudaGraphLaunch(ready, NULL));
  CHECK_VECTOR(v, 0, 1, 1, 1);
  CHECK_CUDA(cudaGraphExecDestroy(ready));
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_TrimMemory(gpu));
  CHECK_OK(CuDevice_GetMemoryUsage(gpu, &usage));
  CHECK(usage.pooled_bytes < 1 << 28);
}

static void *run_every_operation(void *first_failure) {
  void *own = NULL;
  CuVector large;
  CuGraph graph;
  double sum = 0;
  CuDevice_CreateStream(CuDevice_Selected(), &own);
  CuDevice_SetStream(CuDevice_Selected(), own);
  CuVector_Init(&large, 1 << 26, kCuFloat);
  CuGraph_Begin();
  CuVector_Add(large, 1);
  CuGraph_End(&graph);
  CuGraph_Replay(graph);
  CuGraph_Free(&graph);
  CuVector_Sum(large, &sum);
  CuVector_Free(&large);
  FOR_EACH_OPERATION(op) {
    call c;
    CuDevice_SetGenericKernels(operation_factorises(op));  // so that cuSOLVER runs
    call_create(&c, &(problem){op, kCaseTypes, {14, 47, 5}, .alpha = 1}, (layout){0}, (layout){0});
    call_randomise(&c, kAnyValid);
    call_reset_output(&c);
    op->run(&c);
    call_free(&c);
  }
  CuDevice_SetGenericKernels(false);
  CuDevice_Synchronize();
  CuDevice_DestroyStream(CuDevice_Selected(), own);
  const char *message = sum == 1 << 26 ? "" : "the sum is wrong";
  const char *error = NULL;
  snprintf(first_failure, 256, "%s", CuError_TakeFirst(&error) != kCuOk ? error : message);
  return NULL;
}

TEST(another_thread_works_during_a_global_capture, kOnGpu) {
  const CuVector v = new_vector(1, kCuFloat);
  char failure[256] = "";
  pthread_t worker;
  begin_capture();
  CHECK_OK(CuVector_Add(v, 1));
  CHECK(pthread_create(&worker, NULL, run_every_operation, failure) == 0);
  pthread_join(worker, NULL);
  cudaGraphExec_t ready = end_capture(failure);
  if (failure[0] != '\0') FAIL("%s", failure);
  CHECK_CUDA(cudaGraphLaunch(ready, NULL));
  CHECK_VECTOR(v, 0, 1);
  CHECK_CUDA(cudaGraphExecDestroy(ready));
}

TEST(the_default_stream_is_refused_while_a_blocking_one_is_captured, kOnGpu) {
  const CuVector v = new_vector(1, kCuFloat);
  CuVector other;
  cudaStream_t blocking = NULL;
  cudaGraph_t graph = NULL;
  CHECK_OK(CuVector_Init(&other, 1, kCuFloat));
  CHECK_CUDA(cudaStreamCreate(&blocking));
  CHECK_CUDA(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeGlobal));
  const CuStatus statuses[] = {CuVector_Add(v, 1), CuDevice_Synchronize(),
                               CuDevice_TrimMemory(v.device)},
                 freed = CuVector_Free(&other);
  CHECK_CUDA(cudaStreamEndCapture(blocking, &graph));
  CHECK_CUDA(cudaGraphDestroy(graph));
  CHECK_CUDA(cudaStreamDestroy(blocking));
  for (int i = 0; i < COUNT(statuses); i++) CHECK_EQUAL(statuses[i], kCuErrorRecording);
  CHECK_EQUAL(freed, kCuOk);
}

#if CUDA_VERSION >= 12050
#define DRIVER(name) ((__typeof__(name) *)dlsym(driver, #name))

TEST(a_capture_on_part_of_a_gpu_uses_clusters_that_fit, kOnGpu) {
  const CuMatrix m = new_matrix(4, 131072, kCuFloat);
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  const CUdevice device = CuDevice_GpuIndex(m.device);
  CUdevResource whole, part;
  CUdevResourceDesc description = NULL;
  CUgreenCtx green = NULL;
  unsigned parts = 1;
  if (DRIVER(cuGreenCtxStreamCreate) == NULL) test_skip("the driver has no green contexts");
  CHECK_OK(CuDevice_Synchronize());
  CHECK_CUDA(DRIVER(cuDeviceGetDevResource)(device, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CHECK_CUDA(DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &whole, NULL, 0, 8));
  CHECK_CUDA(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1));
  CHECK_CUDA(DRIVER(cuGreenCtxCreate)(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK_CUDA(DRIVER(cuGreenCtxStreamCreate)((CUstream *)&stream, green, CU_STREAM_NON_BLOCKING, 0));
  CHECK_OK(CuDevice_SetStream(m.device, stream));
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_OK(CuMatrix_ApplySoftMaxPerRow(m));
  cudaGraphExec_t ready = end_capture("the softmax");
  CHECK_CUDA(cudaGraphLaunch(ready, NULL));
  CHECK_NEAR(matrix_sum(m), 4, 1e-5);
  CHECK_CUDA(cudaGraphExecDestroy(ready));
  CHECK_CUDA(DRIVER(cuGreenCtxDestroy)(green));
}
#endif
