# CMX_MPI: asks an MPI compiler wrapper for its flags, and sets MPI_CPPFLAGS and MPI_LIBS.
AC_DEFUN([CMX_MPI], [
AC_ARG_WITH([mpi],
  [AS_HELP_STRING([--with-mpi@<:@=MPICC@:>@], [also build libcumatrix-mpi @<:@default: no@:>@])],
  [], [with_mpi=no])

MPI_CPPFLAGS= MPI_LIBS= mpi_summary=none
AS_IF([test "$with_mpi" != no], [
  test "$with_mpi" = yes && with_mpi=mpicc
  AC_MSG_CHECKING([for MPI through $with_mpi])
  for word in `$with_mpi -show 2>&AS_MESSAGE_LOG_FD`; do
    AS_CASE([$word],
      [-I*], [AS_VAR_APPEND([MPI_CPPFLAGS], [" -isystem ${word@%:@-I}"])],
      [-L*|-l*|-Wl,*], [AS_VAR_APPEND([MPI_LIBS], [" $word"])])
  done
  CMX_TRY_LINK([$MPI_CPPFLAGS], [$MPI_LIBS], [#include <mpi.h>], [return MPI_Finalize();], [],
    [AC_MSG_ERROR([--with-mpi: cannot build with the flags from '$with_mpi -show'.
Install MPI (Debian: libopenmpi-dev), or name its wrapper with --with-mpi=PATH.])])
  AC_MSG_RESULT([$it_links])
  mpi_summary=$with_mpi
  AC_DEFINE([CMX_HAVE_MPI], [1], [Define if libcumatrix-mpi is built.])])
AM_CONDITIONAL([HAVE_MPI], [test "$with_mpi" != no])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
])
