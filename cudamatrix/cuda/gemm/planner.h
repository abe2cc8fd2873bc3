// The GEMM planner. It lists the likely ways to run a product, estimates the time of each, and
// takes the quickest. It calls nothing in CUDA, so a plan depends only on the cmx_gemm_shape.
#pragma once

#include "base/task/gemm.h"
#include "cudamatrix/cuda/gemm/fused-gemm.h"

// ---- shape.c ----

// For several products, each field describes the worst of their operands.
typedef struct {
  CuDtype type;
  int alignment;       // in bytes, up to 16, of both ends of each row as it is stored
  bool is_transposed;  // as the BLAS would say it
  bool is_vectorized;  // our kernels can load it along K, 16 bytes at a time
  bool suits_tma;      // TMA can load it in float, whether it is contiguous along K or across K
} cmx_operand_shape;

typedef struct {
  const cmx_cuda_gpu *gpu;
  int64_t m, n, k;     // K is that of all the products together
  int64_t a_elements;  // fewer than M x K in a convolution
  int64_t batch;       // 0 if this is not a batch
  int capability;      // the GPU's
  int products, groups;
  // K-tiles of 64 and of 32, and those of 64 in wgmma.cu. 0 means that the kernels that have them
  // cannot take the operands.
  int k_tiles, short_k_tiles, wgmma_k_tiles;
  cmx_operand_shape a, b, c;
  CuMathMode mode;
  cmx_blas_routine routine;
  unsigned excluded;  // a bit for each cmx_gemm_kernel that must not be used
  bool hopper;        // as in cmx_cuda_target
  bool has_steps, reads_c, scales_c, has_weights, is_convolution;
  bool is_strided;         // a batch whose members wgmma.cu can find
  bool is_k_major;         // both operands are contiguous along K
  bool suits_cublas;       // cuBLAS can take the operands as they are
  bool suits_stacking;     // see cmx_span_of_shifts
  bool suits_wgmma_16bit;  // see cmx_cuda_gemm_by_wgmma_16bit
} cmx_gemm_shape;

// `first` is the task's first product. Only it can be a batch, symmetric or complex.
void cmx_find_gemm_shape(cmx_gemm_shape *shape, const cmx_cuda_target *target,
                         const cmx_fused_task *task, const cmx_gemm_task *first);

// A time-delay layer multiplies row-shifted views of one input, each by a matrix of few columns,
// and cuBLAS is slow at those. Returns the largest shift, or 0 if the task is not of that kind.
int64_t cmx_span_of_shifts(const cmx_fused_task *task);

// A larger K could overflow the int32 accumulators of an int8 product, if it is complex.
enum { kCmxMaxInt8K = 1 << 15 };

// On Hopper, cuBLAS is slow in TF32 if neither operand is contiguous along K.
static inline bool cmx_tf32_lacks_k_major(const cmx_gemm_shape *s) {
  return s->mode == kCuMathTf32 && s->capability == 90 && s->a.is_transposed && !s->b.is_transposed;
}

// Then the smaller operand is transposed as it is copied.
static inline bool cmx_tf32_transposes_a(const cmx_gemm_shape *s) {
  return cmx_tf32_lacks_k_major(s) && s->m < s->n;
}

static inline bool cmx_tf32_transposes_b(const cmx_gemm_shape *s) {
  return cmx_tf32_lacks_k_major(s) && s->m >= s->n;
}

// How many tiles the plan has, and how many of them each block or cluster takes in turn.
static inline int64_t cmx_tiles_of_plan(const cmx_gemm_shape *s, const cmx_gemm_plan *p) {
  const int64_t tiles = cmx_gemm_tiles(p, s->m, s->n, s->groups) * cmx_max(1, s->batch);
  return cmx_skips_upper_tiles(p, s->routine == kCmxBlasSyrk)
             ? (tiles + cmx_ceil_div(s->m, p->tile_m)) / 2
             : tiles;
}

static inline int64_t cmx_waves_of_plan(const cmx_gemm_shape *s, const cmx_gemm_plan *p) {
  return cmx_ceil_div(cmx_tiles_of_plan(s, p), cmx_resident_clusters(s->gpu, p->split_k));
}

// ---- costs.c ----

// A cost is a number of one of these units. All but the first follow the GPU's own properties.
typedef enum {
  kCmxHostMicroseconds,
  kCmxSmCycles,
  kCmxDramBytes,   // the time of one byte at the memory's peak bandwidth
  kCmxFp32Fmas,    // the time of one multiply-add at the whole GPU's peak FP32 rate
  kCmxTensorFmas,  // the same at its peak rate in half
  kCmxUnitCount
} cmx_cost_unit;

typedef struct {
  const char *name;
  double value;
  cmx_cost_unit unit;
} cmx_cost;

enum { kCmxMaxCosts = 80 };

// It ends with a NULL name. Only the program that refits the values changes them.
extern cmx_cost cmx_gemm_costs[];

// The host queues the next call while the GPU runs this one, so the longer time is what counts.
typedef struct {
  double host_seconds, gpu_seconds;
} cmx_gemm_time;

// Unless `shares` is NULL, the seconds that each cost contributes are added to it.
cmx_gemm_time cmx_estimate_gemm(const cmx_gemm_shape *shape, const cmx_gemm_plan *plan,
                                double *shares);

// ---- planner.c ----

typedef void cmx_plan_visitor(void *context, const cmx_gemm_shape *shape,
                              const cmx_gemm_plan *plan);

// Calls `visit` with each candidate.
void cmx_list_gemm_plans(const cmx_gemm_shape *shape, cmx_plan_visitor *visit, void *context);

// The quickest candidate, or the one that `forced` asks for. If there is none, its kernel is 0.
cmx_gemm_plan cmx_choose_gemm_plan(const cmx_gemm_shape *shape, const cmx_gemm_plan *forced);

// The shape of the latest product whose plan was forced, for the program that refits the costs.
extern cmx_gemm_shape cmx_forced_gemm_shape;

// ---- plan-cache.c ----

// The quickest candidate, from a cache of the calling thread's latest plans.
cmx_gemm_plan cmx_plan_gemm(const cmx_gemm_shape *shape);
