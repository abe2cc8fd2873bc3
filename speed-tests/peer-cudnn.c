// cuDNN's accurate softmax. Its fast one skips the maximum, and so is not the same operation.
#include <cudnn.h>
#include <limits.h>
#include <stdlib.h>

#include "speed-tests/peer.h"
#include "tools/program.h"

typedef struct {
  cudnnTensorDescriptor_t tensor;
  softmax_array array;
} plan;

static cudnnHandle_t handle;

static void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) program_fail("cuDNN failed: %s", cudnnGetErrorString(status));
}

static bool prepare(call *c, void **state) {
  static const cudnnDataType_t kTypes[] = {[kCuFloat] = CUDNN_DATA_FLOAT,
                                           [kCuDouble] = CUDNN_DATA_DOUBLE,
                                           [kCuHalf] = CUDNN_DATA_HALF,
                                           [kCuBFloat16] = CUDNN_DATA_BFLOAT16};
  softmax_array a;
  if (!call_as_softmax_array(c, &a) || a.outer * a.length * a.inner > INT_MAX) return false;
  if (handle == NULL) check(cudnnCreate(&handle));
  plan *p = *state = malloc(sizeof *p);
  if (p == NULL) return false;
  p->array = a;
  check(cudnnCreateTensorDescriptor(&p->tensor));
  check(cudnnSetTensor4dDescriptor(p->tensor, CUDNN_TENSOR_NCHW, kTypes[c->p.type->in],
                                   (int)a.outer, (int)a.length, (int)a.inner, 1));
  return true;
}

static void run(call *c, void *state) {
  static const float kAsFloats[] = {0, 1};
  static const double kAsDoubles[] = {0, 1};
  const plan *p = state;
  const bool wide = c->p.type->in == kCuDouble;
  check(cudnnSoftmaxForward(
      handle, p->array.is_log ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE,
      p->array.inner == 1 ? CUDNN_SOFTMAX_MODE_INSTANCE : CUDNN_SOFTMAX_MODE_CHANNEL,
      wide ? (const void *)&kAsDoubles[1] : &kAsFloats[1], p->tensor, p->array.in,
      wide ? (const void *)&kAsDoubles[0] : &kAsFloats[0], p->tensor, c->out.m.data));
}

static void release(void *state) {
  check(cudnnDestroyTensorDescriptor(((plan *)state)->tensor));
  free(state);
}

const peer kCudnnPeer = {"cuDNN", kGpuOnly, prepare, run, .release = release};
