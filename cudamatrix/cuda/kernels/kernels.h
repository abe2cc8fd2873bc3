// The functions that launch the kernels of the .cu files, one for each primitive. Each is called
// with the GPU's context current, queues its kernels on the target's stream, and returns without
// waiting. A scalar result must point to memory that the GPU can write.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "base/task/task.h"

CMX_BEGIN_C

// The most static shared memory that a kernel may declare if it also asks for the maximum of
// dynamic shared memory.
enum { kCmxMaxStaticSharedBytes = 512 };

// The blocks that share a product's K form a cluster, and this is the largest portable size.
enum { kCmxMaxSplitK = 8 };

// How a kernel reports an index that is out of range. It skips the index and stores `function`, the
// public function's name, at `place`, which is in the calling thread's pinned memory.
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
  double cycles_per_second, bytes_per_second;  // the peaks of its SMs and of its memory
  int index;
  int processors;
  int shared_bytes;                 // the most that a block may ask for at its launch
  int capability;                   // such as 90
  int architecture;                 // of the kernels that run on it
  int clusters[kCmxMaxSplitK + 1];  // how many of each size fit at once, with one block on an SM
} cmx_cuda_gpu;

// Where a task is launched.
typedef struct {
  cudaStream_t stream;
  const cmx_cuda_gpu *gpu;
  bool hopper;  // thread block clusters and programmatic dependent launch may be used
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

// The parts of cmx_cuda_fill, cmx_cuda_move and cmx_cuda_sparse that are in other files. Large
// tiles are those for which cmx_tiles_fill_a_gpu holds.
cudaError_t cmx_cuda_fill_by_kernel(const cmx_cuda_target *target, const cmx_fill_task *task);
cudaError_t cmx_cuda_scatter(const cmx_cuda_target *target, const cmx_move_task *task);
cudaError_t cmx_cuda_add_large_tiles(const cmx_cuda_target *target, const cmx_move_task *task);
cudaError_t cmx_cuda_spmm(const cmx_cuda_target *target, const cmx_sparse_task *task);

// Runs small tasks (base/task/small.h) in order, in as few launches as hold them.
cudaError_t cmx_cuda_small_tasks(const cmx_cuda_target *target, const cmx_task *tasks, int count);

// Runs the elementwise steps of a fused task, after its products have been computed.
cudaError_t cmx_cuda_steps(const cmx_cuda_target *target, const cmx_fused_task *task);

// Does a whole transform whose number of complex points is a power of two within these bounds.
enum { kCmxMinPowerOfTwoFft = 32, kCmxMaxPowerOfTwoFft = 2048 };
cudaError_t cmx_cuda_power_of_two_fft(const cmx_cuda_target *target, const cmx_fft_task *task);

// The same for rows of up to this size, whose number of points has no prime factor above 7.
enum { kCmxMaxMixedRadixFftBytes = 16 << 10 };
cudaError_t cmx_cuda_mixed_radix_fft(const cmx_cuda_target *target, const cmx_fft_task *task);

// Does only the step between a real transform and a complex one (base/task/fft.h), at any length.
// The operands must not overlap.
cudaError_t cmx_cuda_untangle(const cmx_cuda_target *target, const cmx_fft_task *task);

// Stores a random generator's key in GPU memory, where the kernels of a CUDA graph read it.
cudaError_t cmx_cuda_write_key(const cmx_cuda_target *target, cmx_random_key *place,
                               cmx_random_key key);

// Makes a square matrix symmetric, by copying its lower triangle to the upper. The view may be
// transposed.
cudaError_t cmx_cuda_mirror(const cmx_cuda_target *target, const cmx_view *m);

// ---- Steps of a matrix product. Every view here has contiguous rows. ----

// Copies as much of `from` as fits, and zeroes the rest of `to`. The types are equal, or float to
// half, or complex int8 to int8. In the last case each row gives two: its real parts and its
// imaginary parts.
cudaError_t cmx_cuda_repack(const cmx_cuda_target *target, const cmx_view *to,
                            const cmx_view *from);

// The same for int8, but it transposes `from`. Each row of `to` is 16-byte aligned, and a multiple
// of 16 bytes long.
cudaError_t cmx_cuda_transpose_bytes(const cmx_cuda_target *target, const cmx_view *to,
                                     const cmx_view *from);

// out = alpha * sums + beta * out, for int32 sums. A complex `out` has four sums per element. The
// sums are the total of `split_k` matrices, one below another.
cudaError_t cmx_cuda_add_integer_sums(const cmx_cuda_target *target, const cmx_gemm_task *task,
                                      const cmx_view *sums, int64_t split_k);

// Writes the addresses in a batch's lists to GPU memory: all of out's, then a's, then b's.
cudaError_t cmx_cuda_write_addresses(const cmx_cuda_target *target, void **to,
                                     const cmx_batch *batch);

// What TMA loads at a time: a box of `rows` rows. It comes from one of `groups` matrices of the
// same shape, which are `group_stride` elements apart. A row has 128 bytes, or 64 with the swizzle
// of that size.
typedef struct {
  int rows;
  int64_t groups, group_stride;
  CUtensorMapSwizzle swizzle;
} cmx_tma_box;

// Encodes a tensor map whose first group is `v`. Elements outside a group read as zeros.
cudaError_t cmx_cuda_encode_tensor_map(CUtensorMap *map, const cmx_view *v, cmx_tma_box box);

// The same for a matrix whose columns are cut into equal groups.
static inline cudaError_t cmx_cuda_encode_column_groups(CUtensorMap *map, cmx_view v, int groups,
                                                        int box_rows) {
  v.cols /= groups;
  const cmx_tma_box box = {box_rows, groups, v.cols, CU_TENSOR_MAP_SWIZZLE_128B};
  return cmx_cuda_encode_tensor_map(map, &v, box);
}

// Gives the architecture, such as 90, for which the current GPU's kernels were compiled. It fails
// if the build has no code that the GPU can run.
cudaError_t cmx_cuda_kernel_architecture(int *architecture);

// Whether the build has kernels for a compute capability, such as 90. This needs no context.
bool cmx_cuda_has_kernels_for(int capability);

// Fills in gpu->clusters. The blocks of a cluster must share a GPC, so large ones leave SMs idle.
void cmx_cuda_count_clusters(cmx_cuda_gpu *gpu);

CMX_END_C
