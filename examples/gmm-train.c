// Trains a diagonal GMM by EM under mpirun. Each rank accumulates statistics from its shard of the
// features. An all-reduce sums them, and every rank makes the same update. gmm-loglikes can read
// the resulting model.
#include <cumatrix/mpi.h>
#include <math.h>

#include "tools/program.h"

static const char kUsage[] =
    "Usage: mpirun gmm-train [options] <feats-rspecifier> gconsts.vec means_invvars.mat "
    "inv_vars.mat";

// Each Gaussian is a row of coefficients whose dot product with a frame's moments [1, x, x^2] is
// the frame's log-likelihood. A Gaussian's statistics are the posterior-weighted sums of those
// moments. Both matrices are in double, and these functions give their three blocks of columns.
static CuVector zeroth(CuMatrix m) { return CuMatrix_Col(m, 0); }
static CuMatrix first(CuMatrix m) { return CuMatrix_ColRange(m, 1, m.cols / 2); }
static CuMatrix second(CuMatrix m) { return CuMatrix_ColRange(m, 1 + m.cols / 2, m.cols / 2); }

static CuTableReader *open_shard(const char *specifier, int rank, int ranks) {
  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, specifier, kCuFileAllowCommands);
  CuTableReader_SetShard(reader, rank, ranks);
  return reader;
}

// Returns the frames' total log-likelihood.
static double add_statistics(CuMatrix stats, CuMatrix model, CuMatrix feats) {
  CuMatrix moments, posteriors;
  CuVector loglikes;
  double total = 0;
  CuMatrix_Init(&moments, feats.rows, model.cols, kCuDouble);
  CuMatrix_Init(&posteriors, feats.rows, model.rows, kCuDouble);
  CuVector_Init(&loglikes, feats.rows, kCuDouble);
  CuVector_Set(zeroth(moments), 1);
  CuMatrix_CopyFromMat(first(moments), feats, kCuNoTrans);
  CuMatrix_Pow(second(moments), first(moments), 2);

  CuMatrix_AddMatMat(posteriors, 1, moments, kCuNoTrans, model, kCuTrans, 0);
  CuVector_LogSumExpPerRow(loglikes, posteriors);
  CuMatrix_ApplySoftMaxPerRow(posteriors);
  CuMatrix_AddMatMat(stats, 1, posteriors, kCuTrans, moments, kCuNoTrans, 1);
  CuVector_Sum(loglikes, &total);
  CuMatrix_Free(&moments);
  CuMatrix_Free(&posteriors);
  CuVector_Free(&loglikes);
  return total;
}

static double accumulate(CuMatrix stats, CuMatrix model, CuTableReader *reader) {
  CuMatrix feats = {0};
  const char *key = NULL;
  double total = 0;
  CuMatrix_SetZero(stats);
  while (CuTableReader_NextMatrix(reader, &key, &feats) == kCuOk && key != NULL) {
    if (feats.rows > 0) total += add_statistics(stats, model, feats);
  }
  CuTableReader_Close(reader);
  CuMatrix_Free(&feats);
  CuMatrix_AllReduce(stats, MPI_COMM_WORLD);
  CuVector_AllReduce(CuVector_Wrap(&total, 1, 1, kCuDouble, kCuHost), MPI_COMM_WORLD);
  return total;
}

// The M-step. With `perturb`, random noise is added to the means. Returns the number of frames.
static double update(CuMatrix model, CuMatrix stats, bool perturb) {
  const CuMatrix means = first(stats), variances = second(stats), work = first(model);
  const CuVector counts = zeroth(stats), gconsts = zeroth(model);
  double frames = 0;
  CuVector_Sum(counts, &frames);
  CuVector_ApplyFloor(counts, 1e-10);
  CuMatrix_DivRowsVec(CuMatrix_ColRange(stats, 1, stats.cols - 1), counts);
  CuMatrix_AddMatMatElements(variances, -1, means, means, 1);
  CuMatrix_ApplyFloor(variances, 1e-3);
  if (perturb) {
    CuMatrix_SetRandn(work);
    CuMatrix_Broadcast(work, 0, MPI_COMM_WORLD);
    CuMatrix_Pow(second(model), variances, 0.5);
    CuMatrix_AddMatMatElements(means, 0.5, work, second(model), 1);
  }

  CuVector_AddVec(gconsts, 1 / frames, counts, 0);
  CuVector_ApplyLog(gconsts);
  CuVector_Add(gconsts, -0.5 * (double)means.cols * log(2 * M_PI));
  CuMatrix_Log(work, variances);
  CuVector_AddColSumMat(gconsts, -0.5, work, 1);
  CuMatrix_CopyFromMat(first(model), means, kCuNoTrans);
  CuMatrix_DivElements(first(model), variances);
  CuVector_AddDiagMatMat(gconsts, -0.5, first(model), kCuNoTrans, means, kCuTrans, 1);
  CuMatrix_Set(second(model), -0.5);
  CuMatrix_DivElements(second(model), variances);
  return frames;
}

static int64_t dimension_of(const char *specifier) {
  CuTableReader *reader = open_shard(specifier, 0, 1);
  CuMatrix feats = {0};
  const char *key = NULL;
  do {
    CuTableReader_NextMatrix(reader, &key, &feats);
  } while (key != NULL && feats.rows == 0);
  const int64_t dim = key != NULL ? feats.cols : 0;
  CuTableReader_Close(reader);
  CuMatrix_Free(&feats);
  if (dim == 0) program_fail("%s: there are no frames", specifier);
  return dim;
}

int main(int argc, char **argv) {
  int rank = 0, ranks = 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int64_t gaussians = 16, iterations = 10;
  CuOptions *options =
      program_start((program_info){"gmm-train", kUsage, .use_gpu = "no", .arguments = 4});
  CuOptions_RegisterInt(options, "num-gauss", &gaussians, "Gaussians in the mixture");
  CuOptions_RegisterInt(options, "num-iters", &iterations, "Passes over the data, after the first");
  program_parse(argc, argv);
  if (gaussians < 1) program_fail("--num-gauss must be 1 or more");

  // The model starts as zeros, so the first pass gives every Gaussian the statistics of all the
  // data.
  const char *feats = CuOptions_GetArg(options, 1);
  CuMatrix model, stats;
  CuMatrix_Init(&model, gaussians, 1 + 2 * dimension_of(feats), kCuDouble);
  CuMatrix_Init(&stats, model.rows, model.cols, kCuDouble);
  for (int i = 0; i == 0 || i <= iterations; i++) {
    const double total = accumulate(stats, model, open_shard(feats, rank, ranks));
    const double frames = update(model, stats, i == 0);
    if (rank == 0 && i > 0) printf("Pass %d: log-likelihood %.6f a frame\n", i, total / frames);
  }

  if (rank == 0) {
    CuMatrix_Scale(second(model), -2);
    CuVector_Write(zeroth(model), CuFile_Path(CuOptions_GetArg(options, 2)), 0);
    CuMatrix_Write(first(model), CuFile_Path(CuOptions_GetArg(options, 3)), 0);
    CuMatrix_Write(second(model), CuFile_Path(CuOptions_GetArg(options, 4)), 0);
  }
  CuMatrix_Free(&model);
  CuMatrix_Free(&stats);
  MPI_Finalize();
  return program_finish(true);
}
