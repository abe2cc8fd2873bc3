libcore_la_SOURCES += \
  matrix/blas-gate.c \
  matrix/blas-gate.h \
  matrix/blas.c \
  matrix/blocks.c \
  matrix/blocks.h \
  matrix/codes.c \
  matrix/copy.c \
  matrix/cpu.c \
  matrix/cpu.h \
  matrix/extensions.c \
  matrix/fill.c \
  matrix/fused.c \
  matrix/gemm.c \
  matrix/index.c \
  matrix/isa.c \
  matrix/kernels.h \
  matrix/lapack.c \
  matrix/short-vectors.h \
  matrix/sparse.c \
  matrix/triangle.c \
  matrix/verify.c

simd_sources = \
  matrix/simd/copy.c \
  matrix/simd/attention/attention.c \
  matrix/simd/attention/kernels.h \
  matrix/simd/attention/streaming.c \
  matrix/simd/attention/tiled.c \
  matrix/simd/gemm/convolve.c \
  matrix/simd/diag-product.c \
  matrix/simd/dot.h \
  matrix/simd/gemm/epilogue.c \
  matrix/simd/eigen.c \
  matrix/simd/exp.h \
  matrix/simd/features.c \
  matrix/simd/fft/fft.c \
  matrix/simd/fft/passes.c \
  matrix/simd/fft/passes.h \
  matrix/simd/fft/plan.c \
  matrix/simd/fill.c \
  matrix/simd/gemm/macro-kernel.c \
  matrix/simd/gemm/macro-kernel.h \
  matrix/simd/gemm/dots.c \
  matrix/simd/gemm/micro-kernels.h \
  matrix/simd/gemm/hadamard.c \
  matrix/simd/gemm/hadamard.h \
  matrix/simd/gemm/pack.c \
  matrix/simd/gemm/prepack.c \
  matrix/simd/gemm/small.c \
  matrix/simd/gemm/micro-kernels.c \
  matrix/simd/gemm/gemm.c \
  matrix/simd/log.h \
  matrix/simd/layer-norm.c \
  matrix/simd/map.c \
  matrix/simd/move.c \
  matrix/simd/normalize.c \
  matrix/simd/number.h \
  matrix/simd/pool.c \
  matrix/simd/pow.c \
  matrix/simd/random.c \
  matrix/simd/rank.c \
  matrix/simd/reduce.c \
  matrix/simd/rotary.c \
  matrix/simd/simd.h \
  matrix/simd/softmax-tile.h \
  matrix/simd/softmax.c \
  matrix/simd/span.c \
  matrix/simd/span.h \
  matrix/simd/sparse.c \
  matrix/simd/steps.c \
  matrix/simd/table.c \
  matrix/simd/vec.h

# The SIMD kernels are compiled once for each instruction set and precision.
simd_cflags = $(AM_CFLAGS) -ffp-contract=fast
simd_libraries = matrix/libbaseline_32.la matrix/libbaseline_64.la
if HAVE_X86_KERNELS
simd_libraries += matrix/libavx2_32.la matrix/libavx2_64.la
simd_libraries += matrix/libavx512_32.la matrix/libavx512_64.la
endif
noinst_LTLIBRARIES += $(simd_libraries)
libcore_la_LIBADD += $(simd_libraries)

matrix_libbaseline_32_la_SOURCES = $(simd_sources)
matrix_libbaseline_32_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=baseline -DCMX_REAL_BITS=32
matrix_libbaseline_32_la_CFLAGS = $(simd_cflags)
matrix_libbaseline_64_la_SOURCES = $(simd_sources)
matrix_libbaseline_64_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=baseline -DCMX_REAL_BITS=64
matrix_libbaseline_64_la_CFLAGS = $(simd_cflags)

matrix_libavx2_32_la_SOURCES = $(simd_sources)
matrix_libavx2_32_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=avx2 -DCMX_REAL_BITS=32
matrix_libavx2_32_la_CFLAGS = $(simd_cflags) $(AVX2_CFLAGS)
matrix_libavx2_64_la_SOURCES = $(simd_sources)
matrix_libavx2_64_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=avx2 -DCMX_REAL_BITS=64
matrix_libavx2_64_la_CFLAGS = $(simd_cflags) $(AVX2_CFLAGS)

matrix_libavx512_32_la_SOURCES = $(simd_sources)
matrix_libavx512_32_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=avx512 -DCMX_REAL_BITS=32
matrix_libavx512_32_la_CFLAGS = $(simd_cflags) $(AVX512_CFLAGS)
matrix_libavx512_64_la_SOURCES = $(simd_sources)
matrix_libavx512_64_la_CPPFLAGS = $(libcore_la_CPPFLAGS) -DCMX_ISA=avx512 -DCMX_REAL_BITS=64
matrix_libavx512_64_la_CFLAGS = $(simd_cflags) $(AVX512_CFLAGS)
