# CMX_CUDA: finds the toolkit, and sets NVCC, CUDA_ARCH_FLAGS, CUDA_CPPFLAGS, CUDA_LIBS and
# CUDA_RPATH.
AC_DEFUN([CMX_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
    [build the GPU back end with the CUDA toolkit in DIR @<:@default: if one is found@:>@])],
  [], [with_cuda=check])
AC_ARG_WITH([cuda-arch],
  [AS_HELP_STRING([--with-cuda-arch=LIST],
    [GPU architectures, such as 80,90, or "portable"
     @<:@default: the local GPU's, else portable@:>@])],
  [], [with_cuda_arch=native])
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags])

cuda_problem=
AS_IF([test "$with_cuda" = no], [cuda_problem=--without-cuda], [_CMX_FIND_NVCC])
AS_IF([test -z "$cuda_problem"], [_CMX_FIND_CUDA_RUNTIME])
AS_IF([test -z "$cuda_problem"], [_CMX_CHOOSE_ARCHITECTURES])
AS_IF([test -z "$cuda_problem"], [_CMX_TRY_NVCC])

AS_IF([test -z "$cuda_problem"], [
  cuda_description="\"$cuda_version for $cuda_arch_names\""
  cuda_summary="$cuda_version for $cuda_arch_names, and PTX for later GPUs ($NVCC)"
  AC_DEFINE([CMX_HAVE_CUDA], [1], [Define to build the GPU back end.])
  AC_DEFINE_UNQUOTED([CMX_CUDA_LIBDIR], ["$CUDA_LIBDIR"], [Where to look for cuBLAS.])
], [test "$with_cuda" = no || test "$with_cuda" = check], [
  cuda_description=NULL cuda_summary="none ($cuda_problem)"
  CUDA_CPPFLAGS= CUDA_LIBS=
], [
  AC_MSG_ERROR([--with-cuda: $cuda_problem.
Name a toolkit with --with-cuda=DIR, or build for the CPU alone with --without-cuda.])
])
AC_DEFINE_UNQUOTED([CMX_CUDA_DESCRIPTION], [$cuda_description], [What CuBuild_Cuda returns.])
AM_CONDITIONAL([HAVE_CUDA], [test -z "$cuda_problem"])
# The wgmma GEMM has over 4 KB of kernel parameters, which needs CUDA 12.1.
AS_CASE(["$cuda_problem:$cuda_version: $archs "],
  [:12.0:*], [have_wgmma=no],
  [:*" 90 "*], [have_wgmma=yes
   AC_DEFINE([CMX_HAVE_WGMMA], [1], [Define to build the kernels for sm_90a.])],
  [have_wgmma=no])
AM_CONDITIONAL([HAVE_WGMMA], [test $have_wgmma = yes])
AC_SUBST([CUDA_ARCH_FLAGS])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_LIBS])
AC_SUBST([CUDA_RPATH], ["${CUDA_LIBDIR:+-Wl,-rpath,$CUDA_LIBDIR}"])
])

AC_DEFUN([_CMX_FIND_NVCC], [
AS_CASE([$with_cuda],
  [yes|check],
  [nvcc_path=${CUDA_HOME:+$CUDA_HOME/bin:}${CUDA_PATH:+$CUDA_PATH/bin:}$PATH:/usr/local/cuda/bin
   nvcc_places="in \$CUDA_HOME, on the PATH or in /usr/local/cuda"],
  [nvcc_path=$with_cuda/bin nvcc_places="in $with_cuda/bin"])
AC_PATH_PROG([NVCC], [nvcc], [], [$nvcc_path])
AS_IF([test -z "$NVCC"], [cuda_problem="there is no nvcc $nvcc_places"], [
  AC_MSG_CHECKING([the CUDA version])
  cuda_version=`$NVCC --version 2>&AS_MESSAGE_LOG_FD | sed -n 's/.*release \([[0-9.]]*\).*/\1/p'`
  AC_MSG_RESULT([${cuda_version:-unknown}])
  AS_CASE([$cuda_version],
    [""], [cuda_problem="$NVCC does not report a version"],
    [?.*|10.*|11.*], [cuda_problem="CUDA $cuda_version is too old; 12 or later is needed"])])
])

# Distributions' packages put the headers and libraries on the compiler's own paths.
AC_DEFUN([_CMX_FIND_CUDA_RUNTIME], [
cuda_root=`$NVCC --dryrun -c conftest.cu 2>&1 | sed -n 's/^.\$ TOP=//p'`
cuda_root=`cd "${cuda_root:-/usr}" && pwd`
CUDA_CPPFLAGS= CUDA_LIBDIR=
for dir in "$cuda_root"/targets/"$host_cpu"-linux "$cuda_root"; do
  test "$dir" = /usr && continue
  test -f "$dir/include/cuda_runtime_api.h" && CUDA_CPPFLAGS="-isystem $dir/include"
  test -f "$dir/lib/libcudart_static.a" && CUDA_LIBDIR=$dir/lib
  test -f "$dir/lib64/libcudart_static.a" && CUDA_LIBDIR=$dir/lib64
done
CUDA_LIBS="${CUDA_LIBDIR:+-L$CUDA_LIBDIR }-lcudart_static -lstdc++ -ldl -lrt"

AC_MSG_CHECKING([for the CUDA runtime and the cuBLAS and cuRAND headers])
CMX_TRY_LINK([$CUDA_CPPFLAGS], [$CUDA_LIBS], [
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <curand.h>], [return cudaDeviceSynchronize();], [],
  [cuda_problem="the toolkit in $cuda_root lacks libcudart_static.a, cublas_v2.h or curand.h"])
AC_MSG_RESULT([$it_links])
])

AC_DEFUN([_CMX_CHOOSE_ARCHITECTURES], [
AC_MSG_CHECKING([which GPU architectures to build for])
# The kernels need Volta's independent thread scheduling and __grid_constant__ parameters.
min_arch=70
supported=`$NVCC --list-gpu-code | sed -n 's/^sm_\([[0-9]]*\)$/\1/p' | sort -nu |
  awk "\\$[1] >= $min_arch" | xargs`
# Prints those of its arguments that nvcc supports, in order.
supported_among() {
  for arch in $supported; do
    AS_CASE([" $[*] "], [*" $arch "*], [echo $arch])
  done | xargs
}
AS_CASE([$with_cuda_arch],
  [native|yes], [archs=`nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d .`
   for local_arch in $archs; do
     AS_IF([test "$local_arch" -lt $min_arch 2>/dev/null],
       [AC_MSG_WARN([this machine's sm_$local_arch GPU is too old: the minimum is sm_$min_arch])])
   done],
  [portable], [archs=],
  [archs=`AS_ECHO(["$with_cuda_arch"]) | sed 's/sm_//g; s/\.//g; s/[[,;]]/ /g'`
   for wanted in $archs; do
     AS_IF([test "$wanted" -lt $min_arch 2>/dev/null],
       [AC_MSG_ERROR([sm_$wanted is too old: the minimum is sm_$min_arch (Volta)])])
     AS_IF([test -z "`supported_among $wanted`"],
       [AC_MSG_ERROR([CUDA $cuda_version cannot build for sm_$wanted. It supports: $supported])])
   done])
archs=`supported_among $archs`
# A Jetson runs only machine code for its own architecture: 72 is Xavier, 87 is Orin, and Thor is
# 101 in CUDA 12 and 110 from CUDA 13 on.
AS_CASE([$host_cpu], [aarch64], [jetson_archs="72 87 101 110"], [jetson_archs=])
test -n "$archs" || archs=`supported_among 70 75 80 90 100 120 $jetson_archs`
test -n "$archs" || archs=${supported%% *}

CUDA_ARCH_FLAGS= cuda_arch_names=
for arch in $archs; do
  AS_VAR_APPEND([CUDA_ARCH_FLAGS], ["-gencode=arch=compute_$arch,code=sm_$arch "])
  cuda_arch_names="${cuda_arch_names:+$cuda_arch_names }sm_$arch"
done
AS_VAR_APPEND([CUDA_ARCH_FLAGS], ["-gencode=arch=compute_$arch,code=compute_$arch"])
AC_MSG_RESULT([$cuda_arch_names])
])

AC_DEFUN([_CMX_TRY_NVCC], [
AC_MSG_CHECKING([whether nvcc compiles a kernel])
echo '__global__ void kernel() {}' >conftest.cu
AS_IF([$NVCC -std=c++17 $NVCCFLAGS -arch=sm_$arch -c conftest.cu >&AS_MESSAGE_LOG_FD 2>&1],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   cuda_problem="$NVCC cannot compile a kernel (config.log says why; \
NVCCFLAGS=-ccbin=PATH picks another host compiler)"])
rm -f conftest.cu conftest.o
])
