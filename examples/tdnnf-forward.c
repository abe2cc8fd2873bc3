// Runs the network of tdnnf.c eagerly or as a graph, and checks it against a run in double.
#include <math.h>

#include "examples/tdnnf.h"
#include "tools/program.h"

static CuGraph record(const Tdnnf *net, const char *dot) {
  CuGraph graph;
  CuGraphStats stats;
  CuGraph_Begin();
  tdnnf_forward(net);
  CuGraph_End(&graph);
  CuGraph_Optimize(graph);
  CuGraph_GetStats(graph, &stats);
  printf("%lld nodes were fused into %lld.\n", (long long)stats.recorded_nodes,
         (long long)stats.nodes);
  if (dot[0] != '\0') CuGraph_WriteDot(graph, CuFile_Path(dot), 0);
  return graph;
}

static double seconds_for_a_pass(const Tdnnf *net, const CuGraph *graph) {
  CuMatrix_Set(net->output, NAN);
  CuDevice_Synchronize();
  const CuTimer timer = CuTimer_Start();
  graph != NULL ? (void)CuGraph_Replay(*graph) : tdnnf_forward(net);
  CuDevice_Synchronize();
  return CuTimer_Elapsed(timer);
}

int main(int argc, char **argv) {
  const char *dot = "";
  int64_t batch = 1;
  bool as_graph = true, weights = true, half = false;
  CuOptions *options = program_start(
      (program_info){"tdnnf-forward", "Usage: tdnnf-forward [options]", .use_gpu = "optional"});
  CuOptions_RegisterInt(options, "batch", &batch, "The number of utterances, from 1 to 4096");
  CuOptions_RegisterBool(options, "graph", &as_graph, "Record, optimise and replay");
  CuOptions_RegisterBool(options, "weights", &weights, "Prepack the matrices as CuWeights");
  CuOptions_RegisterBool(options, "half", &half, "Use half weights and the half math mode");
  CuOptions_RegisterString(options, "dot", &dot, "A file to write the graph to, for Graphviz");
  program_parse(argc, argv);
  if (batch < 1 || batch > 4096) program_fail("--batch must be from 1 to 4096");

  Tdnnf net, exact;
  CuRand_Seed(1);
  tdnnf_create(&net, batch, kCuFloat);
  CuRand_Seed(1);
  tdnnf_create(&exact, batch, kCuDouble);
  tdnnf_forward(&exact);

  if (weights) tdnnf_freeze(&net, half ? kCuWeightsHalf : kCuWeightsFloat);
  CuDevice_SetMathMode(half ? kCuMathHalf : kCuMathFull);
  CuGraph graph = as_graph ? record(&net, dot) : (CuGraph){0};
  seconds_for_a_pass(&net, as_graph ? &graph : NULL);  // to warm up
  const double seconds = seconds_for_a_pass(&net, as_graph ? &graph : NULL);
  CuDifference error;
  CuMatrix_Difference(net.output, exact.output, &error);
  printf("A pass took %.0f us. The largest error in a log-probability is %.1e.\n", seconds * 1e6,
         error.absolute);

  CuGraph_Free(&graph);
  tdnnf_free(&net);
  tdnnf_free(&exact);
  return program_finish(error.absolute <= (half ? 3e-2 : 1e-4));
}
