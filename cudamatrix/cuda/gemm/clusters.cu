// Asks the driver how many thread block clusters fit on a GPU.
#include "cudamatrix/cuda/kernels/common/launch.cuh"

__global__ static void fill_an_sm() {}

void cmx_cuda_count_clusters(cmx_cuda_gpu *gpu) {
  cudaFuncSetAttribute(fill_an_sm, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu->shared_bytes);
  for (unsigned size = 2; size <= kCmxMaxSplitK; size++) {
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension, cluster.val.clusterDim = {1, size, 1};
    const cudaLaunchConfig_t config = {{1, size}, 1,        size_t(gpu->shared_bytes),
                                       nullptr,   &cluster, 1};
    if (cudaOccupancyMaxActiveClusters(&gpu->clusters[size], fill_an_sm, &config) != cudaSuccess)
      cudaGetLastError();  // the count stays 0, and the planner avoids that size
  }
}
