// Files of one object.
#include "util/object.h"

static CuStatus read_file(cmx_destination to, CuFile file, CuFileFlags flags) {
  cmx_wanted wanted;
  CMX_TRY(cmx_check_file_flags(flags));
  CMX_TRY(cmx_check_destination(to, false, &wanted));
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
  if (status == kCuOk) status = cmx_read_located_object(&in, wanted, &object);
  status = cmx_input_close(&in, status);
  if (status == kCuOk) {
    status = cmx_deliver(to, &object, &range);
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
  return cmx_report(__func__, read_file((cmx_destination){kCmxMatrixKind, m}, file, flags));
}

CuStatus CuVector_Read(CuVector *v, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file((cmx_destination){cmx_vector_kind(v), v}, file, flags));
}

CuStatus CuMatrix_Write(CuMatrix m, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__,
                    write_file((cmx_source){kCmxMatrixKind, .view = MAT(m)}, file, flags));
}

CuStatus CuVector_Write(CuVector v, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__,
                    write_file((cmx_source){cmx_vector_kind(&v), .view = VEC(v)}, file, flags));
}

CuStatus CuSpMatrix_Read(CuSpMatrix *s, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file((cmx_destination){kCmxSymmetricKind, s}, file, flags));
}

CuStatus CuTpMatrix_Read(CuTpMatrix *l, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file((cmx_destination){kCmxTriangularKind, l}, file, flags));
}

CuStatus CuSparseMatrix_Read(CuSparseMatrix *z, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, read_file((cmx_destination){kCmxSparseKind, z}, file, flags));
}

CuStatus CuSpMatrix_Write(CuSpMatrix s, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__,
                    write_file((cmx_source){kCmxSymmetricKind, .view = SQUARE(s)}, file, flags));
}

CuStatus CuTpMatrix_Write(CuTpMatrix l, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__,
                    write_file((cmx_source){kCmxTriangularKind, .view = SQUARE(l)}, file, flags));
}

CuStatus CuSparseMatrix_Write(CuSparseMatrix z, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, write_file(cmx_sparse_source(&z), file, flags));
}
