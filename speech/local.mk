# The whole library, with its internal symbols still in reach of the tests.
noinst_LTLIBRARIES += speech/libspeech.la
speech_internals = speech/libspeech.la
speech_libspeech_la_CPPFLAGS = $(AM_CPPFLAGS) $(COMPILE_ONCE)
speech_libspeech_la_LIBADD = $(JANSSON_LIBS)
speech_libspeech_la_SOURCES = speech/common.c speech/common.h speech/loader.c speech/loader.h
speech_libspeech_la_SOURCES += speech/ivector/config.c speech/ivector/estimator.c \
  speech/ivector/estimator.h speech/ivector/extractor.c speech/ivector/extractor.h \
  speech/ivector/stream.c
speech_libspeech_la_SOURCES += speech/nnet3/components.c speech/nnet3/components.h \
  speech/nnet3/connect.c speech/nnet3/connect.h speech/nnet3/descriptors.c speech/nnet3/forward.c \
  speech/nnet3/graph.c speech/nnet3/graph.h speech/nnet3/model.c speech/nnet3/model.h \
  speech/nnet3/network.h speech/nnet3/plan.c speech/nnet3/plan.h speech/nnet3/read.c \
  speech/nnet3/read.h speech/nnet3/schedule.c speech/nnet3/states.c speech/nnet3/states.h \
  speech/nnet3/stream.c speech/nnet3/times.c speech/nnet3/times.h
pkginclude_HEADERS += include/cumatrix/ivector.h include/cumatrix/nnet3.h

# Hugging Face's models keep their settings in JSON.
if HAVE_JANSSON
speech_libspeech_la_SOURCES += speech/audio.c speech/checkpoint.c \
  speech/config.c speech/config.h speech/job.c speech/json.c \
  speech/model.c speech/model.h speech/layers/forward.c speech/layers/layers.h speech/layers/load.c \
  speech/wav2vec2/ctc.c speech/wav2vec2/ctc.h speech/wav2vec2/model.c speech/wav2vec2/model.h \
  speech/wav2vec2/network.c speech/wav2vec2/network.h speech/wav2vec2/transcribe.c \
  speech/wav2vec2/vocabulary.c
speech_libspeech_la_SOURCES += speech/utf8.h speech/whisper/tokenizer.c speech/whisper/tokenizer.h
speech_libspeech_la_SOURCES += speech/whisper/decoder.c speech/whisper/decoder.h \
  speech/whisper/generation.c speech/whisper/generation.h speech/whisper/load-network.c \
  speech/whisper/model.c speech/whisper/model.h speech/whisper/network.c speech/whisper/network.h \
  speech/whisper/search.c speech/whisper/search.h speech/whisper/transcribe.c
pkginclude_HEADERS += include/cumatrix/speech.h
endif

lib_LTLIBRARIES += libcumatrix-speech.la
libcumatrix_speech_la_SOURCES =
libcumatrix_speech_la_LIBADD = speech/libspeech.la libcumatrix.la
libcumatrix_speech_la_LDFLAGS = -version-info 0:0:0 -no-undefined -export-symbols-regex '^Cu[A-Z]'
pkgconfig_DATA += speech/cumatrix-speech.pc
