libcore_la_SOURCES += \
  cudamatrix/algebra/algebra.h \
  cudamatrix/algebra/bases.c \
  cudamatrix/algebra/cholesky.c \
  cudamatrix/algebra/conditioning.c \
  cudamatrix/algebra/eigen.c \
  cudamatrix/algebra/factorise.c \
  cudamatrix/algebra/lu.c \
  cudamatrix/algebra/packed.c \
  cudamatrix/algebra/quadratic.c \
  cudamatrix/device/device.c \
  cudamatrix/device/generator.c \
  cudamatrix/device/generator.h \
  cudamatrix/device/gpu.c \
  cudamatrix/device/gpu.h \
  cudamatrix/device/observe.h \
  cudamatrix/device/profile.c \
  cudamatrix/device/queue.c \
  cudamatrix/device/select.c \
  cudamatrix/device/storage.c \
  cudamatrix/device/storage.h \
  cudamatrix/device/stream.c \
  cudamatrix/device/tiling.h \
  cudamatrix/graph/arena.c \
  cudamatrix/graph/edges.c \
  cudamatrix/graph/fuse.c \
  cudamatrix/graph/fuse.h \
  cudamatrix/graph/graph.c \
  cudamatrix/graph/graph.h \
  cudamatrix/graph/optimize.c \
  cudamatrix/graph/plan.c \
  cudamatrix/graph/plan.h \
  cudamatrix/ops/arithmetic.c \
  cudamatrix/ops/broadcast.c \
  cudamatrix/ops/compare.c \
  cudamatrix/ops/compose.c \
  cudamatrix/ops/compose.h \
  cudamatrix/ops/compressed.c \
  cudamatrix/ops/copy.c \
  cudamatrix/ops/gemm-batch.c \
  cudamatrix/ops/gemm.c \
  cudamatrix/ops/gemm.h \
  cudamatrix/ops/health.c \
  cudamatrix/ops/index.c \
  cudamatrix/ops/index.h \
  cudamatrix/ops/lifetime.c \
  cudamatrix/ops/lstm.c \
  cudamatrix/ops/map.h \
  cudamatrix/ops/nnet.c \
  cudamatrix/ops/norm.c \
  cudamatrix/ops/norm.h \
  cudamatrix/ops/power.c \
  cudamatrix/ops/predicates.c \
  cudamatrix/ops/product.c \
  cudamatrix/ops/random.c \
  cudamatrix/ops/rank.c \
  cudamatrix/ops/reduce.c \
  cudamatrix/ops/reshape.c \
  cudamatrix/ops/softmax.c \
  cudamatrix/ops/sparse-build.c \
  cudamatrix/ops/sparse.c \
  cudamatrix/ops/sparse.h \
  cudamatrix/ops/verify.c \
  cudamatrix/ops/views.c \
  cudamatrix/ops/weights.c \
  cudamatrix/primitives/copy.c \
  cudamatrix/primitives/factorise.c \
  cudamatrix/primitives/fill.c \
  cudamatrix/primitives/fused.c \
  cudamatrix/primitives/index.c \
  cudamatrix/primitives/map.c \
  cudamatrix/primitives/product.c \
  cudamatrix/primitives/reduce.c \
  cudamatrix/primitives/rules.c \
  cudamatrix/primitives/rules.h \
  cudamatrix/primitives/sparse.c \
  cudamatrix/run/create.c \
  cudamatrix/run/create.h \
  cudamatrix/run/node.c \
  cudamatrix/run/node.h \
  cudamatrix/run/program.c \
  cudamatrix/run/program.h \
  cudamatrix/run/record.c \
  cudamatrix/run/record.h \
  cudamatrix/run/submit.c \
  cudamatrix/run/submit.h \
  cudamatrix/run/transfer.c \
  cudamatrix/run/transfer.h \
  cudamatrix/task/check.c \
  cudamatrix/task/check.h \
  cudamatrix/task/operand.c \
  cudamatrix/task/operand.h \
  cudamatrix/task/overlap.c \
  cudamatrix/task/overlap.h \
  cudamatrix/task/view-tree.c \
  cudamatrix/task/view-tree.h

# The slowest to compile come first.
kernel_sources = \
  cudamatrix/cuda/softmax.cu \
  cudamatrix/cuda/product/mma.cu \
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
  cudamatrix/cuda/elementwise.cu \
  cudamatrix/cuda/product/diag-product.cu \
  cudamatrix/cuda/product/repack.cu \
  cudamatrix/cuda/product/sgemm.cu \
  cudamatrix/cuda/product/weights.cu \
  cudamatrix/cuda/reduce.cu \
  cudamatrix/cuda/steps.cu \
  cudamatrix/cuda/tiles.cu \
  cudamatrix/cuda/verify.cu
cuda_sources += $(kernel_sources) cudamatrix/cuda/product/wgmma.cu

# Its code runs on no other GPU, not even as PTX.
cudamatrix/cuda/product/wgmma.lo: CUDA_ARCH_FLAGS = -gencode=arch=compute_90a,code=sm_90a
if HAVE_WGMMA
libcore_la_SOURCES += \
  cudamatrix/cuda/product/hopper.cuh \
  cudamatrix/cuda/product/wgmma-ring.cuh \
  cudamatrix/cuda/product/wgmma-totals.cuh \
  cudamatrix/cuda/product/wgmma.cu
endif

if HAVE_CUDA
libcore_la_SOURCES += $(kernel_sources) \
  cudamatrix/cuda/backend.c \
  cudamatrix/cuda/cluster.cuh \
  cudamatrix/cuda/cusolver.c \
  cudamatrix/cuda/cusparse.c \
  cudamatrix/cuda/devices.c \
  cudamatrix/cuda/graphs.c \
  cudamatrix/cuda/kernels.h \
  cudamatrix/cuda/launch.cuh \
  cudamatrix/cuda/library.c \
  cudamatrix/cuda/library.h \
  cudamatrix/cuda/memory.c \
  cudamatrix/cuda/move-rows.cuh \
  cudamatrix/cuda/number.cuh \
  cudamatrix/cuda/pack.cuh \
  cudamatrix/cuda/product/cublas-library.c \
  cudamatrix/cuda/product/cublas-plans.c \
  cudamatrix/cuda/product/cublas.c \
  cudamatrix/cuda/product/cublas.h \
  cudamatrix/cuda/product/epilogue.cuh \
  cudamatrix/cuda/product/estimate.c \
  cudamatrix/cuda/product/fused.c \
  cudamatrix/cuda/product/gemm-routes.c \
  cudamatrix/cuda/product/gemm.c \
  cudamatrix/cuda/product/gemm.h \
  cudamatrix/cuda/product/layer.c \
  cudamatrix/cuda/product/layer.h \
  cudamatrix/cuda/product/slab.cuh \
  cudamatrix/cuda/product/tiling.c \
  cudamatrix/cuda/ranges.c \
  cudamatrix/cuda/route.c \
  cudamatrix/cuda/route.h \
  cudamatrix/cuda/runs.cuh \
  cudamatrix/cuda/runtime.c \
  cudamatrix/cuda/runtime.h \
  cudamatrix/cuda/softmax.cuh \
  cudamatrix/cuda/staging.cuh \
  cudamatrix/cuda/steps.cuh \
  cudamatrix/cuda/streams.c \
  cudamatrix/cuda/team.cuh \
  cudamatrix/cuda/transfer.c
endif
