// The GEMM's epilogue: applies a fused task's steps to a tile that is still in the L1 cache. The
// tile's rows are too short for the method of steps.c, so each step covers the whole tile before
// the next.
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

void CMX_SIMD(run_epilogue)(const cmx_fused_task *task, cmx_block place) {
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
#else
void CMX_SIMD(run_epilogue)(CMX_UNUSED const cmx_fused_task *task, CMX_UNUSED cmx_block place) {
  __builtin_unreachable();  // only GEMMs with weights have an epilogue
}
#endif
