// Layer norm and RMS norm, and their gradients.
#include "cudamatrix/run/submit.h"
#include "cumatrix/nnet.h"

#define NORMALISE(...)        \
  cmx_submit(                 \
      __func__,               \
      &(cmx_layer_norm_task){ \
          .out = MAT(dst), .scale = cmx_if_given(VEC(scale)), .epsilon = epsilon, __VA_ARGS__})

CuStatus CuMatrix_LayerNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, CuVector offset,
                                  double epsilon) {
  return NORMALISE(.x = MAT(src), .offset = cmx_if_given(VEC(offset)), .centres = true);
}

CuStatus CuMatrix_RmsNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, double epsilon) {
  return NORMALISE(.x = MAT(src));
}

CuStatus CuMatrix_DiffLayerNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                      double epsilon) {
  return NORMALISE(.x = MAT(input), .g = MAT(diff), .centres = true);
}

CuStatus CuMatrix_DiffRmsNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                    double epsilon) {
  return NORMALISE(.x = MAT(input), .g = MAT(diff));
}
