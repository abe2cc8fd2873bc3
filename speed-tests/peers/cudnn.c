// cuDNN's accurate softmax. Its fast mode does not subtract the maximum, so is not the same
// operation.
#include "speed-tests/peers/cudnn-common.h"

#include <limits.h>
#include <stdlib.h>

#include "speed-tests/peers/peer.h"

typedef struct {
  cudnnTensorDescriptor_t tensor;
  softmax_array array;
} plan;

static bool prepare(call *c, void **state) {
  softmax_array a;
  if (!call_as_softmax_array(c, &a) || a.outer * a.length * a.inner > INT_MAX) return false;
  plan *p = *state = malloc(sizeof *p);
  if (p == NULL) return false;
  p->array = a;
  cudnn_check(cudnnCreateTensorDescriptor(&p->tensor));
  cudnn_check(cudnnSetTensor4dDescriptor(p->tensor, CUDNN_TENSOR_NCHW, cudnn_type(c->p.type->in),
                                         (int)a.outer, (int)a.length, (int)a.inner, 1));
  return true;
}

static void run(call *c, void *state) {
  static const float kAsFloats[] = {0, 1};
  static const double kAsDoubles[] = {0, 1};
  const plan *p = state;
  const bool is_double = c->p.type->in == kCuDouble;
  cudnn_check(cudnnSoftmaxForward(
      cudnn_handle(), p->array.is_log ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE,
      p->array.inner == 1 ? CUDNN_SOFTMAX_MODE_INSTANCE : CUDNN_SOFTMAX_MODE_CHANNEL,
      is_double ? (const void *)&kAsDoubles[1] : &kAsFloats[1], p->tensor, p->array.in,
      is_double ? (const void *)&kAsDoubles[0] : &kAsFloats[0], p->tensor, c->out.m.data));
}

static void release(void *state) {
  cudnn_check(cudnnDestroyTensorDescriptor(((plan *)state)->tensor));
  free(state);
}

const peer kCudnnSoftmaxPeer = {"cuDNN", kGpuOnly, prepare, run, .release = release};
