pkginclude_HEADERS = \
  include/cumatrix/api.h \
  include/cumatrix/copy.h \
  include/cumatrix/cpu.h \
  include/cumatrix/cumatrix.h \
  include/cumatrix/device.h \
  include/cumatrix/error.h \
  include/cumatrix/gemm.h \
  include/cumatrix/log.h \
  include/cumatrix/matrix.h \
  include/cumatrix/memory.h \
  include/cumatrix/options.h \
  include/cumatrix/product.h \
  include/cumatrix/random.h \
  include/cumatrix/reduce.h \
  include/cumatrix/softmax.h \
  include/cumatrix/stream.h \
  include/cumatrix/timer.h \
  include/cumatrix/types.h \
  include/cumatrix/vector.h \
  include/cumatrix/verify.h \
  include/cumatrix/version.h
