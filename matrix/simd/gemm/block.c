// The loops round the micro-kernels. A pass takes a slab of each product. It packs those rows of a,
// which stay in the second-level cache, and goes through b by strips and down each strip by tiles.
#include "matrix/simd/gemm/block.h"

#include "base/task/fusion.h"

// One product's part in a pass.
typedef struct {
  const real *a;
  const cmx_view *b;
  int64_t first, terms;
} slab;

// The slabs of a sum are about equal, and do not depend on the block. Rows of b that are read where
// they lie are as many streams for the prefetcher, so they come few at a time.
static int64_t slab_length(const sum_of_products *s, int64_t rows, int64_t terms) {
  const int64_t most = s->b_in_place ? (rows == 1    ? 16
                                        : rows <= 16 ? 32
                                                     : 64)
                                     : cmx_min(kSlabWords * s->how->a_terms, kMaxSlabTerms);
  return terms <= most ? most : cmx_round_up(cmx_ceil_div(terms, cmx_ceil_div(terms, most)), 16);
}

// ---- Strips ----

static strip laid_out_strip(const method *how, const slab *from, int64_t col) {
  const cmx_view weights = cmx_view_transposed(*from->b);
  return (strip){cmx_weight_at(&weights, col, from->first), cmx_ceil_div(from->terms, how->b_terms),
                 kCmxLine, weights.row_step * kCmxLine / how->b_terms,
                 (const real *)cmx_weights_scales(&weights) + col};
}

static strip strip_of(const sum_of_products *s, const slab *from, int64_t col, int64_t cols,
                      const packing_space *space) {
  static const real kOnes[kMaxTileCols] = {[0 ... kMaxTileCols - 1] = 1};
  if (cmx_view_is_prepacked(from->b)) return laid_out_strip(s->how, from, col);
  const cmx_view b = cmx_view_block(from->b, (cmx_block){from->first, from->terms, col, cols});
  if (s->b_in_place && cols % kPanelCols == 0)
    return (strip){b.data, b.rows, b.row_step * (int64_t)sizeof(real), kCmxLine, kOnes};
  const int64_t panels = cmx_ceil_div(cols, kPanelCols);
  s->how->pack_b(space->b, panels * kPanelCols, &b, space->spare);
  return (strip){(const char *)space->b, cmx_ceil_div(b.rows, s->how->b_terms), panels * kCmxLine,
                 kCmxLine, kOnes};
}

// ---- Tiles ----

// The last columns go through a whole tile on the stack.
static void multiply_ragged(const method *how, tile t, int64_t cols) {
  _Alignas(vec) real whole[kMaxTileRows][kMaxTileCols];
  real *const c = t.c;
  const int64_t c_step = t.c_step;
  for (int64_t r = 0; r < t.rows && t.beta != 0; r++) {
    memset(&whole[r][cols / kPanelCols * kPanelCols], 0, kCmxLine);
    FOR_EACH_VECTOR(0, cols,
                    vec_store(whole[r] + i, kLanes, vec_load(c + r * c_step + i, count, 0)););
  }
  t.c = whole[0];
  t.c_step = kMaxTileCols;
  how->multiply(&t);
  for (int64_t r = 0; r < t.rows; r++)
    FOR_EACH_VECTOR(0, cols,
                    vec_store(c + r * c_step + i, count, vec_load(whole[r] + i, kLanes, 0)););
}

// A slab's sums are exact in float. The rest of the arithmetic is unsigned, so that it wraps.
static void multiply_to_int32(const method *how, tile t, int64_t cols, double alpha, double beta) {
  _Alignas(vec) real sums[kMaxTileRows][kMaxTileCols];
  real *const c = t.c;
  const int64_t c_step = t.c_step;
  t.c = sums[0];
  t.c_step = kMaxTileCols;
  t.alpha = 1;
  t.beta = 0;
  how->multiply(&t);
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
  int64_t tiles_down, strip_cols, ahead_step;
  int slabs;
  slab slab[kCmxMaxProducts];
  bool is_first, is_last;
  const cmx_view *bypass;
} pass;

// The tiles of a strip share the prefetching of the next, or after the last, of the next pass's
// first. Each takes a panel, or part of one if they are many.
static void aim_prefetch(tile *t, const pass *p, int64_t col, uint32_t down) {
  const strip *b = &t->b;
  const uint32_t panels = (uint32_t)p->strip_cols / kPanelCols;
  const int64_t cols_on = col + p->strip_cols < p->block.cols ? p->strip_cols : -col;
  const int64_t next =
      cols_on / kPanelCols * b->panel_step + (cols_on > 0 ? 0 : b->lines * b->line_step);
  t->ahead_step = p->sum->b_in_place ? b->line_step : p->ahead_step;
  t->ahead = (uintptr_t)b->data + (uintptr_t)(next + down % panels * b->panel_step +
                                              down / panels * b->lines * t->ahead_step);
}

// A whole matrix that the steps read, if there is one. No prefetcher follows a strip down it.
static const cmx_view *bypass_of(const cmx_fused_task *task) {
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

static void multiply_strip(const pass *p, int64_t col, const packing_space *space) {
  const sum_of_products *s = p->sum;
  const int64_t cols = cmx_min(p->strip_cols, p->block.cols - col);
  tile tiles[kCmxMaxProducts];
  for (int i = 0; i < p->slabs; i++) {
    const strip b = strip_of(s, &p->slab[i], p->block.col + col, cols, space);
    tiles[i] = (tile){.panels = (int)cmx_ceil_div(cols, kPanelCols),
                      .b = b,
                      .c_step = p->c->row_step,
                      .alpha = (real)s->alpha,
                      .beta = p->is_first && i == 0 ? (real)s->beta : 1,
                      .ahead = (uintptr_t)b.data};
  }
  const int64_t least_rows = p->block.rows / p->tiles_down, taller = p->block.rows % p->tiles_down;
  for (int64_t down = 0, row = 0; down < p->tiles_down; down++) {
    const int64_t rows = least_rows + (down < taller);
    if (p->is_last && p->bypass != NULL)
      prefetch_tile(p->bypass, (cmx_block){p->block.row + row, rows, p->block.col + col, cols});
    for (int i = 0; i < p->slabs; i++) {
      tile *t = &tiles[i];
      t->rows = (int)rows;
      t->a = p->slab[i].a + row * kPackedStep;
      t->c = (real *)p->c->data + row * t->c_step + col;
      if (t->b.data != (const char *)space->b) aim_prefetch(t, p, col, (uint32_t)down);
      if (p->c->dtype == kCuInt32) {
        multiply_to_int32(s->how, *t, cols, s->alpha, p->is_first ? s->beta : 1);
      } else if (cols % kPanelCols != 0) {
        multiply_ragged(s->how, *t, cols);
      } else {
        s->how->multiply(t);
      }
    }
    if (p->is_last && s->epilogue != NULL && cols >= kEpilogueCols) {
      CMX_SIMD(run_epilogue)
      (s->epilogue,
       (cmx_block){p->block.row + row, rows, p->block.col + col, cols - cols % kEpilogueCols});
    }
    row += rows;
  }
}

// Tiles are as tall as they may be, and then as wide. Their heights differ by one at most.
static void shape_tiles(pass *p) {
  const int64_t lines = p->sum->how->most_lines_of_sums;
  p->tiles_down = cmx_ceil_div(p->block.rows, cmx_min(lines, kMaxTileRows));
  p->strip_cols =
      kPanelCols * cmx_min(lines / cmx_ceil_div(p->block.rows, p->tiles_down), kMaxTilePanels);
  p->ahead_step = cmx_ceil_div(kCmxLine, cmx_max(1, p->tiles_down * kPanelCols / p->strip_cols));
}

// Fills a patch with that part of a convolution's left factor, a tap at a time.
static void unfold(const cmx_view *patch, const pass *p, cmx_block part) {
  const cmx_taps taps = p->sum->taps;
  const cmx_view *x = p->sum->factors;
  const int64_t channels = x->cols / taps.groups, group = p->block.col / (x[1].cols / taps.groups);
  for (int64_t done = 0, cols = 0; done < part.cols; done += cols) {
    const int64_t tap = (part.col + done) / channels, channel = (part.col + done) % channels,
                  top = part.row * taps.stride + tap * taps.dilation - taps.pad,
                  first = cmx_ceil_div(cmx_max(0, -top), taps.stride),
                  end = cmx_min(part.rows, cmx_ceil_div(cmx_max(0, x->rows - top), taps.stride));
    cols = cmx_min(channels - channel, part.cols - done);
    for (int64_t row = 0; row < part.rows && end - first < part.rows; row++)
      memset(cmx_view_at(patch, row, done), 0, (size_t)cols * sizeof(real));
    if (end <= first) continue;
    const cmx_view to = cmx_view_block(patch, (cmx_block){first, end - first, done, cols});
    cmx_view from = cmx_view_block(
        x, (cmx_block){top + first * taps.stride, end - first, group * channels + channel, cols});
    from.row_step *= taps.stride;
    CMX_SIMD(copy_block)(&to, &from);
  }
}

static void pack_taps(real *packed, const pass *p, cmx_block part, const packing_space *space) {
  const int64_t most_rows = kPatchReals / part.cols;
  for (int64_t row = 0; row < part.rows; row += most_rows) {
    const cmx_view patch = cmx_view_tight(space->b, cmx_min(most_rows, part.rows - row), part.cols,
                                          kRealType, kCuHost);
    unfold(&patch, p, (cmx_block){part.row + row, patch.rows, part.col, part.cols});
    p->sum->how->pack_a(packed + row * kPackedStep, &patch, space->spare);
  }
}

static void pack_slabs(pass *p, int64_t number, const packing_space *space) {
  const sum_of_products *s = p->sum;
  p->slabs = 0;
  p->is_first = number == 0;
  p->is_last = true;
  for (int64_t i = 0; i < s->products; i++) {
    const cmx_view *a = &s->factors[2 * i];
    const int64_t terms = a[1].rows, length = slab_length(s, a->rows, terms),
                  first = number * length;
    if (first >= terms) continue;
    const cmx_block part = {p->block.row, p->block.rows, first, cmx_min(length, terms - first)};
    real *packed = space->a + i * p->block.rows * kPackedStep;
    if (s->taps.count > 0) {
      pack_taps(packed, p, part, space);
    } else {
      const cmx_view rows = cmx_view_block(a, part);
      s->how->pack_a(packed, &rows, space->spare);
    }
    p->slab[p->slabs++] = (slab){packed, a + 1, first, part.cols};
    p->is_last &= first + length >= terms;
  }
}

void CMX_SIMD(sum_block)(const sum_of_products *s, const cmx_view *c, cmx_block block,
                         const packing_space *space) {
  pass p = {.sum = s, .c = c, .block = block, .bypass = bypass_of(s->epilogue)};
  shape_tiles(&p);
  for (int64_t number = 0; !p.is_last; number++) {
    pack_slabs(&p, number, space);
    for (int64_t col = 0; col < block.cols; col += p.strip_cols) multiply_strip(&p, col, space);
  }
}
