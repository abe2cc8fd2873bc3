noinst_LTLIBRARIES += speed-tests/libmeasure.la speed-tests/libpeers.la speed-tests/libsuite.la

# All that cu-vector-speed-test needs. It must start where CUDA's libraries are not installed.
speed_tests_libmeasure_la_SOURCES = speed-tests/machine.c speed-tests/machine.h \
  speed-tests/measure.c speed-tests/measure.h speed-tests/peak.c speed-tests/peak.h \
  speed-tests/timing.c speed-tests/timing.h
measure_libraries = speed-tests/libmeasure.la $(kaldi_peer) tests/libcases.la tools/libprogram.la \
  libcumatrix.la $(CUDA_LIBS)

speed_tests_libpeers_la_SOURCES = speed-tests/peers.c speed-tests/peer.h
speed_tests_libpeers_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDNN_CPPFLAGS) $(ONEDNN_CPPFLAGS)
peer_libraries = speed-tests/libpeers.la $(measure_libraries) $(CUDNN_LIBS) $(ONEDNN_LIBS) $(FFTW_LIBS)

speed_tests_libsuite_la_SOURCES = speed-tests/csv.c speed-tests/results.h speed-tests/settings.c \
  speed-tests/settings.h speed-tests/suite.c speed-tests/suite.h speed-tests/table.c \
  speed-tests/layer-suite.c speed-tests/layer-suite.h
suite_libraries = speed-tests/libsuite.la $(peer_libraries)

cuda_sources += speed-tests/plain-cuda.cu speed-tests/plain-kernels.cu
if HAVE_CUDA
speed_tests_libmeasure_la_SOURCES += speed-tests/plain-cuda.cu speed-tests/plain-cuda.h
speed_tests_libpeers_la_SOURCES += speed-tests/peer-cuda.c speed-tests/plain-kernels.cu
peer_libraries += -lcublas -lcurand -lcufft $(CUDA_RPATH)
endif
if HAVE_FFT_PEER
speed_tests_libpeers_la_SOURCES += speed-tests/peer-fft.c
endif
if HAVE_CUDNN
speed_tests_libpeers_la_SOURCES += speed-tests/peer-cudnn.c speed-tests/peer-cudnn.h \
  speed-tests/peer-cudnn-layers.c
endif
if HAVE_ONEDNN
speed_tests_libpeers_la_SOURCES += speed-tests/peer-onednn.c
endif
if HAVE_KALDI
kaldi_peer = speed-tests/libkaldi-peer.la
noinst_LTLIBRARIES += speed-tests/libkaldi-peer.la
speed_tests_libkaldi_peer_la_SOURCES = speed-tests/peer-kaldi.cc speed-tests/peer-kaldi.h \
  speed-tests/peer-kaldi-algebra.cc speed-tests/peer-kaldi-calls.cc speed-tests/peer-kaldi-resample.cc
speed_tests_libkaldi_peer_la_CPPFLAGS = $(AM_CPPFLAGS) $(KALDI_CPPFLAGS)
measure_libraries += -lkaldi-feat $(KALDI_LIBS)
endif

suite_programs = speed-tests/cu-softmax-speed-test speed-tests/cu-sum-speed-test \
  speed-tests/cu-vecvec-speed-test speed-tests/cu-diag-mat-mat-speed-test \
  speed-tests/cu-gemm-speed-test speed-tests/cu-matrix-speed-test speed-tests/cu-rand-speed-test \
  speed-tests/cu-sp-matrix-speed-test speed-tests/cu-sparse-matrix-speed-test speed-tests/cu-fft-speed-test
layer_programs = speed-tests/cu-attention-speed-test speed-tests/cu-conv1d-speed-test
bin_PROGRAMS += speed-tests/cu-vector-speed-test speed-tests/cu-graph-speed-test \
  speed-tests/cu-start-speed-test speed-tests/cu-resample-speed-test $(suite_programs) $(layer_programs)

# Without the peers, whose libraries would add to the start.
speed_tests_cu_start_speed_test_LDADD = speed-tests/libmeasure.la tools/libprogram.la libcumatrix.la
speed_tests_cu_vector_speed_test_LDADD = $(measure_libraries)
speed_tests_cu_vector_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_resample_speed_test_LDADD = $(measure_libraries)
speed_tests_cu_resample_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_graph_speed_test_SOURCES = speed-tests/cu-graph-speed-test.c \
  speed-tests/graph-scenes.c speed-tests/graph-scenes.h
speed_tests_cu_graph_speed_test_LDADD = examples/libmodels.la speed-tests/libsuite.la $(measure_libraries)
speed_tests_cu_graph_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_attention_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_attention_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_conv1d_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_conv1d_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_softmax_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_softmax_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_fft_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_fft_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_sum_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_sum_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_vecvec_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_vecvec_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_diag_mat_mat_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_diag_mat_mat_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_gemm_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_gemm_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_matrix_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_matrix_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_rand_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_rand_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_sp_matrix_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_sp_matrix_speed_test_LDFLAGS = $(KALDI_LDFLAGS)
speed_tests_cu_sparse_matrix_speed_test_LDADD = $(suite_libraries)
speed_tests_cu_sparse_matrix_speed_test_LDFLAGS = $(KALDI_LDFLAGS)

# For example: make speed SPEED_FLAGS="--csv=speed-results.csv --cold"
.PHONY: speed
speed: all
	speed-tests/cu-vector-speed-test$(EXEEXT) --compare
	speed-tests/cu-start-speed-test$(EXEEXT)
	speed-tests/cu-resample-speed-test$(EXEEXT)
	for program in $(suite_programs) $(layer_programs) speed-tests/cu-graph-speed-test; do \
	  echo; $$program $(SPEED_FLAGS) || exit 1; \
	done
	speed-tests/cu-gemm-speed-test$(EXEEXT) --operations=AddMatWeights \
	  --sizes=1x1536x1536,17x160x3072,50x1536x320,499x768x3072,8448x160x3072,8448x1536x320 $(SPEED_FLAGS)
	speed-tests/cu-matrix-speed-test$(EXEEXT) --sizes=360000x13,360000x40,499x768 --seconds=0.005 \
	  $(SPEED_FLAGS)

EXTRA_DIST += speed-tests/plot_speed.py speed-tests/speed_results.py speed-tests/time_pytorch.py \
  speed-tests/time-copying.sh speed-tests/time-plda.sh speed-tests/time-nnet3.sh speed-tests/kaldi-looped.cc \
  speed-tests/time_onnxruntime.py speed-tests/measure-targets.sh \
  speed-tests/check_targets.py speed-tests/targets.csv speed-tests/make_tables.py \
  speed-tests/doc_tables.py speed-tests/figures.py
