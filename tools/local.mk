noinst_LTLIBRARIES += tools/libprogram.la
tools_libprogram_la_SOURCES = tools/kaldi-program.c tools/kaldi-program.h tools/program.c \
  tools/program.h

bin_PROGRAMS += tools/cu-device-info
tools_cu_device_info_LDADD = tools/libprogram.la libcumatrix.la

bin_PROGRAMS += tools/cu-copy-matrix tools/cu-copy-vector tools/cu-matrix-dim
tools_cu_copy_matrix_LDADD = tools/libprogram.la libcumatrix.la
tools_cu_copy_vector_LDADD = tools/libprogram.la libcumatrix.la
tools_cu_matrix_dim_LDADD = tools/libprogram.la libcumatrix.la

if HAVE_SNDFILE
noinst_LTLIBRARIES += tools/libaudio.la
tools_libaudio_la_SOURCES = tools/audio.c tools/audio.h tools/audio-chunked.c \
  tools/audio-compressed.c tools/audio-containers.c tools/audio-containers.h \
  tools/compute-feats.c tools/compute-feats.h
audio_libraries = tools/libaudio.la tools/libprogram.la libcumatrix.la $(SNDFILE_LIBS)

bin_PROGRAMS += tools/cu-compute-fbank-feats tools/cu-compute-mfcc-feats
tools_cu_compute_fbank_feats_LDADD = $(audio_libraries)
tools_cu_compute_mfcc_feats_LDADD = $(audio_libraries)
endif
