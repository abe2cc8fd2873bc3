// Runs random programs with exact arithmetic eagerly, deferred and as graphs, and compares the
// results.
#include "tests/exact-programs.h"

// Runs twice, so that a replay cannot depend on the old contents of the temporaries.
static const double *outcome(CuMatrix all, CuMatrix start, uint64_t seed, const CuGraph *graph) {
  CHECK_OK(CuMatrix_CopyFromMat(all, start, kCuNoTrans));
  CuRand_Seed(seed);
  for (int i = 0; i < 2; i++)
    graph != NULL ? CHECK_OK(CuGraph_Replay(*graph)) : exact_program_run(all, seed);
  return matrix_values(all);
}

static void check_same(const double *got, const double *wanted, int count, uint64_t seed,
                       const char *way) {
  for (int i = 0; i < count; i++) {
    if (got[i] != wanted[i])
      FAIL("seed %d, %s: element %d is %g, not %g", (int)seed, way, i, got[i], wanted[i]);
  }
}

TEST(random_programs_end_the_same_however_they_run, kOnEachKernelSet) {
  int64_t recorded = 0, optimised = 0;
  for (uint64_t seed = 1; seed <= (CuDevice_Enabled() ? 150 : 400); seed++) {
    const CuMatrix start = exact_program_input(seed),
                   all = new_matrix(start.rows, start.cols, start.dtype);
    const int elements = (int)(all.rows * all.cols);
    const double *wanted = outcome(all, start, seed, NULL);
    if (seed % 2 == 0)
      new_matrix(20 * all.rows, all.cols, all.dtype);  // lets the window hold more freed memory
    CHECK_OK(CuDefer_Begin());
    const double *deferred = outcome(all, start, seed, NULL);
    CHECK_OK(CuDefer_End());
    check_same(deferred, wanted, elements, seed, "deferred");
    CuGraph graph;
    CHECK_OK(CuGraph_Begin());
    exact_program_run(all, seed);
    CHECK_OK(CuGraph_End(&graph));
    for (int pass = 0; pass < 2; pass++) {
      if (pass == 1) CHECK_OK(CuGraph_Optimize(graph));
      check_same(outcome(all, start, seed, &graph), wanted, elements, seed,
                 pass == 1 ? "optimised" : "recorded");
    }
    CuGraphStats stats;
    CHECK_OK(CuGraph_GetStats(graph, &stats));
    CHECK_OK(CuGraph_Free(&graph));
    recorded += stats.recorded_nodes;
    optimised += stats.nodes;
    fixtures_end();
  }
  CHECK(optimised > 0 && 2 * optimised < recorded);
}
