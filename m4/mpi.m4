# KJ_MPI: finds MPI through pkg-config, and sets MPI_CPPFLAGS, MPI_LIBS and HAVE_MPI.
AC_DEFUN([KJ_MPI], [
AC_ARG_WITH([mpi], [AS_HELP_STRING([--without-mpi], [do not build the mpi backend])])

kj_have_mpi=no
# A wheel must not depend on one MPI, so it has the backend only on request.
AS_IF([test "$enable_wheel" = yes && test "$with_mpi" != yes], [with_mpi=no])
AS_IF([test "$with_mpi" != no], [
    for kj_package in mpi-c ompi-c mpich; do
        AS_IF([$PKG_CONFIG --exists $kj_package], [break])
    done
    PKG_CHECK_MODULES([MPI], [$kj_package], [kj_have_mpi=yes], [:])])
AS_IF([test "$kj_have_mpi" = no && test "$with_mpi" = yes],
    [AC_MSG_ERROR([MPI is missing. Install libopenmpi-dev or openmpi-devel, or set MPI_CFLAGS and MPI_LIBS.])])

MPI_CPPFLAGS=`echo " $MPI_CFLAGS" | sed 's/ -I/ -isystem /g'`
AC_SUBST([MPI_CPPFLAGS])
AM_CONDITIONAL([HAVE_MPI], [test "$kj_have_mpi" = yes])
])
