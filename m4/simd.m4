# CMX_ASSEMBLES(NAME, DESCRIPTION, INSTRUCTIONS): defines CMX_HAVE_NAME if the instructions assemble.
AC_DEFUN([CMX_ASSEMBLES], [
AC_MSG_CHECKING([whether $CC assembles $2])
AC_LINK_IFELSE([AC_LANG_SOURCE([[int main(void) { __asm__("$3"); return 0; }]])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([CMX_HAVE_$1], [1], [Define if the assembler has $2.])],
  [AC_MSG_RESULT([no])])
])

# CMX_SIMD: which instruction sets the CPU kernels are compiled for. The library picks among them
# at run time, so this depends on the compiler and not on the building machine's CPU.
AC_DEFUN([CMX_SIMD], [
AC_SUBST([AVX2_CFLAGS], ["-mavx2 -mfma -mf16c"])
AC_SUBST([AVX512_CFLAGS], ["$AVX2_CFLAGS -mavx512f -mavx512bw -mavx512dq -mavx512vl"])

AC_MSG_CHECKING([whether $CC compiles for AVX2 and AVX-512])
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS $AVX512_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <immintrin.h>]], [[(void)_mm512_setzero_ps();]])],
                  [have_x86_kernels=yes], [have_x86_kernels=no])
CFLAGS=$saved_CFLAGS
AC_MSG_RESULT([$have_x86_kernels])
AC_ARG_ENABLE([avx],
  [AS_HELP_STRING([--disable-avx], [leave out the AVX2 and AVX-512 kernels, for a quicker build])],
  [AS_IF([test "$enableval" = no], [have_x86_kernels=no])])

# An older assembler lacks x86's dot-product instructions, and those kernels are then left out.
CMX_ASSEMBLES([AVX512_DOTS], [AVX-512 VNNI and BF16],
  [vpdpbusd %zmm0, %zmm0, %zmm0; vdpbf16ps %zmm0, %zmm0, %zmm0])
CMX_ASSEMBLES([AVX_VNNI], [AVX-VNNI], [{vex} vpdpbusd %ymm0, %ymm0, %ymm0])

# On x86, gcc clears and copies our structs with string instructions, whose start-up takes longer
# than a whole small operation.
AC_MSG_CHECKING([whether $CC can avoid string instructions])
SMALL_BLOCK_CFLAGS=
strategy=vector_loop:512:noalign,libcall:-1:noalign
CFLAGS="$CFLAGS -mmemset-strategy=$strategy -mmemcpy-strategy=$strategy"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [SMALL_BLOCK_CFLAGS=${CFLAGS#"$saved_CFLAGS "}])
CFLAGS=$saved_CFLAGS
AS_IF([test -n "$SMALL_BLOCK_CFLAGS"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
AC_SUBST([SMALL_BLOCK_CFLAGS])

simd_summary=baseline
AS_IF([test $have_x86_kernels = yes], [
  simd_summary="baseline, AVX2, AVX-512"
  AC_DEFINE([CMX_HAVE_X86_KERNELS], [1], [Define to build the AVX2 and AVX-512 kernels.])])
AM_CONDITIONAL([HAVE_X86_KERNELS], [test $have_x86_kernels = yes])
])
