// Cuts a softmax into tiles that fit in the cache. Lines that fit in one tile are read from memory
// once. Longer ones are summarised tile by tile, merged, and finished in a second pass. Tiles
// depend on the shape alone, so the thread count does not change the result.

#include "base/allocate.h"
#include "base/parallel.h"
#include "matrix/simd/simd.h"
#include "matrix/simd/softmax-tile.h"

enum {
  kLineTile = 1 << 15,
  kColumnTileLength = 256,
  kColumnTileWidth = 2048 / sizeof(real),
  kElementCost = 8,
};

typedef struct {
  const cmx_softmax_task *task;
  cmx_lines lines;
  bool native;  // every operand is contiguous and of type `real`
  int64_t tile_length, segments, panels;
  real *maxima, *sums;  // [segment][line], if there are several segments
} plan;

typedef struct {
  int64_t block, start, length, column, width;
} tile;

CMX_INLINE span span_at(const plan *p, const cmx_line_operand *operand, tile t, bool native) {
  const span whole = {operand->data, p->lines.width == 1 ? operand->step : 1, p->task->in.dtype};
  return span_moved(native ? span_native(whole) : whole,
                    t.block * operand->batch_step + t.start * operand->step + t.column);
}

static tile tile_at(const plan *p, int64_t index) {
  const int64_t column = index % p->panels * kColumnTileWidth;
  const int64_t start = index / p->panels % p->segments * p->tile_length;
  return (tile){index / p->panels / p->segments, start,
                cmx_min(p->tile_length, p->lines.length - start), column,
                cmx_min(kColumnTileWidth, p->lines.width - column)};
}

CMX_INLINE void summarise_as(const plan *p, tile t, real *maxima, real *sums, bool native) {
  const span a = span_at(p, &p->lines.a, t, native), b = span_at(p, &p->lines.b, t, native);
  if (p->lines.width > 1) {
    columns_summarise(a, p->lines.a.step, t.length, t.width, maxima, sums);
  } else if (cmx_softmax_is_diff(p->task->form)) {
    *maxima = 0;
    *sums = line_sum(p->task->form, a, b, t.length, 0, NULL);
  } else {
    *maxima = line_max(a, t.length);
    *sums = line_sum(kCmxSoftmaxPlain, a, b, t.length, *maxima, NULL);
  }
}

CMX_INLINE void finish_as(const plan *p, tile t, const real *maxima, const real *sums,
                          bool native) {
  const cmx_softmax_form form = p->task->form;
  const span out = span_at(p, &p->lines.out, t, native), a = span_at(p, &p->lines.a, t, native);
  if (p->lines.width == 1) {
    line_finish(form, out, a, span_at(p, &p->lines.b, t, native), t.length, *maxima, *sums);
    return;
  }
  real norms[kColumnTileWidth];
  for (int64_t i = 0; i < t.width; i++) norms[i] = normaliser(form, sums[i]);
  columns_finish(form, out, p->lines.out.step, a, p->lines.a.step, t.length, t.width, maxima,
                 norms);
}

static void summarise(const plan *p, tile t, real *maxima, real *sums) {
  p->native ? summarise_as(p, t, maxima, sums, true) : summarise_as(p, t, maxima, sums, false);
}

static void finish(const plan *p, tile t, const real *maxima, const real *sums) {
  if (!cmx_view_is_present(&p->task->out)) return;
  p->native ? finish_as(p, t, maxima, sums, true) : finish_as(p, t, maxima, sums, false);
}

CMX_INLINE void store_total(const plan *p, int64_t line, real maximum, double sum) {
  const cmx_view *total = &p->task->log_sums;
  if (!cmx_view_is_present(total)) return;
  cmx_store_real(cmx_view_at(total, 0, line), total->dtype, maximum + log(sum));
}

// The commonest case keeps the exponentials in the output, and so computes each only once. Returns
// their sum.
CMX_INLINE real plain_row(real *out, span a, int64_t n, real maximum) {
  const real sum = line_sum(kCmxSoftmaxPlain, a, a, n, maximum, out);
  const real norm = normaliser(kCmxSoftmaxPlain, sum);
  FOR_EACH_VECTOR(0, n, vec_store(out + i, count, vec_load(out + i, count, 0) * norm););
  return sum;
}

void CMX_SIMD(softmax_run)(void *out, const void *in, int64_t n) {
  const span a = {(char *)in, 1, kRealType};
  plain_row(out, a, n, line_max(a, n));
}

static void run_plain_rows(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  const int64_t n = p->lines.length;
  for (int64_t row = first; row < last; row++) {
    const tile t = {row, 0, n, 0, 1};
    const span a = span_at(p, &p->lines.a, t, true);
    real *out = (real *)span_at(p, &p->lines.out, t, true).data;
    const real maximum = line_max(a, n);
    store_total(p, row, maximum, plain_row(out, a, n, maximum));
  }
}

CMX_INLINE void run_short_lines_as(const plan *p, int64_t first, int64_t count, bool native) {
  const cmx_softmax_task *task = p->task;
  const cmx_lines *l = &p->lines;
  const tile t = {first, 0, l->length, 0, 1};
  vec x[kShortLine], g[kShortLine];
  load_short_lines(x, span_at(p, &l->a, t, native), l->a.batch_step, count, l->length);
  if (cmx_softmax_is_diff(task->form)) {
    load_short_lines(g, span_at(p, &l->b, t, native), l->b.batch_step, count, l->length);
    short_lines_backward(task->form, x, g, l->length);
  } else {
    vec maxima, sums;
    short_lines_forward(task->form, x, l->length, &maxima, &sums);
    for (int i = 0; i < count && cmx_view_is_present(&task->log_sums); i++)
      store_total(p, first + i, maxima[i], sums[i]);
  }
  if (cmx_view_is_present(&task->out))
    store_short_lines(span_at(p, &l->out, t, native), l->out.batch_step, count, l->length, x);
}

// An item is kLanes lines.
static void run_short_lines(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  for (int64_t line = first * kLanes; line < last * kLanes; line += kLanes) {
    const int64_t count = cmx_min(kLanes, p->lines.batch - line);
    p->native ? run_short_lines_as(p, line, count, true)
              : run_short_lines_as(p, line, count, false);
  }
}

CMX_INLINE void run_line_as(const plan *p, int64_t line, bool native) {
  const tile t = {line, 0, p->lines.length, 0, 1};
  real maximum, sum;
  summarise_as(p, t, &maximum, &sum, native);
  if (cmx_view_is_present(&p->task->out)) finish_as(p, t, &maximum, &sum, native);
  store_total(p, line, maximum, sum);
}

static void run_whole_lines(void *context, int64_t first, int64_t last) {
  plan p = *(const plan *)context;
  p.lines.width = 1;  // as it is, but now the compiler drops the code for columns
  for (int64_t line = first; line < last; line++)
    p.native ? run_line_as(&p, line, true) : run_line_as(&p, line, false);
}

static void run_whole_tiles(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  real maxima[kColumnTileWidth], sums[kColumnTileWidth];
  for (int64_t index = first; index < last; index++) {
    const tile t = tile_at(p, index);
    summarise(p, t, maxima, sums);
    finish(p, t, maxima, sums);
  }
}

static int64_t first_line(const plan *p, tile t) { return t.block * p->lines.width + t.column; }
static int64_t line_count(const plan *p) { return p->lines.batch * p->lines.width; }

static void summarise_tiles(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  for (int64_t index = first; index < last; index++) {
    const tile t = tile_at(p, index);
    const int64_t at = t.start / p->tile_length * line_count(p) + first_line(p, t);
    summarise(p, t, p->maxima + at, p->sums + at);
  }
}

// Merges the segments' summaries of each line into that of its first segment.
static void merge_lines(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  const int64_t step = line_count(p), end = p->segments * step;
  for (int64_t line = first; line < last; line++) {
    real maximum = -REAL_MAX;
    for (int64_t at = line; at < end; at += step)
      maximum = p->maxima[at] > maximum ? p->maxima[at] : maximum;
    double sum = 0;
    for (int64_t at = line; at < end; at += step)
      sum += p->sums[at] * exp((double)p->maxima[at] - maximum);
    p->maxima[line] = maximum;
    p->sums[line] = (real)sum;
    store_total(p, line, maximum, sum);
  }
}

static void finish_tiles(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  for (int64_t index = first; index < last; index++) {
    const tile t = tile_at(p, index);
    finish(p, t, p->maxima + first_line(p, t), p->sums + first_line(p, t));
  }
}

static CuStatus run_in_two_passes(plan *p, int64_t cost) {
  p->segments = cmx_ceil_div(p->lines.length, p->tile_length);
  const int64_t summaries = p->segments * line_count(p);
  const int64_t tiles = p->lines.batch * p->segments * p->panels;
  p->maxima = cmx_calloc(2 * (size_t)summaries, sizeof(real));
  if (p->maxima == NULL) return cmx_no_workspace();
  p->sums = p->maxima + summaries;
  cmx_parallel_for(tiles, cost, summarise_tiles, p);
  cmx_parallel_for(line_count(p), summaries * 8 * kElementCost, merge_lines, p);
  cmx_parallel_for(tiles, cost, finish_tiles, p);
  free(p->maxima);
  return kCuOk;
}

CuStatus CMX_SIMD(softmax)(const cmx_softmax_task *task) {
  const cmx_lines lines = cmx_lines_of(task);
  const bool along = lines.width == 1;
  const bool adjacent = !along || (lines.out.step == 1 && lines.a.step == 1 && lines.b.step == 1);
  plan p = {task,
            lines,
            task->in.dtype == kRealType && adjacent,
            along ? kLineTile : kColumnTileLength,
            1,
            cmx_ceil_div(lines.width, kColumnTileWidth),
            NULL,
            NULL};
  const int64_t cost = task->in.rows * task->in.cols * kElementCost;
  if (lines.length > p.tile_length) return run_in_two_passes(&p, cost);
  if (along && lines.length > 0 && lines.length <= kShortLine && lines.batch >= kLanes) {
    cmx_parallel_for(cmx_ceil_div(lines.batch, kLanes), cost, run_short_lines, &p);
  } else if (along && p.native && task->form == kCmxSoftmaxPlain &&
             cmx_view_is_present(&task->out)) {
    cmx_parallel_for(lines.batch, cost, run_plain_rows, &p);
  } else {
    cmx_parallel_for(lines.batch * p.panels, cost, along ? run_whole_lines : run_whole_tiles, &p);
  }
  return kCuOk;
}
