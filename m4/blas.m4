# CMX_TRY_LINK(CPPFLAGS, LIBS, PROLOGUE, BODY, IF-IT-LINKS, IF-NOT)
AC_DEFUN([CMX_TRY_LINK], [
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $1" LIBS="$2 $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[$3]], [[$4]])], [it_links=yes], [it_links=no])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
AS_IF([test $it_links = yes], [$5], [$6])
])

# CMX_BLAS: finds a CBLAS and sets BLAS_LIBS.
AC_DEFUN([CMX_BLAS], [
AC_ARG_WITH([blas],
  [AS_HELP_STRING([--with-blas@<:@=LIB@:>@],
    [use a CBLAS for CPU matrix products; LIB is a library's name or linker flags
     @<:@default: OpenBLAS, BLIS or the system's, if found@:>@])],
  [], [with_blas=check])

AS_CASE([$with_blas],
  [no], [set --],
  [yes|check], [set -- -lopenblas -lblis -lcblas -lblas],
  [-*|*/*], [set -- "$with_blas"],
  [set -- "-l$with_blas"])

AC_MSG_CHECKING([for a CBLAS])
BLAS_LIBS=
for candidate
do
  CMX_TRY_LINK([], [$candidate], [#include <cblas.h>],
    [cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1);],
    [BLAS_LIBS=$candidate; break])
done
AC_MSG_RESULT([${BLAS_LIBS:-no}])

AS_IF([test -n "$BLAS_LIBS"], [
  blas_summary=$BLAS_LIBS blas_description="\"$BLAS_LIBS\""
  AC_DEFINE([CMX_HAVE_BLAS], [1], [Define to hand matrix products to a CBLAS.])
], [test "$with_blas" = no || test "$with_blas" = check], [
  blas_summary="none (the built-in kernel does matrix products)" blas_description=NULL
], [
  AC_MSG_ERROR([--with-blas=$with_blas: cannot compile and link a call to cblas_sgemm.
Install a CBLAS (Debian: libopenblas-dev), or use --without-blas.])
])
AC_DEFINE_UNQUOTED([CMX_BLAS_DESCRIPTION], [$blas_description], [What CuBuild_Blas returns.])
AC_SUBST([BLAS_LIBS])
])

# CMX_BLAS_STATIC: sets BLAS_STATIC_LIBS to the dependencies of the static BLAS and LAPACK.
AC_DEFUN([CMX_BLAS_STATIC], [
AC_MSG_CHECKING([what a static BLAS and LAPACK need])
BLAS_STATIC_LIBS=
for flag in $LAPACK_LIBS $BLAS_LIBS
do
  AS_CASE([$flag], [-l*], [], [continue])
  needs=`${PKG_CONFIG:-pkg-config} --static --libs "${flag@%:@-l}" 2>/dev/null`
  # A program that links only cumatrix statically also gets these flags, so they must work in a
  # dynamic link.
  CMX_TRY_LINK([], [$needs], [], [], [BLAS_STATIC_LIBS="$BLAS_STATIC_LIBS $needs"])
done
# libgfortran needs libquadmath. gfortran's driver adds it, but the .pc files leave it out.
AS_CASE([$BLAS_STATIC_LIBS], [*-lgfortran*],
  [CMX_TRY_LINK([], [-lquadmath], [], [], [BLAS_STATIC_LIBS="$BLAS_STATIC_LIBS -lquadmath -lm"])])
AC_MSG_RESULT([${BLAS_STATIC_LIBS:-nothing known}])
AC_SUBST([BLAS_STATIC_LIBS])
])
