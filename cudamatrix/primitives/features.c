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

const cmx_primitive_rules cmx_frames_rules = {.check = check_together,
                                              .access = cmx_writes_first_two};

const cmx_primitive_rules cmx_bands_rules = {.check = check_together, .access = cmx_writes_first};
