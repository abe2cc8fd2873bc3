// A graph in Graphviz's language. No label holds any of the user's text.
#include "base/task/fusion.h"
#include "cudamatrix/graph/graph.h"
#include "util/object.h"

static void put_shape(cmx_output *out, cmx_task task) {
  const cmx_view *v = cmx_task_subject(task);
  cmx_put_text(out, " ");
  cmx_put_integer(out, v->rows);
  cmx_put_text(out, "x");
  cmx_put_integer(out, v->cols);
  cmx_put_text(out, " ");
  cmx_put_text(out, CuDtype_Name(v->dtype));
}

static void put_node(cmx_output *out, const cmx_node *node, int64_t number) {
  cmx_put_text(out, "  ");
  cmx_put_integer(out, number);
  cmx_put_text(out, " [label=\"");
  cmx_put_integer(out, number);
  cmx_put_text(out, ": ");
  cmx_put_text(out, cmx_task_name(node->task));
  put_shape(out, node->task);
  const cmx_fused_task *fusion = node->task.primitive == kCmxFused ? node->task.fused : NULL;
  for (int i = 0; fusion != NULL && i < fusion->products + fusion->steps; i++) {
    cmx_put_text(out, "\\n");
    cmx_put_text(out, cmx_fused_part_name(fusion, i));
  }
  cmx_put_text(out, "\"];\n");
}

static void put_edge(void *out, int64_t from, int64_t to) {
  cmx_put_text(out, "  ");
  cmx_put_integer(out, from);
  cmx_put_text(out, " -> ");
  cmx_put_integer(out, to);
  cmx_put_text(out, ";\n");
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
