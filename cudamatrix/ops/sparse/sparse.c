// Operations on sparse matrices. An operation that touches each entry once is a gather or scatter
// of elements. Every product is reduced to the form sparse x dense, with nothing transposed.
#include "cudamatrix/ops/sparse/sparse.h"

#define ENTRIES(z) cmx_vector(#z, &(z).values)

CuStatus cmx_check_sparse(const CuSparseMatrix *z, const char *name) {
  CMX_TRY(cmx_require_pointer(z, name));
  const CuVector *parts[] = {&z->values, &z->row_starts, &z->columns};
  bool is_valid = z->cols >= 0 && z->columns.dim == z->values.dim &&
                  (z->row_starts.dim - 1 == z->rows || (z->rows == 0 && z->values.dim == 0));
  for (int i = 0; i < CMX_COUNT(parts); i++) {
    const cmx_view part = cmx_vector(name, parts[i]);
    CMX_TRY(cmx_check_owner(&part));
    is_valid &=
        part.device == z->values.device && (i == 0 || part.cols == 0 || part.dtype == kCuInt32);
  }
  return is_valid ? kCuOk : cmx_fail(kCuErrorArgument, "the fields of %s have been changed", name);
}

static CuStatus run_with(const CuSparseMatrix *z, cmx_sparse_task task) {
  CMX_TRY(cmx_composite_status());
  task.starts = VEC(z->row_starts);
  task.columns = VEC(z->columns);
  task.values = VEC(z->values);
  return cmx_execute(&task);
}

CuStatus cmx_transpose_sparse(const CuSparseMatrix *z, CuSparseMatrix *transposed) {
  const int64_t count = z->values.dim;
  *transposed = (CuSparseMatrix){.rows = z->cols, .cols = z->rows};
  if (count == 0) return kCuOk;
  transposed->values = cmx_temporary_vector(count);
  transposed->row_starts = cmx_temporary_indexes(z->cols + 1);
  transposed->columns = cmx_temporary_indexes(count);
  return run_with(z, (cmx_sparse_task){.out = VEC(transposed->values),
                                       .out_starts = VEC(transposed->row_starts),
                                       .out_columns = VEC(transposed->columns),
                                       .form = kCmxSparseTranspose});
}

static CuStatus check_shape(const CuSparseMatrix *z, CuTranspose t, int64_t rows, int64_t cols) {
  CMX_TRY(cmx_check_transposition(t));
  CMX_TRY(cmx_check_sparse(z, "z"));
  if ((t ? z->cols : z->rows) == rows && (t ? z->rows : z->cols) == cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "z is %lldx%lld, and op(z) must be %lldx%lld", (long long)z->rows,
                  (long long)z->cols, (long long)rows, (long long)cols);
}

// Lists the (row, column) of each entry in op(z).
static CuStatus list_pairs(const CuSparseMatrix *z, CuTranspose t, CuMatrix *pairs) {
  *pairs = cmx_temporary_on(z->values.device, z->values.dim, 2, kCuInt32);
  if (z->values.dim == 0) return cmx_composite_status();
  return run_with(
      z, (cmx_sparse_task){.out = MAT(*pairs),
                           .form = t ? kCmxSparseListTransposedPairs : kCmxSparseListPairs});
}

static CuStatus add_entries(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose t, bool clear) {
  CuMatrix pairs;
  CMX_TRY(check_shape(&z, t, m.rows, m.cols));
  const CuVector values = z.values.dtype == m.dtype ? z.values : cmx_vector_copy_of(z.values);
  CMX_TRY(list_pairs(&z, t, &pairs));
  return clear ? cmx_set_elements(m, 0, pairs, values)
               : cmx_add_to_distinct_elements(m, alpha, pairs, values);
}

CuStatus CuSparseMatrix_CopyToMat(CuMatrix m, CuSparseMatrix z, CuTranspose tz) {
  return CMX_COMPOSE(add_entries(m, 1, z, tz, true), OUT(MAT(m), ""),
                     AS(kCmxAnyPrecision, ENTRIES(z), ""));
}

CuStatus CuMatrix_AddSmat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz) {
  return CMX_COMPOSE(add_entries(m, alpha, z, tz, false), OUT(MAT(m), ""), IN(ENTRIES(z), ""));
}

CuStatus CuSparseMatrix_Sum(CuSparseMatrix z, double *sum) {
  return CMX_COMPOSE(CuVector_Sum(z.values, sum), IN(ENTRIES(z), ""), RESULT(number, sum));
}

CuStatus CuSparseMatrix_FrobeniusNorm(CuSparseMatrix z, double *norm) {
  return CMX_COMPOSE(CuVector_Norm(z.values, 2, norm), IN(ENTRIES(z), ""), RESULT(number, norm));
}

static CuStatus trace_of_product(CuMatrix a, CuSparseMatrix z, CuTranspose t, double *trace) {
  CuMatrix pairs;
  CMX_TRY(check_shape(&z, t, a.cols, a.rows));
  CMX_TRY(list_pairs(&z, cmx_flip_transpose(t), &pairs));
  const CuVector gathered = cmx_temporary_vector(z.values.dim);
  CMX_TRY(CuMatrix_Lookup(gathered, a, pairs));
  return CuVector_VecVec(gathered, z.values, trace);
}

CuStatus CuMatrix_TraceMatSmat(CuMatrix a, CuSparseMatrix z, CuTranspose tz, double *trace) {
  return CMX_COMPOSE(trace_of_product(a, z, tz, trace), IN(MAT(a), ""), IN(ENTRIES(z), ""),
                     RESULT(number, trace));
}

static CuStatus multiply(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose t, CuMatrix b,
                         double beta) {
  CuSparseMatrix left = z;
  if (alpha == 0 || z.values.dim == 0 || m.cols == 0)
    return beta == 0 ? CuMatrix_SetZero(m) : CuMatrix_Scale(m, beta);
  if (t == kCuTrans) CMX_TRY(cmx_transpose_sparse(&z, &left));
  return run_with(&left, (cmx_sparse_task){.out = MAT(m),
                                           .dense = MAT(b),
                                           .form = kCmxSparseMultiply,
                                           .alpha = alpha,
                                           .beta = beta});
}

CuStatus CuMatrix_AddSmatMat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz, CuMatrix b,
                             double beta) {
  return CMX_COMPOSE(cmx_note_status(check_shape(&z, tz, m.rows, b.rows))
                         ? multiply(m, alpha, z, tz, b, beta)
                         : kCuOk,
                     OUT(MAT(m), "rc"), IN(ENTRIES(z), ""), IN(MAT(b), "kc"));
}

static CuStatus multiply_on_right(CuMatrix m, double alpha, CuMatrix a, CuSparseMatrix z,
                                  CuTranspose t, double beta) {
  CMX_TRY(check_shape(&z, t, a.cols, m.cols));
  const CuMatrix transposed = beta != 0 ? cmx_copy_of(m, kCuTrans) : cmx_temporary(m.cols, m.rows);
  CMX_TRY(multiply(transposed, alpha, z, cmx_flip_transpose(t), cmx_copy_of(a, kCuTrans), beta));
  CMX_TRY(cmx_composite_status());
  return CuMatrix_CopyFromMat(m, transposed, kCuTrans);
}

CuStatus CuMatrix_AddMatSmat(CuMatrix m, double alpha, CuMatrix a, CuSparseMatrix z, CuTranspose tz,
                             double beta) {
  return CMX_COMPOSE(multiply_on_right(m, alpha, a, z, tz, beta), OUT(MAT(m), "rc"),
                     IN(MAT(a), "rk"), IN(ENTRIES(z), ""));
}
