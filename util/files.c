// The public functions that read or write a file of one object.
#include "cudamatrix/run/submit.h"
#include "util/object.h"

static CuStatus read_file(cmx_destination to, CuFile file, CuFileFlags flags) {
  cmx_read_spec spec;
  CMX_TRY(cmx_check_file_flags(flags));
  CMX_TRY(cmx_check_destination(to, flags, false, &spec));
  cmx_bytes location = {0};
  cmx_range range = {0};
  CuStatus status = kCuOk;
  if (file.private_kind == kCmxFilePath && file.private_target != NULL) {
    status = cmx_bytes_set_text(&location, file.private_target);
    if (status == kCuOk) status = cmx_split_range(location.data, &range);
    file = CuFile_Path(location.data);
  }
  cmx_input in = {0};
  cmx_stored object = {0};
  if (status == kCuOk) status = cmx_input_open(&in, file, flags);
  if (status == kCuOk) status = cmx_read_located_object(&in, spec, &object);
  status = cmx_input_close(&in, status);
  if (status == kCuOk) {
    status = cmx_assign_object(to, &object, &range);
    if (status != kCuOk && location.data != NULL)
      cmx_set_cause("%.400s: %s", location.data, cmx_cause());
  }
  cmx_stored_free(&object);
  free(location.data);
  return status;
}

static CuStatus write_file(cmx_source source, CuFile file, CuFileFlags flags) {
  if (source.kind != kCmxMatrixKind && flags >= kCuCompressAuto) {
    return cmx_fail(kCuErrorArgument, "only a plain matrix can be compressed");
  }
  cmx_outgoing object;
  const CuStatus status = cmx_prepare_outgoing(&object, source, flags);
  return cmx_release_outgoing(&object,
                              status == kCuOk ? cmx_write_file(file, &object, false) : status);
}

CuStatus CuMatrix_Read(CuMatrix *m, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file(cmx_into(kCmxMatrixKind, m), file, flags));
}

CuStatus CuVector_Read(CuVector *v, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file(cmx_into(cmx_vector_kind(v), v), file, flags));
}

CuStatus CuMatrix_Write(CuMatrix m, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_from(kCmxMatrixKind, MAT(m)), file, flags));
}

static CuStatus write_htk(cmx_view m, CuFile file, int32_t period, int32_t kind,
                          CuFileFlags flags) {
  if (flags & ~(CuFileFlags)kCuFileAllowCommands)
    return cmx_fail(kCuErrorArgument, "the only flag is kCuFileAllowCommands");
  CMX_TRY(cmx_require_eager("writing a file"));
  CMX_TRY(cmx_check_operand(&m));
  CMX_TRY(cmx_check_htk(&m, period, kind));
  cmx_view floats;
  cmx_output out = {0};
  CuStatus status = cmx_stage(&floats, &m, kCuFloat, kCuHost);
  if (status == kCuOk) status = cmx_output_open(&out, file, flags, true);
  if (status == kCuOk) cmx_write_htk(&out, &floats, period, kind);
  return cmx_release_scratch(&floats, cmx_output_close(&out, status));
}

CuStatus CuMatrix_WriteHtk(CuMatrix m, CuFile file, int32_t period, int32_t kind,
                           CuFileFlags flags) {
  return cmx_report(__func__, write_htk(MAT(m), file, period, kind, flags));
}

CuStatus CuVector_Write(CuVector v, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_from(cmx_vector_kind(&v), VEC(v)), file, flags));
}

CuStatus CuSpMatrix_Read(CuSpMatrix *s, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file(cmx_into(kCmxSymmetricKind, s), file, flags));
}

CuStatus CuTpMatrix_Read(CuTpMatrix *l, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file(cmx_into(kCmxTriangularKind, l), file, flags));
}

CuStatus CuSparseMatrix_Read(CuSparseMatrix *z, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file(cmx_into(kCmxSparseKind, z), file, flags));
}

CuStatus CuSpMatrix_Write(CuSpMatrix s, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_from(kCmxSymmetricKind, SQUARE(s)), file, flags));
}

CuStatus CuTpMatrix_Write(CuTpMatrix l, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_from(kCmxTriangularKind, SQUARE(l)), file, flags));
}

CuStatus CuSparseMatrix_Write(CuSparseMatrix z, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_sparse_source(&z), file, flags));
}
