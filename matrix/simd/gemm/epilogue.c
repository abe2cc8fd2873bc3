// The GEMM's epilogue: applies a fused task's steps to a tile that is still in the L1 cache. The
// tile's rows are too short for the method of steps.c, so each step covers the whole tile before
// the next. The commonest sequence of steps has a kernel of its own.
#include "base/task/fusion.h"
#include "matrix/simd/gemm/micro-kernels.h"
#include "matrix/simd/number.h"

#if CMX_REAL_BITS == 32
enum { kRunVectors = kEpilogueCols / kLanes };

typedef struct {
  real *data;
  int64_t row_step;
  bool repeats;  // one element is broadcast along each row
} part;

CMX_INLINE part part_of(const cmx_view *v, cmx_block place) {
  static const real kOne = 1;
  if (!cmx_view_is_present(v)) return (part){(real *)&kOne, 0, true};
  const int64_t row_step = v->rows > 1 ? v->row_step : 0;
  return (part){(real *)v->data + place.row * row_step + (v->cols > 1 ? place.col : 0), row_step,
                v->cols == 1};
}

CMX_INLINE void fetch(vec in[kRunVectors][kCmxStepInputs], int inputs, const part *parts,
                      int64_t row, int64_t col) {
  UNROLLED for (int k = 0; k < inputs; k++) {
    const real *from = parts[k].data + row * parts[k].row_step;
    if (parts[k].repeats) {
      UNROLLED for (int v = 0; v < kRunVectors; v++) in[v][k] = vec_splat(*from);
    } else {
      UNROLLED for (int64_t v = 0; v < kRunVectors; v++) in[v][k] =
          vec_load(from + col + v * kLanes, kLanes, 0);
    }
  }
}

#define APPLY(name, inputs, value)                                                     \
  case kCmxMap##name:                                                                  \
    for (int64_t col = 0; col < place.cols; col += kEpilogueCols) {                    \
      for (int64_t row = 0; row < place.rows; row++) {                                 \
        vec in[kRunVectors][kCmxStepInputs], result;                                   \
        fetch(in, inputs, parts, row, col);                                            \
        UNROLLED for (int64_t v = 0; v < kRunVectors; v++) {                           \
          cmx_map_##name(&result, in[v], alpha, beta);                                 \
          vec_store(out.data + row * out.row_step + col + v * kLanes, kLanes, result); \
        }                                                                              \
      }                                                                                \
    }                                                                                  \
    break;

static void run_each_step(const cmx_fused_task *task, cmx_block place) {
  _Alignas(vec) real unstored[kMaxMr * kMaxNr];
  part out = part_of(cmx_fused_sum(task), place);
  for (int s = 0; s < task->steps; s++) {
    const cmx_step *step = &task->step[s];
    const cmx_view *views = cmx_step_operands(task, s);
    const vec alpha = vec_splat((real)step->alpha), beta = vec_splat((real)step->beta);
    part parts[kCmxStepInputs];
    UNROLLED for (int k = 0; k < kCmxStepInputs; k++) {
      parts[k] = step->chained >> k & 1 ? out : part_of(&views[1 + k], place);
    }
    out = step->stores ? part_of(views, place) : (part){unstored, kMaxNr, false};
    switch (step->formula) {
      CMX_ELEMENT_MAPS(APPLY)
      default: break;
    }
  }
}

// ---- The usual end of a layer, in one pass ----

// If step s adds another input to the previous result, or multiplies by it, returns that input.
static const cmx_view *other_input(const cmx_fused_task *task, int s, cmx_map formula) {
  if (s == task->steps || task->step[s].formula != formula) return NULL;
  const cmx_step *step = &task->step[s];
  const bool is_combine = formula == kCmxMapCombine;
  const cmx_view *other = cmx_step_operands(task, s) + (is_combine ? 1 : 2);
  const bool fits = step->chained == (is_combine ? 2 : 1) && (!is_combine || step->beta == 1);
  return fits && cmx_view_is_present(other) && other->cols > 1 ? other : NULL;
}

// Returns the row that step *s adds or multiplies by, and moves past that step, or returns NULL.
static const real *take_row(const cmx_fused_task *task, int *s, cmx_map formula) {
  const cmx_view *v = other_input(task, *s, formula);
  if (v == NULL || v->rows > 1 || (formula == kCmxMapCombine && task->step[*s].alpha != 1))
    return NULL;
  return ++*s, (const real *)v->data;
}

epilogue CMX_SIMD(epilogue_of)(const cmx_fused_task *task) {
  if (task == NULL) return (epilogue){0};
  int s = 0;
  epilogue e = {task, .bias = take_row(task, &s, kCmxMapCombine), .floor = -INFINITY};
  if (s < task->steps && task->step[s].formula == kCmxMapFloor && task->step[s].chained == 1)
    e.floor = (real)task->step[s++].alpha;
  e.scale = take_row(task, &s, kCmxMapMultiply);
  e.offset = take_row(task, &s, kCmxMapCombine);
  e.residual = other_input(task, s, kCmxMapCombine);
  if (e.residual != NULL) e.residual_scale = (real)task->step[s++].alpha;
  e.is_one_pass = s == task->steps && s > 1;
  for (int i = 0; i < task->steps; i++) e.is_one_pass &= task->step[i].stores == (i == s - 1);
  return e;
}

CMX_INLINE vec load_or(const real *row, int64_t col, real otherwise) {
  return row != NULL ? vec_load(row + col, kLanes, 0) : vec_splat(otherwise);
}

static void run_one_pass(const epilogue *e, cmx_block place) {
  const cmx_fused_task *task = e->task;
  const part in = part_of(cmx_fused_sum(task), place),
             out = part_of(cmx_step_operands(task, task->steps - 1), place),
             residual = e->residual != NULL ? part_of(e->residual, place) : (part){0};
  const vec floor = vec_splat(e->floor), residual_scale = vec_splat(e->residual_scale);
  for (int64_t col = 0; col < place.cols; col += kEpilogueCols) {
    vec bias[kRunVectors], scale[kRunVectors], offset[kRunVectors];
    UNROLLED for (int64_t v = 0; v < kRunVectors; v++) {
      const int64_t at = place.col + col + v * kLanes;
      // Adding -0 changes no value, not even the sign of a zero.
      bias[v] = load_or(e->bias, at, -0.0F), offset[v] = load_or(e->offset, at, -0.0F);
      scale[v] = load_or(e->scale, at, 1);
    }
    for (int64_t row = 0; row < place.rows; row++) {
      UNROLLED for (int64_t v = 0; v < kRunVectors; v++) {
        const int64_t at = col + v * kLanes;
        vec x[kCmxStepInputs] = {vec_load(in.data + row * in.row_step + at, kLanes, 0) + bias[v]},
            y;
        cmx_map_Floor(&y, x, floor, floor);
        y = y * scale[v] + offset[v];
        if (residual.data != NULL)
          y += residual_scale * vec_load(residual.data + row * residual.row_step + at, kLanes, 0);
        vec_store(out.data + row * out.row_step + at, kLanes, y);
      }
    }
  }
}

void CMX_SIMD(run_epilogue)(const epilogue *e, cmx_block place) {
  e->is_one_pass ? run_one_pass(e, place) : run_each_step(e->task, place);
}
#else
epilogue CMX_SIMD(epilogue_of)(const cmx_fused_task *task) { return (epilogue){.task = task}; }

void CMX_SIMD(run_epilogue)(CMX_UNUSED const epilogue *e, CMX_UNUSED cmx_block place) {
  __builtin_unreachable();  // only GEMMs with weights have an epilogue
}
#endif
