// Three ranks run this together. Rank 1 always keeps its objects on the host.
#include <stdlib.h>

#include "cumatrix/mpi.h"
#include "tests/harness.h"

static void finish(void) { MPI_Finalize(); }

static int start(void) {
  int started = 0, rank = 0, ranks = 0;
  MPI_Initialized(&started);
  if (!started) {
    CHECK_ERROR(CuVector_AllReduce((CuVector){0}, MPI_COMM_WORLD), kCuErrorArgument, "not running");
    MPI_Init(NULL, NULL);
    atexit(finish);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK_EQUAL(ranks, 3);
  return rank;
}

static CuMatrix filled(int rank, int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix_on(rank == 1 ? kCuHost : CuDevice_Selected(), rows, cols, t);
  CHECK_OK(CuMatrix_Set(m, rank + 1));
  return m;
}

TEST(collectives_change_their_views_and_nothing_else, kOnEachDevice) {
  const int rank = start(), own = rank + 1;
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    const CuMatrix m = filled(rank, 2, 9, t);
    CHECK_OK(CuMatrix_Broadcast(CuMatrix_ColRange(m, 0, 2), 2, MPI_COMM_WORLD));
    CHECK_OK(CuVector_Broadcast(CuMatrix_Col(m, 2), 1, MPI_COMM_WORLD));
    CHECK_OK(CuMatrix_AllReduce(CuMatrix_Range(m, 0, 1, 3, 2), MPI_COMM_WORLD));
    CHECK_OK(CuVector_AllReduce(CuMatrix_Col(m, 5), MPI_COMM_WORLD));
    if (rank == 0) CHECK_OK(CuVector_Set(CuMatrix_Col(m, 6), NAN));
    CHECK_OK(
        CuMatrix_Average(CuMatrix_ColRange(m, 6, 1), (double[]){0, 1, 3}[rank], MPI_COMM_WORLD));
    CHECK_OK(CuVector_Average(CuMatrix_Col(m, 7), 5, MPI_COMM_WORLD));
    CHECK_OK(CuMatrix_AllReduce(CuMatrix_RowRange(m, 0, 0), MPI_COMM_WORLD));
    CHECK_MATRIX(m, 1e-6, 3, 3, 2, 6, 6, 6, 2.75, 2, own, 3, 3, 2, own, own, 6, 2.75, 2, own);
  }
}

TEST(a_collective_sees_deferred_calls, kOnEachDevice) {
  const int rank = start();
  const CuVector v = CuMatrix_Row(filled(rank, 1, 2, kCuFloat), 0);
  CHECK_OK(CuDefer_Begin());
  CHECK_OK(CuVector_Scale(v, 2));
  CHECK_OK(CuVector_Average(v, 1, MPI_COMM_WORLD));
  CHECK_OK(CuVector_AllReduce(v, MPI_COMM_WORLD));
  CHECK_OK(CuDefer_End());
  CHECK_VECTOR(v, 1e-6, 12, 12);
}

TEST(a_long_vector_goes_in_pieces, kOnHost) {
  const CuVector v = CuMatrix_Row(filled(start(), 1, (1 << 24) + 3, kCuFloat), 0);
  CHECK_OK(CuVector_AllReduce(v, MPI_COMM_WORLD));
  CHECK_EQUAL(vector_sum(v), 6.0 * (double)v.dim);
}

TEST(an_intercommunicator_is_refused, kOnHost) {
  const int rank = start();
  const CuMatrix m = filled(rank, 1, 1, kCuFloat);
  MPI_Comm group, both;
  MPI_Comm_split(MPI_COMM_WORLD, rank > 0, rank, &group);
  MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank == 0, 0, &both);
  CHECK_ERROR(CuMatrix_AllReduce(m, both), kCuErrorArgument, "intercommunicator");
  CHECK_ERROR(CuMatrix_Broadcast(m, 0, both), kCuErrorArgument, "intercommunicator");
  CHECK_ERROR(CuMatrix_Average(m, 1, both), kCuErrorArgument, "intercommunicator");
  CHECK_MATRIX(m, 0, rank + 1);
  MPI_Comm_free(&both);
  MPI_Comm_free(&group);
}

TEST(every_rank_hears_of_a_disagreement, kOnEachDevice) {
  const int rank = start();
  const bool odd = rank == 2;
  const CuMatrix m = filled(rank, 2, 3, kCuFloat);
  MPI_Comm all = MPI_COMM_WORLD;
  CHECK_ERROR(CuMatrix_AllReduce(odd ? filled(rank, 3, 2, kCuFloat) : m, all), kCuErrorShape,
              "2 to 3 rows");
  CHECK_ERROR(CuMatrix_AllReduce(odd ? filled(rank, 2, 3, kCuDouble) : m, all), kCuErrorType,
              "different types");
  CHECK_ERROR(CuMatrix_Broadcast(m, odd, all), kCuErrorArgument, "different roots");
  CHECK_ERROR(odd ? CuMatrix_Broadcast(m, 0, all) : CuMatrix_AllReduce(m, all), kCuErrorArgument,
              "different calls");
  CHECK_ERROR(CuMatrix_Broadcast(m, 3, all), kCuErrorRange, "no rank 3");
  CHECK_ERROR(CuMatrix_Average(m, 0, all), kCuErrorArgument, "add up to 0");
  CHECK_ERROR(CuMatrix_Average(m, odd ? NAN : 1, all), kCuErrorArgument,
              odd ? "weight" : "on rank 2");
  const CuMatrix fixed = CuMatrix_WrapConst(m.data, 2, 3, m.stride, m.dtype, m.device);
  CHECK_ERROR(CuMatrix_Broadcast(odd ? fixed : m, 0, all),
              odd ? kCuErrorReadOnly : kCuErrorArgument, odd ? "read-only" : "on rank 2");
  CHECK_ERROR(CuMatrix_AllReduce(m, MPI_COMM_NULL), kCuErrorArgument, "MPI_COMM_NULL");
  CHECK_EQUAL(matrix_sum(m), 6 * (rank + 1));
}
