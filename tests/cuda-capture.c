// The library's calls inside a stream capture that the host program began.
#include <cuda_runtime_api.h>

#include "tests/cases/cases.h"
#include "tests/harness.h"

#define CHECK_CUDA(call) CHECK_EQUAL(call, cudaSuccess)

static void *stream;

static void begin_capture(void) {
  CHECK_OK(CuDevice_Synchronize());
  CHECK_OK(CuDevice_CreateStream(CuDevice_Selected(), &stream));
  CHECK_OK(CuDevice_SetStream(CuDevice_Selected(), stream));
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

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

// Run alone, this also has cuBLAS and cuSPARSE start inside a capture.
TEST(asynchronous_operations_work_in_a_capture_and_the_rest_leave_it_whole, kOnGpu) {
  int captured = 0;
  FOR_EACH_OPERATION(op) {
    call c;
    CHECK_OK(call_create(&c, &(problem){op, kCaseTypes, {14, 45, 5}, .alpha = 1}, (layout){0},
                         (layout){0}));
    call_randomise(&c, kAnyValid);
    CHECK_OK(call_reset_output(&c));
    begin_capture();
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
