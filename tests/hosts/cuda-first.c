// A host program whose own CUDA code runs before the library's first call. Its argument names what
// it does then.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cudamatrix/gpu.h"
#include "cumatrix/cumatrix.h"

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s; %s\n", #condition, CuError_Message()), _exit(1)))

static void start_in_a_capture(void) {
  cudaStream_t stream = NULL;
  cudaGraph_t graph = NULL;
  cudaGraphExec_t ready = NULL;
  CuMatrix ones, square;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  CuDevice_SelectGpuId("0");
  CuDevice_SetStream(CuDevice_Selected(), stream);
  CuMatrix_Init(&ones, 64, 64, kCuFloat);
  CuMatrix_Init(&square, 64, 64, kCuFloat);
  CuMatrix_Set(ones, 1);
  CuMatrix_AddMatMat(square, 1, ones, kCuNoTrans, ones, kCuNoTrans, 0);
  REQUIRE(CuError_TakeFirst(NULL) == kCuOk);
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphLaunch(ready, stream) == cudaSuccess);
  double sum = 0;
  REQUIRE(CuMatrix_Sum(square, &sum) == kCuOk && sum == 64 * 64 * 64);
}

static bool has_context(void) {
  __typeof__(cuDevicePrimaryCtxGetState) *get_state =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDevicePrimaryCtxGetState");
  unsigned flags = 0;
  int active = 0;
  REQUIRE(get_state != NULL && get_state(0, &flags, &active) == CUDA_SUCCESS);
  return active;
}

// The library probes only where there are several GPUs, so this asks its back end to.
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

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  if (strcmp(argv[1], "capture") == 0) {
    start_in_a_capture();
  } else if (strcmp(argv[1], "probe") == 0) {
    probe();
  } else {
    select_after_a_fork();
  }
  return EXIT_SUCCESS;
}
