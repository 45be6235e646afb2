# KJ_PYTHON: finds the headers of Python 3.11 or later, and sets PYTHON_CPPFLAGS, HAVE_PYTHON and WHEEL.
AC_DEFUN([KJ_PYTHON], [
AC_ARG_VAR([PYTHON], [the Python whose headers build the extension; any from 3.11 on can import it])
AC_ARG_WITH([python], [AS_HELP_STRING([--without-python], [do not build the Python extension])])
AC_ARG_ENABLE([wheel], [AS_HELP_STRING([--enable-wheel], [install relocatably, as the Python wheel does])])

kj_have_python=no
AS_IF([test "$with_python" != no], [
    AC_PATH_PROGS([PYTHON], [python3])
    AC_MSG_CHECKING([for the headers of Python 3.11 or later])
    kj_python_include=`"$PYTHON" -c 'import sys, sysconfig
if sys.hexversion >= 0x030B0000: print(sysconfig.get_path("include"))' 2>/dev/null`
    AS_IF([test -f "$kj_python_include/Python.h"],
        [kj_have_python=yes; PYTHON_CPPFLAGS="-isystem '$kj_python_include'"])
    AC_MSG_RESULT([$kj_have_python])])
AS_IF([test "$kj_have_python" = no && { test "$with_python" = yes || test "$enable_wheel" = yes; }],
    [AC_MSG_ERROR([the headers of Python 3.11 or later are missing. Install python3-dev or python3-devel.])])

# In the wheel, lib/ lies beside the extension and beside bin/.
AS_IF([test "$enable_wheel" = yes], [LDFLAGS="$LDFLAGS -Wl,-rpath,'\$\$ORIGIN/lib:\$\$ORIGIN/../lib'"])
AC_SUBST([PYTHON_CPPFLAGS])
AM_CONDITIONAL([HAVE_PYTHON], [test "$kj_have_python" = yes])
AM_CONDITIONAL([WHEEL], [test "$enable_wheel" = yes])
])
