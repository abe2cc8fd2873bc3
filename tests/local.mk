noinst_LTLIBRARIES += tests/libcases.la
tests_libcases_la_SOURCES = tests/cases/call.c tests/cases/cases.h tests/cases/cells.h \
  tests/cases/check-cells.c tests/cases/check.c tests/cases/fill.c tests/cases/form.c \
  tests/cases/networks.c tests/cases/networks.h tests/cases/problem.c tests/cases/reference.c \
  tests/cases/rows-copy.h tests/cases/rows-elementwise.h tests/cases/rows-fft.h \
  tests/cases/rows-index.h tests/cases/rows-linalg.h tests/cases/rows-nnet.h \
  tests/cases/rows-packed.h tests/cases/rows-random.h tests/cases/rows-reduce.h tests/cases/rows.h \
  tests/cases/shapes.c tests/cases/table.c

check_LTLIBRARIES = tests/libharness.la
tests_libharness_la_SOURCES = tests/harness.c tests/harness.h tests/fixtures.c tests/fixtures.h \
  tests/trial.c tests/trial.h tests/exact-programs.c tests/exact-programs.h
test_libraries = tests/libharness.la tests/libcases.la libcumatrix.la
inside_libraries = tests/libharness.la tests/libcases.la libcore.la

test_programs = tests/cu-softmax-test tests/cu-vector-test tests/cu-matrix-test tests/cu-device-test \
  tests/cu-table-test tests/cu-math-test tests/cu-gemm-test tests/cu-fake-gpu-test tests/cu-peer-test \
  tests/cu-file-test tests/cu-algebra-test tests/cu-graph-test tests/cu-survival-test \
  tests/cu-random-program-test tests/cu-thread-test tests/cu-growth-test tests/cu-soak-test \
  tests/cu-layer-test tests/cu-speech-test
test_scripts = tests/scripts/configure.sh tests/scripts/programs.sh tests/scripts/copy-programs.sh \
  tests/scripts/hosts.sh tests/scripts/plots.sh tests/scripts/porting.sh tests/scripts/api.sh \
  tests/scripts/examples.sh tests/scripts/mpi.sh tests/scripts/figures.sh tests/scripts/speech.sh \
  tests/scripts/audio.sh tests/scripts/transcribe.sh tests/scripts/nnet3-forward.sh

tests_cu_vector_test_SOURCES = tests/ops/reduce.c tests/ops/diag-product.c tests/ops/random.c
tests_cu_vector_test_LDADD = $(test_libraries)

tests_cu_matrix_test_SOURCES = tests/runtime/lifetime.c tests/runtime/views.c tests/ops/copy.c tests/runtime/dlpack.c
tests_cu_matrix_test_LDADD = $(test_libraries)

tests_cu_table_test_SOURCES = tests/ops/table.c
tests_cu_table_test_LDADD = $(test_libraries)

tests_cu_math_test_SOURCES = tests/ops/refusals.c tests/ops/derivatives.c tests/ops/edges.c tests/ops/ranges.c \
  tests/runtime/profile.c tests/ops/fft.c
tests_cu_math_test_LDADD = $(inside_libraries)

tests_cu_softmax_test_SOURCES = tests/ops/softmax.c
tests_cu_softmax_test_LDADD = $(test_libraries)

tests_cu_device_test_SOURCES = tests/runtime/errors.c tests/runtime/options.c tests/runtime/device.c tests/runtime/host-pool.c tests/runtime/streams.c
tests_cu_device_test_LDADD = $(test_libraries) $(CUDA_LIBS)
if HAVE_CUDA
tests_cu_device_test_SOURCES += tests/runtime/cuda-interop.c
endif

tests_cu_soak_test_SOURCES = tests/runtime/soak.c
tests_cu_soak_test_LDADD = $(test_libraries) $(CUDA_LIBS)

tests_cu_gemm_test_SOURCES = tests/ops/gemm.c tests/ops/gemm-batch.c tests/ops/products.c tests/ops/verify.c \
  tests/ops/weights.c
tests_cu_gemm_test_LDADD = $(inside_libraries)

tests_cu_layer_test_SOURCES = tests/ops/gemm-kernels.c tests/ops/gemm-float.c \
  tests/ops/gemm-16bit.c tests/ops/forced-plan.h tests/ops/layer.h
tests_cu_layer_test_LDADD = $(inside_libraries)

tests_cu_speech_test_SOURCES = tests/ops/conv.c tests/ops/features.c tests/ops/guarded.h \
  tests/ops/attention/forms.c tests/ops/attention/hard-data.c tests/ops/attention/options.c \
  tests/ops/attention/types.h \
  tests/ops/mixed-types.c tests/ops/resample.c tests/ops/rotary.c tests/ops/windows.c tests/files/support.c
tests_cu_speech_test_LDADD = $(inside_libraries)

tests_cu_graph_test_SOURCES = tests/runtime/graphs.c tests/runtime/graph-programs.c tests/runtime/deferring.c tests/runtime/fusion.c
tests_cu_graph_test_LDADD = $(test_libraries) $(CUDA_LIBS)
if HAVE_CUDA
tests_cu_graph_test_SOURCES += tests/runtime/cuda-capture.c
endif

tests_cu_random_program_test_SOURCES = tests/runtime/random-programs.c
tests_cu_random_program_test_LDADD = $(test_libraries)

tests_cu_thread_test_SOURCES = tests/runtime/threads.c
tests_cu_thread_test_LDADD = $(test_libraries)

tests_cu_growth_test_SOURCES = tests/runtime/growth.c
tests_cu_growth_test_LDADD = $(inside_libraries)
tests_cu_growth_test_LDFLAGS = -Wl,--wrap=cmx_views_overlap,--wrap=cmx_bounds_meet,--wrap=makecontext

tests_cu_algebra_test_SOURCES = tests/ops/eigen.c tests/ops/lbfgs.c tests/ops/linalg.c \
  tests/ops/packed.c tests/ops/sparse.c
tests_cu_algebra_test_LDADD = $(test_libraries)

tests_cu_file_test_SOURCES = tests/files/damage.c tests/files/hosts.c tests/files/index.c tests/files/objects.c \
  tests/files/packed.c tests/files/support.c tests/files/support.h tests/files/tables.c tests/files/text.c \
  tests/files/handles.c tests/files/quotas.c \
  tests/files/entries.c tests/files/safetensors.c tests/files/tokens.c tests/fuzz/targets.c tests/fuzz/targets.h
tests_cu_file_test_LDADD = $(inside_libraries)

# The linker sends the library's allocations through tests/runtime/starvation.c.
tests_cu_survival_test_SOURCES = tests/runtime/misuse.c tests/runtime/starvation.c tests/runtime/starvation.h \
  tests/speech/starvation.c tests/files/support.c tests/runtime/fake-backend.c
tests_cu_survival_test_LDADD = $(speech_internals) $(inside_libraries)
tests_cu_survival_test_LDFLAGS = -Wl,--wrap=posix_memalign,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup \
  -Wl,--wrap=strndup,--wrap=free,--wrap=cudaMallocFromPoolAsync,--wrap=cudaFreeAsync

if HAVE_JANSSON
test_programs += tests/cu-transcribe-test
tests_cu_transcribe_test_SOURCES = tests/speech/library.c tests/speech/wav2vec2.c tests/speech/whisper.c \
  tests/speech/tokenizer.c tests/speech/support.c tests/speech/support.h tests/files/support.c
tests_cu_transcribe_test_LDADD = speech/libspeech.la $(inside_libraries)
endif

test_programs += tests/cu-ivector-test
tests_cu_ivector_test_SOURCES = tests/speech/ivector.c tests/files/support.c
tests_cu_ivector_test_LDADD = speech/libspeech.la $(inside_libraries)

test_programs += tests/cu-nnet3-test
tests_cu_nnet3_test_SOURCES = tests/speech/nnet3-models.c tests/speech/nnet3-streams.c \
  tests/speech/nnet3-support.c tests/speech/nnet3-support.h tests/fuzz/nnet3.c tests/files/support.c \
  tests/runtime/fake-backend.c
tests_cu_nnet3_test_LDADD = speech/libspeech.la $(inside_libraries)

public_headers = $(srcdir)/include/cumatrix/*.h
tests/runtime/misuse.$(OBJEXT): tests/every-call.h
tests/every-call.h: $(pkginclude_HEADERS) scripts/read-headers.awk
	$(AM_V_GEN)$(MKDIR_P) tests && $(AWK) -v form=calls -f $(srcdir)/scripts/read-headers.awk $(public_headers) >$@
CLEANFILES += tests/every-call.h

tests_cu_fake_gpu_test_SOURCES = tests/runtime/fake-gpus.c tests/runtime/fake-backend.c tests/runtime/fake-backend.h
tests_cu_fake_gpu_test_LDADD = $(inside_libraries)

tests_cu_peer_test_SOURCES = tests/ops/peers.c
tests_cu_peer_test_LDADD = tests/libharness.la $(peer_libraries)

tests_hosts_copy_posteriors_LDADD = libcumatrix.la
tests_hosts_confined_LDADD = libcumatrix.la
tests_hosts_exit_order_LDADD = libcumatrix.la
tests_hosts_math_mode_LDADD = libcumatrix.la
tests_hosts_reload_LDADD =
tests_hosts_start_LDADD = libcumatrix.la

tests_cu_large_test_SOURCES = tests/ops/large.c
tests_cu_large_test_LDADD = $(test_libraries)

check_PROGRAMS = $(test_programs) tests/cu-large-test tests/hosts/exit-order tests/hosts/reload \
  tests/hosts/confined tests/hosts/math-mode tests/hosts/start tests/hosts/copy-posteriors
if HAVE_CUDA
check_PROGRAMS += tests/hosts/cuda-first
tests_hosts_cuda_first_LDADD = libcore.la
endif
if HAVE_MPI
check_PROGRAMS += tests/cu-mpi-test
tests_cu_mpi_test_SOURCES = tests/runtime/collectives.c
tests_cu_mpi_test_LDADD = $(test_libraries) libcumatrix-mpi.la $(MPI_LIBS)
endif
EXTRA_DIST += tests/gpu.sh tests/installed.sh $(test_scripts) tests/scripts/tap.sh tests/data \
  tests/fuzz/main.c tests/fuzz/run.sh
TESTS = $(test_programs) $(test_scripts)
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh --comments

# The soak test reads the whole GPU's memory use, so it runs after the other tests have finished.
# The variable keeps Automake from treating this rule as a replacement for its own.
soak_log = tests/cu-soak-test.log
$(soak_log): $(TEST_LOGS:tests/cu-soak-test.log=)

.PHONY: check-large check-random
check-large: tests/cu-large-test$(EXEEXT)
	tests/cu-large-test$(EXEEXT)

COUNT = 5000
check-random: tests/cu-random-program-test$(EXEEXT)
	CUMATRIX_RANDOM_PROGRAMS=$(COUNT) tests/cu-random-program-test$(EXEEXT)
