// CUDA as a program would write it without the library: the yardsticks, and the simple softmaxes.
// All use the default stream, and end the program if CUDA fails.
#pragma once

#include <cuda_runtime_api.h>

#include "base/common.h"

CMX_BEGIN_C

void plain_check(cudaError_t error);
void plain_start(int gpu_index);
double plain_highest_clock_rate(void);  // of that GPU, in hertz

// These two have the form of a timed_work's call.
void plain_launch(void *unused, int64_t unused_index);
void plain_launch_and_poll(void *unused, int64_t unused_index);
void plain_copy(void *to, const void *from, size_t bytes);

// Softmax along the middle axis of a float array of `outer` x `length` x `inner`.
typedef struct {
  float *out;
  const float *in;
  int64_t outer, length, inner;
} plain_softmax;

// One kernel, with a block for each line that reads it three times.
void plain_softmax_textbook(plain_softmax s);

// Four kernels: maximum, subtract and exp, sum, divide. `scratch` has a float for each line.
void plain_softmax_unfused(plain_softmax s, float *scratch);

// CUB's sum, copied to the host.
double plain_cub_sum(const void *data, int64_t count, bool is_double);

CMX_END_C
