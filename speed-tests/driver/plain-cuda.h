// Plain CUDA code that does not use the library: the probes of a GPU's limits, and simple baseline
// kernels. All of it uses the default stream, and ends the program if CUDA fails.
#pragma once

#include <cuda_runtime_api.h>

#include "base/common.h"

CMX_BEGIN_C

void plain_check(cudaError_t error);
void plain_start(int gpu_index);
double plain_highest_clock_rate(void);  // of that GPU, in hertz

// The two launches have the signature of a timed_work's call.
void plain_launch(void *unused, int64_t unused_index);
void plain_launch_and_poll(void *unused, int64_t unused_index);
void plain_copy(void *to, const void *from, size_t bytes);

// Softmax along the middle axis of a float array of `outer` x `length` x `inner`.
typedef struct {
  float *out;
  const float *in;
  int64_t outer, length, inner;
} plain_softmax;

// One kernel, in which each block reads one softmax's inputs three times.
void plain_softmax_textbook(plain_softmax s);

// Four kernels: maximum, subtract and exp, sum, divide. `scratch` has a float for each softmax.
void plain_softmax_unfused(plain_softmax s, float *scratch);

// CUB's sum, copied to the host.
double plain_cub_sum(const void *data, int64_t count, bool is_double);

CMX_END_C
