// Counts, describes and opens GPUs.
#include <stdio.h>

#include "cudamatrix/cuda/runtime/runtime.h"
#include "cumatrix/version.h"

CuStatus cmx_cuda_count_gpus(int32_t *count) {
  *count = 0;
  CMX_TRY(cmx_cuda_load_driver());
  const cudaError_t error = cudaGetDeviceCount(count);
  if (error == cudaSuccess && *count > 0) return kCuOk;
  cudaGetLastError();
  if (error == cudaErrorInsufficientDriver) {
    return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver is too old for CUDA %s", CuBuild_Cuda());
  }
  if (error == cudaErrorInitializationError) return cmx_gpu_driver_did_not_start();
  if (error == cudaSuccess || error == cudaErrorNoDevice) {
    return cmx_fail(kCuErrorNoGpu, "the driver sees no GPU (CUDA_VISIBLE_DEVICES may hide them)");
  }
  return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver did not start: %s", cudaGetErrorString(error));
}

static int attribute(CuDevice gpu, enum cudaDeviceAttr which) {
  int value = 0;
  cudaDeviceGetAttribute(&value, which, cmx_gpu_index(gpu));
  return value;
}

static int capability_of(CuDevice gpu) {
  return 10 * attribute(gpu, cudaDevAttrComputeCapabilityMajor) +
         attribute(gpu, cudaDevAttrComputeCapabilityMinor);
}

CuStatus cmx_cuda_describe(CuDevice gpu, CuDeviceProperties *properties) {
  struct cudaDeviceProp found;
  CMX_TRY(cmx_cuda_status(gpu, "report its properties",
                          cudaGetDeviceProperties(&found, cmx_gpu_index(gpu))));
  snprintf(properties->name, sizeof properties->name, "%s", found.name);
  properties->memory_bytes = (int64_t)found.totalGlobalMem;
  properties->cache_bytes = found.l2CacheSize;
  properties->processors = found.multiProcessorCount;
  properties->compute_major = found.major;
  properties->compute_minor = found.minor;
  properties->exclusive = attribute(gpu, cudaDevAttrComputeMode) == cudaComputeModeExclusiveProcess;
  return kCuOk;
}

static CuStatus refuse_architecture(CuDevice gpu) {
  const int own = capability_of(gpu);
  return cmx_fail(kCuErrorNoGpu,
                  "GPU %d is sm_%d, and this build is CUDA %s (configure it --with-cuda-arch=%d)",
                  cmx_gpu_index(gpu), own, CuBuild_Cuda(), own);
}

// Device attributes can be read without creating a context.
static CuStatus check_suitable(CuDevice gpu) {
  const int32_t index = cmx_gpu_index(gpu);
  if (attribute(gpu, cudaDevAttrComputeMode) == cudaComputeModeProhibited) {
    return cmx_fail(kCuErrorNoGpu, "GPU %d is in a mode that prohibits computing", index);
  }
  if (!cmx_cuda_has_kernels_for(capability_of(gpu))) return refuse_architecture(gpu);
  if (attribute(gpu, cudaDevAttrMemoryPoolsSupported)) return kCuOk;
  return cmx_fail(kCuErrorNoGpu, "GPU %d does not support memory pools", index);
}

// A GPU's primary context, retained and current.
typedef struct {
  CUdevice device;
  CUcontext context;
  cmx_cuda_guard guard;
} retained_context;

static CuStatus retain_context(CuDevice gpu, retained_context *c) {
  const int32_t index = cmx_gpu_index(gpu);
  CUresult result = cmx_driver.cuDeviceGet(&c->device, index);
  // The driver API and the runtime API use the same error numbers.
  CMX_TRY(cmx_cuda_status(gpu, "start", (cudaError_t)result));
  CMX_TRY(check_suitable(gpu));
  result = cmx_driver.cuDevicePrimaryCtxRetain(&c->context, c->device);
  if (result == CUDA_ERROR_DEVICE_UNAVAILABLE) {
    return cmx_fail(kCuErrorGpuBusy, "GPU %d is busy: another process holds it", index);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return cmx_fail(kCuErrorGpuBusy, "GPU %d is busy: other processes hold all its memory", index);
  }
  CMX_TRY(cmx_cuda_status(gpu, "start", (cudaError_t)result));
  c->guard = cmx_cuda_enter_context(c->context);
  return kCuOk;
}

// This uses only the driver API. The runtime API would retain the context too, and never release
// it.
CuStatus cmx_cuda_probe(CuDevice gpu, int64_t *free_bytes) {
  retained_context c;
  CMX_TRY(retain_context(gpu, &c));
  size_t available = 0, total = 0;
  const CUresult result = cmx_driver.cuMemGetInfo_v2(&available, &total);
  *free_bytes = (int64_t)available;
  cmx_cuda_leave(c.guard);
  cmx_driver.cuDevicePrimaryCtxRelease_v2(c.device);
  return cmx_cuda_status(gpu, "report its memory", (cudaError_t)result);
}

// Loading can fail even if the build has code for the GPU, because the driver may be unable to
// compile its PTX.
static CuStatus load_kernels(CuDevice gpu, int *architecture) {
  const cudaError_t error = cmx_cuda_kernel_architecture(architecture);
  if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
      error == cudaErrorUnsupportedPtxVersion || error == cudaErrorJitCompilationDisabled) {
    cudaGetLastError();
    return refuse_architecture(gpu);
  }
  return cmx_cuda_status(gpu, "load the kernels", error);
}

// The memory pool is private, so that its settings do not affect the host program's pools. Without
// the raised release threshold, every synchronisation would return the pool's free memory to the
// driver.
static cudaError_t create_resources(CuDevice gpu, cmx_cuda_gpu *state) {
  const struct cudaMemPoolProps on_gpu = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = cmx_gpu_index(gpu)}};
  size_t available = 0, total = 0;
  cudaError_t error = cudaMemGetInfo(&available, &total);
  state->memory_bytes = (int64_t)total;
  if (error == cudaSuccess) error = cudaMemPoolCreate(&state->pool, &on_gpu);
  if (error != cudaSuccess) return error;
  uint64_t keep_all = UINT64_MAX;
  error = cudaMemPoolSetAttribute(state->pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
  if (error == cudaSuccess) {
    error = cudaStreamCreateWithFlags(&state->release_stream, cudaStreamNonBlocking);
  }
  if (error == cudaSuccess) {
    error = cudaStreamCreateWithFlags(&state->capture_stream, cudaStreamNonBlocking);
  }
  if (error != cudaSuccess) cudaMemPoolDestroy(state->pool);
  return error;
}

CuStatus cmx_cuda_open(CuDevice gpu) {
  retained_context c;
  CMX_TRY(retain_context(gpu, &c));
  cmx_cuda_gpu *state = cmx_cuda_gpu_of(gpu);
  state->context = c.context;
  state->index = cmx_gpu_index(gpu);
  state->shared_bytes =
      attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin) - kCmxMaxStaticSharedBytes;
  state->capability = capability_of(gpu);
  state->processors = attribute(gpu, cudaDevAttrMultiProcessorCount);
  state->cycles_per_second = 1e3 * attribute(gpu, cudaDevAttrClockRate);
  state->bytes_per_second = 1e3 * attribute(gpu, cudaDevAttrMemoryClockRate) * 2 *
                            attribute(gpu, cudaDevAttrGlobalMemoryBusWidth) / 8;
  // Some integrated GPUs report no memory clock.
  state->bytes_per_second = fmax(state->bytes_per_second, 1e9 * state->processors);
  CuStatus status = load_kernels(gpu, &state->architecture);
  if (status == kCuOk && state->architecture >= 90) cmx_cuda_count_clusters(state);
  if (status == kCuOk) status = cmx_cuda_status(gpu, "start", create_resources(gpu, state));
  cmx_cuda_leave(c.guard);
  if (status != kCuOk) cmx_driver.cuDevicePrimaryCtxRelease_v2(c.device);
  return status;
}
