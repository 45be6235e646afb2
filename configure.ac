AC_PREREQ([2.69])
AC_INIT([ketjit], [0.1.0])
AC_CONFIG_SRCDIR([include/ketjit.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static dlopen pic-only])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_SEARCH_LIBS([cos], [m])
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_HEADER([xxhash.h], [],
    [AC_MSG_ERROR([xxHash's header is missing. Install libxxhash-dev (Debian, Ubuntu) or xxhash-devel.])])

PKG_CHECK_MODULES([FFI], [libffi], [],
    [AC_MSG_ERROR([libffi is missing. Install libffi-dev (Debian, Ubuntu) or libffi-devel.])])

AC_MSG_CHECKING([for vector shuffles])
AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[typedef float v __attribute__((vector_size(16))); v a;]],
                     [[a = __builtin_shufflevector(a, a, 0, 4, 2, 6);]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([$CC lacks __builtin_shufflevector. Use GCC 12 or later, or Clang.])])

KJ_LLVM

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes],
    [have_check=no; AC_MSG_WARN([Check is missing, so `make check' will fail. Install the package check.])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

KJ_PYTHON
KJ_MPI

AC_CONFIG_FILES([Makefile ketjit.pc])
AC_OUTPUT
