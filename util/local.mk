libcore_la_SOURCES += \
  util/options.c \
  util/print.c \
  util/text.c \
  util/text.h
