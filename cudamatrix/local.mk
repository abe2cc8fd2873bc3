libcore_la_SOURCES += \
  cudamatrix/check.c \
  cudamatrix/copy.c \
  cudamatrix/device.c \
  cudamatrix/gpu.c \
  cudamatrix/gpu.h \
  cudamatrix/lifetime.c \
  cudamatrix/operand.c \
  cudamatrix/operand.h \
  cudamatrix/overlap.c \
  cudamatrix/product.c \
  cudamatrix/random.c \
  cudamatrix/reduce.c \
  cudamatrix/select.c \
  cudamatrix/softmax.c \
  cudamatrix/storage.c \
  cudamatrix/storage.h \
  cudamatrix/stream.c \
  cudamatrix/submit.c \
  cudamatrix/submit.h \
  cudamatrix/transfer.c \
  cudamatrix/views.c
