#pragma once

#include "base/task/primitives.h"
#include "cumatrix/weights.h"

// The task of CuMatrix_AddMatWeights, which has not been checked.
cmx_gemm_task cmx_product_with_weights(CuMatrix y, double alpha, CuMatrix x, const CuWeights *w,
                                       double beta);
