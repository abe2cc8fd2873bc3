// Hopper's Tensor Memory Accelerator (TMA), which copies a box of a matrix to or from shared
// memory. The host describes the matrix with cmx_cuda_encode_tensor_map.
#pragma once

#include <cuda.h>

#include "cudamatrix/cuda/ptx/mbarrier.cuh"

namespace cmx {

// The boxes of operands have rows of 128 bytes, with the swizzle of that size.
constexpr int kSwizzleBytes = 128;

__device__ inline int swizzled_offset(int row, int byte) {
  return row * kSwizzleBytes + (byte ^ row % 8 * 16);
}

__device__ inline void prefetch_tensor_map(const CUtensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// The first element of a box. The column is counted within its group of columns.
struct Coordinates {
  int row, col, group = 0;
};

// `full` counts the bytes as they land.
__device__ inline void tma_load(void *to, const CUtensorMap &map, Coordinates at, Mbarrier &full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.col), "r"(at.group), "r"(at.row), "r"(shared_address(&full))
      : "memory");
}

// The same into both blocks of a cluster of two.
__device__ inline void tma_multicast(void *to, const CUtensorMap &map, Coordinates at,
                                     Mbarrier &full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
      "cluster "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.col), "r"(at.group), "r"(at.row), "r"(shared_address(&full)),
      "h"(uint16_t(3))
      : "memory");
}

// Elements outside the matrix are not written.
__device__ inline void tma_store(const CUtensorMap &map, Coordinates at, const void *from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
      "r"(at.col), "r"(at.group), "r"(at.row), "r"(shared_address(from))
      : "memory");
}

// Waits until the thread's stores have read their shared memory.
__device__ inline void tma_store_wait() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

}  // namespace cmx
