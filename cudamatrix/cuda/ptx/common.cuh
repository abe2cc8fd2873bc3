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

// 2^x by the special function unit.
__device__ inline float ex2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace cmx
