// Runs a fused task on the CPU. A GEMM with prepacked weights applies the steps in its epilogue.
// After any other product, simd/steps.c applies them in registers. What is left goes through the
// steps here, one tile at a time: strided operands, conversions, and the last few columns of each
// row.
#include "base/stack.h"
#include "base/task/fusion.h"
#include "base/task/weights.h"
#include "matrix/blocks.h"
#include "matrix/cpu.h"
#include "matrix/kernels.h"

enum { kTileBytes = 16 << 10 };

static void run_tile(const cmx_fused_task *task, cmx_block tile) {
  _Alignas(64) char unstored[kTileBytes];
  cmx_view result = {0};
  for (int s = 0; s < task->steps; s++) {
    const cmx_step *step = &task->step[s];
    const cmx_view *whole = cmx_step_operands(task, s);
    const int count = 1 + cmx_arity_of(step->formula).inputs;
    cmx_view parts[1 + kCmxStepInputs];
    for (int k = 0; k < count; k++) {
      const bool down = whole[k].rows > 1, across = whole[k].cols > 1;
      const cmx_block part = {down ? tile.row : 0, down ? tile.rows : 1, across ? tile.col : 0,
                              across ? tile.cols : 1};
      parts[k] = k > 0 && s > 0 && (step->chained >> (k - 1) & 1) ? result
                 : cmx_view_is_present(&whole[k])                 ? cmx_view_block(&whole[k], part)
                                                                  : whole[k];
    }
    if (!step->stores)
      parts[0] =
          cmx_view_tight(unstored, tile.rows, tile.cols, cmx_fused_sum(task)->dtype, kCuHost);
    result = parts[0];
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a copy has an input
    if (step->copies && parts[0].dtype != parts[1].dtype) {
      cmx_copy_block(&parts[0], &parts[1]);
      continue;
    }
    // A map this small, and without sums, stays on this thread and cannot fail.
    cmx_cpu_map(&(cmx_map_task){{parts, count}, step->formula, step->alpha, step->beta});
  }
}

static void run_in_tiles(const cmx_fused_task *task, cmx_block block) {
  const int64_t elements = kTileBytes / cmx_dtype_size(cmx_fused_sum(task)->dtype);
  const int64_t cols = cmx_min(block.cols, elements), rows = elements / cols;
  for (int64_t row = 0; row < block.rows; row += rows) {
    for (int64_t col = 0; col < block.cols; col += cols) {
      run_tile(task, (cmx_block){block.row + row, cmx_min(rows, block.rows - row), block.col + col,
                                 cmx_min(cols, block.cols - col)});
    }
  }
}

typedef struct {
  const cmx_fused_task *task;
  bool in_tiles;
  int64_t finished_cols;
} steps_job;

static void run_block(const void *context, cmx_block block) {
  const steps_job *job = context;
  const cmx_kernels *kernels = cmx_kernels_for(cmx_fused_sum(job->task)->dtype);
  block.col += job->finished_cols;
  const int64_t done = job->in_tiles ? 0 : kernels->run_steps(job->task, block);
  block.col += done;
  block.cols -= done;
  if (block.cols > 0) run_in_tiles(job->task, block);
}

static CuStatus run_steps(const void *context) {
  const steps_job *job = context;
  const cmx_view *sum = cmx_fused_sum(job->task);
  cmx_for_each_block(sum->rows, sum->cols - job->finished_cols, kCmxBlockElements,
                     4 * (int64_t)job->task->steps, run_block, job);
  return kCuOk;
}

static bool has_strided_step(const cmx_fused_task *task) {
  const cmx_view *end = cmx_step_operands(task, task->steps);
  for (const cmx_view *v = cmx_step_operands(task, 0); v < end; v++) {
    if (v->cols > 1 && v->col_step != 1) return true;
  }
  return false;
}

static bool has_weights_of_one_format(const cmx_fused_task *task) {
  for (int i = 0; i < task->products; i++) {
    const cmx_view *b = cmx_fused_a_and_b(task, i) + 1;
    if (!cmx_view_is_prepacked(b) || b->dtype != cmx_fused_a_and_b(task, 0)[1].dtype) return false;
  }
  return task->products > 0;
}

static CuStatus multiply(steps_job *job) {
  const cmx_fused_task *task = job->task;
  if (has_weights_of_one_format(task) && task->taps.groups <= 1) {
    return cmx_kernels_for(kCuFloat)->fused_gemm(task, task->steps > 0 && !job->in_tiles,
                                                 &job->finished_cols);
  }
  for (int i = 0; i < task->products; i++) {
    const cmx_gemm_task product = cmx_fused_product(task, i);
    CMX_TRY(cmx_cpu_gemm(&product));
  }
  return kCuOk;
}

CuStatus cmx_cpu_fused(const cmx_fused_task *task) {
  steps_job job = {task, has_strided_step(task) || cmx_fused_converts(task), 0};
  CMX_TRY(multiply(&job));
  if (task->steps == 0 || job.finished_cols == cmx_fused_sum(task)->cols) return kCuOk;
  // This leaves room for the maps' own tiles, so that they never need a spare stack.
  return cmx_call_with_stack(2 * (size_t)kCmxTileStack, run_steps, &job);
}
