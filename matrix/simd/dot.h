// Dot products within each 32-bit lane, which are added to that lane of `sums`. The bytes of a are
// signed, and those of b unsigned unless kByteDotsAreSigned.
//
// The instructions that only some CPUs of an instruction set have are written in assembly, so that
// the compiler cannot use them anywhere else.
#pragma once

#include "config.h"
#include "matrix/simd/simd.h"

#ifdef __aarch64__
enum { kByteDotsAreSigned = true };
#else
enum { kByteDotsAreSigned = false };
#endif

#if CMX_REAL_BITS == 32
typedef uint16_t vec_u16 __attribute__((vector_size(sizeof(vec))));

#if VECTOR_BITS == 512
#define X86_INTEGER(operation, a, b) _mm512_##operation((__m512i)(a), (__m512i)(b))
#elif VECTOR_BITS == 256
#define X86_INTEGER(operation, a, b) _mm256_##operation((__m256i)(a), (__m256i)(b))
#elif defined(__SSE2__)
#define X86_INTEGER(operation, a, b) _mm_##operation((__m128i)(a), (__m128i)(b))
#endif

CMX_INLINE vec add_int16_dots(vec sums, vec a, vec b) {
#ifdef X86_INTEGER
  const vec_int dots = (vec_int)X86_INTEGER(madd_epi16, a, b);
#else
  const vec_int low_a = (vec_int)((vec_bits)a << 16) >> 16,
                low_b = (vec_int)((vec_bits)b << 16) >> 16;
  const vec_int dots = low_a * low_b + ((vec_int)a >> 16) * ((vec_int)b >> 16);
#endif
#if VECTOR_BITS > 128  // gcc would hold each sum twice, as float and integer, and spill
  __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(dots));
  return sums;
#else
  return (vec)((vec_int)sums + dots);
#endif
}

// Each function below exists only if its HAS_ macro is defined. The macro's value is the extension
// that the function needs, if any.

#if VECTOR_BITS > 128
#define HAS_BYTE_PAIRS
// The products of each pair of bytes are added in int16, and saturate.
CMX_INLINE vec add_byte_dots_by_pairs(vec sums, vec a, vec b) {
  return add_int16_dots(sums, (vec)X86_INTEGER(maddubs_epi16, b, a), (vec)((vec_u16){0} + 1));
}
#endif

#if VECTOR_BITS == 512 && defined(CMX_HAVE_AVX512_DOTS)
#define HAS_BFLOAT16_DOTS kCmxAvx512Bf16
#define HAS_BYTE_DOTS kCmxAvx512Vnni
#define BYTE_DOTS __asm__("vpdpbusd %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif VECTOR_BITS == 256 && defined(CMX_HAVE_AVX_VNNI)
#define HAS_BYTE_DOTS kCmxAvxVnni
#define BYTE_DOTS __asm__("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sums) : "x"(a), "x"(b))
#elif defined(__aarch64__)
#define HAS_BYTE_DOTS kCmxArmDotProd
// This is `sdot sums.4s, a.16b, b.16b`, given by its encoding. The mnemonic would need a target
// attribute or an .arch directive, and either would disable the extensions that CFLAGS has enabled.
// The .irp loop maps each register's name to its number.
#define BYTE_DOTS                                                                         \
  __asm__(                                                                                \
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27," \
      "28,29,30,31\n.set .Lnumber_v\\n, \\n\n.endr\n"                                     \
      ".inst 0x4e809400 | .Lnumber_%0 | .Lnumber_%1 << 5 | .Lnumber_%2 << 16"             \
      : "+w"(sums)                                                                        \
      : "w"(a), "w"(b))
#endif

#ifdef HAS_BYTE_DOTS
CMX_INLINE vec add_byte_dots(vec sums, vec a, vec b) {
  BYTE_DOTS;
  return sums;
}
#endif

#ifdef HAS_BFLOAT16_DOTS
CMX_INLINE vec add_bfloat16_dots(vec sums, vec a, vec b) {
  __asm__("vdpbf16ps %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
#endif
#endif
