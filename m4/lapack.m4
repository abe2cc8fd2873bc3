# CMX_LAPACK: finds a LAPACKE, which may be part of the BLAS, and sets LAPACK_LIBS.
AC_DEFUN([CMX_LAPACK], [
AC_ARG_WITH([lapack],
  [AS_HELP_STRING([--with-lapack@<:@=LIB@:>@],
    [use LAPACKE for factorisations on the CPU; LIB is a library's name or linker flags
     @<:@default: the BLAS's own or the system's, if found@:>@])],
  [], [with_lapack=check])

AS_CASE([$with_lapack],
  [no], [set --],
  [yes|check], [set -- "$BLAS_LIBS" -llapacke],
  [-*|*/*], [set -- "$with_lapack"],
  [set -- "-l$with_lapack"])

AC_MSG_CHECKING([for LAPACKE])
LAPACK_LIBS=
for candidate
do
  CMX_TRY_LINK([], [$candidate $BLAS_LIBS], [#include <lapacke.h>],
    [return LAPACKE_spotrf_work(LAPACK_COL_MAJOR, 'U', 0, 0, 1);], [LAPACK_LIBS=$candidate; break])
done
AC_MSG_RESULT([${LAPACK_LIBS:-no}])

AS_IF([test -n "$LAPACK_LIBS"], [
  lapack_summary=$LAPACK_LIBS lapack_description="\"$LAPACK_LIBS\""
  AC_DEFINE([CMX_HAVE_LAPACK], [1], [Define to hand factorisations to LAPACKE.])
], [test "$with_lapack" = no || test "$with_lapack" = check], [
  lapack_summary="none (factorisations on the CPU will give an error)" lapack_description=NULL
], [
  AC_MSG_ERROR([--with-lapack=$with_lapack: cannot compile and link a call to LAPACKE_spotrf_work.
Install LAPACKE (Debian: liblapacke-dev), or use --without-lapack.])
])
AC_DEFINE_UNQUOTED([CMX_LAPACK_DESCRIPTION], [$lapack_description], [What CuBuild_Lapack returns.])
AC_SUBST([LAPACK_LIBS])
])
