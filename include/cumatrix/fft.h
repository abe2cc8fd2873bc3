/* Discrete Fourier transforms in float and double, with Kaldi's sign and packing.
 *
 * Forward, X[k] = the sum of x[t] * exp(-2 pi i k t / n). The inverse has the other sign and no
 * scale, so the two together multiply by n. A row may have any even number of reals up to 2^30.
 * Powers of two are quickest. A NaN reaches every result that depends on it: each X[k] of its row
 * is NaN in at least one part. An infinity makes them infinite or NaN. */
#ifndef CUMATRIX_FFT_H_
#define CUMATRIX_FFT_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Transforms, in place, complex numbers that lie as pairs of a real and an imaginary part. */
CuStatus CuVector_ComplexFft(CuVector v, bool forward);

/* The same for each row. */
CuStatus CuMatrix_ComplexFftPerRow(CuMatrix m, bool forward);

/* Transforms n reals in place, to or from X[0], X[n/2], which are real, and then the real and
 * imaginary parts of X[1] to X[n/2 - 1]. */
CuStatus CuVector_RealFft(CuVector v, bool forward);

/* The same for each row. */
CuStatus CuMatrix_RealFftPerRow(CuMatrix m, bool forward);

/* power[k] = |X[k]|^2 for k from 0 to n/2, from the n reals that CuVector_RealFft gives. */
CuStatus CuVector_ComputePowerSpectrum(CuVector power, CuVector spectrum);

/* The same for each row. */
CuStatus CuMatrix_ComputePowerSpectrumPerRow(CuMatrix power, CuMatrix spectra);

/* CuMatrix_RealFftPerRow and then that, in one pass that leaves `frames` as it is. */
CuStatus CuMatrix_RealFftPowerPerRow(CuMatrix power, CuMatrix frames);

CUMATRIX_END_API

#endif /* CUMATRIX_FFT_H_ */
