libcore_la_SOURCES += \
  base/codes.h \
  base/common.h \
  base/dtype.c \
  base/dtype.h \
  base/error.c \
  base/error.h \
  base/evaluate.h \
  base/formulas.h \
  base/fusion.h \
  base/gemm.h \
  base/index.h \
  base/lock.c \
  base/lock.h \
  base/log.c \
  base/lstm.h \
  base/map.h \
  base/normalize.h \
  base/parallel.c \
  base/parallel.h \
  base/random.h \
  base/reduce.h \
  base/softmax.h \
  base/task.h \
  base/timer.c \
  base/verify.h \
  base/version.c \
  base/view.h
