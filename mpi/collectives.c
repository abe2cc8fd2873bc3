// MPI broadcasts, sums and averages of matrices and vectors. Each rank first copies its elements to
// a contiguous host array. The ranks then compare their arguments, and data moves only if those
// agree, so a mistake on one rank cannot leave the others waiting.
#include <math.h>

#include "cumatrix/cumatrix.h"
#include "cumatrix/mpi.h"

typedef enum { kBroadcast, kSum, kAverage } collective;

typedef struct {
  const char *function;
  collective kind;
  MPI_Comm comm;
  int root;
  double weight;
  const CuMatrix *matrix;  // one of these two
  const CuVector *vector;
  CuVector staged;
} call;

#define FAIL(c, status, ...) CuError_Report(status, (c)->function, __VA_ARGS__)

static CuStatus check_mpi(const call *c, int error) {
  if (error == MPI_SUCCESS) return kCuOk;
  char text[MPI_MAX_ERROR_STRING] = "";
  MPI_Error_string(error, text, &(int){0});
  return FAIL(c, kCuErrorIo, "MPI failed: %s", text);
}

// Copies the object to `staged`. An object that will be overwritten is first copied onto itself,
// which moves nothing but checks that it is writable.
static CuStatus stage(call *c, int rank, int ranks) {
  const CuMatrix *m = c->matrix;
  const CuVector *v = c->vector;
  const CuDtype t = m != NULL ? m->dtype : v->dtype;
  const bool only_receives = c->kind == kBroadcast && rank != c->root;
  if (t != kCuFloat && t != kCuDouble)
    return FAIL(c, kCuErrorType, "the type must be float or double");
  if (c->root < 0 || c->root >= ranks)
    return FAIL(c, kCuErrorRange, "there is no rank %d among %d", c->root, ranks);
  if (!(c->weight >= 0 && c->weight < INFINITY))
    return FAIL(c, kCuErrorArgument, "the weight must be finite, and 0 or more");
  CuStatus status = kCuOk;
  if (c->kind != kBroadcast || only_receives)
    status = m != NULL ? CuMatrix_CopyFromMat(*m, *m, kCuNoTrans) : CuVector_CopyFromVec(*v, *v);
  if (status == kCuOk)
    status = CuVector_InitOn(&c->staged, m != NULL ? m->rows * m->cols : v->dim, t, kCuHost,
                             kCuUndefined);
  if (status != kCuOk || only_receives) return status;
  return m != NULL ? CuVector_CopyRowsFromMat(c->staged, *m) : CuVector_CopyFromVec(c->staged, *v);
}

// One MPI_MAX reduction of each field and of its negative gives the field's maximum and minimum
// over the ranks.
static CuStatus check_ranks_agree(const call *c, int rank, CuStatus own_status) {
  enum { kFailedRank, kKind, kRoot, kType, kRows, kCols, kFields };
  int64_t bounds[2 * kFields] = {own_status != kCuOk ? rank : -1,
                                 c->kind,
                                 c->root,
                                 c->staged.dtype,
                                 c->matrix != NULL ? c->matrix->rows : 1,
                                 c->matrix != NULL ? c->matrix->cols : c->vector->dim};
  for (int i = 0; i < kFields; i++) bounds[kFields + i] = -bounds[i];
  const CuStatus status =
      check_mpi(c, MPI_Allreduce(MPI_IN_PLACE, bounds, 2 * kFields, MPI_INT64_T, MPI_MAX, c->comm));
  if (own_status != kCuOk || status != kCuOk) return own_status != kCuOk ? own_status : status;
  const int64_t *high = bounds, *negative_low = bounds + kFields;
  if (high[kFailedRank] >= 0)
    return FAIL(c, kCuErrorArgument, "the call failed on rank %d", (int)high[kFailedRank]);
  if (high[kKind] != -negative_low[kKind] || high[kRoot] != -negative_low[kRoot])
    return FAIL(c, kCuErrorArgument, "the ranks make different calls, or name different roots");
  if (high[kType] != -negative_low[kType])
    return FAIL(c, kCuErrorType, "the ranks have different types");
  if (high[kRows] == -negative_low[kRows] && high[kCols] == -negative_low[kCols]) return kCuOk;
  return FAIL(c, kCuErrorShape,
              "the ranks have different shapes: %lld to %lld rows, and %lld to %lld columns",
              (long long)-negative_low[kRows], (long long)high[kRows],
              (long long)-negative_low[kCols], (long long)high[kCols]);
}

static CuStatus apply_weight(const call *c) {
  double total = c->weight;
  const CuStatus status =
      check_mpi(c, MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, c->comm));
  if (status != kCuOk) return status;
  if (!(total > 0 && total < INFINITY))
    return FAIL(c, kCuErrorArgument, "the weights add up to %g", total);
  const CuStatus scaled =
      c->weight > 0 ? CuVector_Scale(c->staged, c->weight / total) : CuVector_SetZero(c->staged);
  return scaled == kCuOk ? CuDefer_Flush() : scaled;
}

// The data goes in pieces, because an MPI count is an int.
static CuStatus exchange(const call *c) {
  const int64_t piece = 1 << 24;
  MPI_Datatype type = c->staged.dtype == kCuFloat ? MPI_FLOAT : MPI_DOUBLE;
  int error = MPI_SUCCESS;
  for (int64_t done = 0; done < c->staged.dim && error == MPI_SUCCESS; done += piece) {
    const int count = (int)(c->staged.dim - done < piece ? c->staged.dim - done : piece);
    void *data = CuVector_Range(c->staged, done, count).data;
    error = c->kind == kBroadcast
                ? MPI_Bcast(data, count, type, c->root, c->comm)
                : MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, c->comm);
  }
  return check_mpi(c, error);
}

static CuStatus run(call c) {
  int started = 0, ended = 0, has_two_groups = 0, rank = 0, ranks = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (!started || ended || c.comm == MPI_COMM_NULL)
    return FAIL(&c, kCuErrorArgument, "MPI is not running, or comm is MPI_COMM_NULL");
  MPI_Comm_test_inter(c.comm, &has_two_groups);
  if (has_two_groups)
    return FAIL(&c, kCuErrorArgument,
                "comm is an intercommunicator: join its groups with MPI_Intercomm_merge");
  MPI_Comm_rank(c.comm, &rank);
  MPI_Comm_size(c.comm, &ranks);
  // These calls cannot be recorded. Asking for a scalar result fails in the same way, and marks the
  // graph as incomplete.
  CuStatus status =
      CuGraph_IsRecording() ? CuVector_Sum((CuVector){0}, &(double){0}) : stage(&c, rank, ranks);
  if (status == kCuOk) status = CuDefer_Flush();
  status = check_ranks_agree(&c, rank, status);
  if (status == kCuOk && c.kind == kAverage) status = apply_weight(&c);
  if (status == kCuOk) status = exchange(&c);
  if (status == kCuOk && (c.kind != kBroadcast || rank != c.root) && c.staged.dim > 0) {
    status = c.matrix != NULL ? CuMatrix_CopyRowsFromVec(*c.matrix, c.staged)
                              : CuVector_CopyFromVec(*c.vector, c.staged);
  }
  CuVector_Free(&c.staged);
  return status;
}

CuStatus CuMatrix_Broadcast(CuMatrix m, int root, MPI_Comm comm) {
  return run((call){__func__, kBroadcast, comm, root, .matrix = &m});
}

CuStatus CuVector_Broadcast(CuVector v, int root, MPI_Comm comm) {
  return run((call){__func__, kBroadcast, comm, root, .vector = &v});
}

CuStatus CuMatrix_AllReduce(CuMatrix m, MPI_Comm comm) {
  return run((call){__func__, kSum, comm, .matrix = &m});
}

CuStatus CuVector_AllReduce(CuVector v, MPI_Comm comm) {
  return run((call){__func__, kSum, comm, .vector = &v});
}

CuStatus CuMatrix_Average(CuMatrix m, double weight, MPI_Comm comm) {
  return run((call){__func__, kAverage, comm, .weight = weight, .matrix = &m});
}

CuStatus CuVector_Average(CuVector v, double weight, MPI_Comm comm) {
  return run((call){__func__, kAverage, comm, .weight = weight, .vector = &v});
}
