// Maps on the CPU. Each formula has one loop, over rows that are contiguous or constant. Any other
// operand is staged through a tile in the cache. Column sums are accumulated in `real` for a few
// rows at a time, and in double beyond that.
//
// Short rows would leave lanes idle. So their tiles are flattened: staged without padding or
// broadcasting, and mapped as one long row.
#include "base/task/map.h"

#include "base/allocate.h"
#include "base/stack.h"
#include "base/task/task.h"
#include "matrix/blocks.h"
#include "matrix/cpu.h"
#include "matrix/simd/number.h"

enum {
  kStageElements = (1 << 14) / sizeof(real),  // for all the staged operands together
  kSumElements = (1 << 14) / sizeof(real),
  kRowsInReal = 32,
  kTransposedCols = 64,
  kMaxSegments = 32,
  kMinFlattenedRows = 16,
  kFlattenedElements = 64 * kLanes,
};

#define ERFC(lane, unused) (real) erfc(x[lane])
vec CMX_SIMD(erfc)(vec x) { return (vec){EACH_LANE(ERFC, 0)}; }

// One row of each operand, and the bytes from there to the next row. An input whose mask is 0 has
// one value for a whole row.
typedef struct {
  real *results[kCmxMaxOutputs + kCmxMaxSums];
  const real *in[kCmxMaxInputs];
  int64_t mask[kCmxMaxInputs];
  real alpha, beta;
  unsigned mixed;  // a bit for each input that is double when `real` is float, or the reverse
  int64_t result_steps[kCmxMaxOutputs], in_steps[kCmxMaxInputs];
} row_set;

// Selects a row. An input with one value is broadcast into `spare`, where its masked offsets stay.
// Fields are copied one by one, because wide loads would wait for the caller's narrow stores.
CMX_INLINE void select_row(row_set *row, const row_set *first, int64_t r, cmx_arity arity,
                           vec spare[][kStrideVectors]) {
  row->alpha = first->alpha, row->beta = first->beta;
  CMX_UNROLL for (int k = 0; k < arity.outputs + arity.sums; k++) {
    const int64_t bytes = k < arity.outputs ? r * first->result_steps[k] : 0;
    row->results[k] = bytes == 0 ? first->results[k] : (real *)((char *)first->results[k] + bytes);
  }
  CMX_UNROLL for (int k = 0; k < arity.inputs; k++) {
    row->mask[k] = first->mask[k];
    row->in[k] = (const real *)((const char *)first->in[k] + r * first->in_steps[k]);
    if (row->mask[k] != 0) continue;
    const vec value = vec_splat(*row->in[k]);
    UNROLLED for (int v = 0; v < kStrideVectors; v++) spare[k][v] = value;
    row->in[k] = (const real *)spare[k];
  }
}

CMX_INLINE void load_inputs(vec *in, int inputs, const row_set *rows, unsigned mixed, int64_t sweep,
                            int64_t within, int64_t count) {
  CMX_UNROLL for (int k = 0; k < inputs; k++) {
    in[k] = mixed >> k & 1 ? load_other_precision(rows->in[k], sweep + within, count)
                           : vec_load(rows->in[k] + (sweep & rows->mask[k]) + within, count, 1);
  }
}

CMX_INLINE void store_results(const vec *out, cmx_arity arity, const row_set *rows, int64_t i,
                              int64_t count) {
  CMX_UNROLL for (int k = 0; k < arity.outputs + arity.sums; k++) {
    const bool optional = k < arity.outputs && arity.outputs > 1;
    if (!optional || rows->results[k] != NULL)
      vec_update(rows->results[k] + i, count, out[k], (real)(k >= arity.outputs));
  }
}

#define COMPUTE_VECTOR(name, out, mixed, sweep, within, count)            \
  do {                                                                    \
    vec in[kCmxMaxInputs];                                                \
    load_inputs(in, arity.inputs, &rows, mixed, sweep, within, count);    \
    cmx_map_##name(out, in, vec_splat(rows.alpha), vec_splat(rows.beta)); \
  } while (0)

#define MAP_VECTOR(name, mixed, sweep, within, count)            \
  do {                                                           \
    vec out[kCmxMaxOutputs + kCmxMaxSums];                       \
    COMPUTE_VECTOR(name, out, mixed, sweep, within, count);      \
    store_results(out, arity, &rows, (sweep) + (within), count); \
  } while (0)

// A load waits for any masked store that spans it, so a partial vector would delay the next row.
// A row ends instead with a whole vector that overlaps the one before. That vector is computed
// first, because the output may be an input.
#define DEFINE_LOOP(name, ...)                                                                    \
  static void map_##name(const row_set *first, int64_t count, int64_t n) {                        \
    const cmx_arity arity = cmx_arity_of(kCmxMap##name);                                          \
    const int vectors = arity.inputs > 4 ? 1 : kStrideVectors;                                    \
    const unsigned mixed = cmx_map_mixes(kCmxMap##name) ? first->mixed : 0;                       \
    const bool overlaps = arity.sums == 0 && n > kLanes && n % kLanes != 0;                       \
    const int64_t end = overlaps ? n - n % kLanes : n;                                            \
    vec spare[kCmxMaxInputs][kStrideVectors], last[kCmxMaxOutputs + kCmxMaxSums] = {{0}};         \
    for (int64_t r = 0; r < count; r++) {                                                         \
      row_set rows;                                                                               \
      select_row(&rows, first, r, arity, spare);                                                  \
      if (overlaps) COMPUTE_VECTOR(name, last, mixed, n - kLanes, 0, kLanes);                     \
      int64_t i = 0;                                                                              \
      for (; mixed != 0 && i + kLanes <= end; i += kLanes) MAP_VECTOR(name, mixed, i, 0, kLanes); \
      for (; i + vectors * kLanes <= end; i += vectors * kLanes) {                                \
        UNROLLED for (int v = 0; v < vectors; v++) MAP_VECTOR(name, 0, i, v *kLanes, kLanes);     \
      }                                                                                           \
      for (; i < end; i += kLanes) MAP_VECTOR(name, mixed, i, 0, cmx_min(kLanes, end - i));       \
      if (overlaps) store_results(last, arity, &rows, n - kLanes, kLanes);                        \
    }                                                                                             \
  }
CMX_ALL_MAPS(DEFINE_LOOP)

#define LOOP(name, ...) map_##name,
static void (*const kLoops[])(const row_set *, int64_t, int64_t) = {CMX_ALL_MAPS(LOOP)};

typedef struct {
  const cmx_map_task *task;
  cmx_arity arity;
  cmx_map_layout map;
  int64_t tile_rows, tile_cols;
  bool transposes;  // whether any input is transposed
  bool flattens;    // whether a tile is mapped as one row
  int64_t panels, segment_rows;
  double *partials;  // [segment][sum][column]
} plan;

CMX_INLINE bool is_grouped(const plan *p, const cmx_view *v) {
  return v->cols > 1 && v->cols < p->map.cols;
}

CMX_INLINE bool is_staged(const plan *p, const cmx_view *v) {
  if (!cmx_view_is_present(v) || (v->row_step == 0 && v->col_step == 0)) return false;
  const bool is_real = v->dtype == kRealType;
  if (v->col_step == 0) return p->flattens || !is_real;
  if (v->col_step != 1 || is_grouped(p, v)) return true;
  if (p->flattens) return !is_real || v->row_step != p->map.cols;
  return !is_real && !(cmx_map_mixes(p->task->formula) && !cmx_dtype_is_16bit(v->dtype));
}

// Broadcasts each row's value. A vector store may spill into the next row, which then overwrites
// it.
static void spread_column(const cmx_view *stage, const cmx_view *column) {
  const span from = {column->data, column->row_step, column->dtype};
  const int64_t rows = stage->rows, cols = stage->cols;
  real *to = (real *)stage->data;
  for (int64_t row = 0; row < rows; row++, to += cols) {
    const vec value = vec_splat(span_element(from, row));
    for (int64_t col = 0; col < cols; col += kLanes) vec_store(to + col, kLanes, value);
  }
}

// Broadcasts each group's value. A vector store may spill into the next group, which then
// overwrites it.
static void spread_groups(const cmx_view *stage, const cmx_view *v, cmx_block tile, int64_t group) {
  const int64_t first = tile.col / group, skipped = tile.col % group;
  for (int64_t row = 0; row < stage->rows; row++) {
    real *to = (real *)stage->data + row * stage->row_step;
    const real *from = (const real *)v->data + (tile.row + row) * v->row_step + first;
    for (int64_t col = 0, end = group - skipped; col < tile.cols; col = end, end += group, from++) {
      do {
        vec_store(to + col, kLanes, vec_splat(*from));
        col += kLanes;
      } while (col < end && col < tile.cols);
    }
  }
}

CMX_INLINE cmx_view block_of(const cmx_view *v, cmx_block block) {
  return cmx_view_is_present(v) ? cmx_view_block(v, block) : *v;
}

// Returns an operand's tile in the form that the loops need. A staged tile takes its memory from
// *space.
CMX_INLINE cmx_view tile_of(const plan *p, const cmx_view *v, cmx_block tile, real **space) {
  if (!is_staged(p, v)) return block_of(v, tile);
  const bool one_row = v->row_step == 0 && !p->flattens, one_col = v->col_step == 0 && !p->flattens;
  cmx_view stage =
      cmx_view_tight(*space, one_row ? 1 : tile.rows, one_col ? 1 : tile.cols, kRealType, kCuHost);
  const int64_t held = p->flattens ? p->tile_rows : stage.rows;  // the same in every tile
  *space += cmx_round_up(held * stage.cols, kLanes) + kLanes;
  if (one_row) stage.row_step = 0;
  if (one_col) stage.col_step = 0;
  return stage;
}

// Adding one row at a time would spend most of the time loading and storing the totals.
static int64_t add_rows_in_fours(real *sums, const cmx_view *in, cmx_block tile) {
  int64_t row = 0;
  for (const int64_t step = in->row_step; row + 4 <= tile.rows && in->col_step == 1; row += 4) {
    const real *from = (const real *)in->data + row * step;
    FOR_EACH_VECTOR_UNROLLED(tile.cols, {
      vec x[4];
      UNROLLED for (int r = 0; r < 4; r++) x[r] = vec_load(from + r * step + i, count, 0);
      vec_update(sums + i, count, (x[0] + x[1]) + (x[2] + x[3]), 1);
    });
  }
  return row;
}

static void map_rows(const plan *p, const cmx_view *outputs, const cmx_view *inputs, cmx_block tile,
                     real *sums, int64_t sum_step) {
  const cmx_arity arity = p->arity;
  const bool plain_sums = p->task->formula == kCmxMapColumnSums && arity.inputs == 1;
  const int64_t done = plain_sums ? add_rows_in_fours(sums, inputs, tile) : 0;
  if (done == tile.rows) return;
  real scalars[kCmxMaxInputs];
  row_set rows;
  rows.alpha = (real)p->task->alpha;
  rows.beta = (real)p->task->beta;
  rows.mixed = 0;
  for (int k = 0; k < arity.outputs; k++) {
    const bool is_present = cmx_view_is_present(&outputs[k]);
    rows.results[k] = is_present ? (real *)outputs[k].data : NULL;
    rows.result_steps[k] = is_present ? outputs[k].row_step * (int64_t)sizeof(real) : 0;
  }
  for (int k = 0; k < arity.sums; k++) rows.results[arity.outputs + k] = sums + k * sum_step;
  for (int k = 0; k < arity.inputs; k++) {
    const cmx_view *in = &inputs[k];
    const bool is_present = cmx_view_is_present(in), moves = is_present && in->col_step != 0;
    rows.mask[k] = moves ? -1 : 0;
    rows.in_steps[k] = is_present ? in->row_step * cmx_dtype_size(in->dtype) : 0;
    if (moves || rows.in_steps[k] != 0) {
      rows.in[k] = (const real *)cmx_view_at(in, done, 0);
      rows.mixed |= (unsigned)(in->dtype != kRealType) << k;
    } else {
      scalars[k] = is_present ? (real)cmx_view_get(in, 0, 0) : 1;
      rows.in[k] = &scalars[k];
    }
  }
  kLoops[p->task->formula](&rows, tile.rows - done, tile.cols);
}

// `follows` says that `space` still holds the tile above.
static void map_tile(const plan *p, cmx_block tile, bool follows, real *space, real *sums,
                     int64_t sum_step) {
  cmx_view outputs[kCmxMaxOutputs], inputs[kCmxMaxInputs];
  for (int k = 0; k < p->arity.outputs; k++)
    outputs[k] = tile_of(p, &p->map.outputs[k], tile, &space);
  for (int k = 0; k < p->arity.inputs; k++) {
    const cmx_view *in = &p->map.inputs[k];
    if (k > 0 && is_staged(p, in) && memcmp(in, in - 1, offsetof(cmx_view, name)) == 0) {
      inputs[k] = inputs[k - 1];  // one operand, given twice
      continue;
    }
    inputs[k] = tile_of(p, in, tile, &space);
    if (!is_staged(p, in) || (follows && p->flattens && in->row_step == 0)) continue;
    if (is_grouped(p, in)) {
      spread_groups(&inputs[k], in, tile, p->map.group);
    } else if (in->col_step == 0) {
      const cmx_view part = cmx_view_block(in, tile);
      spread_column(&inputs[k], &part);
    } else {
      const cmx_view part =
          cmx_view_block(in, (cmx_block){tile.row, inputs[k].rows, tile.col, tile.cols});
      cmx_copy_block(&inputs[k], &part);
    }
  }
  const cmx_block flattened = {0, 1, 0, tile.rows * tile.cols};
  map_rows(p, outputs, inputs, p->flattens ? flattened : tile, sums, sum_step);
  for (int k = 0; k < p->arity.outputs; k++) {
    if (!is_staged(p, &p->map.outputs[k])) continue;
    const cmx_view part = cmx_view_block(&p->map.outputs[k], tile);
    cmx_copy_block(&part, &outputs[k]);
  }
}

static void map_tiles(const plan *p, cmx_block block, real *sums, int64_t sum_step) {
  vec space[kStageElements / kLanes + 2 * (kCmxMaxInputs + kCmxMaxOutputs)];
  for (int64_t row = 0; row < block.rows; row += p->tile_rows) {
    for (int64_t col = 0; col < block.cols; col += p->tile_cols) {
      const cmx_block tile = {block.row + row, cmx_min(p->tile_rows, block.rows - row),
                              block.col + col, cmx_min(p->tile_cols, block.cols - col)};
      map_tile(p, tile, row > 0, (real *)space, sums != NULL ? sums + col : NULL, sum_step);
    }
  }
}

static void map_staged_block(const void *context, cmx_block block) {
  map_tiles(context, block, NULL, 0);
}

static void map_block(const void *context, cmx_block block) {
  const plan *p = context;
  cmx_view outputs[kCmxMaxOutputs], inputs[kCmxMaxInputs];
  for (int k = 0; k < p->arity.outputs; k++) outputs[k] = block_of(&p->map.outputs[k], block);
  for (int k = 0; k < p->arity.inputs; k++) inputs[k] = block_of(&p->map.inputs[k], block);
  map_rows(p, outputs, inputs, block, NULL, 0);
}

// Rows of a few vectors are worth flattening only if they are unpadded, or staged anyway.
static bool should_flatten(const plan *p) {
  const int64_t cols = p->map.cols;
  if (p->map.rows < kMinFlattenedRows || cols == 0 || cols > 4 * kLanes) return false;
  if (p->task->formula == kCmxMapColumnSums) return cols <= kLanes / 4;
  const cmx_view *subject = cmx_map_subject(p->task);
  return cols <= kLanes * 3 / 4 || subject->row_step == cols || subject->dtype != kRealType;
}

// Returns whether the map needs tiles.
static bool choose_tiles(plan *p) {
  p->flattens = should_flatten(p);
  int staged = 0;
  for (int k = 0; k < p->arity.outputs; k++) staged += is_staged(p, &p->map.outputs[k]);
  p->transposes = false;
  bool all_broadcast = staged == 0;
  for (const cmx_view *in = p->map.inputs; in < p->map.inputs + p->arity.inputs; in++) {
    staged += is_staged(p, in);
    p->transposes |= cmx_view_is_transposed(in);
    all_broadcast &= !is_staged(p, in) || in->row_step == 0;
  }
  p->tile_rows = p->map.rows;
  p->tile_cols = p->map.cols;
  if (p->flattens) {
    const int64_t elements = kStageElements / cmx_max(1, cmx_max(staged, p->arity.sums));
    p->tile_rows = cmx_min(elements - elements % kLanes, kFlattenedElements) / p->map.cols;
    if (p->tile_rows > kLanes) p->tile_rows -= p->tile_rows % kLanes;
    return true;
  }
  if (staged == 0) return false;
  p->tile_cols = cmx_min(p->map.cols, p->transposes ? kTransposedCols : kStageElements / staged);
  if (!all_broadcast) p->tile_rows = cmx_max(1, kStageElements / staged / p->tile_cols);
  return true;
}

// ---- Sums. An item is a segment of the rows in a panel of the columns. ----

CMX_INLINE int64_t panel_cols(const plan *p) {
  return kSumElements / p->arity.sums / kLanes * kLanes;
}

static void add_to_doubles(double *restrict to, const real *restrict from, int64_t rows,
                           int64_t cols) {
  FOR_EACH_VECTOR(0, cols, {
    vec total = vec_splat(0);
    for (int64_t row = 0; row < rows; row++) total += vec_load(from + row * cols + i, count, 0);
    for (int lane = 0; lane < count; lane++) to[i + lane] += total[lane];
  });
}

static void add_items(void *context, int64_t first, int64_t last) {
  const plan *p = context;
  const int count = p->arity.sums;
  vec memory[kSumElements / kLanes];
  real *sums = (real *)memory;
  // Each row of a flattened tile has sums of its own.
  const int64_t sum_rows = p->flattens ? cmx_min(p->tile_rows, p->map.rows) : 1;
  const bool in_fours = p->task->formula == kCmxMapColumnSums && !p->flattens;
  const int64_t band = (in_fours ? 4 : sum_rows) * kRowsInReal;
  for (int64_t item = first; item < last; item++) {
    const int64_t segment = item / p->panels, col = item % p->panels * panel_cols(p);
    const int64_t cols = cmx_min(panel_cols(p), p->map.cols - col),
                  step = cmx_round_up(sum_rows * cols, kLanes);
    const int64_t end = cmx_min((segment + 1) * p->segment_rows, p->map.rows);
    for (int64_t row = segment * p->segment_rows; row < end; row += band) {
      memset(sums, 0, (size_t)(count * step) * sizeof(real));
      map_tiles(p, (cmx_block){row, cmx_min(band, end - row), col, cols}, sums, step);
      for (int k = 0; k < count; k++)
        add_to_doubles(p->partials + (segment * count + k) * p->map.cols + col, sums + k * step,
                       sum_rows, cols);
    }
  }
}

CMX_INLINE int64_t element_cost(const plan *p) { return 2 * p->task->operands.count; }

CMX_INLINE void store_sums(const plan *p, cmx_map formula, int count, cmx_sum_targets targets) {
  const int64_t cols = p->map.cols;
  const double *totals = p->partials;
  for (int64_t col = 0; col < cols; col++) {
    double sums[kCmxMaxSums];
    for (int k = 0; k < count; k++) sums[k] = totals[k * cols + col];
    cmx_store_sums(formula, count, targets, col, sums);
  }
}

// The common case, in which the compiler knows the formula and the type.
static void store_real_sums(const plan *p, cmx_sum_targets targets) {
  cmx_view sums = *targets.sums;
  sums.dtype = kRealType;
  targets.sums = &sums;
  store_sums(p, kCmxMapColumnSums, 1, targets);
}

static CuStatus map_with_sums(plan *p) {
  const int count = p->arity.sums;
  const int64_t rows = p->map.rows, cols = p->map.cols;
  p->panels = cmx_ceil_div(cols, panel_cols(p));
  p->segment_rows = cmx_round_up(rows / kMaxSegments + 1, 8 * kRowsInReal);
  const int64_t segments = cmx_ceil_div(rows, p->segment_rows);
  p->partials = cmx_calloc((size_t)(cmx_max(segments, 1) * count * cols + 1), sizeof(double));
  if (p->partials == NULL) return cmx_no_workspace();
  cmx_parallel_for(segments * p->panels, rows * cols * element_cost(p), add_items, p);
  const cmx_sum_targets targets = {p->map.sums, &p->map.inputs[1], rows, p->task->alpha,
                                   p->task->beta};
  for (int64_t segment = 1; segment < segments; segment++) {
    for (int64_t i = 0; i < count * cols; i++)
      p->partials[i] += p->partials[segment * count * cols + i];
  }
  p->task->formula == kCmxMapColumnSums && p->map.sums->dtype == kRealType
      ? store_real_sums(p, targets)
      : store_sums(p, p->task->formula, count, targets);
  free(p->partials);
  return kCuOk;
}

static CuStatus map_through_tiles(const void *context) {
  plan *p = (plan *)context;
  if (p->arity.sums > 0) return map_with_sums(p);
  cmx_for_each_block(p->map.rows, p->map.cols,
                     p->transposes ? 2 * kTransposedCols : kCmxBlockElements, element_cost(p),
                     map_staged_block, p);
  return kCuOk;
}

void CMX_SIMD(map_run)(cmx_map formula, void *out, const void *const in[kCmxStepInputs], int64_t n,
                       double alpha, double beta) {
  static const real kOne = 1;
  row_set rows;
  rows.results[0] = out;
  rows.result_steps[0] = 0;
  UNROLLED for (int k = 0; k < kCmxStepInputs; k++) {
    rows.in[k] = in[k] != NULL ? in[k] : &kOne;
    rows.mask[k] = in[k] != NULL ? -1 : 0;
    rows.in_steps[k] = 0;
  }
  rows.alpha = (real)alpha;
  rows.beta = (real)beta;
  rows.mixed = 0;
  kLoops[formula](&rows, 1, n);
}

// Adding to a diagonal is common, and is bound by memory, so it is not staged. Returns false for
// any other task.
static bool shift_with_gaps(const cmx_map_task *task) {
  const cmx_view *out = task->operands.at, *in = out + 1;
  if (task->formula != kCmxMapShift || out->rows > 1 || out->col_step == 1 ||
      out->dtype != kRealType || in->dtype != kRealType || in->cols != out->cols)
    return false;
  real *to = (real *)out->data;
  const real *from = (const real *)in->data, alpha = (real)task->alpha;
  const int64_t n = out->cols, to_step = out->col_step, from_step = in->col_step;
  _Pragma("GCC unroll 8") for (int64_t i = 0; i < n; i++) to[i * to_step] =
      from[i * from_step] + alpha;
  return true;
}

CuStatus CMX_SIMD(map)(const cmx_map_task *task) {
  if (shift_with_gaps(task)) return kCuOk;
  plan p;  // not zeroed: that would cost more than a small map
  p.task = task;
  p.arity = cmx_arity_of(task->formula);
  cmx_init_map_layout(&p.map, task);
  if (choose_tiles(&p) || p.arity.sums > 0)
    return cmx_call_with_stack(kCmxTileStack, map_through_tiles, &p);
  cmx_for_each_block(p.map.rows, p.map.cols, kCmxBlockElements, element_cost(&p), map_block, &p);
  return kCuOk;
}
