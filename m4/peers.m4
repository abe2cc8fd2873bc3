# The optional peers: other libraries that the tests and speed tests compare with. cumatrix itself
# never links them.

# CMX_CUDNN: sets CUDNN_CPPFLAGS and CUDNN_LIBS.
AC_DEFUN([CMX_CUDNN], [
AC_ARG_WITH([cudnn],
  [AS_HELP_STRING([--with-cudnn@<:@=DIR@:>@],
    [compare with cuDNN in tests and speed tests @<:@default: if it is found@:>@])],
  [], [with_cudnn=check])

CUDNN_CPPFLAGS= CUDNN_LIBS=-lcudnn cudnn_summary=none
AS_CASE([$with_cudnn], [yes|no|check], [], [
  cudnn_libdir=$with_cudnn/lib
  test -d "$with_cudnn/lib64" && cudnn_libdir=$with_cudnn/lib64
  CUDNN_CPPFLAGS="-isystem $with_cudnn/include"
  CUDNN_LIBS="-L$cudnn_libdir -Wl,-rpath,$cudnn_libdir -lcudnn"])
AS_IF([test "$with_cudnn" != no && test -z "$cuda_problem"], [
  AC_MSG_CHECKING([for cuDNN])
  CMX_TRY_LINK([$CUDNN_CPPFLAGS $CUDA_CPPFLAGS], [$CUDNN_LIBS $CUDA_LIBS], [#include <cudnn.h>],
               [return cudnnGetVersion() == 0;], [cudnn_summary=yes])
  AC_MSG_RESULT([$it_links])])

AS_IF([test $cudnn_summary = yes], [
  AC_DEFINE([CMX_HAVE_CUDNN], [1], [Define to compare with cuDNN.])
], [test "$with_cudnn" = no || test "$with_cudnn" = check], [
  CUDNN_CPPFLAGS= CUDNN_LIBS=
], [
  AC_MSG_ERROR([--with-cudnn needs CUDA, cudnn.h and libcudnn; config.log says which is missing])
])
AM_CONDITIONAL([HAVE_CUDNN], [test $cudnn_summary = yes])
AC_SUBST([CUDNN_CPPFLAGS])
AC_SUBST([CUDNN_LIBS])
])

# CMX_KALDI: sets KALDI_CPPFLAGS, KALDI_LDFLAGS and KALDI_LIBS. A packaged Kaldi may need its own
# libstdc++ and BLAS, so its folder comes first for the programs that link it.
AC_DEFUN([CMX_KALDI], [
AC_ARG_WITH([kaldi],
  [AS_HELP_STRING([--with-kaldi=DIR],
    [compare with the Kaldi installed in DIR in tests and speed tests])],
  [], [with_kaldi=no])

KALDI_CPPFLAGS= KALDI_LDFLAGS= KALDI_LIBS= kaldi_summary=none
AS_IF([test "$with_kaldi" != no], [
  KALDI_CPPFLAGS="-isystem $with_kaldi/include/kaldi -idirafter $with_kaldi/include"
  KALDI_CPPFLAGS="$KALDI_CPPFLAGS -DHAVE_OPENBLAS -DOPENFST_VER=10804"
  KALDI_LDFLAGS="-L$with_kaldi/lib -Wl,-rpath,$with_kaldi/lib"
  KALDI_LIBS="-lkaldi-cudamatrix -lkaldi-matrix -lkaldi-base -lopenblas -lstdc++"
  AC_MSG_CHECKING([for Kaldi in $with_kaldi])
  AC_LANG_PUSH([C++])
  CMX_TRY_LINK([$KALDI_CPPFLAGS], [$KALDI_LDFLAGS $KALDI_LIBS], [#include "cudamatrix/cu-matrix.h"],
    [return kaldi::CuMatrix<float>(1, 1).Sum() != 0;], [kaldi_summary=$with_kaldi],
    [AC_MSG_ERROR([--with-kaldi=DIR needs DIR/include/kaldi and DIR/lib/libkaldi-*.so, \
as conda-forge installs them; config.log has the details])])
  AC_LANG_POP([C++])
  AC_MSG_RESULT([yes])
  AC_DEFINE([CMX_HAVE_KALDI], [1], [Define to compare with Kaldi.])])
AM_CONDITIONAL([HAVE_KALDI], [test "$with_kaldi" != no])
AC_SUBST([KALDI_CPPFLAGS])
AC_SUBST([KALDI_LDFLAGS])
AC_SUBST([KALDI_LIBS])
])

# CMX_ONEDNN: sets ONEDNN_CPPFLAGS and ONEDNN_LIBS.
AC_DEFUN([CMX_ONEDNN], [
AC_ARG_WITH([onednn],
  [AS_HELP_STRING([--with-onednn=DIR], [compare with the oneDNN installed in DIR in speed tests])],
  [], [with_onednn=no])

ONEDNN_CPPFLAGS= ONEDNN_LIBS= onednn_summary=none
AS_IF([test "$with_onednn" != no], [
  ONEDNN_CPPFLAGS="-isystem $with_onednn/include"
  ONEDNN_LIBS="-L$with_onednn/lib -Wl,-rpath,$with_onednn/lib -ldnnl"
  AC_MSG_CHECKING([for oneDNN in $with_onednn])
  CMX_TRY_LINK([$ONEDNN_CPPFLAGS], [$ONEDNN_LIBS], [#include <oneapi/dnnl/dnnl.h>],
    [return dnnl_memory_desc_destroy(0);], [onednn_summary=$with_onednn],
    [AC_MSG_ERROR([--with-onednn=DIR needs DIR/include/oneapi and DIR/lib/libdnnl.so of version 3, \
as conda-forge installs them; config.log has the details])])
  AC_MSG_RESULT([yes])
  AC_DEFINE([CMX_HAVE_ONEDNN], [1], [Define to compare with oneDNN.])])
AM_CONDITIONAL([HAVE_ONEDNN], [test "$with_onednn" != no])
AC_SUBST([ONEDNN_CPPFLAGS])
AC_SUBST([ONEDNN_LIBS])
])

# CMX_FFTW: sets FFTW_LIBS. FFTW is off by default, because its GPL would apply to the speed tests.
AC_DEFUN([CMX_FFTW], [
AC_ARG_WITH([fftw], [AS_HELP_STRING([--with-fftw], [compare with FFTW in tests and speed tests])],
  [], [with_fftw=no])

FFTW_LIBS= fftw_summary=none
AS_IF([test "$with_fftw" != no], [
  FFTW_LIBS=-lfftw3f
  AC_MSG_CHECKING([for FFTW])
  CMX_TRY_LINK([], [$FFTW_LIBS], [#include <fftw3.h>], [fftwf_cleanup();], [fftw_summary=yes],
    [AC_MSG_ERROR([--with-fftw needs fftw3.h and libfftw3f (Debian: libfftw3-dev)])])
  AC_MSG_RESULT([yes])
  AC_DEFINE([CMX_HAVE_FFTW], [1], [Define to compare with FFTW.])])
AM_CONDITIONAL([HAVE_FFT_PEER], [test "$with_fftw" != no || test -z "$cuda_problem"])
AC_SUBST([FFTW_LIBS])
])
