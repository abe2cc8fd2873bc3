AC_PREREQ([2.69])
AC_INIT([cumatrix],
        m4_esyscmd_s([sed -n 's/.*define CUMATRIX_VERSION "\(.*\)"/\1/p' include/cumatrix/version.h]))
AC_CONFIG_SRCDIR([include/cumatrix/cumatrix.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_SUBST([CONFIGURE_DEPENDENCIES], ['$(top_srcdir)/include/cumatrix/version.h'])

# In a git clone, `configure` is a tracked script that the rebuild rules must not overwrite.
AS_IF([test -f "$srcdir/configure.gen"],
      [AUTOCONF="$AUTOCONF -f -o configure.gen && touch configure"])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
LT_INIT([pic-only])

# The shared and static libraries use the same position-independent objects. This flag stops libtool
# from compiling them twice.
AS_IF([test "$enable_shared" = yes], [COMPILE_ONCE=-shared])
AC_SUBST([COMPILE_ONCE])

AC_SEARCH_LIBS([exp], [m])
AC_SEARCH_LIBS([pthread_create], [pthread], [], [AC_MSG_ERROR([POSIX threads are required])])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([makecontext], [ucontext], [], [AC_MSG_ERROR([makecontext is required: install libucontext])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

# The manual pages are made by running the programs, which a cross build cannot do.
AM_CONDITIONAL([CAN_RUN], [test "$cross_compiling" = no])
AC_CHECK_HEADERS([dlpack/dlpack.h])

CMX_SIMD
CMX_BLAS
CMX_LAPACK
CMX_BLAS_STATIC
CMX_CUDA
CMX_MPI
CMX_OPTIONAL_LIBRARY([sndfile], [SNDFILE], [sndfile.h], [sf_version_string();], [programs that read audio])
CMX_OPTIONAL_LIBRARY([jansson], [JANSSON], [jansson.h], [json_null();], [safetensors files and libcumatrix-speech])
CMX_CUDNN
CMX_KALDI
CMX_ONEDNN
CMX_FFTW

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile cumatrix.pc mpi/cumatrix-mpi.pc speech/cumatrix-speech.pc
                 cmake/cumatrix-config.cmake cmake/cumatrix-config-version.cmake])
AC_OUTPUT

cat <<SUMMARY

$PACKAGE_STRING is configured.

  CUDA         $cuda_summary
  CPU kernels  $simd_summary
  BLAS         $blas_summary
  LAPACK       $lapack_summary
  libsndfile   $sndfile_summary
  Jansson      $jansson_summary
  MPI          $mpi_summary
  cuDNN peer   $cudnn_summary
  Kaldi peer   $kaldi_summary
  oneDNN peer  $onednn_summary
  FFTW peer    $fftw_summary
  Prefix       $prefix

Next: make, make check, speed-tests/cu-vector-speed-test
SUMMARY
