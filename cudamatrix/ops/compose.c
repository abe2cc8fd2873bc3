// Checks the arguments of a composite operation, and owns its temporaries and its first error.
#include "cudamatrix/ops/compose.h"

#include "cudamatrix/ops/index.h"

enum { kMaxArguments = 8, kLetters = 26 };

static _Thread_local cmx_composite *current;

static bool is_operand(const cmx_argument *a) {
  const cmx_view *v = &a->view;
  const bool left_out = (a->role & kCmxOptional) && v->rows == 0 && v->cols == 0 &&
                        !(v->flags & (kCmxPoisoned | kCmxView));
  return cmx_view_is_present(v) && !left_out;
}

static void invalidate_results(const cmx_composite *work) {
  for (const cmx_argument *a = work->arguments; a < work->arguments + work->argument_count; a++) {
    if (a->number != NULL) *a->number = NAN;
    if (a->count != NULL) *a->count = -1;
    if (a->flag != NULL) *a->flag = false;
  }
}

static CuStatus check_argument(const cmx_argument *a, const cmx_view *first) {
  if (a->result_name != NULL && a->number == NULL && a->count == NULL && a->flag == NULL) {
    return cmx_require_pointer(NULL, a->result_name);
  }
  if (!is_operand(a)) return kCuOk;
  CMX_TRY(a->role & kCmxWritten ? cmx_check_output(&a->view) : cmx_check_operand(&a->view));
  if (a->role & kCmxAnyType) return cmx_check_same_device(&a->view, first);
  CMX_TRY(cmx_check_type(&a->view, kCmxArithmeticTypes));
  if (a->role & kCmxAnywhere) return kCuOk;
  return a->role & kCmxAnyPrecision ? cmx_check_same_device(&a->view, first)
                                    : cmx_check_same_type(&a->view, first);
}

static CuStatus check_shapes(const cmx_argument *arguments, int count) {
  const cmx_view *setter[kLetters] = {NULL};
  int64_t sizes[kLetters] = {0};
  for (const cmx_argument *a = arguments; a < arguments + count; a++) {
    for (int axis = 0; is_operand(a) && a->shape[axis] != '\0'; axis++) {
      const int letter = a->shape[axis] - 'a';
      const int64_t size = a->shape[axis + 1] != '\0' ? a->view.rows : a->view.cols;
      if (setter[letter] == NULL) {
        setter[letter] = &a->view;
        sizes[letter] = size;
      }
      if (sizes[letter] == size) continue;
      if (setter[letter] == &a->view)
        return cmx_fail(kCuErrorShape, "%s is not square", a->view.name);
      return cmx_fail(kCuErrorShape, "the sizes of %s and %s do not fit", setter[letter]->name,
                      a->view.name);
    }
  }
  return kCuOk;
}

static bool is_same_memory(const cmx_view *out, cmx_view in) {
  if (in.flags & kCmxTransposed) in = cmx_view_transposed(in);
  return cmx_same_elements(out, &in);
}

static CuStatus check_arguments(const cmx_argument *arguments, int count) {
  const cmx_argument *end = arguments + count;
  for (const cmx_argument *a = arguments; a < end; a++)
    CMX_TRY(check_argument(a, &arguments->view));
  CMX_TRY(check_shapes(arguments, count));
  for (const cmx_argument *out = arguments; out < end; out++) {
    for (const cmx_argument *a = arguments; a < end && (out->role & kCmxWritten); a++) {
      if (a == out || !is_operand(a) || !is_operand(out)) continue;
      if ((a->role & kCmxMayBeOutput) && is_same_memory(&out->view, a->view)) continue;
      CMX_TRY(cmx_check_disjoint(&out->view, &a->view));
    }
  }
  return kCuOk;
}

bool cmx_begin_composite(cmx_composite *work, const char *function, const cmx_argument *arguments,
                         int count) {
  cmx_observe_begin(function);
  work->function = function;
  work->arguments = arguments;
  work->argument_count = count;
  work->outer = current;
  work->dtype = arguments->view.dtype;
  work->device = arguments->view.device;
  current = work;
  cmx_set_composing(true);
  return cmx_note_status(check_arguments(arguments, count));
}

bool cmx_note_status(CuStatus status) {
  if (current->failure.status == kCuOk) cmx_save_failure(&current->failure, status);
  return current->failure.status == kCuOk;
}

CuStatus cmx_end_composite(CuStatus status) {
  const cmx_composite *work = current;
  if (work->failure.status != kCuOk) status = cmx_restore_failure(&work->failure);
  for (int i = 0; i < work->temporary_count; i++) {
    status = cmx_release_scratch(&(cmx_view){.handle = work->temporaries[i]}, status);
  }
  current = work->outer;
  cmx_set_composing(current != NULL);
  cmx_observe_end();
  if (status == kCuOk) return kCuOk;
  invalidate_results(work);
  cmx_view operands[kMaxArguments] = {{0}};
  for (int i = 0; i < work->argument_count; i++) {
    if (is_operand(&work->arguments[i])) operands[i] = work->arguments[i].view;
  }
  cmx_describe_operands(operands, work->argument_count);
  return cmx_report(work->function, status);
}

void cmx_set_temporary_type(CuDtype t) { current->dtype = t; }
void cmx_set_temporary_device(CuDevice d) { current->device = d; }
CuStatus cmx_composite_status(void) { return cmx_restore_failure(&current->failure); }
const char *cmx_composite_name(void) { return current->function; }

static CuMatrix unless_failed(CuStatus status, CuMatrix m) {
  return cmx_note_status(status) ? m : cmx_to_matrix(&(cmx_view){.flags = kCmxView | kCmxPoisoned});
}

CuMatrix cmx_temporary_on(CuDevice d, int64_t rows, int64_t cols, CuDtype t) {
  cmx_view v = {0};
  const CuStatus status = current->temporary_count < kCmxMaxTemporaries
                              ? cmx_create_scratch(&v, rows, cols, t, d)
                              : cmx_fail(kCuErrorOutOfMemory, "there are too many temporaries");
  if (status == kCuOk) current->temporaries[current->temporary_count++] = v.handle;
  return unless_failed(status, cmx_to_matrix(&v));
}

CuMatrix cmx_temporary(int64_t rows, int64_t cols) {
  return cmx_temporary_on(current->device, rows, cols, current->dtype);
}

static CuVector vector_on(CuDevice d, int64_t dim, CuDtype t) {
  return CuMatrix_Row(cmx_temporary_on(d, 1, dim, t), 0);
}

CuVector cmx_temporary_vector(int64_t dim) {
  return vector_on(current->device, dim, current->dtype);
}
CuVector cmx_temporary_indexes(int64_t dim) { return vector_on(current->device, dim, kCuInt32); }
CuVector cmx_host_vector(int64_t dim, CuDtype t) { return vector_on(kCuHost, dim, t); }

CuMatrix cmx_copy_of(CuMatrix m, CuTranspose t) {
  const CuMatrix copy =
      t == kCuNoTrans ? cmx_temporary(m.rows, m.cols) : cmx_temporary(m.cols, m.rows);
  return unless_failed(CuMatrix_CopyFromMat(copy, m, t), copy);
}

CuVector cmx_copy_to(CuDevice d, CuVector v, CuDtype t) {
  const CuMatrix copy = cmx_temporary_on(d, 1, v.dim, t);
  return CuMatrix_Row(unless_failed(CuVector_CopyFromVec(CuMatrix_Row(copy, 0), v), copy), 0);
}

CuVector cmx_vector_copy_of(CuVector v) { return cmx_copy_to(current->device, v, current->dtype); }

CuStatus cmx_add_to_distinct_elements(CuMatrix m, double alpha, CuMatrix pairs, CuVector values) {
  CMX_TRY(cmx_composite_status());
  cmx_move_task task = cmx_scatter_of(MAT(m), kCmxAdd, alpha, VEC(values), MAT(pairs));
  task.index.are_distinct = true;
  return pairs.rows > 0 ? cmx_execute(&task) : kCuOk;
}

CuStatus cmx_set_elements(CuMatrix m, double zero, CuMatrix pairs, CuVector values) {
  CMX_TRY(cmx_composite_status());
  CMX_TRY(CuMatrix_Set(m, zero));
  return cmx_add_to_distinct_elements(m, 1, pairs, values);
}
