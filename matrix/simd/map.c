// Elementwise formulas.
#include "matrix/blocks.h"
#include "matrix/simd/simd.h"

CMX_INLINE vec evaluate(cmx_map formula, vec a, real alpha) {
  switch (formula) {
#define VALUE(name, value) \
  case kCmxMap##name: return value;
    CMX_MAPS(VALUE)
#undef VALUE
    default: __builtin_unreachable();
  }
}

CMX_INLINE void map_run(cmx_map formula, span out, span a, int64_t n, real alpha) {
  FOR_EACH_VECTOR(0, n,
                  span_store(out, i, count, evaluate(formula, span_load(a, i, count, 0), alpha)););
}

static void map_block(const void *context, cmx_block block) {
  const cmx_task *task = context;
  const real alpha = (real)task->alpha;
  for (int64_t row = block.row; row < block.row + block.rows; row++) {
    const span out = span_of_row(&task->out, row, block.col);
    const span a = span_of_row(&task->a, row, block.col);
    if (!span_is_native(out) || !span_is_native(a)) {
      map_run(task->variant, out, a, block.cols, alpha);
      continue;
    }
    switch ((cmx_map)task->variant) {
#define RUN(name, value)                                                         \
  case kCmxMap##name:                                                            \
    map_run(kCmxMap##name, span_native(out), span_native(a), block.cols, alpha); \
    break;
      CMX_MAPS(RUN)
#undef RUN
    }
  }
}

void CMX_SIMD(map)(const cmx_task *task) {
  cmx_task job = *task;
  cmx_view_join_rows(&job.out, &job.a);
  cmx_for_each_block(job.out.rows, job.out.cols, kCmxBlockElements, 2, map_block, &job);
}
