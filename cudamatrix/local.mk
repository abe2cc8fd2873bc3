libcore_la_SOURCES += \
  cudamatrix/algebra/algebra.h \
  cudamatrix/algebra/bases.c \
  cudamatrix/algebra/eigen.c \
  cudamatrix/algebra/factorise.c \
  cudamatrix/algebra/invert.c \
  cudamatrix/algebra/packed.c \
  cudamatrix/algebra/quadratic.c \
  cudamatrix/arithmetic.c \
  cudamatrix/broadcast.c \
  cudamatrix/check.c \
  cudamatrix/check.h \
  cudamatrix/compare.c \
  cudamatrix/compose.c \
  cudamatrix/compose.h \
  cudamatrix/compressed.c \
  cudamatrix/copy.c \
  cudamatrix/device.c \
  cudamatrix/gemm-batch.c \
  cudamatrix/gemm.c \
  cudamatrix/gemm.h \
  cudamatrix/gpu.c \
  cudamatrix/gpu.h \
  cudamatrix/health.c \
  cudamatrix/index.c \
  cudamatrix/index.h \
  cudamatrix/lifetime.c \
  cudamatrix/lstm.c \
  cudamatrix/map.h \
  cudamatrix/nnet.c \
  cudamatrix/norm.c \
  cudamatrix/norm.h \
  cudamatrix/observe.h \
  cudamatrix/operand.c \
  cudamatrix/operand.h \
  cudamatrix/overlap.c \
  cudamatrix/power.c \
  cudamatrix/predicates.c \
  cudamatrix/product.c \
  cudamatrix/profile.c \
  cudamatrix/random.c \
  cudamatrix/rank.c \
  cudamatrix/reduce.c \
  cudamatrix/reshape.c \
  cudamatrix/select.c \
  cudamatrix/softmax.c \
  cudamatrix/sparse-build.c \
  cudamatrix/sparse.c \
  cudamatrix/sparse.h \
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
  cudamatrix/cuda/map.cu \
  cudamatrix/cuda/map-walk.cu \
  cudamatrix/cuda/scatter.cu \
  cudamatrix/cuda/pool.cu \
  cudamatrix/cuda/gather.cu \
  cudamatrix/cuda/normalize.cu \
  cudamatrix/cuda/rank.cu \
  cudamatrix/cuda/codes.cu \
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
  cudamatrix/cuda/cusolver.c \
  cudamatrix/cuda/cusparse.c \
  cudamatrix/cuda/devices.c \
  cudamatrix/cuda/gemm-routes.c \
  cudamatrix/cuda/gemm.c \
  cudamatrix/cuda/library.c \
  cudamatrix/cuda/library.h \
  cudamatrix/cuda/memory.c \
  cudamatrix/cuda/ranges.c \
  cudamatrix/cuda/runtime.c \
  cudamatrix/cuda/streams.c \
  cudamatrix/cuda/cublas.h \
  cudamatrix/cuda/gemm.h \
  cudamatrix/cuda/kernels.h \
  cudamatrix/cuda/runtime.h \
  cudamatrix/cuda/cluster.cuh \
  cudamatrix/cuda/launch.cuh \
  cudamatrix/cuda/move-rows.cuh \
  cudamatrix/cuda/number.cuh \
  cudamatrix/cuda/pack.cuh \
  cudamatrix/cuda/runs.cuh \
  cudamatrix/cuda/softmax.cuh \
  cudamatrix/cuda/staging.cuh \
  cudamatrix/cuda/team.cuh
endif
