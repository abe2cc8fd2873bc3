/* Symmetric and lower-triangular matrices of float or double. linalg.h has their factorisations.
 *
 * Kaldi stores these matrices packed, but this library packs them only in files. In memory, each is
 * a square CuMatrix called `full`. A symmetric matrix has both triangles filled in, and a
 * triangular matrix has zeros above the diagonal. Any dense operation may therefore read `full`,
 * and may write it provided that the structure is preserved. Conversely, `(CuSpMatrix){m}` is a
 * view of a dense matrix m that is already symmetric.
 *
 * The operands must have the same type and device unless a function says otherwise. With beta = 0,
 * the previous contents of the output are not read. Products whose output is a CuSpMatrix use full
 * precision in every math mode. */
#ifndef CUMATRIX_PACKED_H_
#define CUMATRIX_PACKED_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Initialises *s as an n x n matrix of zeros, like CuMatrix_Init. */
CuStatus CuSpMatrix_Init(CuSpMatrix *s, int64_t n, CuDtype t);

/* Like CuMatrix_InitOn, for a symmetric matrix. */
CuStatus CuSpMatrix_InitOn(CuSpMatrix *s, int64_t n, CuDtype t, CuDevice d, CuInitFlags flags);

/* Like CuMatrix_Resize, for a symmetric matrix. */
CuStatus CuSpMatrix_Resize(CuSpMatrix *s, int64_t n, CuInitFlags flags);

/* Like CuMatrix_Free, for a symmetric matrix. */
CuStatus CuSpMatrix_Free(CuSpMatrix *s);

/* Initialises *l as an n x n matrix of zeros, like CuMatrix_Init. */
CuStatus CuTpMatrix_Init(CuTpMatrix *l, int64_t n, CuDtype t);

/* Like CuMatrix_InitOn, for a triangular matrix. */
CuStatus CuTpMatrix_InitOn(CuTpMatrix *l, int64_t n, CuDtype t, CuDevice d, CuInitFlags flags);

/* Like CuMatrix_Resize, for a triangular matrix. */
CuStatus CuTpMatrix_Resize(CuTpMatrix *l, int64_t n, CuInitFlags flags);

/* Like CuMatrix_Free, for a triangular matrix. */
CuStatus CuTpMatrix_Free(CuTpMatrix *l);

/* ---- Copies, which work across devices and types ---- */

/* How a square matrix is made symmetric: from one triangle, or from the mean of the two. */
typedef int32_t CuSpCopyType;
enum {
  kCuTakeLower = 0,
  kCuTakeUpper = 1,
  kCuTakeMean = 2,
  kCuTakeMeanAndCheck = 3 /* an error unless CuMatrix_IsSymmetric holds with a cutoff of 0.01 */
};

/* s = t. */
CuStatus CuSpMatrix_CopyFromSp(CuSpMatrix s, CuSpMatrix t);

/* s = a, made symmetric as `how` specifies. a may be s.full. */
CuStatus CuSpMatrix_CopyFromMat(CuSpMatrix s, CuMatrix a, CuSpCopyType how);

/* l = the lower triangle of op(a). a may be l.full. */
CuStatus CuTpMatrix_CopyFromMat(CuTpMatrix l, CuMatrix a, CuTranspose ta);

/* m = s. */
CuStatus CuMatrix_CopyFromSp(CuMatrix m, CuSpMatrix s);

/* m = op(l). */
CuStatus CuMatrix_CopyFromTp(CuMatrix m, CuTpMatrix l, CuTranspose tl);

/* s[i, j] = s[j, i] = x[i * (i + 1) / 2 + j] for j <= i, which is Kaldi's packed order. */
CuStatus CuSpMatrix_CopyFromVec(CuSpMatrix s, CuVector x);

/* x = the lower triangle of a square matrix m, such as s.full or l.full, in Kaldi's packed
 * order. */
CuStatus CuVector_CopyFromPacked(CuVector x, CuMatrix m);

/* ---- Elements ---- */

/* s = 0. */
CuStatus CuSpMatrix_SetZero(CuSpMatrix s);

/* s = the identity matrix. */
CuStatus CuSpMatrix_SetUnit(CuSpMatrix s);

/* Draws each element of the lower triangle from the standard normal distribution. */
CuStatus CuSpMatrix_SetRandn(CuSpMatrix s);

/* Draws each element of the lower triangle from the standard normal distribution. */
CuStatus CuTpMatrix_SetRandn(CuTpMatrix l);

/* s *= alpha. */
CuStatus CuSpMatrix_Scale(CuSpMatrix s, double alpha);

/* s[i, i] += alpha. */
CuStatus CuSpMatrix_AddToDiag(CuSpMatrix s, double alpha);

/* s[i, i] += alpha * x[i], for x of either precision. */
CuStatus CuSpMatrix_AddDiagVec(CuSpMatrix s, double alpha, CuVector x);

/* s += alpha * t. t may be s. */
CuStatus CuSpMatrix_AddSp(CuSpMatrix s, double alpha, CuSpMatrix t);

/* ---- Products ---- */

/* s += alpha * x * x', for x of either precision. */
CuStatus CuSpMatrix_AddVec2(CuSpMatrix s, double alpha, CuVector x);

/* s = alpha * op(a) * op(a)' + beta * s. */
CuStatus CuSpMatrix_AddMat2(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, double beta);

/* s = alpha * op(a) * diag(x) * op(a)' + beta * s. */
CuStatus CuSpMatrix_AddMat2Vec(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                               double beta);

/* s = alpha * op(a) * t * op(a)' + beta * s. t may be s. */
CuStatus CuSpMatrix_AddMat2Sp(CuSpMatrix s, double alpha, CuMatrix a, CuTranspose ta, CuSpMatrix t,
                              double beta);

/* m = alpha * op(a) * s + beta * m. This function and the next two use the thread's math mode. */
CuStatus CuMatrix_AddMatSp(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuSpMatrix s,
                           double beta);

/* m = alpha * s * op(b) + beta * m. */
CuStatus CuMatrix_AddSpMat(CuMatrix m, double alpha, CuSpMatrix s, CuMatrix b, CuTranspose tb,
                           double beta);

/* m = alpha * op(a) * op(l) + beta * m. */
CuStatus CuMatrix_AddMatTp(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuTpMatrix l,
                           CuTranspose tl, double beta);

/* v = alpha * s * x + beta * v. */
CuStatus CuVector_AddSpVec(CuVector v, double alpha, CuSpMatrix s, CuVector x, double beta);

/* v = alpha * op(l) * x + beta * v. x may be v. */
CuStatus CuVector_AddTpVec(CuVector v, double alpha, CuTpMatrix l, CuTranspose tl, CuVector x,
                           double beta);

/* v = op(l) * v. */
CuStatus CuVector_MulTp(CuVector v, CuTpMatrix l, CuTranspose tl);

/* ---- Reductions, which wait for the GPU ---- */

/* *result = x' * s * y. */
CuStatus CuVector_VecSpVec(CuVector x, CuSpMatrix s, CuVector y, double *result);

/* *trace = the sum of the diagonal. */
CuStatus CuSpMatrix_Trace(CuSpMatrix s, double *trace);

/* *trace = the trace of s * t, for t of either precision. */
CuStatus CuSpMatrix_TraceSpSp(CuSpMatrix s, CuSpMatrix t, double *trace);

/* *sum = the sum of s[i, j] * t[i, j] for j <= i. */
CuStatus CuSpMatrix_TraceSpSpLower(CuSpMatrix s, CuSpMatrix t, double *sum);

/* *largest = the largest element on or below the diagonal. */
CuStatus CuTpMatrix_Max(CuTpMatrix l, double *largest);

/* Tests whether ||s - t|| <= tolerance * max(||s||, ||t||) in the Frobenius norm. Kaldi's default
 * tolerance is 0.01 on the host and 0.001 on a GPU. */
CuStatus CuSpMatrix_ApproxEqual(CuSpMatrix s, CuSpMatrix t, double tolerance, bool *equal);

CUMATRIX_END_API

#endif /* CUMATRIX_PACKED_H_ */
