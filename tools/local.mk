noinst_LTLIBRARIES += tools/libprogram.la
tools_libprogram_la_SOURCES = tools/program.c tools/program.h tools/program-files.c \
  tools/program-files.h
program_libraries = tools/libprogram.la libcumatrix.la

bin_PROGRAMS += tools/cu-device-info tools/cu-copy-matrix tools/cu-copy-vector tools/cu-matrix-dim
tools_cu_device_info_LDADD = $(program_libraries)
tools_cu_copy_matrix_LDADD = $(program_libraries)
tools_cu_copy_vector_LDADD = $(program_libraries)
tools_cu_matrix_dim_LDADD = $(program_libraries)

bin_PROGRAMS += tools/nnet3-forward
tools_nnet3_forward_SOURCES = tools/nnet3-forward.c tools/nnet3/batch.c tools/nnet3/batch.h \
  tools/nnet3/front-end.c tools/nnet3/front-end.h tools/nnet3/input.c tools/nnet3/input.h
tools_nnet3_forward_LDADD = libcumatrix-speech.la $(audio_libraries) $(program_libraries)

if HAVE_SNDFILE
noinst_LTLIBRARIES += tools/libaudio.la
tools_libaudio_la_SOURCES = tools/audio.c tools/audio.h tools/audio-chunked.c \
  tools/audio-compressed.c tools/audio-containers.c tools/audio-containers.h \
  tools/audio-mix.c tools/compute-feats.c tools/compute-feats.h tools/feature-reader.c \
  tools/feature-reader.h tools/utterances.c tools/utterances.h
audio_libraries = tools/libaudio.la $(program_libraries) $(SNDFILE_LIBS)

bin_PROGRAMS += tools/cu-compute-fbank-feats tools/cu-compute-mfcc-feats
tools_cu_compute_fbank_feats_LDADD = $(audio_libraries)
tools_cu_compute_mfcc_feats_LDADD = $(audio_libraries)

if HAVE_JANSSON
bin_PROGRAMS += tools/cu-transcribe
tools_cu_transcribe_SOURCES = tools/cu-transcribe.c tools/recordings.c tools/recordings.h \
  tools/transcript.c tools/transcript.h
tools_cu_transcribe_LDADD = libcumatrix-speech.la $(audio_libraries) $(JANSSON_LIBS)
endif
endif
