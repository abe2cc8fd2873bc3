// Converts between the public structs and cmx_view, through which vectors and matrices share all
// their code.
#pragma once

#include "cudamatrix/device/storage.h"

enum {
  // Kept in an object's private_flags.
  kCmxCreated = 1 << 0,  // by Init or Resize, so its device is fixed even if it is empty
  kCmxView = 1 << 1,
  kCmxReadOnly = 1 << 2,
  kCmxPoisoned = 1 << 3,  // a view from a failed call; its handle identifies the failure
  kCmxPinned = 1 << 4,
  kCmxStoredFlags = (1 << 5) - 1,
  // How an operand was passed. base/task/view.h has more.
  kCmxVector = 1 << 8,
  kCmxTransposed = 1 << 9,
  kCmxBadTranspose = 1 << 10,
  // How an operand of a map may differ from its subject.
  kCmxEitherPrecision = 1 << 12,
  kCmxRepeatsDown = 1 << 13,
  kCmxRepeatsAcross = 1 << 14,
  kCmxGrouped = 1 << 15,
};

CMX_INLINE cmx_view cmx_vector(const char *name, const CuVector *v) {
  const uint32_t flags = (v->private_flags & kCmxStoredFlags) | kCmxVector;
  return (cmx_view){v->data,           1,     v->dim, 0, v->stride, v->dtype, v->device, name,
                    v->private_handle, flags, true};
}

CMX_INLINE cmx_view cmx_matrix(const char *name, const CuMatrix *m) {
  const uint32_t flags = m->private_flags & kCmxStoredFlags;
  return (cmx_view){m->data,   m->rows, m->cols,           m->stride, 1,   m->dtype,
                    m->device, name,    m->private_handle, flags,     true};
}

CMX_INLINE cmx_view cmx_matrix_op(const char *name, const CuMatrix *m, CuTranspose t) {
  cmx_view v = cmx_matrix(name, m);
  if (t == kCuNoTrans) return v;
  v.flags |= t == kCuTrans ? kCmxTransposed : kCmxTransposed | kCmxBadTranspose;
  return cmx_view_transposed(v);
}

// These turn a parameter into an operand that carries the parameter's name.
#define VEC(v) cmx_vector(#v, &(v))
#define MAT(m) cmx_matrix(#m, &(m))
#define MAT_OP(m, t) cmx_matrix_op(#m, &(m), t)

// An optional operand is absent if it is `{0}`.
CMX_INLINE cmx_view cmx_if_given(cmx_view v) {
  const bool is_zero =
      v.cols == 0 && (v.rows == 0 || (v.flags & kCmxVector)) && !(v.flags & kCmxStoredFlags);
  return is_zero ? (cmx_view){0} : v;
}

// A vector as a matrix of one column.
CMX_INLINE cmx_view cmx_column(cmx_view vector) {
  cmx_view column = cmx_view_transposed(vector);
  column.col_step = 1;
  return column;
}

// The elements (i, i) of a matrix, as a vector.
CMX_INLINE cmx_view cmx_diagonal(cmx_view m) {
  cmx_view diagonal = m;
  diagonal.rows = 1;
  diagonal.cols = cmx_min(m.rows, m.cols);
  diagonal.col_step = m.row_step + 1;
  diagonal.flags |= kCmxVector;
  return diagonal;
}

// Returns cols / groups, or 0 if that is not a whole number.
CMX_INLINE int64_t cmx_group_size(int64_t cols, int64_t groups) {
  return groups <= 0 ? cols == 0 : cols % groups == 0 ? cols / groups : 0;
}

CMX_INLINE cmx_view cmx_scalar(const char *name, double *x) {
  return (cmx_view){(char *)x, 1, 1, 0, 1, kCuDouble, kCuHost, name, 0, kCmxScalar, true};
}

// The caller is about to pass a new object or view by value, which copies it 16 bytes at a time. A
// load that spans two recent stores has to wait for both to reach the cache, so the stores are as
// wide. operand/abi.c fixes the layouts.
typedef uint64_t cmx_two_words __attribute__((vector_size(16)));
typedef union {
  cmx_two_words words[4];
  CuVector vector;
  CuMatrix matrix;
} cmx_object;
_Static_assert(sizeof(cmx_object) == sizeof(CuVector) && sizeof(cmx_object) == sizeof(CuMatrix),
               "whole stores");

CMX_INLINE uint64_t cmx_word_of(uint32_t first, uint32_t second) {
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? (uint64_t)second << 32 | first
                                                   : (uint64_t)first << 32 | second;
}

CMX_INLINE CuVector cmx_to_vector(const cmx_view *v) {
  const uint64_t place = cmx_word_of((uint32_t)v->dtype, (uint32_t)v->device);
  return (cmx_object){{{(uintptr_t)v->data, (uint64_t)v->cols},
                       {(uint64_t)v->col_step, place},
                       {v->handle, cmx_word_of(v->flags & kCmxStoredFlags, 0)}}}
      .vector;
}

CMX_INLINE CuMatrix cmx_to_matrix(const cmx_view *v) {
  const uint64_t place = cmx_word_of((uint32_t)v->dtype, (uint32_t)v->device);
  return (cmx_object){{{(uintptr_t)v->data, (uint64_t)v->rows},
                       {(uint64_t)v->cols, (uint64_t)v->row_step},
                       {place, v->handle},
                       {cmx_word_of(v->flags & kCmxStoredFlags, 0), 0}}}
      .matrix;
}

// A pointer to a copy of a view, for a call that is seldom made. The original's address then does
// not escape, so the compiler can keep it in registers.
#define CMX_COPY_OF(v) ((cmx_view[]){*(v)})

CuStatus cmx_check_unusual_operand(const cmx_view *v) __attribute__((cold));

// Checks that an operand is well formed, is not poisoned, and has not been freed.
CMX_INLINE CuStatus cmx_check_operand(const cmx_view *v) {
  const bool ordinary = (v->flags & (kCmxPoisoned | kCmxBadTranspose | kCmxPinned)) == 0 &&
                        v->data != NULL && cmx_dtype_is_valid(v->dtype) &&
                        (v->rows | v->cols | v->row_step | v->col_step) >= 0 &&
                        (cmx_storage_find(v->handle) != NULL || v->handle == 0);
  return __builtin_expect(ordinary, true) ? kCuOk : cmx_check_unusual_operand(CMX_COPY_OF(v));
}

// Publishes the error of a function that returns a view, and returns a poisoned view in its place.
cmx_view cmx_poisoned_view(const char *function, CuStatus status);

// Adds the operands' shapes, types and devices to the cause of an error. Absent ones are skipped.
void cmx_describe_operands(const cmx_view *operands, int count);

void cmx_blame_range(const char *unit, int64_t first, int64_t count) __attribute__((cold));

CMX_INLINE CuStatus cmx_check_range(const char *unit, int64_t first, int64_t count, int64_t size) {
  if (first >= 0 && count >= 0 && first <= size && count <= size - first) return kCuOk;
  cmx_blame_range(unit, first, count);
  return kCuErrorRange;
}

// Restricts a view to a block of itself. After a failure the view is unchanged.
CMX_INLINE CuStatus cmx_slice(cmx_view *v, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_range("row", row, rows, v->rows));
  CMX_TRY(cmx_check_range(v->flags & kCmxVector ? "element" : "column", col, cols, v->cols));
  if (rows > 0 && cols > 0) v->data = cmx_view_at(v, row, col);
  v->rows = rows;
  v->cols = cols;
  return kCuOk;
}
