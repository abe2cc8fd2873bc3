// The rules of framing and of filterbanks. Only features/ creates these tasks, with valid shapes,
// but an operand may still have been freed or be on the wrong device.
#pragma once

#include "cudamatrix/primitives/rules.h"

static inline CuStatus check_together(cmx_task task) {
  const cmx_operands operands = cmx_operands_of(task);
  CMX_FOR_EACH_OPERAND(v, operands) {
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(cmx_check_operand(v));
    CMX_TRY(cmx_check_same_device(v, operands.at));
  }
  return kCuOk;
}

static const cmx_primitive_rules cmx_frames_rules = {.check = check_together,
                                                     .access = cmx_writes_first_two};

static const cmx_primitive_rules cmx_bands_rules = {.check = check_together,
                                                    .access = cmx_writes_first};
