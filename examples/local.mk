noinst_PROGRAMS += examples/gmm-loglikes examples/plda-score examples/tdnnf-forward
examples_gmm_loglikes_LDADD = examples/libmodels.la $(program_libraries)
examples_plda_score_LDADD = $(program_libraries)
examples_tdnnf_forward_LDADD = examples/libmodels.la $(program_libraries)

# The speed tests also time these models.
noinst_LTLIBRARIES += examples/libmodels.la
examples_libmodels_la_SOURCES = examples/gmm.c examples/gmm.h examples/tdnnf.c examples/tdnnf.h

noinst_PROGRAMS += examples/online-ivectors
examples_online_ivectors_LDADD = libcumatrix-speech.la $(program_libraries)

if HAVE_SNDFILE
if HAVE_JANSSON
noinst_PROGRAMS += examples/wav2vec2
examples_wav2vec2_LDADD = libcumatrix-speech.la $(audio_libraries)
endif
endif

if HAVE_KALDI
noinst_PROGRAMS += examples/kaldi-decode
examples_kaldi_decode_SOURCES = examples/kaldi-decode.cc
examples_kaldi_decode_CPPFLAGS = $(AM_CPPFLAGS) $(KALDI_CPPFLAGS)
examples_kaldi_decode_LDADD = libcumatrix-speech.la libcumatrix.la $(KALDI_LDFLAGS) -lkaldi-decoder \
  -lkaldi-fstext -lkaldi-hmm -lkaldi-util -lfst $(KALDI_LIBS)
endif

noinst_PROGRAMS += examples/first
examples_first_LDADD = libcumatrix.la
EXTRA_DIST += examples/from_python.py

cuda_sources += examples/own-kernel.cu
if HAVE_CUDA
noinst_PROGRAMS += examples/own-kernel
noinst_LTLIBRARIES += examples/libown-kernel.la
examples_libown_kernel_la_SOURCES = examples/own-kernel.cu
examples_own_kernel_SOURCES =
examples_own_kernel_LDADD = examples/libown-kernel.la libcumatrix.la $(CUDA_LIBS)
endif

if HAVE_MPI
noinst_PROGRAMS += examples/gmm-train
examples_gmm_train_LDADD = libcumatrix-mpi.la $(program_libraries) $(MPI_LIBS)
endif
