// Empty launches and plain copies, which measure a GPU's limits without the library.
#include "speed-tests/driver/plain-cuda.h"

#include <cstdio>
#include <cstdlib>

namespace {

__global__ void do_nothing() {}
__global__ void raise(volatile int *flag) { *flag = 1; }

int *flag;

}  // namespace

void plain_check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "ERROR CUDA failed outside the library: %s\n", cudaGetErrorString(error));
  exit(EXIT_FAILURE);
}

void plain_start(int gpu_index) {
  plain_check(cudaSetDevice(gpu_index));
  if (flag == nullptr) plain_check(cudaMallocHost(&flag, sizeof *flag));
  raise<<<1, 1>>>(flag);  // if this works, so will the launches that are timed without a check
  plain_check(cudaGetLastError());
  plain_check(cudaDeviceSynchronize());
}

double plain_highest_clock_rate(void) {
  int gpu_index = 0, kilohertz = 0;
  plain_check(cudaGetDevice(&gpu_index));
  plain_check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, gpu_index));
  return 1e3 * kilohertz;
}

void plain_launch(void *, int64_t) { do_nothing<<<1, 1>>>(); }

void plain_launch_and_poll(void *, int64_t) {
  volatile int *watched = flag;
  *watched = 0;
  raise<<<1, 1>>>(watched);
  while (*watched == 0) continue;
}

void plain_copy(void *to, const void *from, size_t bytes) {
  plain_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice));
}
