# The slowest to compile come first.
kernel_sources = \
  cudamatrix/cuda/kernels/softmax.cu \
  cudamatrix/cuda/gemm/mma.cu \
  cudamatrix/cuda/gemm/skinny.cu \
  cudamatrix/cuda/kernels/softmax-two-pass.cu \
  cudamatrix/cuda/small/task-list.cu \
  cudamatrix/cuda/kernels/map.cu \
  cudamatrix/cuda/kernels/map-columns.cu \
  cudamatrix/cuda/kernels/rotary.cu \
  cudamatrix/cuda/kernels/scatter.cu \
  cudamatrix/cuda/kernels/sort.cu \
  cudamatrix/cuda/kernels/pool.cu \
  cudamatrix/cuda/kernels/gather.cu \
  cudamatrix/cuda/kernels/layer-norm.cu \
  cudamatrix/cuda/kernels/normalize.cu \
  cudamatrix/cuda/kernels/fft-mixed-radix.cu \
  cudamatrix/cuda/kernels/fft.cu \
  cudamatrix/cuda/kernels/rank.cu \
  cudamatrix/cuda/kernels/codes.cu \
  cudamatrix/cuda/attention/attention.cu \
  cudamatrix/cuda/attention/decode.cu \
  cudamatrix/cuda/attention/mma.cu \
  cudamatrix/cuda/attention/rows.cu \
  cudamatrix/cuda/kernels/copy.cu \
  cudamatrix/cuda/kernels/random.cu \
  cudamatrix/cuda/kernels/fill.cu \
  cudamatrix/cuda/kernels/count.cu \
  cudamatrix/cuda/kernels/architecture.cu \
  cudamatrix/cuda/kernels/features.cu \
  cudamatrix/cuda/kernels/diag-product.cu \
  cudamatrix/cuda/gemm/convolve.cu \
  cudamatrix/cuda/gemm/repack.cu \
  cudamatrix/cuda/gemm/sgemm.cu \
  cudamatrix/cuda/gemm/prepack.cu \
  cudamatrix/cuda/gemm/clusters.cu \
  cudamatrix/cuda/kernels/reduce.cu \
  cudamatrix/cuda/kernels/steps.cu \
  cudamatrix/cuda/kernels/sparse.cu \
  cudamatrix/cuda/kernels/spmm.cu \
  cudamatrix/cuda/kernels/tiles.cu \
  cudamatrix/cuda/kernels/verify.cu
wgmma_sources = \
  cudamatrix/cuda/attention/wgmma-16bit.cu \
  cudamatrix/cuda/attention/wgmma-float.cu \
  cudamatrix/cuda/gemm/wgmma-16bit.cu \
  cudamatrix/cuda/gemm/wgmma.cu
cuda_sources += $(kernel_sources) $(wgmma_sources)

# Their code runs on no other GPU, not even as PTX.
$(wgmma_sources:.cu=.lo): CUDA_ARCH_FLAGS = -gencode=arch=compute_90a,code=sm_90a
if HAVE_WGMMA
libcore_la_SOURCES += \
  cudamatrix/cuda/ptx/mbarrier.cuh \
  cudamatrix/cuda/ptx/tma.cuh \
  cudamatrix/cuda/ptx/wgmma.cuh \
  cudamatrix/cuda/gemm/wgmma-epilogue.cuh \
  cudamatrix/cuda/gemm/wgmma-pipeline.cuh \
  cudamatrix/cuda/gemm/wgmma-scheduler.cuh \
  cudamatrix/cuda/gemm/wgmma-mainloops.cuh \
  $(wgmma_sources)
endif

if HAVE_CUDA
libcore_la_SOURCES += $(kernel_sources) \
  cudamatrix/cuda/runtime/backend.c \
  cudamatrix/cuda/ptx/cluster.cuh \
  cudamatrix/cuda/ptx/common.cuh \
  cudamatrix/cuda/ptx/mma.cuh \
  cudamatrix/cuda/attention/row.cuh \
  cudamatrix/cuda/attention/staging.cuh \
  cudamatrix/cuda/attention/tiles.cuh \
  cudamatrix/cuda/attention/warp.cuh \
  cudamatrix/cuda/vendor/cufft.c \
  cudamatrix/cuda/vendor/cusolver.c \
  cudamatrix/cuda/runtime/devices.c \
  cudamatrix/cuda/runtime/graphs.c \
  cudamatrix/cuda/kernels/fft.cuh \
  cudamatrix/cuda/kernels/kernels.h \
  cudamatrix/cuda/kernels/common/launch.cuh \
  cudamatrix/cuda/vendor/library.c \
  cudamatrix/cuda/vendor/library.h \
  cudamatrix/cuda/runtime/memory.c \
  cudamatrix/cuda/kernels/move-rows.cuh \
  cudamatrix/cuda/kernels/common/16bit.cuh \
  cudamatrix/cuda/kernels/common/number.cuh \
  cudamatrix/cuda/kernels/common/pack.cuh \
  cudamatrix/cuda/gemm/bf16x6.cuh \
  cudamatrix/cuda/vendor/cublas-library.c \
  cudamatrix/cuda/vendor/cublaslt.c \
  cudamatrix/cuda/vendor/cublas.c \
  cudamatrix/cuda/vendor/cublas.h \
  cudamatrix/cuda/gemm/epilogue.cuh \
  cudamatrix/cuda/gemm/costs.c \
  cudamatrix/cuda/gemm/shape.c \
  cudamatrix/cuda/gemm/cublas-routes.c \
  cudamatrix/cuda/gemm/gemm.c \
  cudamatrix/cuda/gemm/gemm.h \
  cudamatrix/cuda/gemm/fused-gemm.c \
  cudamatrix/cuda/gemm/fused-gemm.h \
  cudamatrix/cuda/gemm/recompute.cuh \
  cudamatrix/cuda/gemm/fragments.cuh \
  cudamatrix/cuda/gemm/operands.cuh \
  cudamatrix/cuda/gemm/plan-cache.c cudamatrix/cuda/gemm/planner.c \
  cudamatrix/cuda/gemm/planner.h \
  cudamatrix/cuda/runtime/nvtx.c \
  cudamatrix/cuda/vendor/route.h \
  cudamatrix/cuda/kernels/common/runs.cuh \
  cudamatrix/cuda/runtime/runtime.c \
  cudamatrix/cuda/runtime/runtime.h \
  cudamatrix/cuda/small/lines.cuh \
  cudamatrix/cuda/small/tasks.cuh \
  cudamatrix/cuda/kernels/layer-norm.cuh \
  cudamatrix/cuda/kernels/softmax.cuh \
  cudamatrix/cuda/kernels/common/search.cuh \
  cudamatrix/cuda/kernels/common/sort.cuh \
  cudamatrix/cuda/kernels/common/staging.cuh \
  cudamatrix/cuda/kernels/common/steps.cuh \
  cudamatrix/cuda/runtime/streams.c \
  cudamatrix/cuda/runtime/thread-state.c \
  cudamatrix/cuda/kernels/common/team.cuh \
  cudamatrix/cuda/runtime/transfer.c
endif
