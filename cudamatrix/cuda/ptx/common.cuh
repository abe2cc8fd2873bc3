// What the wrappers of PTX instructions share.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>

// An instruction that older GPUs lack. The host never launches a kernel that needs it on one.
#if __CUDA_ARCH__ >= 800
#define CMX_SM80_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CMX_SM80_ASM(...) __trap()
#endif

namespace cmx {

__device__ inline uint32_t shared_address(const void *p) {
  return uint32_t(__cvta_generic_to_shared(p));
}

// Tells the compiler that all lanes hold the same value, which then goes in a uniform register.
__device__ inline int warp_uniform(int n) { return __shfl_sync(~0U, n, 0); }

// A barrier for `threads` threads of the block, which are whole warps. __syncthreads is barrier 0.
__device__ inline void named_barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A zero that ptxas cannot fold. It makes one instruction depend on another, to fix their order.
__device__ inline unsigned opaque_zero() { return gridDim.z - 1; }

// Programmatic dependent launch: this lets the next kernel in the stream start early.
__device__ inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the earlier kernels have finished, and their writes are visible.
__device__ inline void grid_dependency_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  launch_dependents();
}

// Brings a kernel's argument into the constant cache, so that no miss comes after the wait.
template <class Argument>
__device__ void prefetch_argument(const Argument &argument) {
  constexpr unsigned kLine = 64;
  unsigned words[sizeof argument / 4], all = 0;
  memcpy(words, &argument, sizeof words);
#pragma unroll
  for (unsigned i = 0; i < sizeof argument + kLine - 4; i += kLine)
    all |= words[min(i, unsigned(sizeof argument - 4)) / 4];
  if (all & opaque_zero()) __trap();
}

// This is safe before grid_dependency_wait, because L2 is coherent with every write.
__device__ inline void prefetch_to_l2(const void *p) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(p));
}

// A load that brings 256 bytes to the L2 cache, which DRAM delivers more quickly than two lots of
// 128.
__device__ inline uint4 load_with_l2_prefetch([[maybe_unused]] const uint4 *from) {
  uint4 r = {};
  CMX_SM80_ASM("ld.global.L2::256B.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "l"(from)
               : "memory");
  return r;
}

// 2^x by the special function unit.
__device__ inline float ex2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace cmx
