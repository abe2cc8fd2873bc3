// The benchmarks that cu-graph-speed-test times, each of which is a sequence of calls.
#pragma once

#include "examples/gmm.h"
#include "examples/tdnnf.h"
#include "speech/loader.h"
#include "tools/program.h"

typedef struct {
  CuMatrix input, output;  // these and the vectors are views
  CuVector bias, scale;
  CuMatrix owned[3];
  CuVector labels;
  CuWeights weights;
  Tdnnf net;
  GmmModel gmm;
  CuFeatureComputer features;
  const struct wav2vec2_network *wav2vec2;
  speech_resource *speech_resources;
  double flops;
  int64_t runs;  // how often the benchmark has run
} benchmark_state;

typedef struct {
  const char *name;
  int64_t sizes[2];   // the defaults: a batch, frames, a length or a side
  double half_error;  // allowed between methods in half mode; 0 skips that mode
  void (*create)(benchmark_state *s, int64_t size);
  void (*run)(const benchmark_state *s);
  bool changes_shape;  // shapes may differ between runs, so a graph cannot be used
  bool times_fp32;     // it is also timed in FP32 mode, where cuBLAS does the large products
} benchmark;

extern const benchmark kBenchmarks[];
extern const int kBenchmarkCount;

// Creates the operands on the selected device.
void benchmark_state_create(benchmark_state *s, const benchmark *bench, int64_t size);
void benchmark_state_free(benchmark_state *s);
