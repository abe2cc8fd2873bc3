// Builds sparse matrices. Every index is checked here, so that no kernel has to check one.
#include <inttypes.h>
#include <stdlib.h>

#include "cudamatrix/ops/sparse/sparse.h"

static CuStatus release(CuSparseMatrix *z) {
  const CuStatus statuses[] = {CuVector_Free(&z->values), CuVector_Free(&z->row_starts),
                               CuVector_Free(&z->columns)};
  *z = (CuSparseMatrix){0};
  return statuses[0] != kCuOk ? statuses[0] : statuses[1] != kCuOk ? statuses[1] : statuses[2];
}

static CuStatus check_sizes(int64_t rows, int64_t cols, int64_t count) {
  if (rows < 0 || cols < 0) return cmx_fail(kCuErrorShape, "a size is negative");
  if (cmx_max(cmx_max(rows, cols), count) <= INT32_MAX) return kCuOk;
  return cmx_fail(kCuErrorShape,
                  "a sparse matrix's sizes and number of entries must be below 2^31");
}

// The index vectors are marked read-only, so that no library call can corrupt them.
static CuStatus create(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t, CuDevice d,
                       const CuSparseMatrix *from) {
  *z = (CuSparseMatrix){.rows = rows, .cols = cols};
  const int64_t count = from != NULL ? from->values.dim : 0;
  CuStatus status = check_sizes(rows, cols, count);
  if (t != kCuFloat && t != kCuDouble)
    status = cmx_fail(kCuErrorType, "the type must be float or double");
  if (status == kCuOk) status = CuVector_InitOn(&z->row_starts, rows + 1, kCuInt32, d, kCuSetZero);
  if (status == kCuOk) status = CuVector_InitOn(&z->columns, count, kCuInt32, d, kCuUndefined);
  if (status == kCuOk) status = CuVector_InitOn(&z->values, count, t, d, kCuUndefined);
  if (status == kCuOk && count > 0) status = CuVector_CopyFromVec(z->row_starts, from->row_starts);
  if (status == kCuOk && count > 0) status = CuVector_CopyFromVec(z->columns, from->columns);
  if (status == kCuOk && count > 0) status = CuVector_CopyFromVec(z->values, from->values);
  z->row_starts.private_flags |= kCmxReadOnly;
  z->columns.private_flags |= kCmxReadOnly;
  if (status != kCuOk) release(z);
  return status;
}

static CuStatus assign(CuSparseMatrix *z, const CuSparseMatrix *y) {
  CuSparseMatrix fresh;
  const CuDevice d = z->values.private_flags & kCmxCreated ? z->values.device : CuDevice_Selected();
  CMX_TRY(create(&fresh, y->rows, y->cols, z->values.dtype, d, y));
  release(z);  // a GPU that fails here fails the next call too
  *z = fresh;
  return kCuOk;
}

CuStatus cmx_assign_sparse(CuSparseMatrix *z, const CuSparseMatrix *y) {
  const bool was_composing = cmx_is_composing();
  cmx_set_composing(true);
  const CuStatus status = assign(z, y);
  cmx_set_composing(was_composing);
  return status;
}

static CuStatus init(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t, CuDevice d) {
  CMX_TRY(cmx_require_pointer(z, "z"));
  return create(z, rows, cols, t, d, NULL);
}

CuStatus CuSparseMatrix_Init(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t) {
  return CMX_COMPOSE(init(z, rows, cols, t, CuDevice_Selected()), kCmxNoArguments);
}

CuStatus CuSparseMatrix_InitOn(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t,
                               CuDevice d) {
  return CMX_COMPOSE(init(z, rows, cols, t, d), kCmxNoArguments);
}

// The body of a function that replaces *z.
#define REPLACE(body, ...) \
  CMX_COMPOSE(cmx_note_status(cmx_check_sparse(z, "z")) ? (body) : kCuOk, __VA_ARGS__)
#define VALUES(operand) AS(kCmxCopied, operand, "")

CuStatus CuSparseMatrix_Free(CuSparseMatrix *z) { return REPLACE(release(z), kCmxNoArguments); }

// ---- From a list of entries on the host ----

typedef struct {
  int32_t row, col;
  double value;
} entry;

typedef struct {
  int64_t rows, cols, count;
  entry *entries;
} list;

static CuStatus start_list(list *l, int64_t rows, int64_t cols, int64_t capacity) {
  CMX_TRY(check_sizes(rows, cols, capacity));
  *l = (list){rows, cols, 0, cmx_host_vector(capacity * (int64_t)sizeof(entry), kCuInt8).data};
  return cmx_prepare_host_access();
}

static CuStatus add_entry(list *l, int64_t row, int64_t col, double value) {
  if (row < 0 || row >= l->rows || col < 0 || col >= l->cols) {
    return cmx_fail(kCuErrorRange,
                    "entry %" PRId64 " is at (%" PRId64 ", %" PRId64 "), outside %" PRId64
                    "x%" PRId64,
                    l->count, row, col, l->rows, l->cols);
  }
  l->entries[l->count++] = (entry){(int32_t)row, (int32_t)col, value};
  return kCuOk;
}

// Duplicate entries are ordered by value too, so that their sum does not depend on the sort.
static int compare_entries(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->row != b->row || a->col != b->col)
    return a->row != b->row ? a->row - b->row : a->col - b->col;
  return memcmp((const void *)&a->value, (const void *)&b->value, sizeof a->value);
}

static CuStatus finish_list(const list *l, CuSparseMatrix *z) {
  int64_t in_order = 1;
  while (in_order < l->count &&
         compare_entries(&l->entries[in_order - 1], &l->entries[in_order]) <= 0)
    in_order++;
  if (in_order < l->count) qsort(l->entries, (size_t)l->count, sizeof(entry), compare_entries);

  CuSparseMatrix y = {l->rows, l->cols, .values = cmx_host_vector(l->count, kCuDouble),
                      .row_starts = cmx_host_vector(l->rows + 1, kCuInt32),
                      .columns = cmx_host_vector(l->count, kCuInt32)};
  CMX_TRY(cmx_prepare_host_access());
  int32_t *starts = y.row_starts.data, *columns = y.columns.data, kept = 0;
  double *values = y.values.data;
  for (int64_t row = 0, i = 0; row <= l->rows; row++) {
    for (starts[row] = kept; i < l->count && l->entries[i].row == row; i++) {
      const entry e = l->entries[i];
      const bool repeats = kept > starts[row] && columns[kept - 1] == e.col;
      kept += !repeats;
      columns[kept - 1] = e.col;
      values[kept - 1] = repeats ? values[kept - 1] + e.value : e.value;
    }
  }
  y.values.dim = y.columns.dim = kept;
  return assign(z, &y);
}

static CuStatus fetch_indexes(CuVector v, const char *name, const int32_t **indexes) {
  const cmx_view given = cmx_vector(name, &v);
  CMX_TRY(cmx_check_operand(&given));
  CMX_TRY(cmx_check_type(&given, kCmxIndexType));
  *indexes = cmx_copy_to(kCuHost, v, kCuInt32).data;
  return cmx_prepare_host_access();
}

static const double *fetch_values(CuVector v) { return cmx_copy_to(kCuHost, v, kCuDouble).data; }

static CuStatus from_pairs(CuSparseMatrix *z, int64_t rows, int64_t cols, CuMatrix pairs,
                           CuVector values) {
  const cmx_view given = MAT(pairs);
  CMX_TRY(cmx_check_operand(&given));
  if (pairs.rows != values.dim || (pairs.cols != 2 && pairs.rows > 0)) {
    return cmx_fail(kCuErrorShape, "pairs must have 2 columns, and a row for each value");
  }
  const int32_t *row = NULL, *col = NULL;
  if (values.dim > 0) CMX_TRY(fetch_indexes(CuMatrix_Col(pairs, 0), "pairs", &row));
  if (values.dim > 0) CMX_TRY(fetch_indexes(CuMatrix_Col(pairs, 1), "pairs", &col));
  const double *x = fetch_values(values);
  list l;
  CMX_TRY(start_list(&l, rows, cols, values.dim));
  for (int64_t i = 0; i < values.dim; i++) CMX_TRY(add_entry(&l, row[i], col[i], x[i]));
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_CopyFromPairs(CuSparseMatrix *z, int64_t rows, int64_t cols, CuMatrix pairs,
                                      CuVector values) {
  return REPLACE(from_pairs(z, rows, cols, pairs, values), VALUES(VEC(values)));
}

static CuStatus from_csr(CuSparseMatrix *z, int64_t cols, CuVector row_starts, CuVector columns,
                         CuVector values) {
  const int32_t *starts = NULL, *col = NULL;
  CMX_TRY(fetch_indexes(row_starts, "row_starts", &starts));
  CMX_TRY(fetch_indexes(columns, "columns", &col));
  if (row_starts.dim == 0 || columns.dim != values.dim) {
    return cmx_fail(kCuErrorShape,
                    "row_starts must have rows + 1 elements, and columns one for each value");
  }
  const int64_t rows = row_starts.dim - 1;
  bool rises = starts[0] == 0 && starts[rows] == values.dim;
  for (int64_t row = 0; row < rows; row++) rises &= starts[row] <= starts[row + 1];
  if (!rises)
    return cmx_fail(kCuErrorRange,
                    "row_starts must be nondecreasing, from 0 to the number of values");
  const double *x = fetch_values(values);
  list l;
  CMX_TRY(start_list(&l, rows, cols, values.dim));
  for (int64_t row = 0; row < rows; row++) {
    for (int32_t i = starts[row]; i < starts[row + 1]; i++)
      CMX_TRY(add_entry(&l, row, col[i], x[i]));
  }
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_CopyFromCsr(CuSparseMatrix *z, int64_t cols, CuVector row_starts,
                                    CuVector columns, CuVector values) {
  return REPLACE(from_csr(z, cols, row_starts, columns, values), VALUES(VEC(values)));
}

static CuStatus from_indexes(CuSparseMatrix *z, CuVector indexes, CuVector weights, int64_t cols,
                             CuTranspose t) {
  const int32_t *index = NULL;
  CMX_TRY(cmx_check_transposition(t));
  CMX_TRY(fetch_indexes(indexes, "indexes", &index));
  if (weights.dim != 0 && weights.dim != indexes.dim)
    return cmx_fail(kCuErrorShape, "there must be a weight for each index");
  const double *x = fetch_values(weights);
  list l;
  CMX_TRY(start_list(&l, t ? cols : indexes.dim, t ? indexes.dim : cols, indexes.dim));
  for (int64_t i = 0; i < indexes.dim; i++) {
    CMX_TRY(add_entry(&l, t ? index[i] : i, t ? i : index[i], weights.dim > 0 ? x[i] : 1));
  }
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_CopyFromIndexes(CuSparseMatrix *z, CuVector indexes, CuVector weights,
                                        int64_t cols, CuTranspose t) {
  return REPLACE(from_indexes(z, indexes, weights, cols, t), VALUES(VEC(weights)));
}

static CuStatus from_dense(CuSparseMatrix *z, CuMatrix m) {
  const CuMatrix seen =
      m.device == kCuHost ? m : cmx_temporary_on(kCuHost, m.rows, m.cols, m.dtype);
  if (m.device != kCuHost) CMX_TRY(CuMatrix_CopyFromMat(seen, m, kCuNoTrans));
  const cmx_view v = MAT(seen);
  list l = {0};
  int64_t count = 0;
  for (int pass = 0; pass < 2; pass++) {  // count, and then list
    if (pass == 1) CMX_TRY(start_list(&l, m.rows, m.cols, count));
    for (int64_t row = 0; row < m.rows && m.cols > 0; row++) {
      for (int64_t col = 0; col < m.cols; col++) {
        const double x = cmx_view_get(&v, row, col);
        count += x != 0;
        if (pass == 1 && x != 0) CMX_TRY(add_entry(&l, row, col, x));
      }
    }
  }
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_CopyFromMat(CuSparseMatrix *z, CuMatrix m) {
  return REPLACE(from_dense(z, m), VALUES(MAT(m)));
}

static CuStatus from_sparse(CuSparseMatrix *z, CuSparseMatrix y, CuTranspose t) {
  CuSparseMatrix transposed;
  CMX_TRY(cmx_check_transposition(t));
  CMX_TRY(cmx_check_sparse(&y, "y"));
  if (t == kCuTrans) CMX_TRY(cmx_transpose_sparse(&y, &transposed));
  return assign(z, t == kCuTrans ? &transposed : &y);
}

CuStatus CuSparseMatrix_CopyFromSmat(CuSparseMatrix *z, CuSparseMatrix y, CuTranspose ty) {
  return REPLACE(from_sparse(z, y, ty), VALUES(VEC(y.values)));
}

static CuStatus select_rows(CuSparseMatrix *z, CuVector indexes, CuSparseMatrix y) {
  const int32_t *index = NULL;
  CMX_TRY(cmx_check_sparse(&y, "y"));
  const int32_t *starts = cmx_copy_to(kCuHost, y.row_starts, kCuInt32).data;
  const int32_t *col = cmx_copy_to(kCuHost, y.columns, kCuInt32).data;
  const double *x = fetch_values(y.values);
  CMX_TRY(fetch_indexes(indexes, "indexes", &index));
  int64_t count = 0;
  for (int64_t i = 0; i < indexes.dim; i++) {
    if (index[i] < 0 || index[i] >= y.rows) {
      return cmx_fail(kCuErrorRange, "index %" PRId64 " is %d, and y has %" PRId64 " rows", i,
                      index[i], y.rows);
    }
    count += starts[index[i] + 1] - starts[index[i]];
  }
  list l;
  CMX_TRY(start_list(&l, indexes.dim, y.cols, count));
  for (int64_t i = 0; i < indexes.dim; i++) {
    for (int32_t k = starts[index[i]]; k < starts[index[i] + 1]; k++)
      CMX_TRY(add_entry(&l, i, col[k], x[k]));
  }
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_SelectRows(CuSparseMatrix *z, CuVector indexes, CuSparseMatrix y) {
  return REPLACE(select_rows(z, indexes, y), VALUES(VEC(y.values)));
}

// The gaps between entries follow a geometric distribution, so the time is proportional to the
// number of entries and not to the shape.
static CuStatus draw(CuSparseMatrix *z, double zero_prob) {
  if (!(zero_prob >= 0 && zero_prob <= 1))
    return cmx_fail(kCuErrorArgument, "zero_prob must be from 0 to 1");
  const double cells = (double)z->rows * (double)z->cols, expected = cells * (1 - zero_prob);
  const int64_t max_count =
      (int64_t)fmin(cells, expected + 10 * sqrt(expected) + 100 * (zero_prob < 1));
  list l;
  CMX_TRY(start_list(&l, z->rows, z->cols, max_count));
  const CuVector gaps = cmx_host_vector(max_count, kCuDouble),
                 values = cmx_host_vector(max_count, kCuDouble);
  CMX_TRY(CuVector_SetRandUniform(gaps));
  CMX_TRY(CuVector_SetRandn(values));
  for (int64_t i = 0, cell = 0; i < max_count; i++, cell++) {
    cell += (int64_t)fmin(cells, log(((const double *)gaps.data)[i]) / log(zero_prob));
    if (cell >= z->rows * z->cols) break;
    CMX_TRY(add_entry(&l, cell / z->cols, cell % z->cols, ((const double *)values.data)[i]));
  }
  return finish_list(&l, z);
}

CuStatus CuSparseMatrix_SetRandn(CuSparseMatrix *z, double zero_prob) {
  return REPLACE(draw(z, zero_prob), kCmxNoArguments);
}
