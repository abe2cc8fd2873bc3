// How a GPU's own kernels divide a product. It stands here so that any build's tests can set one.
#pragma once

typedef enum { kCmxByMma, kCmxByWgmma, kCmxBySgemm } cmx_layer_kernel;

typedef struct {
  cmx_layer_kernel kernel;
  int rows, cols;  // of the result, for each block
  int slices;      // the warps of a block that share a sum
  int parts;       // the blocks of a cluster that share it
} cmx_tiling;

// For tests and tuning: products take this tiling, wherever it is possible. `{0}` never is.
extern cmx_tiling cmx_forced_tiling;
