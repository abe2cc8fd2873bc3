libcore_la_SOURCES += \
  cudamatrix/check.c \
  cudamatrix/copy.c \
  cudamatrix/device.c \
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
  cudamatrix/views.c

# The slowest to compile come first.
kernel_sources = \
  cudamatrix/cuda/softmax.cu \
  cudamatrix/cuda/softmax-split.cu \
  cudamatrix/cuda/copy.cu \
  cudamatrix/cuda/diag-product.cu \
  cudamatrix/cuda/elementwise.cu \
  cudamatrix/cuda/reduce.cu
cuda_sources += $(kernel_sources)

if HAVE_CUDA
libcore_la_SOURCES += $(kernel_sources) \
  cudamatrix/cuda/backend.c \
  cudamatrix/cuda/cublas.c \
  cudamatrix/cuda/devices.c \
  cudamatrix/cuda/memory.c \
  cudamatrix/cuda/runtime.c \
  cudamatrix/cuda/streams.c \
  cudamatrix/cuda/kernels.h \
  cudamatrix/cuda/runtime.h \
  cudamatrix/cuda/cluster.cuh \
  cudamatrix/cuda/launch.cuh \
  cudamatrix/cuda/pack.cuh \
  cudamatrix/cuda/softmax.cuh \
  cudamatrix/cuda/team.cuh
endif
