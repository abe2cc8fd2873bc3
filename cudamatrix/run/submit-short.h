// Submits tasks on short vectors from within the public function. The rules are the same ones, but
// there the compiler knows most of the task, so it drops many tests and never stores the task. Maps
// are left out: their operands are an array, which the compiler does not keep in registers.
#pragma once

#include "cudamatrix/primitives/copy.h"
#include "cudamatrix/primitives/fill.h"
#include "cudamatrix/primitives/reduce.h"
#include "cudamatrix/run/submit.h"
#include "matrix/short-vectors.h"

#define CMX_SHORT_PRIMITIVES(X) X(fill) X(copy) X(reduce) X(softmax)

// Returns true if the task was short, met its rules and has run. Otherwise nothing has happened,
// and the caller submits the task, which reports any error.
#define cmx_try_short(...) \
  _Generic (*(__VA_ARGS__)CMX_SHORT_PRIMITIVES(CMX_TRY_OF_TYPE))(__VA_ARGS__)
#define CMX_TRY_OF_TYPE(name) , cmx_##name##_task : cmx_try_short_##name

#define CMX_DEFINE_TRY(name)                                                                  \
  CMX_INLINE bool cmx_try_short_##name(const cmx_##name##_task *task) {                       \
    if (cmx_has_hooks() || __builtin_expect(!cmx_is_short_##name(task), false)) return false; \
    if (__builtin_expect(check_##name(CMX_TASK(task)) != kCuOk, false)) return false;         \
    cmx_run_short_##name(task);                                                               \
    return true;                                                                              \
  }
CMX_SHORT_PRIMITIVES(CMX_DEFINE_TRY)
#undef CMX_DEFINE_TRY

// Like cmx_submit. The task should be a compound literal: it is then built twice, and only the
// second one, which a short call never reaches, has to be in memory.
#define cmx_submit_short(function, ...) \
  (cmx_try_short(__VA_ARGS__) ? kCuOk : cmx_submit(function, __VA_ARGS__))
