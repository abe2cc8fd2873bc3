// Fourier transforms, power spectra and the DCT matrix.
#include "cumatrix/fft.h"

#include "cudamatrix/ops/compose.h"

static CuStatus in_place(const char *function, cmx_view v, cmx_fft_form form, bool forward) {
  return cmx_submit(function, &(cmx_fft_task){.out = v, .in = v, .form = form, .forward = forward});
}

CuStatus CuVector_ComplexFft(CuVector v, bool forward) {
  return in_place(__func__, VEC(v), kCmxComplexFft, forward);
}

CuStatus CuMatrix_ComplexFftPerRow(CuMatrix m, bool forward) {
  return in_place(__func__, MAT(m), kCmxComplexFft, forward);
}

CuStatus CuVector_RealFft(CuVector v, bool forward) {
  return in_place(__func__, VEC(v), kCmxRealFft, forward);
}

CuStatus CuMatrix_RealFftPerRow(CuMatrix m, bool forward) {
  return in_place(__func__, MAT(m), kCmxRealFft, forward);
}

CuStatus CuMatrix_RealFftPowerPerRow(CuMatrix power, CuMatrix frames) {
  return cmx_submit(
      __func__,
      &(cmx_fft_task){.out = MAT(power), .in = MAT(frames), .form = kCmxPowerFft, .forward = true});
}

// `squares` is a temporary that holds the spectra on entry.
static CuStatus add_squares_in_pairs(CuMatrix power, CuMatrix squares) {
  const int64_t n = squares.cols / 2;
  CMX_TRY(cmx_composite_status());
  if (squares.cols % 2 != 0 || power.cols != n + 1)
    return cmx_fail(kCuErrorShape, "a spectrum must have 2n reals, and its power spectrum n + 1");
  if (n == 0) return CuMatrix_SetZero(power);
  CMX_TRY(CuMatrix_ApplyPow(squares, 2));
  CMX_TRY(CuMatrix_GroupPnorm(CuMatrix_ColRange(power, 0, n), squares, 1));
  CMX_TRY(CuMatrix_CopyColFromVec(power, CuMatrix_Col(squares, 0), 0));
  return CuMatrix_CopyColFromVec(power, CuMatrix_Col(squares, 1), n);
}

CuStatus CuMatrix_ComputePowerSpectrumPerRow(CuMatrix power, CuMatrix spectra) {
  return CMX_COMPOSE(add_squares_in_pairs(power, cmx_copy_of(spectra, kCuNoTrans)),
                     OUT(MAT(power), "rk"), IN(MAT(spectra), "rn"));
}

static CuStatus power_of_one(CuVector power, CuVector spectrum) {
  const CuMatrix row = cmx_temporary(1, power.dim), squares = cmx_temporary(1, spectrum.dim);
  CMX_TRY(CuMatrix_CopyRowFromVec(squares, spectrum, 0));
  CMX_TRY(add_squares_in_pairs(row, squares));
  return CuVector_CopyRowFromMat(power, row, 0);
}

CuStatus CuVector_ComputePowerSpectrum(CuVector power, CuVector spectrum) {
  return CMX_COMPOSE(power_of_one(power, spectrum), OUT(VEC(power), "k"), IN(VEC(spectrum), "n"));
}

CuStatus CuMatrix_ComputeDctMatrix(CuMatrix m) {
  return cmx_submit(__func__, &(cmx_cosines_task){.out = MAT(m)});
}
