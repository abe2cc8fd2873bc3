#include "cudamatrix/run/measure.h"

#include <stdio.h>

#include "base/fusion.h"
#include "cudamatrix/primitives/rules.h"

static void name_the_work(CuProfileNode *node, cmx_task task) {
  const cmx_fused_task *fusion = task.primitive == kCmxFused ? task.fused : NULL;
  const int parts = fusion != NULL ? fusion->products + fusion->steps : 1;
  for (int i = 0; i < parts; i++) {
    const size_t used = strlen(node->work);
    snprintf(node->work + used, sizeof node->work - used, "%s%s", i > 0 ? "+" : "",
             fusion != NULL ? cmx_fused_part_name(fusion, i) : cmx_rules_of(task)->name(task));
  }
}

static cmx_access access_to(cmx_task task, const cmx_view *v) {
  return cmx_view_is_empty(v) ? kCmxUntouched : cmx_rules_of(task)->access(task, v);
}

// What several steps read, or several write, passes to or from the memory once.
static double bytes_moved(cmx_task task) {
  const cmx_operands operands = cmx_operands_of(task);
  double bytes = 0;
  CMX_FOR_EACH_OPERAND(v, operands) {
    unsigned how = access_to(task, v);
    for (const cmx_view *earlier = operands.at; earlier < v; earlier++) {
      if (cmx_same_elements(earlier, v)) how &= ~(unsigned)access_to(task, earlier);
    }
    bytes += (double)(__builtin_popcount(how) * v->rows * v->cols * cmx_dtype_size(v->dtype));
  }
  return bytes;
}

CuTimer cmx_start_measuring(void) {
  cmx_wait_quietly();
  return CuTimer_Start();
}

void cmx_end_measuring(CuTimer timer, cmx_task task, const char *deferred_by) {
  cmx_wait_quietly();
  const double seconds = CuTimer_Elapsed(timer);
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  const cmx_view *subject = rules->subject(task);
  const cmx_arithmetic work =
      rules->arithmetic != NULL ? rules->arithmetic(task) : (cmx_arithmetic){0};
  const double members = cmx_batch_of(task) != NULL ? (double)cmx_batch_of(task)->count : 1;
  CuProfileNode node = {.rows = subject->rows,
                        .cols = subject->cols,
                        .terms = work.terms,
                        .dtype = subject->dtype,
                        .device = subject->device,
                        .calls = 1,
                        .seconds = seconds,
                        .flops = members * work.flops,
                        .bytes = members * bytes_moved(task)};
  name_the_work(&node, task);
  cmx_profile_node(node, deferred_by);
}
