noinst_LTLIBRARIES += tools/libprogram.la
tools_libprogram_la_SOURCES = tools/program.c tools/program.h

bin_PROGRAMS += tools/cu-device-info
tools_cu_device_info_LDADD = tools/libprogram.la libcumatrix.la
