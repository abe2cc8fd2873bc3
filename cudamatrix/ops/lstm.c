// Slices the LSTM's matrices into the blocks and rows that its maps take: see base/task/lstm.h.
#include "cumatrix/lstm.h"

#include "cudamatrix/ops/map.h"

enum { kUnits = 5, kScales = 3, kPeepholes = 3 };

typedef struct {
  cmx_view views[kCmxMaxOutputs + kCmxMaxSums + kCmxMaxInputs];
  int count;
} operand_list;

// Appends `count` adjacent blocks of m to the list, starting with `part`.
static void add_parts(operand_list *list, const cmx_view *m, int count, cmx_block part,
                      uint32_t flags) {
  for (int k = 0; k < count; k++) {
    cmx_view *v = &list->views[list->count++];
    *v = cmx_with_flags(*m, flags);
    if (part.rows > 0 && part.cols > 0 && cmx_view_is_present(m))
      v->data = cmx_view_at(m, part.row, part.col);
    v->rows = cmx_view_is_present(m) ? part.rows : 0;
    v->cols = part.cols;
    flags &kCmxRepeatsDown ? part.row++ : (part.col += part.cols);
  }
}

static void add_blocks(operand_list *list, const cmx_view *m, int count, int64_t cells) {
  add_parts(list, m, count, (cmx_block){0, m->rows, 0, cells}, 0);
}

static void add_rows(operand_list *list, const cmx_view *m, int count, uint32_t flags) {
  add_parts(list, m, count, (cmx_block){0, 1, 0, m->cols}, flags | kCmxRepeatsDown);
}

static void add_input(operand_list *list, const cmx_view *input, int64_t cells) {
  add_blocks(list, input, kUnits, cells);
  add_parts(list, input->cols > kUnits * cells ? input : &(cmx_view){0}, kScales,
            (cmx_block){0, input->rows, kUnits * cells, 1}, kCmxRepeatsAcross);
}

static CuStatus check_shape(const cmx_view *m, int64_t rows, int64_t cols) {
  if (!cmx_view_is_present(m)) return kCuOk;
  CMX_TRY(cmx_check_operand(m));
  if (m->rows == rows && m->cols == cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "%s must have %lld rows and %lld columns", m->name,
                  (long long)rows, (long long)cols);
}

static CuStatus check_layer(const cmx_view *output, const cmx_view *input, const cmx_view *params) {
  CMX_TRY(cmx_check_operand(input));
  const int64_t cells = input->cols / kUnits, extra = input->cols % kUnits;
  if (extra != 0 && extra != kScales)
    return cmx_fail(kCuErrorShape, "input must have 5 H or 5 H + 3 columns");
  CMX_TRY(check_shape(params, kPeepholes, cells));
  return check_shape(output, input->rows, 2 * cells);
}

static CuStatus forward(const cmx_view *output, const cmx_view *input, const cmx_view *params) {
  CMX_TRY(check_layer(output, input, params));
  operand_list list = {0};
  add_blocks(&list, output, 2, params->cols);
  add_input(&list, input, params->cols);
  add_rows(&list, params, kPeepholes, 0);
  const cmx_map_task task = cmx_map_of(kCmxMapLstm, 0, 0, list.views);
  return cmx_execute(&task);
}

CuStatus CuMatrix_ComputeLstmNonlinearity(CuMatrix output, CuMatrix input, CuMatrix params) {
  const cmx_view v[] = {MAT(output), MAT(input), MAT(params)};
  return CMX_OPERATION_ON(__func__, v, forward(&v[0], &v[1], &v[2]));
}

typedef union {
  struct {
    cmx_view input_deriv, input, params, output_deriv, deriv_sum_in, config;
    cmx_view params_deriv, value_sum, deriv_sum, repair_sum;
  };
  cmx_view all[10];
} backward_operands;

static CuStatus check_backward(const backward_operands *o) {
  CMX_TRY(check_layer(&o->output_deriv, &o->input, &o->params));
  const int64_t cells = o->params.cols;
  CMX_TRY(check_shape(&o->input_deriv, o->input.rows, o->input.cols));
  CMX_TRY(check_shape(&o->config, 1, 2 * kUnits));
  CMX_TRY(check_shape(&o->params_deriv, kPeepholes, cells));
  CMX_TRY(check_shape(&o->repair_sum, kUnits, cells));
  const cmx_view *const statistics[] = {&o->deriv_sum_in, &o->value_sum, &o->deriv_sum};
  for (int k = 0; k < CMX_COUNT(statistics); k++) {
    CMX_TRY(check_shape(statistics[k], kUnits, cells));
    if (cmx_view_is_present(statistics[k]) && statistics[k]->dtype != kCuDouble)
      return cmx_fail(kCuErrorType, "%s must be double", statistics[k]->name);
  }
  for (const cmx_view *v = o->all; v < &o->repair_sum; v++)
    CMX_TRY(cmx_check_disjoint(&o->repair_sum, v));
  if (cmx_view_is_present(&o->repair_sum)) {
    CMX_TRY(cmx_check_output(&o->repair_sum));
    CMX_TRY(cmx_check_same_type(&o->input, &o->repair_sum));
  }
  return cmx_check_pair(&o->input, &o->config, kCmxArithmeticTypes);
}

// The self-repair counts go to scratch memory first, so that a later failure changes no output.
static CuStatus backward_with(const backward_operands *o, double count, const cmx_view *scratch) {
  cmx_view halves[2] = {*scratch, *scratch};
  for (int k = 0; k < 2; k++) CMX_TRY(cmx_slice(&halves[k], k * kUnits, kUnits, 0, scratch->cols));
  const cmx_view *repairs = &halves[0],
                 counts = cmx_view_is_present(&o->repair_sum) ? halves[1] : o->repair_sum;
  const cmx_view thresholds = cmx_view_block(&o->config, (cmx_block){0, 1, 0, kUnits});
  const cmx_view scales = cmx_view_block(&o->config, (cmx_block){0, 1, kUnits, kUnits});
  const cmx_map_task repair =
      CMX_MAP_TASK(LstmRepair, count + 1, (double)o->input.rows, *repairs, counts,
                   cmx_either_precision(o->deriv_sum_in), cmx_in_each_column(thresholds),
                   cmx_in_each_column(scales));
  operand_list list = {0};
  add_blocks(&list, &o->input_deriv, kUnits, repairs->cols);
  add_rows(&list, &o->params_deriv, kPeepholes, 0);
  add_rows(&list, &o->value_sum, kUnits, kCmxEitherPrecision | kCmxAccumulates);
  add_rows(&list, &o->deriv_sum, kUnits, kCmxEitherPrecision | kCmxAccumulates);
  add_input(&list, &o->input, repairs->cols);
  add_blocks(&list, &o->output_deriv, 2, repairs->cols);
  add_rows(&list, &o->params, kPeepholes, 0);
  add_rows(&list, repairs, kUnits, 0);
  const cmx_map_task gradients = cmx_map_of(kCmxMapLstmBackward, 1, 1, list.views);
  CMX_TRY(cmx_check(&gradients));
  CMX_TRY(cmx_execute(&repair));
  CMX_TRY(cmx_dispatch(&gradients));
  return cmx_dispatch(&(cmx_copy_task){.to = o->repair_sum, .from = counts});
}

static CuStatus backward(const backward_operands *o, double count) {
  CMX_TRY(check_backward(o));
  if (!(count >= 0)) return cmx_fail(kCuErrorArgument, "count_in must be 0 or more");
  cmx_view repairs;
  CMX_TRY(
      cmx_create_scratch(&repairs, 2 * kUnits, o->params.cols, o->input.dtype, o->input.device));
  repairs.name = o->input.name;  // for errors, since it has the input's type and device
  return cmx_release_scratch(&repairs, backward_with(o, count, &repairs));
}

static cmx_view optional(cmx_view m) {
  return m.flags == 0 && m.data == NULL && m.rows == 0 && m.cols == 0 ? (cmx_view){0} : m;
}

CuStatus CuMatrix_BackpropLstmNonlinearity(CuMatrix input_deriv, CuMatrix input, CuMatrix params,
                                           CuMatrix output_deriv, CuMatrix deriv_sum_in,
                                           CuVector self_repair_config, double count_in,
                                           CuMatrix params_deriv, CuMatrix value_sum_out,
                                           CuMatrix deriv_sum_out, CuMatrix self_repair_sum_out) {
  const backward_operands o = {.all = {optional(MAT(input_deriv)), MAT(input), MAT(params),
                                       MAT(output_deriv), MAT(deriv_sum_in),
                                       VEC(self_repair_config), optional(MAT(params_deriv)),
                                       optional(MAT(value_sum_out)), optional(MAT(deriv_sum_out)),
                                       optional(MAT(self_repair_sum_out))}};
  return CMX_OPERATION_ON(__func__, o.all, backward(&o, count_in));
}
