// Checks the caller's object, converts it to the type that a format stores, and writes it.
#include "cudamatrix/run/submit.h"
#include "util/object.h"

enum {
  kFormats = kCuFileText | kCuFileNpy | kCuFileCsv,
  kMethods = 7 * kCuCompressAuto,
  kKnownFlags = kFormats | kMethods | kCuFileExact | kCuFileAllowCommands | kCuFileHtk,
};

CuStatus cmx_check_file_flags(CuFileFlags flags) {
  if (flags & ~(CuFileFlags)kKnownFlags)
    return cmx_fail(kCuErrorArgument, "unknown flags 0x%x", flags);
  if (__builtin_popcount(flags & kFormats) <= 1) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the flags ask for more than one format");
}

CuStatus cmx_check_write_flags(CuFileFlags flags) {
  if (!(flags & kCuFileHtk)) return cmx_check_file_flags(flags);
  return cmx_fail(kCuErrorArgument, "kCuFileHtk is for reading: use CuMatrix_WriteHtk");
}

static CuStatus run_producer(cmx_output *out, const cmx_source *source, CuFileFlags flags) {
  return source->produce(out, flags & (kCuFileText | kCuFileExact), source->context);
}

// The entry is written to memory first, so that a failure halfway adds nothing to the table.
static CuStatus produce(cmx_outgoing *object, const cmx_source *source) {
  if (source->is_unbuffered) {
    object->unbuffered = *source;
    return kCuOk;
  }
  cmx_output out;
  CuStatus status =
      cmx_output_open(&out, CuFile_NewMemory(&object->produced, &object->produced_size), 0, true);
  if (status == kCuOk) status = run_producer(&out, source, object->flags);
  return cmx_output_close(&out, status);
}

static CuDtype stored_type(cmx_kind kind, CuDtype t, CuFileFlags flags) {
  if (flags & kMethods) return kCuFloat;
  if (t == kCuInt32) return kind == kCmxMatrixKind && !(flags & kFormats) ? kCuDouble : t;
  return t == kCuDouble || ((flags & kCuFileNpy) && t != kCuBFloat16) ? t : kCuFloat;
}

// If compression is combined with text, CSV or .npy, the file holds the decompressed values.
static CuStatus decompress_again(cmx_outgoing *object) {
  cmx_input in;
  CuStatus status =
      cmx_input_open(&in, CuFile_Memory(object->compressed.data, object->compressed.size), 0);
  if (status == kCuOk) {
    status = cmx_read_binary(&in, (cmx_read_spec){.kind = kCmxMatrixKind}, &object->expanded);
  }
  object->values = object->expanded.values;
  return cmx_input_close(&in, status);
}

static CuStatus prepare_structure(cmx_outgoing *object, const cmx_source *source) {
  if (object->flags & (kCuFileNpy | kCuFileCsv)) {
    return cmx_fail(kCuErrorArgument, "only a dense matrix or a vector can be .npy or CSV");
  }
  CMX_TRY(cmx_check_type(&source->view, kCmxArithmeticTypes));
  const CuSparseMatrix *z = source->sparse;
  if (z == NULL) {
    return source->view.rows == source->view.cols
               ? kCuOk
               : cmx_fail(kCuErrorShape, "the matrix is not square");
  }
  CMX_TRY(cmx_check_sparse(z, "z"));
  const cmx_view row_starts = VEC(z->row_starts), columns = VEC(z->columns);
  object->width = z->cols;
  CMX_TRY(cmx_stage(&object->row_starts, &row_starts, kCuInt32, kCuHost));
  return cmx_stage(&object->columns, &columns, kCuInt32, kCuHost);
}

CuStatus cmx_prepare_outgoing(cmx_outgoing *object, cmx_source source, CuFileFlags flags) {
  const cmx_kind kind = source.kind;
  const cmx_view *v = &source.view;
  if (kind != kCmxMatrixKind) flags &= ~(CuFileFlags)kMethods;
  if (kind == kCmxIntegerKind) flags &= ~(CuFileFlags)kCuFileNpy;
  *object = (cmx_outgoing){.kind = kind, .flags = flags, .values = *v};
  CMX_TRY(cmx_require_eager("writing a file"));
  CMX_TRY(cmx_check_write_flags(flags));
  if (source.produce != NULL) return produce(object, &source);
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_storable(v));
  if (cmx_is_packed(kind) || kind == kCmxSparseKind) CMX_TRY(prepare_structure(object, &source));
  const bool has_short_sizes = !(flags & kFormats) || (flags & kMethods);
  if (has_short_sizes && cmx_max(v->rows, v->cols) > INT32_MAX && !cmx_view_is_empty(v)) {
    return cmx_fail(kCuErrorShape, "Kaldi's binary format cannot hold a size past 2^31 - 1");
  }
  const CuDtype t = stored_type(kind, v->dtype, flags);
  if (v->device != kCuHost || v->dtype != t || v->col_step != 1) {
    CMX_TRY(cmx_stage(&object->staged, v, t, kCuHost));
    object->values = object->staged;
  }
  if (!(flags & kMethods)) return kCuOk;
  CMX_TRY(cmx_compress(&object->values, flags & kMethods, &object->compressed));
  return flags & kFormats ? decompress_again(object) : kCuOk;
}

CuStatus cmx_release_outgoing(cmx_outgoing *object, CuStatus status) {
  free(object->produced);
  free(object->compressed.data);
  cmx_stored_free(&object->expanded);
  status = cmx_release_scratch(&object->row_starts, cmx_release_scratch(&object->columns, status));
  return cmx_release_scratch(&object->staged, status);
}

void cmx_write_member(cmx_output *out, const cmx_outgoing *object, bool in_table) {
  const CuFileFlags flags = object->flags;
  const cmx_view *v = &object->values;
  const bool is_line = object->kind == kCmxVectorKind || object->kind == kCmxIntegersKind;
  if (object->kind == kCmxSparseKind) {
    cmx_csr z = cmx_csr_of(&object->row_starts, &object->columns, v);
    z.rows = cmx_max(z.rows, 0);  // `{0}` has no row starts at all
    cmx_write_sparse(out, &z, object->width, v->dtype, flags);
  } else if (flags & kCuFileText) {
    cmx_write_text(out, object->kind, v, in_table, flags & kCuFileExact);
  } else if (flags & kCuFileCsv) {
    const cmx_view shown = is_line ? cmx_view_transposed(*v) : *v;
    cmx_write_csv(out, &shown);
  } else if (flags & kCuFileNpy) {
    cmx_write_npy(out, v, is_line);
  } else if (flags & kMethods) {
    cmx_put(out, object->compressed.data, object->compressed.size);
  } else {
    cmx_write_binary(out, object->kind, v, in_table);
  }
}

CuStatus cmx_write_object(cmx_output *out, const cmx_outgoing *object, bool in_table) {
  if (object->unbuffered.produce != NULL)
    return run_producer(out, &object->unbuffered, object->flags);
  if (object->produced != NULL) {
    cmx_put(out, object->produced, object->produced_size);
    return kCuOk;
  }
  if (!(object->flags & kFormats) || (in_table && (object->flags & kCuFileNpy)))
    cmx_write_header(out, kCuFileBinary);
  cmx_write_member(out, object, in_table);
  return kCuOk;
}

CuStatus cmx_write_file(CuFile file, const cmx_outgoing *object, bool in_table) {
  cmx_output out;
  CuStatus status = cmx_output_open(&out, file, object->flags, true);
  if (status == kCuOk) status = cmx_write_object(&out, object, in_table);
  return cmx_output_close(&out, status);
}
