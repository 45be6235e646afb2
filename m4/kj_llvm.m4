# KJ_LLVM: finds LLVM 19 or later, to be linked statically, and sets LLVM_CPPFLAGS and LLVM_LIBS.
AC_DEFUN([KJ_LLVM], [
AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of the LLVM to link])
# AC_PATH_PROGS would ignore a choice that is not an absolute path.
AC_CHECK_PROGS([LLVM_CONFIG], [llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config])
kj_llvm_advice="Install llvm-22-dev, libzstd-dev and zlib1g-dev (Debian, Ubuntu) or llvm-devel and llvm-static (Fedora), or set LLVM_CONFIG."

AC_MSG_CHECKING([LLVM's version])
kj_llvm_version=`"$LLVM_CONFIG" --version 2>/dev/null`
AC_MSG_RESULT([${kj_llvm_version:-none}])
AS_IF([test "0${kj_llvm_version%%.*}" -lt 19],
    [AC_MSG_ERROR([the development files of LLVM 19 or later are missing. $kj_llvm_advice])])
AC_DEFINE_UNQUOTED([KJ_LLVM_VERSION], ["$kj_llvm_version"], [Part of every cached kernel's key.])

AC_MSG_CHECKING([whether LLVM makes SPIR-V, for the opencl backend])
kj_spirv= kj_has_spirv=no
AS_CASE([" `"$LLVM_CONFIG" --targets-built` "], [*" SPIRV "*],
    [kj_spirv=spirv kj_has_spirv=yes; AC_DEFINE([KJ_HAVE_SPIRV], [1], [LLVM has the SPIR-V target.])])
AC_MSG_RESULT([$kj_has_spirv])
AM_CONDITIONAL([HAVE_SPIRV], [test -n "$kj_spirv"])

# The components are named because the full list asks for Polly, which distributions package apart.
kj_llvm_archives=`"$LLVM_CONFIG" --link-static --libfiles core analysis irreader orcjit x86 aarch64 nvptx $kj_spirv` ||
    AC_MSG_ERROR([LLVM's static libraries are missing. $kj_llvm_advice])
LLVM_CPPFLAGS="-isystem `"$LLVM_CONFIG" --includedir`"
# As one flag, or libtool would move the libraries ahead of the archives that need them.
LLVM_LIBS="-Wl,`echo $kj_llvm_archives | tr ' ' ,`,-lstdc++,-lz,-lzstd,-lpthread,-lrt"

AC_MSG_CHECKING([whether LLVM links])
kj_saved_libs=$LIBS
LIBS="$LLVM_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_CALL([], [LLVMContextCreate])], [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([LLVM does not link; config.log says why. $kj_llvm_advice])])
LIBS=$kj_saved_libs
AC_SUBST([LLVM_CPPFLAGS])
AC_SUBST([LLVM_LIBS])
# For a program, libtool would put that flag ahead of the objects.
AC_SUBST([LLVM_PROGRAM_LIBS], ["$kj_llvm_archives -lstdc++ -lz -lzstd -lpthread -lrt"])
])
