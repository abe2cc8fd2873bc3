// Checks each task, and passes it to a back end or to the thread's interceptor.
#include "cudamatrix/run/submit.h"

#include "base/task/gemm.h"
#include "base/task/map.h"
#include "cudamatrix/device/generator.h"
#include "cudamatrix/primitives/table.h"
#include "cudamatrix/run/convert.h"
#include "cudamatrix/run/measure.h"
#include "matrix/cpu.h"

CMX_INLINE CuStatus run_on(CuDevice d, cmx_task task) {
  return d == kCuHost ? cmx_cpu_run(task) : cmx_run_on_gpu(d, task);
}

__attribute__((noinline)) CuStatus cmx_run_task(CuDevice d, cmx_task task,
                                                const char *deferred_by) {
  if (!cmx_is_profiling()) return run_on(d, task);
  const CuTimer timer = cmx_start_measuring();
  const CuStatus status = run_on(d, task);
  cmx_end_measuring(timer, task, deferred_by);
  return status;
}

__attribute__((noinline)) static CuStatus run(CuDevice d, cmx_task task) {
  const cmx_interceptor *hook = cmx_get_interceptor();
  return hook != NULL ? hook->submit(d, task) : cmx_run_task(d, task, NULL);
}

// ---- Tasks with empty inputs are handled here, so that no back end needs a case for them. ----

// Scales by a product of zeros, which works for any type that a product can write and needs no
// extra kernel.
static CuStatus scale_by_product(const cmx_view *out, CuComplex beta) {
  const CuDtype t = out->dtype == kCuInt32 ? kCuInt8 : out->dtype;
  cmx_view zeros = cmx_view_tight(NULL, cmx_max(out->rows, out->cols), 1, t, out->device);
  CMX_TRY(cmx_create(&zeros, kCuSetZero));
  const cmx_view a = cmx_view_block(&zeros, (cmx_block){0, out->rows, 0, 1}),
                 b = cmx_view_block(&zeros, (cmx_block){0, out->cols, 0, 1});
  cmx_gemm_task product = cmx_product_of(*out, 1, a, cmx_view_transposed(b), beta.re, kCuMathFull);
  product.beta_imaginary = beta.im;
  return cmx_release_scratch(&zeros, run(out->device, CMX_TASK(&product)));
}

static CuStatus run_without_inputs(const cmx_view *out, double value, CuComplex beta) {
  if (cmx_is_zero(beta))
    return run(out->device, CMX_TASK(&(cmx_fill_task){.out = *out, .value = value}));
  if (beta.re == 1 && beta.im == 0) return kCuOk;
  if (!(kCmxFloatingTypes >> out->dtype & 1)) return scale_by_product(out, beta);
  const cmx_map_task scale = CMX_MAP_TASK(Scale, beta.re, 0, *out, *out);
  return run(out->device, CMX_TASK(&scale));
}

// The remainder is worked out again here, so that an ordinary call never stores one.
__attribute__((noinline)) static CuStatus run_remainder(cmx_task task) {
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  const cmx_batch *batch = cmx_batch_of(task);
  cmx_remainder left = {0};
  if (rules->simplify != NULL) rules->simplify(task, &left);
  if (left.out == NULL || cmx_view_is_empty(left.out)) return kCuOk;
  for (int64_t i = 0; i < (batch != NULL ? batch->count : 1); i++) {
    cmx_view out = *left.out;
    if (batch != NULL) cmx_move_to_member(&out, &batch->out, i);
    CMX_TRY(run_without_inputs(&out, left.value, left.beta));
  }
  return kCuOk;
}

// ---- Dispatch ----

__attribute__((noinline)) static CuStatus draw(const cmx_random_task *task) {
  cmx_random_task keyed = *task;
  keyed.key = cmx_take_random_keys(!cmx_is_recording());
  return run(task->out.device, CMX_TASK(&keyed));
}

CMX_INLINE CuStatus dispatch(const cmx_primitive_rules *rules, cmx_task task, bool has_hooks) {
  if (rules->simplify != NULL ? rules->simplify(task, &(cmx_remainder){0})
                              : cmx_view_is_empty(cmx_first_operand(task)))
    return run_remainder(task);
  const cmx_view *subject = cmx_subject_by(rules, task);
  if (cmx_needs_widening(task, subject)) return cmx_dispatch_widened(task, cmx_dispatch_task);
  if (task.primitive == kCmxRandom) return draw(task.random);
  if (task.primitive == kCmxCopy && task.copy->to.device != task.copy->from.device)
    return cmx_copy_between_devices(task.copy);
  return has_hooks ? run(subject->device, task) : run_on(subject->device, task);
}

__attribute__((noinline)) CuStatus cmx_dispatch_task(cmx_task task) {
  return dispatch(cmx_rules_of(task), task, cmx_has_hooks());
}

__attribute__((noinline)) CuStatus cmx_execute_task(cmx_task task) {
  CMX_TRY(cmx_check_task(task));
  return cmx_dispatch_task(task);
}

CuStatus cmx_execute_task_if(cmx_task task, bool fits, const char *rule) {
  CMX_TRY(cmx_check_task(task));
  return fits ? cmx_dispatch_task(task) : cmx_fail(kCuErrorShape, "%s", rule);
}

CuStatus cmx_in_two_steps(cmx_task first, cmx_view *output, cmx_task second, cmx_view *input) {
  CMX_TRY(cmx_create_scratch(output, output->rows, output->cols, output->dtype, output->device));
  *input = *output;
  const CuStatus status = cmx_execute_task(first);
  return cmx_release_scratch(output, status == kCuOk ? cmx_execute_task(second) : status);
}

CuStatus cmx_stage(cmx_view *scratch, const cmx_view *from, CuDtype t, CuDevice d) {
  CMX_TRY(cmx_create_scratch(scratch, from->rows, from->cols, t, d));
  return cmx_execute(&(cmx_copy_task){.to = *scratch, .from = *from});
}

__attribute__((noinline)) CuStatus cmx_report_with_operands(const char *function,
                                                            cmx_operands operands,
                                                            CuStatus status) {
  CMX_FOR_EACH_OPERAND(v, operands) {
    if ((v->flags & kCmxScalar) && v->data != NULL) *(double *)v->data = NAN;
  }
  cmx_describe_operands(operands.at, operands.count);
  return cmx_report(function, status);
}

__attribute__((noinline)) static CuStatus submit_with_hooks(const char *function, cmx_task task) {
  cmx_start_observation(function);
  return cmx_finish_operation(function, cmx_operands_of(task), cmx_execute_task(task));
}

// Each primitive has its own function, so that its rules are inlined and its back end is called
// directly.
#define DEFINE_SUBMIT(Name, name, kind)                                                         \
  __attribute__((flatten))                                                                      \
  CuStatus cmx_submit_##name##_task(const char *function, const cmx_##name##_task *given) {     \
    const cmx_task task = {kCmx##Name, {given}};                                                \
    if (cmx_has_hooks()) return submit_with_hooks(function, task);                              \
    CuStatus status = cmx_##name##_rules.check(task);                                           \
    if (status == kCuOk) status = dispatch(&cmx_##name##_rules, task, false);                   \
    return status == kCuOk ? kCuOk                                                              \
                           : cmx_report_with_operands(function, cmx_operands_of(task), status); \
  }
CMX_PRIMITIVES(DEFINE_SUBMIT)
