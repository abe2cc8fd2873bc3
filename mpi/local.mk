if HAVE_MPI
lib_LTLIBRARIES += libcumatrix-mpi.la
libcumatrix_mpi_la_SOURCES = mpi/collectives.c
libcumatrix_mpi_la_LIBADD = libcumatrix.la $(MPI_LIBS)
libcumatrix_mpi_la_LDFLAGS = -version-info 0:2:0 -no-undefined -export-symbols-regex '^Cu[A-Z]'
pkginclude_HEADERS += include/cumatrix/mpi.h
pkgconfig_DATA += mpi/cumatrix-mpi.pc
endif
