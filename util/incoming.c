// Reads an object, and assigns it to the caller's matrix or vector.
#include <inttypes.h>

#include "cudamatrix/run/submit.h"
#include "cumatrix/device.h"
#include "util/object.h"

// If a command writes more than this many bytes after its object, its pipe is closed without
// reading the rest.
enum { kMaxToDrain = 1 << 20 };

// CuSpMatrix and CuTpMatrix are structs that hold just one CuMatrix.
static bool is_matrix(cmx_kind kind) { return kind == kCmxMatrixKind || cmx_is_packed(kind); }

static cmx_view view_of(cmx_destination to) {
  if (to.kind == kCmxIntegerKind) {
    cmx_view integer = cmx_view_tight(to.object, 1, 1, kCuInt32, kCuHost);
    integer.flags = kCmxView;
    return integer;
  }
  if (to.kind == kCmxSparseKind) return cmx_vector("z", &((CuSparseMatrix *)to.object)->values);
  return is_matrix(to.kind) ? cmx_matrix("m", to.object) : cmx_vector("v", to.object);
}

static bool is_borrowed(const cmx_view *v) { return v->flags & kCmxView; }

CuStatus cmx_check_destination(cmx_destination to, CuFileFlags flags, bool in_table,
                               cmx_read_spec *spec) {
  CMX_TRY(cmx_require_eager("reading a file"));
  *spec = (cmx_read_spec){.in_table = in_table, .parse = to.parse, .context = to.object};
  if (to.parse != NULL) return kCuOk;
  CMX_TRY(cmx_require_pointer(to.object, "the destination"));
  const cmx_view v = view_of(to);
  CMX_TRY(is_borrowed(&v) ? cmx_check_output(&v) : cmx_check_owner(&v));
  CMX_TRY(cmx_check_storable(&v));
  if (to.kind == kCmxSparseKind) CMX_TRY(cmx_check_sparse(to.object, "z"));
  *spec = (cmx_read_spec){to.kind, v.dtype == kCuFloat ? kCuFloat : kCuDouble, in_table,
                          .htk = flags & kCuFileHtk};
  return kCuOk;
}

static CuStatus parse(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  cmx_stored_clear(object);
  in->copy = spec.keeps_bytes ? &object->storage : NULL;
  const CuStatus status = spec.parse(in, spec.context);
  in->copy = NULL;
  return status;
}

// If no bytes were kept, the entry is the last one parsed, so its result is already in place.
static CuStatus parse_again(cmx_destination to, const cmx_bytes *kept) {
  if (kept->size == 0) return kCuOk;
  cmx_input in;
  const CuStatus status = cmx_input_open(&in, CuFile_Memory(kept->data, kept->size), 0);
  in.holds_more = true;
  return cmx_input_close(&in, status == kCuOk ? to.parse(&in, to.object) : status);
}

CuStatus cmx_read_object(cmx_input *in, const char *key, cmx_read_spec spec, cmx_stored *object) {
  const CuStatus status = (spec.parse != NULL ? parse : cmx_read_any)(in, spec, object);
  return cmx_input_locate(in, key, in->error != 0 ? kCuErrorIo : status);
}

CuStatus cmx_read_located_object(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  spec.in_table |= in->at_offset;
  const CuStatus status = cmx_read_object(in, NULL, spec, object);
  return in->at_offset && in->error == 0 ? status : cmx_finish_input(in, status);
}

CuStatus cmx_finish_input(cmx_input *in, CuStatus status) {
  for (int i = 0; i < kMaxToDrain && in->origin == kCmxPiped && cmx_get(in) != EOF;) i++;
  return cmx_input_close(in, status);
}

static CuStatus check_integers(const cmx_view *from, CuDtype t) {
  if (!cmx_dtype_is_integer(t) || from->dtype == t || cmx_view_is_empty(from)) return kCuOk;
  const double limit = cmx_power_of_two(8 * (int)cmx_dtype_size(t) - 1);
  for (int64_t row = 0; row < from->rows; row++) {
    for (int64_t col = 0; col < from->cols; col++) {
      const double x = cmx_load_real(cmx_view_at(from, row, col), from->dtype);
      if (x >= -limit && x < limit && x == trunc(x)) continue;
      return cmx_fail(kCuErrorType, "the value %.17g does not fit an %s", x, CuDtype_Name(t));
    }
  }
  return kCuOk;
}

static CuStatus copy(const cmx_view *to, const cmx_view *from) {
  CMX_TRY(check_integers(from, to->dtype));
  return cmx_execute(&(cmx_copy_task){.to = *to, .from = *from});
}

// Fills `to` with the input's next values, which have type t, through a buffer of up to
// `max_bytes`.
static CuStatus read_in_pieces(const cmx_view *to, cmx_input *in, CuDtype t, int64_t max_bytes) {
  const int64_t size = cmx_dtype_size(t), cols = cmx_min(to->cols, max_bytes / size),
                rows = cmx_min(to->rows, max_bytes / size / cols);
  cmx_view buffer;
  CMX_TRY(cmx_create_scratch(&buffer, rows, cols, t, kCuHost));
  CuStatus status = kCuOk;
  for (int64_t row = 0; row < to->rows && status == kCuOk; row += rows) {
    for (int64_t col = 0; col < to->cols && status == kCuOk; col += cols) {
      const cmx_block b = {row, cmx_min(rows, to->rows - row), col, cmx_min(cols, to->cols - col)};
      const cmx_view target = cmx_view_block(to, b),
                     piece = cmx_view_block(&buffer, (cmx_block){0, b.rows, 0, b.cols});
      status = cmx_read_exactly(in, piece.data, (size_t)(b.rows * b.cols * size));
      if (status == kCuOk) status = copy(&target, &piece);
    }
  }
  return cmx_release_scratch(&buffer, status);
}

// The values are those of `from`, or if there is an input, its next ones of that shape and type.
// A destination that is not fresh is written only once they have all been read.
static CuStatus fill(const cmx_view *to, bool is_fresh, const cmx_view *from, cmx_input *in) {
  enum { kCachedBytes = 256 << 10, kUploadBytes = 8 << 20 };
  if (in == NULL || cmx_view_is_empty(from)) return copy(to, from);
  if (!is_fresh) return read_in_pieces(to, in, from->dtype, INT64_MAX);
  if (to->device != kCuHost) return read_in_pieces(to, in, from->dtype, kUploadBytes);
  if (to->dtype != from->dtype || (to->rows > 1 && to->row_step != to->cols))
    return read_in_pieces(to, in, from->dtype, kCachedBytes);
  return cmx_read_exactly(in, to->data, (size_t)(to->rows * to->cols * cmx_dtype_size(to->dtype)));
}

// The old memory is freed only after the new has been filled.
static CuStatus assign(cmx_view *v, const cmx_view *from, cmx_input *in) {
  if (v->rows == from->rows && v->cols == from->cols && v->data != NULL)
    return fill(v, false, from, in);
  if (is_borrowed(v)) {
    if (cmx_view_is_empty(v) && cmx_view_is_empty(from)) return kCuOk;
    return cmx_fail(kCuErrorShape,
                    "%s is a view of %" PRId64 "x%" PRId64 ", and cannot take %" PRId64 "x%" PRId64,
                    v->name, v->rows, v->cols, from->rows, from->cols);
  }
  cmx_view fresh = *v;
  fresh.rows = from->rows;
  fresh.cols = from->cols;
  if (!(v->flags & kCmxCreated)) fresh.device = CuDevice_Selected();
  CMX_TRY(cmx_create(&fresh, kCuUndefined | (v->flags & kCmxPinned ? kCuPinned : 0)));
  const CuStatus status = fill(&fresh, true, from, in);
  cmx_release_scratch(status == kCuOk ? v : &fresh, kCuOk);
  if (status == kCuOk) *v = fresh;
  return status;
}

static CuStatus deliver_dense(cmx_destination to, const cmx_view *from, cmx_input *in) {
  cmx_view v = view_of(to);
  CMX_TRY(assign(&v, from, in));
  if (is_matrix(to.kind)) {
    *(CuMatrix *)to.object = cmx_to_matrix(&v);
  } else if (to.kind != kCmxIntegerKind) {
    *(CuVector *)to.object = cmx_to_vector(&v);
  }
  return kCuOk;
}

static CuVector indexes_in(const cmx_bytes *b) {
  return (CuVector){b->data, (int64_t)(b->size / sizeof(int32_t)), 1, kCuInt32, .device = kCuHost};
}

static CuStatus deliver_sparse(CuSparseMatrix *z, const cmx_stored *object) {
  const CuVector row_starts = indexes_in(&object->row_starts);
  return cmx_assign_sparse(
      z, &(CuSparseMatrix){row_starts.dim - 1, object->width, cmx_to_vector(&object->values),
                           row_starts, .columns = indexes_in(&object->columns)});
}

CuStatus cmx_assign_object(cmx_destination to, const cmx_stored *object, const cmx_range *range) {
  cmx_view from = object->values;
  if (range != NULL && range->axes > 0) {
    if (to.parse != NULL || (to.kind != kCmxMatrixKind && to.kind != kCmxVectorKind)) {
      return cmx_fail(kCuErrorRange, "only a matrix or a vector of reals can have a range");
    }
    CMX_TRY(cmx_apply_range(range, to.kind == kCmxVectorKind, &from));
  }
  if (to.parse != NULL) return parse_again(to, &object->storage);
  if (to.kind == kCmxSparseKind) return deliver_sparse(to.object, object);
  return deliver_dense(to, &from, NULL);
}

CuStatus cmx_assign_from_input(cmx_destination to, cmx_input *in, int64_t rows, int64_t cols,
                               CuDtype t) {
  const cmx_view shape = cmx_view_tight(NULL, rows, cols, t, kCuHost);
  return deliver_dense(to, &shape, in);
}
