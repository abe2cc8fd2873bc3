// The public functions of a finished graph. A graph's host memory comes from the storage table, so
// a stale CuGraph is detected like a stale view.
#include "cudamatrix/graph/graph.h"

#include <stdlib.h>

#include "cudamatrix/graph/optimize.h"
#include "cumatrix/timer.h"

CuStatus cmx_find_graph(CuGraph name, cmx_graph **graph) {
  static cmx_graph empty = {.optimized = true};
  *graph = &empty;
  if (name.private_handle == 0) return kCuOk;
  if (cmx_storage_find(name.private_handle) == NULL)
    return cmx_fail(kCuErrorLifetime, "the graph has been freed, or CuGraph_End did not make it");
  *graph = (cmx_graph *)(uintptr_t)name.private_reserved[0];  // NOLINT(performance-no-int-to-ptr)
  return kCuOk;
}

static CuStatus free_contents(cmx_graph *graph) {
  free(graph->program.temporaries);
  cmx_program_free(&graph->program);
  return cmx_plan_free(&graph->plan);
}

static CuStatus build(cmx_graph *built, CuGraph *name) {
  if (name != NULL) *name = (CuGraph){0};
  CMX_TRY(cmx_end_recording(&built->program, &built->stats.build_seconds));
  built->stats.recorded_nodes = built->program.count;
  built->stats.device = built->program.device;
  CMX_TRY(cmx_require_pointer(name, "graph"));
  const CuTimer timer = CuTimer_Start();
  CMX_TRY(cmx_plan_create(&built->plan, &built->program));
  built->stats.build_seconds += CuTimer_Elapsed(timer);
  char *home = NULL;
  CMX_TRY(cmx_storage_create(kCuHost, sizeof *built, false, false, &home, &name->private_handle));
  name->private_reserved[0] = (uintptr_t)memcpy(home, built, sizeof *built);
  return kCuOk;
}

CuStatus CuGraph_End(CuGraph *graph) {
  cmx_graph built = {0};
  const CuStatus status = build(&built, graph);
  if (status != kCuOk) free_contents(&built);
  return cmx_report(__func__, status);
}

// Frees the old plan's temporaries before it allocates the new plan's. If there is then no memory
// for either plan, the next replay tries again.
static CuStatus replace_plan(cmx_graph *graph, const cmx_program *better) {
  CMX_TRY(cmx_plan_check(&graph->plan));
  cmx_plan_free(&graph->plan);  // a GPU that fails here fails the next call too
  cmx_failure failure;
  const CuStatus status = cmx_plan_create(&graph->plan, better);
  if (status == kCuOk) return kCuOk;
  cmx_save_failure(&failure, status);
  cmx_plan_create(&graph->plan, &graph->program);
  return cmx_restore_failure(&failure);
}

static CuStatus optimize(CuGraph name) {
  cmx_graph *graph = NULL;
  CMX_TRY(cmx_find_graph(name, &graph));
  if (graph->optimized) return kCuOk;
  CMX_TRY(cmx_require_eager("optimising another graph"));
  const CuTimer timer = CuTimer_Start();
  cmx_program better;
  CMX_TRY(cmx_program_copy(&better, &graph->program));
  CuStatus status = cmx_program_optimize(&better);
  if (status == kCuOk) status = replace_plan(graph, &better);
  cmx_program_free(status == kCuOk ? &graph->program : &better);
  CMX_TRY(status);
  graph->program = better;
  graph->optimized = true;
  graph->stats.optimize_seconds = CuTimer_Elapsed(timer);
  return kCuOk;
}

CuStatus CuGraph_Optimize(CuGraph graph) { return cmx_report(__func__, optimize(graph)); }

static CuStatus replay(CuGraph name) {
  cmx_graph *graph = NULL;
  CMX_TRY(cmx_require_eager("a replay"));
  CMX_TRY(cmx_find_graph(name, &graph));
  if (graph->plan.program.count < graph->program.count)
    CMX_TRY(cmx_plan_create(&graph->plan, &graph->program));
  return cmx_plan_run(&graph->plan);
}

CuStatus CuGraph_Replay(CuGraph graph) {
  cmx_observe_begin(__func__);
  return cmx_finish_operation(__func__, (cmx_operands){&(cmx_view){0}, 0}, replay(graph));
}

static CuStatus describe(CuGraph name, CuGraphStats *stats) {
  cmx_graph *graph = NULL;
  CMX_TRY(cmx_require_pointer(stats, "stats"));
  *stats = (CuGraphStats){0};
  CMX_TRY(cmx_find_graph(name, &graph));
  CuGraphStats found = graph->stats;
  found.nodes = graph->program.count;
  found.temporary_bytes = graph->plan.temporary_bytes;
  for (int64_t i = 0; i < found.nodes; i++)
    found.host_bytes += 2 * cmx_node_bytes(graph->program.nodes[i]);  // the plan has a copy
  CMX_TRY(cmx_visit_edges(&graph->program, NULL, NULL, &found.edges));
  *stats = found;
  return kCuOk;
}

CuStatus CuGraph_GetStats(CuGraph graph, CuGraphStats *stats) {
  return cmx_report(__func__, describe(graph, stats));
}

static CuStatus destroy(CuGraph *name) {
  cmx_graph *graph = NULL;
  CMX_TRY(cmx_require_pointer(name, "graph"));
  CMX_TRY(cmx_find_graph(*name, &graph));
  if (name->private_handle == 0) return kCuOk;
  if (graph->program.device != kCuHost) CMX_TRY(cmx_gpu_check_not_forked());
  const CuStatus status = free_contents(graph);
  cmx_storage_release(name->private_handle);
  *name = (CuGraph){0};
  return status;
}

CuStatus CuGraph_Free(CuGraph *graph) { return cmx_report(__func__, destroy(graph)); }
