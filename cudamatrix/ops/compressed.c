// The functions of CuCompressedMatrix.
#include "base/task/codes.h"
#include "cudamatrix/ops/compose.h"

static CuStatus check_settings(const CuCompressedMatrix *c) {
  CMX_TRY(cmx_require_pointer(c, "c"));
  if (c->code_type < kCuCodeInt8 || c->code_type > kCuCodeUint16) {
    return cmx_fail(kCuErrorArgument, "%d is not a CuCodeType; Init sets one", c->code_type);
  }
  if (c->range == 0 ? c->code_type == kCuCodeUint8 : c->range > 1e-30 && c->range < 1e30)
    return kCuOk;
  return cmx_fail(kCuErrorArgument, "the range must be from 1e-30 to 1e30, or 0 for kCuCodeUint8");
}

CuStatus CuCompressedMatrix_Init(CuCompressedMatrix *c, CuCodeType code_type, double range,
                                 bool saturates) {
  if (c != NULL)
    *c = (CuCompressedMatrix){.range = range, .code_type = code_type, .saturates = saturates};
  const CuStatus status = check_settings(c);
  if (c != NULL && status != kCuOk) *c = (CuCompressedMatrix){0};
  return cmx_report(__func__, status);
}

static CuStatus release(CuCompressedMatrix *c) {
  CMX_TRY(cmx_require_pointer(c, "c"));
  CMX_TRY(CuMatrix_Free(&c->private_codes));
  *c = (CuCompressedMatrix){0};
  return kCuOk;
}

CuStatus CuCompressedMatrix_Free(CuCompressedMatrix *c) {
  return CMX_COMPOSE(release(c), kCmxNoArguments);
}

static CuStatus convert(const CuCompressedMatrix *c, CuMatrix codes, CuMatrix m, bool encodes) {
  const cmx_view coded = cmx_matrix("c", &codes), plain = MAT(m);
  return cmx_execute(
      &(cmx_code_task){.to = encodes ? coded : plain,
                       .from = encodes ? plain : coded,
                       .encodes = encodes,
                       .coding = cmx_coding_of(c->code_type, c->range, c->saturates)});
}

static CuStatus encode(CuCompressedMatrix *c, CuMatrix m) {
  CMX_TRY(check_settings(c));
  const cmx_view old = cmx_matrix("c", &c->private_codes);
  CMX_TRY(cmx_check_owner(&old));
  CMX_TRY(cmx_require_eager("filling a compressed matrix"));
  // The type only gives the codes their width, so half serves for 16-bit integers.
  const CuDtype t = c->code_type >= kCuCodeInt16 ? kCuHalf : kCuInt8;
  CuMatrix codes;
  CMX_TRY(CuMatrix_InitOn(&codes, m.rows, m.cols, t, m.device, kCuUndefined));
  const CuStatus status = convert(c, codes, m, true);
  if (status == kCuOk) CuMatrix_Swap(&codes, &c->private_codes);
  CuMatrix_Free(&codes);
  c->rows = c->private_codes.rows;
  c->cols = c->private_codes.cols;
  return status;
}

CuStatus CuCompressedMatrix_CopyFromMat(CuCompressedMatrix *c, CuMatrix m) {
  return CMX_COMPOSE(encode(c, m), IN(MAT(m), ""));
}

static CuStatus decode(CuMatrix m, CuCompressedMatrix c) {
  CMX_TRY(check_settings(&c));
  return convert(&c, c.private_codes, m, false);
}

CuStatus CuCompressedMatrix_CopyToMat(CuMatrix m, CuCompressedMatrix c) {
  return CMX_COMPOSE(decode(m, c), OUT(MAT(m), ""));
}
