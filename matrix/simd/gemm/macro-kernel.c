// The loops around the micro-kernel. Each pass takes one K block of each product. It packs an
// MC x KC block of A, which stays in the L2 cache. It then goes through B by micro-panels of NR
// columns, and down each micro-panel by tiles of MR rows.
#include "matrix/simd/gemm/macro-kernel.h"

#include "base/task/fusion.h"
#include "matrix/simd/gemm/hadamard.h"

// One product's K block in a pass: the positions [first, first + kc).
typedef struct {
  const real *a;
  const cmx_view *b;
  int64_t first, kc;
} k_block;

// Chooses KC. The K blocks are about equal, and do not depend on the block of the result. If B is
// read in place, each of its rows is a stream for the hardware prefetcher, so KC is small.
static int64_t kc_for(const sum_of_products *s, int64_t rows, int64_t k) {
  const int64_t max_kc = s->b_in_place ? (rows == 1    ? 16
                                          : rows <= 16 ? 32
                                                       : 64)
                                       : cmx_min(kKcWords * s->kernel->a_k_per_word, kMaxKc);
  const int64_t unit = is_rotated(&s->operands[1]) ? kMaxRotation : 16;
  return k <= max_kc ? max_kc : cmx_round_up(cmx_ceil_div(k, cmx_ceil_div(k, max_kc)), unit);
}

// ---- Micro-panels of B ----

static micro_panel prepacked_micro_panel(const micro_kernel *kernel, const k_block *from,
                                         int64_t col) {
  const cmx_view weights = cmx_view_transposed(*from->b);
  const int64_t kc = is_rotated(&weights) ? rotated_length(from->kc) : from->kc;
  return (micro_panel){cmx_weight_at(&weights, col, from->first),
                       cmx_ceil_div(kc, kernel->b_k_per_word), kCmxCacheLine,
                       weights.row_step * kCmxCacheLine / kernel->b_k_per_word,
                       (const real *)cmx_weights_scales(&weights) + col};
}

static micro_panel micro_panel_of(const sum_of_products *s, const k_block *from, int64_t col,
                                  int64_t cols, const pack_buffers *space) {
  static const real kOnes[kMaxNr] = {[0 ... kMaxNr - 1] = 1};
  if (cmx_view_is_prepacked(from->b)) return prepacked_micro_panel(s->kernel, from, col);
  const cmx_view b = cmx_view_block(from->b, (cmx_block){from->first, from->kc, col, cols});
  if (s->b_in_place && cols % kPanelCols == 0)
    return (micro_panel){b.data, b.rows, b.row_step * (int64_t)sizeof(real), kCmxCacheLine, kOnes};
  const int64_t panels = cmx_ceil_div(cols, kPanelCols);
  s->kernel->pack_b(space->b, panels * kPanelCols, &b, space->scratch);
  return (micro_panel){(const char *)space->b, cmx_ceil_div(b.rows, s->kernel->b_k_per_word),
                       panels * kCmxCacheLine, kCmxCacheLine, kOnes};
}

// ---- Tiles ----

// A tile whose width is not whole panels goes through a padded tile on the stack.
static void multiply_edge_tile(const micro_kernel *kernel, tile t, int64_t cols) {
  _Alignas(vec) real whole[kMaxMr][kMaxNr];
  real *const c = t.c;
  const int64_t c_step = t.c_step;
  for (int64_t r = 0; r < t.rows && t.beta != 0; r++) {
    memset(&whole[r][cols / kPanelCols * kPanelCols], 0, kCmxCacheLine);
    FOR_EACH_VECTOR(0, cols,
                    vec_store(whole[r] + i, kLanes, vec_load(c + r * c_step + i, count, 0)););
  }
  t.c = whole[0];
  t.c_step = kMaxNr;
  kernel->multiply(&t);
  for (int64_t r = 0; r < t.rows; r++)
    FOR_EACH_VECTOR(0, cols,
                    vec_store(c + r * c_step + i, count, vec_load(whole[r] + i, kLanes, 0)););
}

// The sums of one K block are exact in float. The remaining arithmetic is unsigned, so that it
// wraps.
static void multiply_to_int32(const micro_kernel *kernel, tile t, int64_t cols, double alpha,
                              double beta) {
  _Alignas(vec) real sums[kMaxMr][kMaxNr];
  real *const c = t.c;
  const int64_t c_step = t.c_step;
  t.c = sums[0];
  t.c_step = kMaxNr;
  t.alpha = 1;
  t.beta = 0;
  kernel->multiply(&t);
  for (int64_t r = 0; r < t.rows; r++) {
    FOR_EACH_VECTOR(0, cols, {
      real *to = c + r * c_step + i;
      vec_bits result = (real_bits)(int32_t)alpha * (vec_bits) __builtin_convertvector(
                                                        vec_load(sums[r] + i, kLanes, 0), vec_int);
      if (beta != 0) result += (real_bits)(int32_t)beta * (vec_bits)vec_load(to, count, 0);
      vec_store(to, count, (vec)result);
    });
  }
}

// ---- Passes ----

typedef struct {
  const sum_of_products *sum;
  const cmx_view *c;
  cmx_block block;
  int64_t tiles_down, nr, prefetch_step;
  uint32_t turns;  // how many tiles it takes to prefetch from every panel
  int k_block_count;
  k_block k_blocks[kCmxMaxProducts];
  bool is_first, is_last;
  const cmx_view *residual;
  epilogue steps;
} pass;

// The tiles of one micro-panel share the work of prefetching the next, which after the last is the
// first of the next pass. Each tile takes a part of one panel, or of all of them.
static void aim_prefetch(tile *t, const pass *p, int64_t col, uint32_t down) {
  const micro_panel *b = &t->b;
  const int64_t cols_on = col + p->nr < p->block.cols ? p->nr : -col;
  const int64_t next =
      cols_on / kPanelCols * b->panel_step + (cols_on > 0 ? 0 : b->lines * b->line_step);
  t->prefetch_step = p->sum->b_in_place ? b->line_step : p->prefetch_step;
  t->prefetch_gap = b->panel_step;
  int64_t ahead = next + down % p->turns * b->panel_step;
  if (p->sum->kernel->prefetches_all) {
    for (int64_t i = 0; i < p->nr && down == 0 && cols_on > 0; i += kPanelCols)
      __builtin_prefetch(b->scales + cols_on + i);
    enum { kL1Bytes = 32 << 10, kNearBytes = 2048 };
    if (p->block.rows <= 2 && b->lines * t->panels * kCmxCacheLine > kL1Bytes) {
      ahead = kNearBytes;  // so few rows would notice if a line had to enter L1 twice
    } else if (p->is_first && p->is_last) {
      // The panels adjoin, and memory is fastest when they are fetched in order.
      t->prefetch_gap = t->prefetch_step;
      t->prefetch_step *= t->panels;
    }
  }
  t->prefetch =
      (uintptr_t)b->data + (uintptr_t)(ahead + down / p->turns * b->lines * t->prefetch_step);
}

// Returns a full-size input of the epilogue, such as a residual, or NULL. It needs software
// prefetch, because no hardware prefetcher follows a tile down a matrix.
static const cmx_view *residual_of(const cmx_fused_task *task) {
  for (int s = 0; task != NULL && s < task->steps; s++) {
    for (int k = 0; k < kCmxStepInputs; k++) {
      const cmx_view *in = cmx_step_operands(task, s) + 1 + k;
      if (in->rows > 1 && in->cols > 1 && !(task->step[s].chained >> k & 1)) return in;
    }
  }
  return NULL;
}

CMX_INLINE void prefetch_tile(const cmx_view *v, cmx_block place) {
  for (int64_t row = place.row; row < place.row + place.rows; row++) {
    for (int64_t col = place.col; col < place.col + place.cols; col += kPanelCols)
      prefetch_outer((uintptr_t)((const real *)v->data + row * v->row_step + col));
  }
}

static void multiply_micro_panel(const pass *p, int64_t col, const pack_buffers *space) {
  const sum_of_products *s = p->sum;
  const int64_t cols = cmx_min(p->nr, p->block.cols - col);
  tile tiles[kCmxMaxProducts];
  for (int i = 0; i < p->k_block_count; i++) {
    const micro_panel b = micro_panel_of(s, &p->k_blocks[i], p->block.col + col, cols, space);
    tiles[i] = (tile){.panels = (int)cmx_ceil_div(cols, kPanelCols),
                      .b = b,
                      .c_step = p->c->row_step,
                      .alpha = (real)s->alpha,
                      .beta = p->is_first && i == 0 ? (real)s->beta : 1,
                      .prefetch = (uintptr_t)b.data};
  }
  const int64_t min_rows = p->block.rows / p->tiles_down, taller = p->block.rows % p->tiles_down;
  for (int64_t down = 0, row = 0; down < p->tiles_down; down++) {
    const int64_t rows = min_rows + (down < taller);
    if (p->is_last && p->residual != NULL)
      prefetch_tile(p->residual, (cmx_block){p->block.row + row, rows, p->block.col + col, cols});
    for (int i = 0; i < p->k_block_count; i++) {
      tile *t = &tiles[i];
      t->rows = (int)rows;
      t->a = p->k_blocks[i].a + row * kPackedStride;
      t->c = (real *)p->c->data + row * t->c_step + col;
      if (t->b.data != (const char *)space->b) aim_prefetch(t, p, col, (uint32_t)down);
      if (p->c->dtype == kCuInt32) {
        multiply_to_int32(s->kernel, *t, cols, s->alpha, p->is_first ? s->beta : 1);
      } else if (cols % kPanelCols != 0) {
        multiply_edge_tile(s->kernel, *t, cols);
      } else {
        s->kernel->multiply(t);
      }
    }
    if (p->is_last && s->epilogue != NULL && cols >= kEpilogueCols) {
      CMX_SIMD(run_epilogue)
      (&p->steps,
       (cmx_block){p->block.row + row, rows, p->block.col + col, cols - cols % kEpilogueCols});
    }
    row += rows;
  }
}

// Makes MR as large as the registers allow, and then NR. The tiles' heights differ by at most one.
static void choose_mr_and_nr(pass *p) {
  const int64_t lines = p->sum->kernel->max_accumulator_lines;
  p->tiles_down = cmx_ceil_div(p->block.rows, cmx_min(lines, kMaxMr));
  p->nr = kPanelCols * cmx_min(lines / cmx_ceil_div(p->block.rows, p->tiles_down), kMaxNrPanels);
  p->turns = p->sum->kernel->prefetches_all ? 1 : (uint32_t)p->nr / kPanelCols;
  p->prefetch_step = cmx_ceil_div(kCmxCacheLine, cmx_max(1, p->tiles_down / p->turns));
}

// Fills `patch` with a block of a convolution's implicit operand A, one tap at a time. The
// block lies within one sequence.
static void im2col(const cmx_view *patch, const pass *p, cmx_block part) {
  const cmx_taps taps = p->sum->taps;
  const cmx_view *x = p->sum->operands;
  const int64_t channels = x->cols / taps.groups, group = p->block.col / (x[1].cols / taps.groups);
  const int64_t start = part.row / taps.output_frames * taps.input_frames;
  for (int64_t done = 0, cols = 0; done < part.cols; done += cols) {
    const int64_t tap = (part.col + done) / channels, channel = (part.col + done) % channels,
                  top =
                      part.row % taps.output_frames * taps.stride + tap * taps.dilation - taps.pad,
                  first = cmx_ceil_div(cmx_max(0, -top), taps.stride),
                  end = cmx_min(part.rows,
                                cmx_ceil_div(cmx_max(0, taps.input_frames - top), taps.stride));
    cols = cmx_min(channels - channel, part.cols - done);
    for (int64_t row = 0; row < part.rows && end - first < part.rows; row++)
      memset(cmx_view_at(patch, row, done), 0, (size_t)cols * sizeof(real));
    if (end <= first) continue;
    const cmx_view to = cmx_view_block(patch, (cmx_block){first, end - first, done, cols});
    cmx_view from = cmx_view_block(x, (cmx_block){start + top + first * taps.stride, end - first,
                                                  group * channels + channel, cols});
    from.row_step *= taps.stride;
    CMX_SIMD(copy_block)(&to, &from);
  }
}

static void pack_taps(real *packed, const pass *p, cmx_block part, const pack_buffers *space) {
  const int64_t max_rows = kPatchReals / part.cols, frames = p->sum->taps.output_frames;
  for (int64_t row = 0, rows = 0; row < part.rows; row += rows) {
    rows = cmx_min(cmx_min(max_rows, part.rows - row), frames - (part.row + row) % frames);
    const cmx_view patch = cmx_view_tight(space->b, rows, part.cols, kRealType, kCuHost);
    im2col(&patch, p, (cmx_block){part.row + row, patch.rows, part.col, part.cols});
    p->sum->kernel->pack_a(packed + row * kPackedStride, &patch, space->scratch);
  }
}

static void pack_a_blocks(pass *p, int64_t number, const pack_buffers *space) {
  const sum_of_products *s = p->sum;
  p->k_block_count = 0;
  p->is_first = number == 0;
  p->is_last = true;
  for (int64_t i = 0; i < s->products; i++) {
    const cmx_view *a = &s->operands[2 * i];
    const int64_t k = a[1].rows, kc = kc_for(s, a->rows, k), first = number * kc;
    if (first >= k) continue;
    const cmx_block part = {p->block.row, p->block.rows, first, cmx_min(kc, k - first)};
    real *packed = space->a + i * p->block.rows * kPackedStride;
    if (s->taps.count > 0) {
      pack_taps(packed, p, part, space);
    } else {
      const cmx_view rows = cmx_view_block(a, part);
      s->kernel->pack_a(packed, &rows, space->scratch);
    }
    p->k_blocks[p->k_block_count++] = (k_block){packed, a + 1, first, part.cols};
    p->is_last &= first + kc >= k;
  }
}

void CMX_SIMD(macro_kernel)(const sum_of_products *s, const cmx_view *c, cmx_block block,
                            const pack_buffers *space) {
  pass p = {.sum = s, .c = c, .block = block, .residual = residual_of(s->epilogue)};
  p.steps = CMX_SIMD(epilogue_of)(s->epilogue);
  choose_mr_and_nr(&p);
  for (int64_t number = 0; !p.is_last; number++) {
    pack_a_blocks(&p, number, space);
    for (int64_t col = 0; col < block.cols; col += p.nr) multiply_micro_panel(&p, col, space);
  }
}
