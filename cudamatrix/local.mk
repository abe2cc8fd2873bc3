libcore_la_SOURCES += \
  cudamatrix/check.c \
  cudamatrix/copy.c \
  cudamatrix/device.c \
  cudamatrix/gemm-batch.c \
  cudamatrix/gemm.c \
  cudamatrix/gemm.h \
  cudamatrix/gpu.c \
  cudamatrix/gpu.h \
  cudamatrix/lifetime.c \
  cudamatrix/operand.c \
  cudamatrix/operand.h \
  cudamatrix/overlap.c \
  cudamatrix/product.c \
  cudamatrix/random.c \
  cudamatrix/reduce.c \
  cudamatrix/select.c \
  cudamatrix/softmax.c \
  cudamatrix/storage.c \
  cudamatrix/storage.h \
  cudamatrix/stream.c \
  cudamatrix/submit.c \
  cudamatrix/submit.h \
  cudamatrix/transfer.c \
  cudamatrix/verify.c \
  cudamatrix/views.c

# The slowest to compile come first.
kernel_sources = \
  cudamatrix/cuda/softmax.cu \
  cudamatrix/cuda/softmax-split.cu \
  cudamatrix/cuda/copy.cu \
  cudamatrix/cuda/diag-product.cu \
  cudamatrix/cuda/elementwise.cu \
  cudamatrix/cuda/reduce.cu \
  cudamatrix/cuda/repack.cu \
  cudamatrix/cuda/split.cu \
  cudamatrix/cuda/verify.cu
cuda_sources += $(kernel_sources)

if HAVE_CUDA
libcore_la_SOURCES += $(kernel_sources) \
  cudamatrix/cuda/backend.c \
  cudamatrix/cuda/cublas-plans.c \
  cudamatrix/cuda/cublas.c \
  cudamatrix/cuda/devices.c \
  cudamatrix/cuda/gemm-routes.c \
  cudamatrix/cuda/gemm.c \
  cudamatrix/cuda/memory.c \
  cudamatrix/cuda/runtime.c \
  cudamatrix/cuda/streams.c \
  cudamatrix/cuda/cublas.h \
  cudamatrix/cuda/gemm.h \
  cudamatrix/cuda/kernels.h \
  cudamatrix/cuda/runtime.h \
  cudamatrix/cuda/cluster.cuh \
  cudamatrix/cuda/launch.cuh \
  cudamatrix/cuda/pack.cuh \
  cudamatrix/cuda/runs.cuh \
  cudamatrix/cuda/softmax.cuh \
  cudamatrix/cuda/team.cuh
endif
