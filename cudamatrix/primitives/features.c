// Only features/ makes these tasks, with shapes that fit. What may still be wrong is that an
// operand has been freed, or is in the wrong place.
#include "cudamatrix/primitives/rules.h"

static CuStatus check_together(cmx_task task) {
  const cmx_operands operands = cmx_operands_of(task);
  CMX_FOR_EACH_OPERAND(v, operands) {
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(cmx_check_operand(v));
    CMX_TRY(cmx_check_same_device(v, operands.at));
  }
  return kCuOk;
}

static cmx_access frames_access(cmx_task task, const cmx_view *operand) {
  return operand == &task.frames->log_energies ? kCmxWrites : cmx_writes_first(task, operand);
}

const cmx_primitive_rules cmx_frames_rules = {cmx_primitive_name,
                                              check_together,
                                              cmx_first_operand,
                                              frames_access,
                                              cmx_skip_if_first_is_empty,
                                              NULL,
                                              NULL};

const cmx_primitive_rules cmx_bands_rules = {cmx_primitive_name,
                                             check_together,
                                             cmx_first_operand,
                                             cmx_writes_first,
                                             cmx_skip_if_first_is_empty,
                                             NULL,
                                             NULL};
