// The kernels in simd/ are compiled once for each instruction set and precision. Each compilation
// gives one of these tables.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/task/weights.h"

// X(name): the primitives that have a SIMD kernel.
// clang-format off
#define CMX_SIMD_KERNELS(X)                                                             \
  X(random) X(map) X(reduce) X(rank) X(softmax) X(normalize) X(fft) X(frames) X(bands) \
  X(layer_norm) X(rotary) X(pool) X(move) X(diag_product) X(gemm) X(attention)     \
  X(sparse) X(weights)
// clang-format on

#define CMX_KERNEL_FIELD(name) CuStatus (*name)(const cmx_##name##_task *task);

typedef struct {
  CMX_SIMD_KERNELS(CMX_KERNEL_FIELD)
  // These work on n adjacent floats or doubles, on the calling thread.
  void (*fill_run)(void *to, int64_t n, double value);
  // The formula is one that fuses. A null input reads as 1.
  void (*map_run)(cmx_map formula, void *out, const void *const in[kCmxStepInputs], int64_t n,
                  double alpha, double beta);
  double (*sum_run)(const void *a, int64_t n);
  double (*dot_run)(const void *a, const void *b, int64_t n);
  void (*softmax_run)(void *out, const void *in, int64_t n);
  // Copies on the calling thread. The float kernel converts among float, half and bfloat16, and
  // from int8. The double kernel converts between double and float.
  void (*copy_block)(const cmx_view *to, const cmx_view *from);
  // Runs a fused task's steps on the calling thread. All the rows must be contiguous. Returns how
  // many of the block's columns it processed.
  int64_t (*run_steps)(const cmx_fused_task *task, cmx_block block);
  // A float or double GEMM with no dimension above kCmxSmallProduct.
  CuStatus (*small_gemm)(const cmx_gemm_task *task);
  // A float or double GEMM with A and B contiguous along K. The result may have any strides.
  CuStatus (*dot_gemm)(const cmx_gemm_task *task);
  // Runs a fused task's products, which must all have prepacked weights of one format. With
  // `with_steps`, which needs contiguous rows, it also applies the steps to the first
  // *finished_cols columns.
  CuStatus (*fused_gemm)(const cmx_fused_task *task, bool with_steps, int64_t *finished_cols);
  // A convolution whose groups are not whole panels of its weights.
  CuStatus (*convolve_small_groups)(const cmx_gemm_task *task);
  // The eigenvalues, and perhaps vectors, of a finite symmetric matrix of order up to
  // kCmxSmallEigen. Returns false, having written nothing, if it lacks memory or does not converge.
  bool (*small_eigen)(const cmx_factorise_task *task);
  bool (*uses_dot_products)(CuDtype t);
} cmx_kernels;

enum { kCmxSmallProduct = 32, kCmxFewRows = 32, kCmxSmallEigen = 64 };

static inline bool cmx_has_small_groups(cmx_taps taps, const cmx_view *out) {
  return taps.groups > 1 && out->cols / taps.groups % kCmxPanel != 0;
}

typedef enum {
  kCmxAvx512Vnni = 1 << 0,
  kCmxAvx512Bf16 = 1 << 1,
  kCmxAvxVnni = 1 << 2,
  kCmxArmDotProd = 1 << 3,
} cmx_extension;

// Returns whether this CPU has the extension, and the user allows it.
bool cmx_can_use_extension(cmx_extension e);

typedef struct {
  const char *name;
  bool (*runs_here)(void);
  const cmx_kernels *floats, *doubles;
} cmx_instruction_set;

extern const cmx_instruction_set *_Atomic cmx_chosen_instruction_set;  // NULL until first needed
const cmx_instruction_set *cmx_choose_instruction_set(void) __attribute__((cold));

CMX_INLINE const cmx_instruction_set *cmx_current_instruction_set(void) {
  const cmx_instruction_set *set = cmx_chosen_instruction_set;
  return set != NULL ? set : cmx_choose_instruction_set();
}

// The current instruction set's kernels: double ones for kCuDouble, float ones for the rest.
CMX_INLINE const cmx_kernels *cmx_kernels_for(CuDtype t) {
  const cmx_instruction_set *set = cmx_current_instruction_set();
  return t == kCuDouble ? set->doubles : set->floats;
}
