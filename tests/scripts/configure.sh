#!/usr/bin/env bash
# Tests configure with toolkits that are missing, too old or not yet released, and for other hosts.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

# Runs configure in a copy, because configure refuses a source folder that has been built in.
configure() {
  local script=configure
  [[ -f $source_dir/configure.gen ]] && script=configure.gen
  (cd "$source_dir" && find base cudamatrix include \( -name '*.h' -o -name '*.cu*' \) -print0 |
    tar -cf - $script build-aux ./*.in ./{cmake,mpi,speech}/*.in --null -T -) | tar -xf - --mode=u+w
  [[ -f configure ]] || mv configure.gen configure
  env -u NVCC ./configure --disable-dependency-tracking --without-blas --without-cudnn "$@"
}

# A toolkit that is the real one in all but the version that it reports.
pretend_cuda_is() {
  mkdir -p toolkit/bin
  cat >toolkit/bin/nvcc <<SCRIPT
#!/bin/sh
[ "\$1" != --version ] || exec echo "Cuda compilation tools, release $1, V$1.0"
exec $(sed -n 's/^NVCC = //p' "$build/Makefile") "\$@"
SCRIPT
  chmod +x toolkit/bin/nvcc
}

needs_toolkit() { configured CMX_HAVE_CUDA || skip "this build has no CUDA"; }

test_a_missing_toolkit_is_named() {
  refuses "there is no nvcc in /nowhere/bin" configure --with-cuda=/nowhere
}

test_an_old_toolkit_is_refused() {
  pretend_cuda_is 11.8
  refuses "CUDA 11.8 is too old" configure --with-cuda="$PWD/toolkit"
}

test_a_future_toolkit_builds() {
  needs_toolkit
  pretend_cuda_is 99.0
  succeeds configure --with-cuda="$PWD/toolkit" --with-cuda-arch=sm_80
  holds out "99.0 for sm_80"
  succeeds env -u MAKEFLAGS make -o Makefile -o config.h cudamatrix/cuda/kernels/reduce.lo
}

test_an_unsupported_architecture_gets_the_list() {
  needs_toolkit
  pretend_cuda_is 13.0
  refuses "cannot build for sm_79. It supports: " configure --with-cuda="$PWD/toolkit" --with-cuda-arch=79
  holds err " 80 "
}

test_an_architecture_that_is_too_old_gets_the_minimum() {
  needs_toolkit
  pretend_cuda_is 12.0
  refuses "sm_61 is too old: the minimum is sm_70" configure --with-cuda="$PWD/toolkit" --with-cuda-arch=61
}

# portable_for HOST 'ARCHITECTURE...': configures with a toolkit that lists those, for that host.
portable_for() {
  pretend_cuda_is 13.0
  sed -i "2i [ \"\$1\" != --list-gpu-code ] || exec printf 'sm_%s\\\\n' $2" toolkit/bin/nvcc
  succeeds configure --with-cuda="$PWD/toolkit" --with-cuda-arch=portable --build="$1"
}

test_a_portable_build_for_arm_has_code_for_each_jetson() {
  needs_toolkit
  portable_for aarch64-linux-gnu '70 72 75 80 86 87 89 90 100 101 110 120'
  holds out "for sm_70 sm_72 sm_75 sm_80 sm_87 sm_90 sm_100 sm_101 sm_110 sm_120,"
  portable_for x86_64-linux-gnu '70 72 75 80 86 87 89 90 100 101 110 120'
  holds out "for sm_70 sm_75 sm_80 sm_90 sm_100 sm_120,"
}

# The flags range from no dot products, through other extensions without them, to SVE2.
test_the_arm_dot_products_build_for_any_cpu() {
  command -v aarch64-linux-gnu-gcc >/dev/null || skip "there is no compiler for Arm"
  cat >dots.c <<'SOURCE'
#include "matrix/simd/dot.h"
vec dots(vec sums, vec a, vec b) { return add_byte_dots(sums, a, b); }
void later(float *restrict y, const float *x, int n) { for (int i = 0; i < n; i++) y[i] += x[i]; }
SOURCE
  local cc=(aarch64-linux-gnu-gcc -DCMX_ISA=baseline -DCMX_REAL_BITS=32 -I"$build" -I"$source_dir"
    -I"$source_dir/include" -c)
  for flag in -march=armv8-a -march=armv8.4-a -march=armv8.2-a+sve -march=armv8.5-a+sve2 \
    -mcpu=neoverse-n1 -mcpu=cortex-a76; do
    succeeds "${cc[@]}" -O3 "$flag" dots.c
    succeeds aarch64-linux-gnu-objdump -d dots.o
    holds out $'sdot\tv0.4s, v1.16b, v2.16b'
  done
  succeeds "${cc[@]}" -O1 -mcpu=neoverse-n1 "$source_dir/matrix/simd/gemm/micro-kernels.c"
}

run_tests
