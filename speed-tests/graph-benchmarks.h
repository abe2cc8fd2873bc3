// The runs of calls that cu-graph-speed-test times.
#pragma once

#include "examples/gmm.h"
#include "examples/tdnnf.h"
#include "examples/wav2vec2-model.h"

typedef struct {
  CuMatrix input, output;  // these and the vectors are views
  CuVector bias, scale;
  CuMatrix owned[3];
  CuWeights weights;
  Tdnnf net;
  GmmModel gmm;
  CuFeatureComputer features;
  Wav2vec2 *speech;
  double flops;
  int64_t runs;  // so far
} stage;

typedef struct {
  const char *name;
  int64_t sizes[2];   // the defaults: a batch, frames, a length or a side
  double half_error;  // between the ways in half mode; 0 if the mode does not matter
  void (*create)(stage *s, int64_t size);
  void (*run)(const stage *s);
  bool changes_shape;  // from run to run, or may, so that no graph serves it
} scene;

enum { kSceneCount = 9 };
extern const scene kScenes[kSceneCount];

// On the selected device.
void stage_create(stage *s, const scene *of, int64_t size);
void stage_free(stage *s);
