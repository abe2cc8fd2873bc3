// What the peers that call cuDNN share.
#pragma once

#include <cudnn.h>

#include "tools/program.h"

static inline void cudnn_check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) program_fail("cuDNN failed: %s", cudnnGetErrorString(status));
}

static inline cudnnHandle_t cudnn_handle(void) {
  static cudnnHandle_t handle;
  if (handle == NULL) cudnn_check(cudnnCreate(&handle));
  return handle;
}

static inline cudnnDataType_t cudnn_type(CuDtype t) {
  static const cudnnDataType_t kTypes[] = {[kCuFloat] = CUDNN_DATA_FLOAT,
                                           [kCuDouble] = CUDNN_DATA_DOUBLE,
                                           [kCuHalf] = CUDNN_DATA_HALF,
                                           [kCuBFloat16] = CUDNN_DATA_BFLOAT16};
  return kTypes[t];
}
