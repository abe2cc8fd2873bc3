// The micro-kernels of the built-in GEMM, and the packed layouts that they read.
//
// K is cut into blocks of KC. For each K block, the rows of A are packed, and B is arranged in
// panels. A panel is a sequence of 64-byte lines, each with one word for each of its columns. A
// word is as wide as a `real`, and holds one K position, or several of a smaller type. A
// micro-kernel keeps an MR x NR tile of C in registers through one K block, where NR is a whole
// number of panels.
#pragma once

#include "base/task/weights.h"
#include "matrix/simd/simd.h"

enum {
  kPanelCols = kCmxCacheLine / sizeof(real),
  kMaxMr = 6,
  kMaxNrPanels = 4,
  kMaxNr = kMaxNrPanels * kPanelCols,
};

// A packed row of A holds the words of one K block. For int8, they are followed by the row's scale
// and the sum of its values. The stride is not a power of two, to avoid cache-set conflicts.
enum { kKcWords = 512, kRowScale = kKcWords, kRowSum, kPackedStride = kKcWords + kPanelCols };

// A KC x NR micro-panel of B, which consists of adjacent panels. The strides are in bytes.
typedef struct {
  const char *data;
  int64_t lines, line_step, panel_step;
  const real *scales;  // of the columns
} micro_panel;

// The arguments of a micro-kernel, which computes C = alpha * A * B + beta * C on whole panels.
typedef struct {
  int rows, panels;
  const real *a;
  micro_panel b;
  real *c;
  int64_t c_step;
  real alpha, beta;
  // For each line of its panels, the kernel prefetches one address, or one for each panel and
  // `prefetch_gap` apart, and then moves on by `prefetch_step`.
  uintptr_t prefetch;
  int64_t prefetch_step, prefetch_gap;
} tile;

// KC is at most this, so that int8 sums are exact in float.
enum { kMaxKc = 1024 };

// Packers may use this many `real`s of `scratch`.
enum { kScratchReals = 16 * kMaxKc };

typedef void pack_rows(real *to, const cmx_view *a, real *scratch);

// Writes lines of `cols` words, padded with zeros.
typedef void pack_columns(real *to, int64_t cols, const cmx_view *b, real *scratch);

typedef struct {
  void (*multiply)(const tile *t);
  pack_rows *pack_a;
  pack_columns *pack_b;            // unused if B is prepacked
  int max_accumulator_lines;       // the bound on MR times the panels, from the number of registers
  int a_k_per_word, b_k_per_word;  // K positions in one word of packed A, and of packed B
  CuDtype b_type;
  bool needs_prepacked_b;
  bool prefetches_all;      // of its panels, and not just one
  cmx_extension extension;  // that the CPU must have, or 0
} micro_kernel;

const micro_kernel *CMX_SIMD(micro_kernel_for)(const cmx_view *b);

// These copy floating rows of A, round them to bfloat16, or rotate and quantise them to int8. Rows
// that are int8 already stay exact.
pack_rows CMX_SIMD(pack_reals), CMX_SIMD(pack_bfloat16s), CMX_SIMD(pack_bytes),
    CMX_SIMD(pack_wide_bytes), CMX_SIMD(pack_byte_pairs);
pack_columns CMX_SIMD(pack_real_columns), CMX_SIMD(pack_byte_columns);

// An XOR with this adds kCmxInt8Offset to each byte of a word, or subtracts it.
static const uint32_t kOffsetBits = 0x01010101U * kCmxInt8Offset;

// A fused task's steps. They take one pass if they are some of these, in this order: a bias, a
// floor, a scale, an offset and a residual.
typedef struct {
  const cmx_fused_task *task;  // or NULL
  bool is_one_pass;
  const real *bias, *scale, *offset;
  const cmx_view *residual;
  real floor, residual_scale;
} epilogue;

epilogue CMX_SIMD(epilogue_of)(const cmx_fused_task *task);

// Applies the steps to a tile whose width is a multiple of kEpilogueCols.
enum { kEpilogueCols = VECTOR_BITS == 512 ? kMaxNr : kPanelCols };
void CMX_SIMD(run_epilogue)(const epilogue *e, cmx_block place);
