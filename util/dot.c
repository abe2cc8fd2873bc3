// Writes a graph in Graphviz's DOT language. No label contains the user's text, so nothing needs
// escaping.
#include "base/task/fusion.h"
#include "cudamatrix/graph/graph.h"
#include "util/object.h"

static void put_node(cmx_output *out, const cmx_node *node, long long number) {
  const cmx_view *v = cmx_task_subject(node->task);
  cmx_put_format(out, "  %lld [label=\"%lld: %s %lldx%lld %s", number, number,
                 cmx_task_name(node->task), (long long)v->rows, (long long)v->cols,
                 CuDtype_Name(v->dtype));
  const cmx_fused_task *fusion = node->task.primitive == kCmxFused ? node->task.fused : NULL;
  for (int i = 0; fusion != NULL && i < fusion->products + fusion->steps; i++)
    cmx_put_format(out, "\\n%s", cmx_fused_part_name(fusion, i));
  cmx_put_text(out, "\"];\n");
}

static void put_edge(void *out, int64_t from, int64_t to) {
  cmx_put_format(out, "  %lld -> %lld;\n", (long long)from, (long long)to);
}

static CuStatus put_program(cmx_output *out, const cmx_program *program) {
  int64_t edges = 0;
  cmx_put_text(out, "digraph cumatrix {\n  node [shape=box];\n");
  for (int64_t i = 0; i < program->count; i++) put_node(out, program->nodes[i], i);
  CMX_TRY(cmx_visit_edges(program, put_edge, out, &edges));
  cmx_put_text(out, "}\n");
  return kCuOk;
}

static CuStatus write_dot(CuGraph name, CuFile file, CuFileFlags flags) {
  cmx_graph *graph = NULL;
  CMX_TRY(cmx_find_graph(name, &graph));
  if (flags & ~(CuFileFlags)kCuFileAllowCommands)
    return cmx_fail(kCuErrorArgument, "the only flag is kCuFileAllowCommands");
  cmx_output out;
  const CuStatus status = cmx_output_open(&out, file, flags, false);
  return cmx_output_close(&out, status == kCuOk ? put_program(&out, &graph->program) : status);
}

CuStatus CuGraph_WriteDot(CuGraph graph, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_dot(graph, file, flags));
}
