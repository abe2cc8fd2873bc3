# One non-recursive build. Each folder's local.mk adds to the lists that start here.

ACLOCAL_AMFLAGS = -I build-aux -I m4

WARNINGS = -Wall -Wextra -Wshadow
if WERROR
WARNINGS += -Werror
NVCC_WARNINGS = -Werror=all-warnings
endif

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include $(CUDA_CPPFLAGS) $(MPI_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-math-errno -ffp-contract=off \
  -fstack-clash-protection $(SMALL_BLOCK_CFLAGS) $(WARNINGS) -Wstrict-prototypes
AM_CXXFLAGS = -std=c++17 $(WARNINGS)

bin_PROGRAMS =
noinst_PROGRAMS =
CLEANFILES =
EXTRA_DIST = NEWS README.md scripts/check-layers.sh scripts/packages.sh scripts/quickstart
cuda_sources =

# The whole library, with its internal symbols still in reach of the tests that need them.
noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES =
libcore_la_CPPFLAGS = $(AM_CPPFLAGS) $(COMPILE_ONCE)
libcore_la_LIBADD = $(CUDA_LIBS) $(JANSSON_LIBS) $(LAPACK_LIBS) $(BLAS_LIBS)

# -z nodelete: the thread pool's code must outlive a dlclose.
lib_LTLIBRARIES = libcumatrix.la
libcumatrix_la_SOURCES =
libcumatrix_la_LIBADD = libcore.la
libcumatrix_la_LDFLAGS = -version-info 2:0:2 -no-undefined -export-symbols-regex '^Cu[A-Z]' \
  -Wl,-z,nodelete

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = cumatrix.pc
cmakedir = $(libdir)/cmake/cumatrix
cmake_DATA = cmake/cumatrix-config.cmake cmake/cumatrix-config-version.cmake

include include/local.mk
include base/local.mk
include matrix/local.mk
include cudamatrix/local.mk
include cudamatrix/cuda/local.mk
include util/local.mk
include mpi/local.mk
include speech/local.mk
include tools/local.mk
include examples/local.mk
include tests/local.mk
include speed-tests/local.mk
include docs/local.mk

# ---- CUDA C++ under libtool ----

SUFFIXES = .cu
NVCC_V = $(NVCC_V_@AM_V@)
NVCC_V_ = $(NVCC_V_@AM_DEFAULT_V@)
NVCC_V_0 = @echo "  NVCC    " $@;

# libtool passes flags meant for a C compiler, which nvcc has to forward.
.cu.lo:
	$(NVCC_V)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(NVCC) $(COMPILE_ONCE) \
	  -forward-unknown-to-host-compiler -std=c++17 -O2 --threads=0 $(CUDA_ARCH_FLAGS) \
	  -Xfatbin=-compress-all -fvisibility=hidden -Wall -Wextra $(NVCC_WARNINGS) \
	  $(DEFS) -I. -I$(top_srcdir) -I$(top_srcdir)/include $(NVCCFLAGS) \
	  -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<

CLEANFILES += $(cuda_sources:.cu=.d)
-include $(cuda_sources:.cu=.d)

# ---- Releases ----

# A tarball carries the generated script as its `configure`.
dist-hook:
	if test -f $(srcdir)/configure.gen; then \
	  rm -f $(distdir)/configure && cp -p $(srcdir)/configure.gen $(distdir)/configure && \
	  touch $(distdir)/configure; \
	fi
