// The launchers in the .cu files, one for each primitive. Each queues its kernels on the target's
// stream, with that GPU's context current, and returns. A scalar result is in memory
// the GPU can write.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "base/task/task.h"

CMX_BEGIN_C

// The most shared memory that a kernel may declare if it asks for all the rest.
enum { kCmxMaxStaticSharedBytes = 512 };

// The blocks that share a product's K form a cluster, and this is the largest portable size.
enum { kCmxMaxSplitK = 8 };

// A kernel that skips an index leaves the function's name in the calling thread's pinned memory.
typedef struct {
  const char *volatile *place;
  const char *function;
} cmx_index_alarm;

typedef struct {
  CUcontext context;  // the primary one, which the host program's own CUDA code shares
  cudaMemPool_t pool;
  cudaStream_t release_stream;  // frees memory that several streams have used
  cudaStream_t capture_stream;  // under kCmxLockCapture
  int64_t memory_bytes;
  int index;
  int processors;
  int shared_bytes;                            // the most that a block may ask for at its launch
  int capability;                              // such as 90
  int architecture;                            // of the kernels that run on it
  double cycles_per_second, bytes_per_second;  // the peaks of its SMs and of its memory
  int clusters[kCmxMaxSplitK + 1];  // how many of each size fit at once, with one block on an SM
} cmx_cuda_gpu;

typedef struct {
  cudaStream_t stream;
  const cmx_cuda_gpu *gpu;
  bool hopper;  // block clusters and overlapped launches may be used
  cmx_index_alarm alarm;
} cmx_cuda_target;

#define CMX_DECLARE_Kernel(name) \
  cudaError_t cmx_cuda_##name(const cmx_cuda_target *target, const cmx_##name##_task *task);
#define CMX_DECLARE_Indexed CMX_DECLARE_Kernel
#define CMX_DECLARE_Library(name)  // see runtime.h
#define CMX_DECLARE(Name, name, kind) CMX_DECLARE_##kind(name)
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE
#undef CMX_DECLARE_Kernel
#undef CMX_DECLARE_Indexed
#undef CMX_DECLARE_Library

// The parts of cmx_cuda_fill and cmx_cuda_move that are in other files. Large tiles are those for
// which cmx_tiles_fill_a_gpu holds.
cudaError_t cmx_cuda_fill_by_kernel(const cmx_cuda_target *target, const cmx_fill_task *task);
cudaError_t cmx_cuda_scatter(const cmx_cuda_target *target, const cmx_move_task *task);
cudaError_t cmx_cuda_add_large_tiles(const cmx_cuda_target *target, const cmx_move_task *task);

// The steps of a fused task, after its products have been done.
cudaError_t cmx_cuda_steps(const cmx_cuda_target *target, const cmx_fused_task *task);

// A whole transform of a power of two of complex points within these bounds; and for any length,
// only the untangling of base/task/fft.h, between operands that are apart.
enum { kCmxMinOwnFft = 32, kCmxMaxOwnFft = 2048 };
cudaError_t cmx_cuda_own_fft(const cmx_cuda_target *target, const cmx_fft_task *task);
cudaError_t cmx_cuda_untangle(const cmx_cuda_target *target, const cmx_fft_task *task);

// The two forms of a sparse task that multiply.
cudaError_t cmx_cuda_spmm(const cmx_cuda_target *target, const cmx_sparse_task *task);

cudaError_t cmx_cuda_write_key(const cmx_cuda_target *target, cmx_random_key *place,
                               cmx_random_key key);

// Copies a square matrix, which may be transposed, from below its diagonal to above it.
cudaError_t cmx_cuda_mirror(const cmx_cuda_target *target, const cmx_view *m);

// ---- Steps of a matrix product. Every view here has contiguous rows. ----

// Copies as much of `from` as fits, and zeroes the rest of `to`. The types are equal, or float to
// half, or complex int8 to int8, when each row gives one of real parts and one of imaginary parts.
cudaError_t cmx_cuda_repack(const cmx_cuda_target *target, const cmx_view *to,
                            const cmx_view *from);

// The same for int8, with `from` transposed. The rows of `to` are whole aligned packs.
cudaError_t cmx_cuda_transpose_bytes(const cmx_cuda_target *target, const cmx_view *to,
                                     const cmx_view *from);

// out = alpha * sums + beta * out, for int32 sums. A complex `out` has four for each element.
cudaError_t cmx_cuda_add_integer_sums(const cmx_cuda_target *target, const cmx_gemm_task *task,
                                      const cmx_view *sums);

// Writes the addresses in a batch's lists to GPU memory: all of out's, then a's, then b's.
cudaError_t cmx_cuda_write_addresses(const cmx_cuda_target *target, void **to,
                                     const cmx_batch *batch);

// Describes a matrix to Hopper's copy engine, which will fetch `box_rows` rows of 128 bytes at a
// time from one of `groups` equal ranges of the columns, with zeros for what is outside that.
cudaError_t cmx_cuda_encode_tensor_map(CUtensorMap *map, const cmx_view *v, int groups,
                                       int box_rows);

// The architecture, such as 90, that the kernels for the current GPU were compiled for. It fails if
// the build has none that the GPU can run.
cudaError_t cmx_cuda_kernel_architecture(int *architecture);

// The same question of a compute capability, such as 90, which needs no context.
bool cmx_cuda_has_kernels_for(int capability);

// Fills in gpu->clusters. The blocks of a cluster must share a GPC, so large ones leave SMs idle.
void cmx_cuda_count_clusters(cmx_cuda_gpu *gpu);

CMX_END_C
