// The ways in which the built-in product can do its arithmetic.
//
// A sum is cut into slabs of terms. For a slab, the rows of a are packed, and b is in panels: lines
// of 64 bytes with a word for each column. A word is as wide as a `real`, and holds one term or
// several narrow ones. A micro-kernel keeps a tile of sums in registers through one slab.
#pragma once

#include "base/task/weights.h"
#include "matrix/simd/simd.h"

enum {
  kPanelCols = kCmxLine / sizeof(real),
  kMaxTileRows = 6,
  kMaxTilePanels = 4,
  kMaxTileCols = kMaxTilePanels * kPanelCols,
};

// A packed row of a is the words of a slab. For int8, its scale and its terms' sum come after them.
// The step is not a power of two, which would crowd the cache's sets.
enum { kSlabWords = 512, kRowScale = kSlabWords, kRowSum, kPackedStep = kSlabWords + kPanelCols };

// A slab of some neighbouring panels of b. The steps are in bytes.
typedef struct {
  const char *data;
  int64_t lines, line_step, panel_step;
  const real *scales;  // of the columns
} strip;

// c = alpha * a * b + beta * c, on whole panels.
typedef struct {
  int rows, panels;
  const real *a;
  strip b;
  real *c;
  int64_t c_step;
  real alpha, beta;
  uintptr_t ahead;  // with each line, the kernel prefetches one from here on
  int64_t ahead_step;
} tile;

// An int8 slab has no more terms than this, so that its sums are exact in float.
enum { kMaxSlabTerms = 1024 };

// Packers may use this many `real`s of `spare`.
enum { kSpareReals = 16 * kMaxSlabTerms };

typedef void pack_rows(real *to, const cmx_view *a, real *spare);

// Writes lines of `cols` words, padded with zeros.
typedef void pack_columns(real *to, int64_t cols, const cmx_view *b, real *spare);

typedef struct {
  void (*multiply)(const tile *t);
  pack_rows *pack_a;
  pack_columns *pack_b;    // unused if B is prepacked
  int most_lines_of_sums;  // the bound on MR times the panels, from the number of registers
  int a_terms, b_terms;    // K positions in one word of packed A, and of packed B
  CuDtype b_type;
  bool needs_prepacked_b;
  cmx_extension extension;  // that the CPU must have, or 0
} method;

const method *CMX_SIMD(method_for)(const cmx_view *b);

// Rows of a floating type are rounded to bfloat16, or quantised to bytes. int8 rows stay exact.
pack_rows CMX_SIMD(pack_reals), CMX_SIMD(pack_bfloat16s), CMX_SIMD(pack_bytes),
    CMX_SIMD(pack_wide_bytes), CMX_SIMD(pack_byte_pairs);
pack_columns CMX_SIMD(pack_real_columns), CMX_SIMD(pack_byte_columns);

// Flipping these adds kCmxInt8Offset to each byte of a word, or takes it off.
static const uint32_t kOffsetBits = 0x01010101U * kCmxInt8Offset;

// A fused task's steps, on a tile whose width is a multiple of kEpilogueCols.
enum { kEpilogueCols = VECTOR_BITS == 512 ? kMaxTileCols : kPanelCols };
void CMX_SIMD(run_epilogue)(const cmx_fused_task *task, cmx_block place);
