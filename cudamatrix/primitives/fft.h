// The rules of Fourier transforms and of the DCT basis.
#pragma once

#include "cudamatrix/primitives/rules.h"

static inline CuStatus check_fft(cmx_task task) {
  const cmx_view *out = &task.fft->out, *in = &task.fft->in;
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_pair(in, out, kCmxArithmeticTypes));
  if (in->cols % 2 != 0 || in->cols > 1 << 30)
    return cmx_fail(kCuErrorShape, "the length of %s must be even, and at most 2^30", in->name);
  if (task.fft->form != kCmxPowerFft) return cmx_check_elementwise(out, in);
  if (out->rows == in->rows && out->cols == in->cols / 2 + 1) return cmx_check_disjoint(out, in);
  return cmx_fail(kCuErrorShape, "%s must be half as long as %s, plus one", out->name, in->name);
}

static inline bool simplify_fft(cmx_task task, cmx_remainder *left) {
  left->out = &task.fft->out;
  return cmx_view_is_empty(&task.fft->in);
}

// The conventional flop count, which is that of the radix-2 algorithm.
static inline cmx_arithmetic fft_arithmetic(cmx_task task) {
  const double reals = (double)task.fft->in.cols,
               points = task.fft->form == kCmxComplexFft ? reals / 2 : reals;
  return (cmx_arithmetic){0, 2.5 * (double)task.fft->in.rows * reals * log2(points)};
}

static inline const cmx_view *fft_subject(cmx_task task) { return &task.fft->in; }

static const cmx_primitive_rules cmx_fft_rules = {.check = check_fft,
                                                  .access = cmx_writes_first,
                                                  .subject = fft_subject,
                                                  .simplify = simplify_fft,
                                                  .arithmetic = fft_arithmetic};

static inline CuStatus check_cosines(cmx_task task) {
  CMX_TRY(cmx_check_output(&task.cosines->out));
  return cmx_check_type(&task.cosines->out, kCmxArithmeticTypes);
}

static const cmx_primitive_rules cmx_cosines_rules = {.check = check_cosines,
                                                      .access = cmx_writes_first};
