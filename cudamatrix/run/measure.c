// Times one task, and adds it to the profile as a node.
#include "cudamatrix/run/measure.h"

#include <stdio.h>

#include "base/task/fusion.h"
#include "cudamatrix/device/gemm-plan.h"
#include "cudamatrix/primitives/rules.h"

static void name_the_work(CuProfileNode *node, cmx_task task) {
  const cmx_fused_task *fusion = task.primitive == kCmxFused ? task.fused : NULL;
  const int parts = fusion != NULL ? fusion->products + fusion->steps : 1;
  for (int i = 0; i < parts; i++) {
    const size_t used = strlen(node->work);
    snprintf(node->work + used, sizeof node->work - used, "%s%s", i > 0 ? "+" : "",
             fusion != NULL ? cmx_fused_part_name(fusion, i) : cmx_task_name(task));
  }
}

CuTimer cmx_start_measuring(void) {
  cmx_last_gemm_plan = (cmx_gemm_plan){0};
  cmx_synchronize_quietly();
  return CuTimer_Start();
}

void cmx_end_measuring(CuTimer timer, cmx_task task, const char *deferred_by) {
  cmx_synchronize_quietly();
  const double seconds = CuTimer_Elapsed(timer);
  CuProfileNode node = {.calls = 1, .seconds = seconds};
  name_the_work(&node, task);
  cmx_describe_gemm_plan(node.plan, sizeof node.plan, &cmx_last_gemm_plan);
  cmx_count_traffic(&node, task);
  cmx_profile_node(node, deferred_by);
  cmx_profile_overhead(CuTimer_Elapsed(timer) - seconds);
}
