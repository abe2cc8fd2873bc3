# CMX_OPTIONAL_LIBRARY(name, VARIABLE, header, call, what it is for): sets VARIABLE_LIBS and
# name_summary. The library is used if it is found. With --with-name, a missing one is an error.
AC_DEFUN([CMX_OPTIONAL_LIBRARY], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not use lib$1, which is for $5])],
  [], [with_$1=check])

$2_LIBS= $1_summary="none, so no $5"
AS_IF([test "$with_$1" != no], [
  AC_MSG_CHECKING([for lib$1])
  CMX_TRY_LINK([], [-l$1], [#include <$3>], [$4], [$2_LIBS=-l$1 $1_summary=yes], [])
  AC_MSG_RESULT([$$1_summary])])
AS_IF([test -n "$$2_LIBS"], [AC_DEFINE([CMX_HAVE_$2], [1], [Define if lib$1 is used.])],
  [test "$with_$1" = yes], [AC_MSG_ERROR([--with-$1 needs $3 and lib$1: scripts/quickstart installs them])])
AM_CONDITIONAL([HAVE_$2], [test -n "$$2_LIBS"])
AC_SUBST([$2_LIBS])
])
