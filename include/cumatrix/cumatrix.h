/* cumatrix: Kaldi's matrix layer in C, on CUDA and the CPU. This header includes all the others. */
#ifndef CUMATRIX_CUMATRIX_H_
#define CUMATRIX_CUMATRIX_H_

#include "cumatrix/arithmetic.h"
#include "cumatrix/broadcast.h"
#include "cumatrix/compare.h"
#include "cumatrix/copy.h"
#include "cumatrix/cpu.h"
#include "cumatrix/device.h"
#include "cumatrix/error.h"
#include "cumatrix/gemm.h"
#include "cumatrix/index.h"
#include "cumatrix/log.h"
#include "cumatrix/lstm.h"
#include "cumatrix/matrix.h"
#include "cumatrix/memory.h"
#include "cumatrix/nnet.h"
#include "cumatrix/options.h"
#include "cumatrix/power.h"
#include "cumatrix/product.h"
#include "cumatrix/profile.h"
#include "cumatrix/random.h"
#include "cumatrix/rank.h"
#include "cumatrix/reduce.h"
#include "cumatrix/softmax.h"
#include "cumatrix/stream.h"
#include "cumatrix/timer.h"
#include "cumatrix/types.h"
#include "cumatrix/vector.h"
#include "cumatrix/verify.h"
#include "cumatrix/version.h"

#endif /* CUMATRIX_CUMATRIX_H_ */
