// Reports which GPU architectures the kernels were compiled for.
#include "cudamatrix/cuda/kernels/common/launch.cuh"

static __global__ void do_nothing() {}

cudaError_t cmx_cuda_kernel_architecture(int *architecture) {
  cudaFuncAttributes attributes;
  CMX_CUDA_TRY(cudaFuncGetAttributes(&attributes, do_nothing));
  *architecture = attributes.ptxVersion;
  return cudaSuccess;
}

// Machine code runs on later GPUs of its own major version, and the last PTX on any later GPU.
bool cmx_cuda_has_kernels_for(int capability) {
  int built = 0;
  for (const int listed : {__CUDA_ARCH_LIST__}) {
    built = listed / 10;
    if (built <= capability && built / 10 == capability / 10) return true;
  }
  return built <= capability;
}
