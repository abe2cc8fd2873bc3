// The verification primitive. Each form computes one output element independently, in double, and
// both back ends simply call it for every element.
#pragma once

#include "base/task/gemm.h"

// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
CMX_SHARED uint64_t cmx_mix_bits(uint64_t x) {
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

CMX_SHARED double cmx_pattern_part(uint64_t seed, uint64_t place, CuDtype t) {
  const uint64_t bits =
      cmx_mix_bits(cmx_mix_bits(seed) + (place + 1) * UINT64_C(0x9e3779b97f4a7c15));
  if (cmx_dtype_is_integer(t)) return (double)(bits >> 56) - 128;
  return (double)(bits >> 10) / (double)(UINT64_C(1) << 53) - 1;
}

CMX_SHARED CuComplex cmx_reference_product(const cmx_verify_task *task, int64_t row, int64_t col) {
  const bool is_complex = cmx_dtype_is_complex(task->out.dtype);
  CuComplex sum = {0, 0};
  for (int64_t k = 0; k < task->a.cols && !cmx_is_zero(task->alpha); k++) {
    sum = cmx_multiply_add(cmx_element(&task->a, row, k), cmx_element(&task->b, k, col), sum,
                           is_complex);
  }
  return cmx_scale_and_add(task->alpha, sum, task->beta, &task->out, row, col);
}

// The error measures for part of a matrix. With n rows of output, row i covers the elements i, i +
// n, i + 2n and so on.
typedef struct {
  double absolute, relative, distance, norm;  // the last two are 2-norms
} cmx_difference;

CMX_SHARED void cmx_difference_absorb(cmx_difference *whole, cmx_difference part) {
  whole->absolute = fmax(whole->absolute, part.absolute);
  whole->relative = fmax(whole->relative, part.relative);
  whole->distance = hypot(whole->distance, part.distance);
  whole->norm = hypot(whole->norm, part.norm);
}

CMX_SHARED cmx_difference cmx_difference_of(CuComplex x, CuComplex r) {
  const double distance = hypot(x.re == r.re ? 0 : x.re - r.re, x.im == r.im ? 0 : x.im - r.im);
  const double norm = hypot(r.re, r.im);
  const cmx_difference unbounded = {INFINITY, INFINITY, INFINITY, 0};
  const cmx_difference d = {distance, distance == 0 ? 0 : distance / norm, distance,
                            isfinite(norm) ? norm : 0};
  return isfinite(distance) ? d : unbounded;
}

CMX_SHARED void cmx_verify_element(const cmx_verify_task *task, int64_t row, int64_t col) {
  const cmx_view *out = &task->out, *a = &task->a;
  if (task->form == kCmxVerifyDifference) {
    cmx_difference d = {0, 0, 0, 0};
    for (int64_t i = row; i < a->rows * a->cols; i += out->rows) {
      cmx_difference_absorb(&d, cmx_difference_of(cmx_element(a, i / a->cols, i % a->cols),
                                                  cmx_element(&task->b, i / a->cols, i % a->cols)));
    }
    *(cmx_difference *)cmx_view_at(out, row, 0) = d;
    return;
  }
  CuComplex z;
  if (task->form == kCmxVerifyPattern) {
    const uint64_t place = 2 * (uint64_t)(row * out->cols + col);
    z.re = cmx_pattern_part(task->seed, place, cmx_dtype_part(out->dtype));
    z.im = cmx_pattern_part(task->seed, place + 1, cmx_dtype_part(out->dtype));
  } else {
    z = cmx_reference_product(task, row, col);
  }
  cmx_convert(cmx_view_at(out, row, col), out->dtype, &z, kCuComplexDouble);
}
