libcore_la_SOURCES += \
  base/common.h \
  base/dtype.c \
  base/dtype.h \
  base/error.c \
  base/error.h \
  base/formulas.h \
  base/gemm.h \
  base/lock.c \
  base/lock.h \
  base/log.c \
  base/parallel.c \
  base/parallel.h \
  base/random.h \
  base/softmax.h \
  base/task.h \
  base/timer.c \
  base/verify.h \
  base/version.c \
  base/view.h
