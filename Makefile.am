# One non-recursive build. Each folder lists its own files in a local.am.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include $(FFI_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-math-errno -ffp-contract=fast -ffunction-sections \
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    -Wformat=2 -Wno-psabi $(WERROR)

# Threads and fork handlers outlive any handle, so none of our libraries may be unloaded.
library_flags = -no-undefined -Wl,--gc-sections,-z,nodelete,-z,defs
# A module links its own copy of what it uses from libinternal, and exports one entry point.
module_flags = -module -avoid-version $(library_flags)

bin_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES = libinternal.la
libinternal_la_SOURCES =
check_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md README.md dev docs examples
include_HEADERS = include/ketjit.h
pkginclude_HEADERS = include/ketjit/backend.h
pkgconfig_DATA = ketjit.pc
# Of the code that is linked statically.
licencedir = $(docdir)/licences
dist_licence_DATA = licences/LLVM.txt licences/xxHash.txt licences/libffi.txt licences/zstd.txt

include support/local.am
include ir/local.am
include frontend/pauli/local.am
include frontend/qasm/local.am
include frontend/qir/local.am
include frontend/stim/local.am
include execute/local.am
include passes/local.am
include backends/local.am
include backends/mpi/local.am
include runtime/local.am
include runtime/aot/local.am
include frontend/cli/local.am
include frontend/python/local.am
include tests/local.am

# Folders are distributed whole, examples/ from the build's too, so what was built there must be taken out.
dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +
	cd '$(distdir)/examples' && rm -rf .deps .dirstamp .libs vqe vqe.log vqe.$(OBJEXT) vqe.trs

print-lint-flags:
	@printf '%s\n' -std=c11 $(DEFS) $(AM_CPPFLAGS) $(LLVM_CPPFLAGS) $(MPI_CPPFLAGS) $(PYTHON_CPPFLAGS)
.PHONY: print-lint-flags
