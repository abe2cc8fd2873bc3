// An interpreter for the steps of a fused task. A run of a row goes through all the steps in
// registers, so the arithmetic overlaps the wait for memory.
#include "base/task/fusion.h"
#include "base/task/map.h"
#include "matrix/simd/number.h"

enum { kRunVectors = 8, kRun = kRunVectors * kLanes };

// A step's operands in one row. An input whose mask is 0 repeats its first run.
typedef struct {
  real *out;                       // NULL if it is not stored
  const real *in[kCmxStepInputs];  // NULL for the previous step's result
  int64_t mask[kCmxStepInputs];
  vec constants[kCmxStepInputs][kRunVectors];
} step_row;

// Returns a row of a map's input. An absent or constant input is broadcast into the `vectors`
// vectors of `spare`. *mask is then 0, so that masked offsets stay inside `spare`.
CMX_INLINE const real *input_row(const cmx_view *in, int64_t row, vec *spare, int vectors,
                                 int64_t *mask) {
  const bool moves = cmx_view_is_present(in) && in->col_step != 0;
  *mask = moves ? -1 : 0;
  if (moves) return (const real *)cmx_view_at(in, row, 0);
  const vec value = vec_splat(cmx_view_is_present(in) ? (real)cmx_view_get(in, row, 0) : 1);
  for (int v = 0; v < vectors; v++) spare[v] = value;
  return (const real *)spare;
}

static void point_at_row(step_row *to, const cmx_fused_task *task, int s, int64_t row) {
  const cmx_step *step = &task->step[s];
  const cmx_view *out = cmx_step_operands(task, s);
  to->out = step->stores ? (real *)out->data + row * out->row_step : NULL;
  for (int k = 0; k < cmx_arity_of(step->formula).inputs; k++) {
    cmx_view in = out[1 + k];
    cmx_view_broadcast(&in);
    const bool chained = s > 0 && (step->chained >> k & 1);
    to->in[k] = chained ? NULL : input_row(&in, row, to->constants[k], kRunVectors, &to->mask[k]);
  }
}

// Loads come in bursts between the steps. The L1 cache allows too few outstanding misses to keep
// the memory busy meanwhile, so this prefetches only to L2.
CMX_INLINE void prefetch_run(const real *from) {
  enum { kAhead = 4096, kLine = 64 };
  UNROLLED for (size_t at = 0; at < kRun * sizeof(real); at += kLine)
      prefetch_outer((uintptr_t)from + kAhead + at);
}

CMX_INLINE void fetch(vec in[kRunVectors][kCmxStepInputs], int inputs, const step_row *step,
                      int64_t col, const vec *before) {
  UNROLLED for (int k = 0; k < inputs; k++) {
    if (step->in[k] == NULL) {
      UNROLLED for (int v = 0; v < kRunVectors; v++) in[v][k] = before[v];
    } else {
      const real *from = step->in[k] + (col & step->mask[k]);
      prefetch_run(from);
      UNROLLED for (int v = 0; v < kRunVectors; v++) in[v][k] =
          vec_load(from + v * kLanes, kLanes, 0);
    }
  }
}

#define APPLY(name, inputs, value)                                                                 \
  case kCmxMap##name:                                                                              \
    fetch(in, inputs, step, col, result);                                                          \
    UNROLLED for (int v = 0; v < kRunVectors; v++) cmx_map_##name(&result[v], in[v], alpha, beta); \
    break;

static void run_row(const cmx_fused_task *task, const step_row *steps, int64_t first, int64_t end) {
  vec result[kRunVectors] = {0};
  for (int64_t col = first; col < end; col += kRun) {
    for (int s = 0; s < task->steps; s++) {
      const step_row *step = &steps[s];
      const vec alpha = vec_splat((real)task->step[s].alpha),
                beta = vec_splat((real)task->step[s].beta);
      vec in[kRunVectors][kCmxStepInputs];
      switch (task->step[s].formula) {
        CMX_ELEMENT_MAPS(APPLY)
        default: break;
      }
      if (step->out == NULL) continue;
      real *to = step->out + col;
      UNROLLED for (int v = 0; v < kRunVectors; v++) vec_store(to + v * kLanes, kLanes, result[v]);
    }
  }
}

int64_t CMX_SIMD(run_steps)(const cmx_fused_task *task, cmx_block block) {
  const int64_t cols = block.cols / kRun * kRun;
  if (cols == 0) return 0;
  step_row steps[kCmxMaxSteps];
  for (int64_t row = block.row; row < block.row + block.rows; row++) {
    for (int s = 0; s < task->steps; s++) point_at_row(&steps[s], task, s, row);
    run_row(task, steps, block.col, block.col + cols);
  }
  return cols;
}
