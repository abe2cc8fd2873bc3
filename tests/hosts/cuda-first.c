// A host program whose first use of the GPU through the library comes in a special situation, which
// its argument names: during a stream capture, in a probe, on a small stack or after a fork.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cudamatrix/device/gpu.h"
#include "cumatrix/cumatrix.h"

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s; %s\n", #condition, CuError_Message()), _exit(1)))

enum { kSide = 64, kSumOfSquare = kSide * kSide * kSide };

static CuMatrix square_of_ones(void) {
  CuMatrix ones, square;
  CuMatrix_Init(&ones, kSide, kSide, kCuFloat);
  CuMatrix_Init(&square, kSide, kSide, kCuFloat);
  CuMatrix_Set(ones, 1);
  CuMatrix_AddMatMat(square, 1, ones, kCuNoTrans, ones, kCuNoTrans, 0);
  REQUIRE(CuError_TakeFirst(NULL) == kCuOk);
  return square;
}

static void start_in_a_capture(void) {
  cudaStream_t stream = NULL;
  cudaGraph_t graph = NULL;
  cudaGraphExec_t ready = NULL;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  CuDevice_SelectGpuId("0");
  CuDevice_SetStream(CuDevice_Selected(), stream);
  const CuMatrix square = square_of_ones();
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphLaunch(ready, stream) == cudaSuccess);
  double sum = 0;
  REQUIRE(CuMatrix_Sum(square, &sum) == kCuOk && sum == kSumOfSquare);
}

static bool has_context(void) {
  __typeof__(cuDevicePrimaryCtxGetState) *get_state =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDevicePrimaryCtxGetState");
  unsigned flags = 0;
  int active = 0;
  REQUIRE(get_state != NULL && get_state(0, &flags, &active) == CUDA_SUCCESS);
  return active;
}

// The library probes only when there are several GPUs, so this calls its back end directly.
static void probe(void) {
  int64_t free_bytes = 0;
  void *memory = NULL;
  REQUIRE(CuDevice_GpuCount() > 0);
  REQUIRE(cmx_gpu->probe(CuDevice_Gpu(0), &free_bytes) == kCuOk && free_bytes > 0);
  REQUIRE(!has_context());
  REQUIRE(cudaMalloc(&memory, 4) == cudaSuccess);
  REQUIRE(cmx_gpu->probe(CuDevice_Gpu(0), &free_bytes) == kCuOk);
  REQUIRE(has_context() && cudaMemset(memory, 0, 4) == cudaSuccess);
}

static void select_after_a_fork(void) {
  REQUIRE(cudaFree(NULL) == cudaSuccess);
  const pid_t child = fork();
  if (child == 0) {
    REQUIRE(CuDevice_SelectGpuId("yes") == kCuErrorFork && strstr(CuError_Message(), "fork"));
    _exit(0);
  }
  int status = -1;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void *multiply_in_a_graph(void *sum) {
  CuGraph graph;
  CuDevice_SelectGpuId("yes");
  CuGraph_Begin();
  const CuMatrix square = square_of_ones();
  CuGraph_End(&graph);
  CuGraph_Replay(graph);
  REQUIRE(CuMatrix_Sum(square, sum) == kCuOk);
  return NULL;
}

static void start_on_a_small_stack(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  double sum = 0;
  REQUIRE(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
  REQUIRE(pthread_attr_setguardsize(&attributes, 4 << 20) == 0);
  REQUIRE(pthread_create(&thread, &attributes, multiply_in_a_graph, &sum) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0 && sum == kSumOfSquare);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  if (strcmp(argv[1], "capture") == 0) {
    start_in_a_capture();
  } else if (strcmp(argv[1], "probe") == 0) {
    probe();
  } else if (strcmp(argv[1], "stack") == 0) {
    start_on_a_small_stack();
  } else {
    select_after_a_fork();
  }
  return EXIT_SUCCESS;
}
