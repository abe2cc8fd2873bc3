// The handling of samples and tables that feature extraction and resampling share.
#include "cudamatrix/features/features.h"

CuStatus cmx_keep_table(CuMatrix *kept, CuMatrix m, CuTranspose t, CuDevice d) {
  CMX_TRY(CuMatrix_InitOn(kept, t == kCuTrans ? m.cols : m.rows, t == kCuTrans ? m.rows : m.cols,
                          m.dtype, d, kCuUndefined));
  return CuMatrix_CopyFromMat(*kept, m, t);
}

CuStatus cmx_check_audio(cmx_view samples, cmx_view table) {
  CMX_TRY(cmx_check_operand(&table));
  CMX_TRY(cmx_check_type(&samples, 1 << kCuFloat | 1 << kCuInt16));
  return samples.cols == 0 ? kCuOk : cmx_check_same_device(&samples, &table);
}

CuStatus cmx_join_samples(CuVector *joined, CuVector kept, CuVector piece, CuDevice d) {
  *joined = cmx_temporary_samples(d, kept.dim + piece.dim);
  CMX_TRY(CuVector_CopyFromVec(CuVector_Range(*joined, 0, kept.dim), kept));
  return CuVector_CopyFromVec(CuVector_Range(*joined, kept.dim, piece.dim), piece);
}

CuStatus cmx_keep_last(CuVector *kept, CuVector samples, int64_t count) {
  CMX_TRY(CuVector_InitOn(kept, count, kCuFloat, samples.device, kCuUndefined));
  return CuVector_CopyFromVec(*kept, CuVector_Range(samples, samples.dim - count, count));
}
