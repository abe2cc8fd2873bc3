noinst_LTLIBRARIES += speed-tests/libmeasure.la speed-tests/libpeers.la speed-tests/libsuite.la

# These are all that cu-vector-speed-test links, since it must start without CUDA's libraries.
speed_tests_libmeasure_la_SOURCES = speed-tests/driver/machine.c speed-tests/driver/machine.h speed-tests/driver/measure.c \
  speed-tests/driver/measure.h speed-tests/driver/peak.c speed-tests/driver/peak.h speed-tests/driver/timing.c speed-tests/driver/timing.h
measure_libraries = speed-tests/libmeasure.la $(kaldi_peer) tests/libcases.la $(program_libraries) $(CUDA_LIBS)

speed_tests_libpeers_la_SOURCES = speed-tests/peers/peers.c speed-tests/peers/peer.h
speed_tests_libpeers_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDNN_CPPFLAGS) $(ONEDNN_CPPFLAGS)
peer_libraries = speed-tests/libpeers.la $(measure_libraries) $(CUDNN_LIBS) $(ONEDNN_LIBS) $(FFTW_LIBS)

speed_tests_libsuite_la_SOURCES = speed-tests/driver/csv.c speed-tests/driver/layers.h speed-tests/driver/results.c \
  speed-tests/driver/results.h speed-tests/driver/settings.c speed-tests/driver/settings.h speed-tests/driver/suite.c \
  speed-tests/driver/suite.h speed-tests/driver/table.c

cuda_sources += speed-tests/driver/plain-cuda.cu speed-tests/peers/plain-kernels.cu
if HAVE_CUDA
speed_tests_libmeasure_la_SOURCES += speed-tests/driver/plain-cuda.cu speed-tests/driver/plain-cuda.h
speed_tests_libpeers_la_SOURCES += speed-tests/peers/cuda.c speed-tests/peers/plain-kernels.cu
peer_libraries += -lcublas -lcurand -lcufft $(CUDA_RPATH)
endif
if HAVE_FFT_PEER
speed_tests_libpeers_la_SOURCES += speed-tests/peers/fft.c
endif
if HAVE_CUDNN
speed_tests_libpeers_la_SOURCES += speed-tests/peers/cudnn.c speed-tests/peers/cudnn-common.h speed-tests/peers/cudnn-layers.c
endif
if HAVE_ONEDNN
speed_tests_libpeers_la_SOURCES += speed-tests/peers/onednn.c
endif
if HAVE_KALDI
kaldi_peer = speed-tests/libkaldi-peer.la
noinst_LTLIBRARIES += speed-tests/libkaldi-peer.la
speed_tests_libkaldi_peer_la_SOURCES = speed-tests/peers/kaldi.cc speed-tests/peers/kaldi.h speed-tests/peers/kaldi-algebra.cc \
  speed-tests/peers/kaldi-calls.cc speed-tests/peers/kaldi-resample.cc
speed_tests_libkaldi_peer_la_CPPFLAGS = $(AM_CPPFLAGS) $(KALDI_CPPFLAGS)
measure_libraries += $(KALDI_LDFLAGS) -lkaldi-feat $(KALDI_LIBS)
endif

# These programs link LDADD, which is Automake's default for any program that sets no _LDADD.
LDADD = speed-tests/libsuite.la $(peer_libraries)
suite_programs = speed-tests/cu-softmax-speed-test speed-tests/cu-sum-speed-test speed-tests/cu-vecvec-speed-test \
  speed-tests/cu-diag-mat-mat-speed-test speed-tests/cu-gemm-speed-test speed-tests/cu-matrix-speed-test \
  speed-tests/cu-rand-speed-test speed-tests/cu-sp-matrix-speed-test speed-tests/cu-sparse-matrix-speed-test \
  speed-tests/cu-fft-speed-test speed-tests/cu-attention-speed-test speed-tests/cu-conv1d-speed-test \
  speed-tests/cu-cliff-speed-test
bin_PROGRAMS += speed-tests/cu-vector-speed-test speed-tests/cu-graph-speed-test speed-tests/cu-start-speed-test \
  speed-tests/cu-resample-speed-test speed-tests/cu-transformer-speed-test $(suite_programs)

# The peers' libraries would add to the start-up time that this program measures.
speed_tests_cu_start_speed_test_LDADD = speed-tests/libmeasure.la $(program_libraries)
speed_tests_cu_vector_speed_test_LDADD = $(measure_libraries)
speed_tests_cu_resample_speed_test_LDADD = $(measure_libraries)
speed_tests_cu_graph_speed_test_SOURCES = speed-tests/cu-graph-speed-test.c speed-tests/graph-benchmarks.c speed-tests/graph-benchmarks.h \
  speed-tests/training-step.c speed-tests/training-step.h
speed_tests_cu_graph_speed_test_LDADD = examples/libmodels.la speed-tests/libsuite.la $(speech_internals) \
  $(measure_libraries)
speed_tests_cu_transformer_speed_test_SOURCES = speed-tests/cu-transformer-speed-test.c speed-tests/networks/layers.c \
  speed-tests/networks/layers.h speed-tests/networks/network.c speed-tests/networks/network.h \
  speed-tests/networks/conformer.c speed-tests/networks/llama.c speed-tests/networks/whisper.c
speed_tests_cu_transformer_speed_test_LDADD = speed-tests/libsuite.la $(measure_libraries)

# It reaches inside the library, so it is not installed.
if HAVE_CUDA
noinst_PROGRAMS += speed-tests/cu-gemm-planner-speed-test
speed_tests_cu_gemm_planner_speed_test_LDADD = tools/libprogram.la libcore.la
endif

# These need a model, so `make speed` does not run them.
noinst_PROGRAMS += speed-tests/cu-nnet3-speed-test
speed_tests_cu_nnet3_speed_test_LDADD = libcumatrix-speech.la $(program_libraries)
if HAVE_SNDFILE
if HAVE_JANSSON
noinst_PROGRAMS += speed-tests/cu-whisper-speed-test
speed_tests_cu_whisper_speed_test_LDADD = libcumatrix-speech.la $(audio_libraries)
endif
endif

# For example: make speed SPEED_FLAGS="--csv=speed-results.csv --cold"
.PHONY: speed
speed: all
	speed-tests/cu-vector-speed-test$(EXEEXT) --compare
	speed-tests/cu-start-speed-test$(EXEEXT)
	speed-tests/cu-resample-speed-test$(EXEEXT)
	for program in $(suite_programs) speed-tests/cu-graph-speed-test speed-tests/cu-transformer-speed-test; do \
	  echo; $$program $(SPEED_FLAGS) || exit 1; \
	done
	speed-tests/cu-gemm-speed-test$(EXEEXT) --operations=AddMatWeights \
	  --sizes=1x1536x1536,17x160x3072,50x1536x320,499x768x3072,8448x160x3072,8448x1536x320 $(SPEED_FLAGS)
	speed-tests/cu-matrix-speed-test$(EXEEXT) --sizes=360000x13,360000x40,499x768 --seconds=0.005 \
	  $(SPEED_FLAGS)

EXTRA_DIST += speed-tests/plot_speed.py speed-tests/time_pytorch.py speed-tests/scripts \
  speed-tests/peers/pytorch_networks.py
