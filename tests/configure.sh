#!/usr/bin/env bash
# configure, with toolkits that are missing, too old or not yet released.
# shellcheck source=tests/tap.sh
source "$(dirname "$0")/tap.sh"

# It works in a copy, because configure refuses a source folder that has been built in.
configure() {
  local script=configure
  [[ -f $source_dir/configure.gen ]] && script=configure.gen
  (cd "$source_dir" && find base cudamatrix include \( -name '*.h' -o -name '*.cu*' \) -print0 |
    tar -cf - $script build-aux ./*.in ./{cmake,mpi}/*.in --null -T -) | tar -xf - --mode=u+w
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
  succeeds env -u MAKEFLAGS make -o Makefile -o config.h cudamatrix/cuda/reduce.lo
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

run_tests
