// Macros and integer helpers that the whole library uses, from C and from CUDA C++.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#ifdef __cplusplus
#define CMX_BEGIN_C extern "C" {
#define CMX_END_C }
#else
#define CMX_BEGIN_C
#define CMX_END_C
#endif
// clang-format on

// Marks a function that is compiled for both the CPU and the GPU.
#ifdef __CUDACC__
#define CMX_SHARED static inline __host__ __device__
#else
#define CMX_SHARED static inline
#endif

// Mark a function that C++ can also evaluate at compile time, and a constant table inside one.
#ifdef __CUDACC__
#define CMX_CONSTEXPR constexpr __host__ __device__
#define CMX_TABLE constexpr
#else
#define CMX_CONSTEXPR static inline
#define CMX_TABLE static const
#endif

// Unrolls the loop that follows, whose trip count must be a constant.
#if defined(__CUDA_ARCH__)
#define CMX_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define CMX_UNROLL
#else
#define CMX_UNROLL _Pragma("GCC unroll 18")
#endif

#define CMX_UNUSED __attribute__((unused))
#define CMX_SHARED_INLINE CMX_SHARED __attribute__((always_inline))
#define CMX_INLINE static inline __attribute__((always_inline))
#define CMX_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

CMX_SHARED int64_t cmx_min(int64_t a, int64_t b) { return a < b ? a : b; }
CMX_SHARED int64_t cmx_max(int64_t a, int64_t b) { return a > b ? a : b; }
CMX_SHARED int64_t cmx_gcd(int64_t a, int64_t b) {
  while (b != 0) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

CMX_SHARED int64_t cmx_clamp(int64_t x, int64_t low, int64_t high) {
  return cmx_max(low, cmx_min(x, high));
}
CMX_SHARED int64_t cmx_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
CMX_SHARED int64_t cmx_round_up(int64_t a, int64_t b) { return cmx_ceil_div(a, b) * b; }
