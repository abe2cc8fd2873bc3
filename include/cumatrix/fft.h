/* Discrete Fourier transforms in float and double, with Kaldi's sign convention and packing.
 *
 * The forward transform is X[k] = the sum over t of x[t] * exp(-2 pi i k t / n). The inverse has
 * the opposite sign and is not normalised, so a forward and an inverse transform together multiply
 * the data by n. A row may hold any even number of real values up to 2^30. Powers of two are
 * fastest.
 *
 * A NaN propagates to every result that depends on it: in its row, each X[k] has NaN in at least
 * one of its two parts. An infinity makes those results infinite or NaN. */
#ifndef CUMATRIX_FFT_H_
#define CUMATRIX_FFT_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Transforms complex numbers in place. They are stored as interleaved real and imaginary parts. */
CuStatus CuVector_ComplexFft(CuVector v, bool forward);

/* Applies CuVector_ComplexFft to each row. */
CuStatus CuMatrix_ComplexFftPerRow(CuMatrix m, bool forward);

/* Transforms n real values in place. The spectrum is packed as X[0] and X[n/2], which are both
 * real, followed by the real and imaginary parts of X[1] to X[n/2 - 1]. */
CuStatus CuVector_RealFft(CuVector v, bool forward);

/* Applies CuVector_RealFft to each row. */
CuStatus CuMatrix_RealFftPerRow(CuMatrix m, bool forward);

/* power[k] = |X[k]|^2 for k from 0 to n/2, where `spectrum` is the n packed values that
 * CuVector_RealFft produces. */
CuStatus CuVector_ComputePowerSpectrum(CuVector power, CuVector spectrum);

/* Applies CuVector_ComputePowerSpectrum to each row. */
CuStatus CuMatrix_ComputePowerSpectrumPerRow(CuMatrix power, CuMatrix spectra);

/* Combines CuMatrix_RealFftPerRow and CuMatrix_ComputePowerSpectrumPerRow in one pass, and leaves
 * `frames` unchanged. */
CuStatus CuMatrix_RealFftPowerPerRow(CuMatrix power, CuMatrix frames);

CUMATRIX_END_API

#endif /* CUMATRIX_FFT_H_ */
