// Operations that broadcast a vector, or tile a smaller matrix, over a matrix.
#include "cumatrix/broadcast.h"

#include "base/task/index.h"
#include "cudamatrix/ops/index.h"
#include "cudamatrix/ops/map.h"

CuStatus CuMatrix_AddVecToRows(CuMatrix m, double alpha, CuVector row, double beta) {
  return CMX_APPLY(Combine, alpha, beta, MAT(m), cmx_in_each_row(cmx_either_precision(VEC(row))),
                   cmx_beta_input(MAT(m), beta));
}

CuStatus CuMatrix_AddVecToCols(CuMatrix m, double alpha, CuVector col, double beta) {
  return CMX_APPLY(Combine, alpha, beta, MAT(m), cmx_in_each_column(cmx_either_precision(VEC(col))),
                   cmx_beta_input(MAT(m), beta));
}

CuStatus CuMatrix_MulColsVec(CuMatrix m, CuVector scale) {
  return CMX_APPLY(Multiply, 0, 0, MAT(m), MAT(m), cmx_in_each_row(VEC(scale)));
}

CuStatus CuMatrix_MulRowsVec(CuMatrix m, CuVector scale) {
  return CMX_APPLY(Multiply, 0, 0, MAT(m), MAT(m), cmx_in_each_column(VEC(scale)));
}

// Multiplies by the reciprocals, because a division for each element would make a CPU
// compute-bound.
static CuStatus divide_rows(const cmx_map_task *as_given) {
  CMX_TRY(cmx_check(as_given));
  if (cmx_dtype_is_16bit(as_given->operands.at->dtype))
    return cmx_dispatch(as_given);  // to round once
  const cmx_view m = as_given->operands.at[0],
                 divisor = cmx_view_transposed(as_given->operands.at[2]);
  cmx_view inverse;
  CMX_TRY(cmx_create_scratch(&inverse, 1, m.rows, m.dtype, m.device));
  const cmx_map_task invert = CMX_MAP_TASK(Invert, 0, 0, inverse, divisor);
  const cmx_map_task multiply = CMX_MAP_TASK(Multiply, 0, 0, m, m, cmx_in_each_column(inverse));
  const CuStatus status = cmx_dispatch(&invert);
  return cmx_release_scratch(&inverse, status == kCuOk ? cmx_dispatch(&multiply) : status);
}

CuStatus CuMatrix_DivRowsVec(CuMatrix m, CuVector divisor) {
  const cmx_map_task task =
      CMX_MAP_TASK(Divide, 0, 0, MAT(m), MAT(m), cmx_in_each_column(VEC(divisor)));
  return CMX_OPERATION(__func__, &task, divide_rows(&task));
}

CuStatus CuMatrix_MulRowsGroupMat(CuMatrix m, CuMatrix a) {
  return CMX_APPLY(MultiplyGroups, 0, 0, MAT(m), MAT(m), cmx_in_groups(MAT(a)));
}

CuStatus CuMatrix_AddDiagVecMat(CuMatrix m, double alpha, CuVector x, CuMatrix a, CuTranspose ta,
                                double beta) {
  return CMX_APPLY(AddProduct, alpha, beta, MAT(m), MAT_OP(a, ta), cmx_in_each_column(VEC(x)),
                   cmx_beta_input(MAT(m), beta));
}

CuStatus CuMatrix_AddMatDiagVec(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                                double beta) {
  return CMX_APPLY(AddProduct, alpha, beta, MAT(m), MAT_OP(a, ta), cmx_in_each_row(VEC(x)),
                   cmx_beta_input(MAT(m), beta));
}

CuStatus CuMatrix_AddOuterProductPlusMinus(CuMatrix plus, CuMatrix minus, double alpha, CuVector x,
                                           CuVector y) {
  return CMX_APPLY(SplitProduct, alpha, 0, MAT(plus), MAT(minus), cmx_in_each_column(VEC(x)),
                   cmx_in_each_row(VEC(y)), MAT(plus), MAT(minus));
}

static bool tiles(const cmx_view *small, const cmx_view *large) {
  if (cmx_view_is_empty(large)) return true;
  return cmx_group_size(large->rows, small->rows) > 0 &&
         cmx_group_size(large->cols, small->cols) > 0;
}

static cmx_move_task add_tiles(cmx_view to, cmx_update update, double alpha, cmx_view from) {
  return cmx_move_of(kCmxGatherRows, to, update, alpha, from, (cmx_view){0},
                     (cmx_index_form){kCmxTiles, .limit = from.rows});
}

// Tiles are gathered along rows, so whichever side is smaller is transposed first.
static CuStatus add_blocks(const cmx_view *m, double alpha, const cmx_view *a) {
  cmx_view operands[] = {*m, *a, *m};
  const cmx_map_task add = cmx_map_of(kCmxMapCombine, alpha, 1, operands);
  if (m->rows == a->rows && m->cols == a->cols) return cmx_execute(&add);
  cmx_move_task gather = add_tiles(*m, kCmxAdd, alpha, *a);
  CMX_TRY(cmx_check(&gather));
  if (!tiles(m, a) && !tiles(a, m))
    return cmx_fail(kCuErrorShape, "neither m nor a divides into tiles of the other's shape");
  if (cmx_view_is_empty(m) || cmx_view_is_empty(a)) return kCuOk;
  // The conversion of a 16-bit operand to float also transposes it.
  if (!(a->flags & kCmxTransposed) || cmx_tiles_fill_a_gpu(&gather) || cmx_dtype_is_16bit(a->dtype))
    return cmx_dispatch(&gather);
  if (tiles(a, m)) {
    const CuStatus status = cmx_stage(&gather.from, a, a->dtype, a->device);
    return cmx_release_scratch(&gather.from, status == kCuOk ? cmx_dispatch(&gather) : status);
  }

  cmx_view sum;
  CMX_TRY(cmx_create_scratch(&sum, m->cols, m->rows, m->dtype, m->device));
  gather = add_tiles(sum, kCmxSet, 1, cmx_view_transposed(*a));
  operands[1] = cmx_view_transposed(sum);
  const CuStatus status = cmx_dispatch(&gather);
  return cmx_release_scratch(&sum, status == kCuOk ? cmx_dispatch(&add) : status);
}

CuStatus CuMatrix_AddMatBlocks(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta) {
  const cmx_view v[] = {MAT(m), MAT_OP(a, ta)};
  return CMX_OPERATION_ON(__func__, v, add_blocks(&v[0], alpha, &v[1]));
}
