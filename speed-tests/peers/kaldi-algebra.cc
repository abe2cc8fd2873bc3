// The case table's symmetric, triangular, sparse and FFT operations, written with Kaldi's host
// classes.
#include <algorithm>
#include <cstring>

#include "speed-tests/peers/kaldi.h"

#define M(index) k.m(index).Mat()
#define V(index) k.v(index).Vec()
#define SP(index) k.symmetric[index]
#define TP(index) k.triangular[index]

namespace {

template <class Real>
void sort_ascending(kaldi::VectorBase<Real> &v) {
  std::sort(v.Data(), v.Data() + v.Dim());
}

// Kaldi's float transform of 37037 points differs from its double one by 2e-4, so long transforms
// are done in double.
template <class Real>
void fft(kaldi::VectorBase<Real> &v, bool is_complex, bool forward) {
  if (sizeof(Real) == sizeof(double) || v.Dim() <= 1 << 15)
    return is_complex ? kaldi::ComplexFft(&v, forward) : kaldi::RealFft(&v, forward);
  kaldi::Vector<double> in_double(v);
  fft<double>(in_double, is_complex, forward);
  v.CopyFromVec(in_double);
}

template <class Real>
void fft_per_row(kaldi::MatrixBase<Real> &m, bool is_complex, bool forward) {
  for (int r = 0; r < m.NumRows(); r++) {
    auto row = m.Row(r);
    fft<Real>(row, is_complex, forward);
  }
}

}  // namespace

template <class Real>
KaldiCall<Real> kaldi_algebra_call_named(const char *name) {
  using kaldi::kNoTrans;
  static const kaldi::SpCopyType kTaken[] = {kaldi::kTakeLower, kaldi::kTakeUpper,
                                             kaldi::kTakeMean};

  KALDI_CALL(CopyFromSp, M(0).CopyFromSp(SP(1)));
  KALDI_CALL(CopyFromTp, M(0).CopyFromTp(TP(1), k.t));
  KALDI_CALL(SpCopyFromSp, SP(0).CopyFromSp(SP(1)));
  KALDI_CALL(SpCopyFromMat, SP(0).CopyFromMat(M(1), kTaken[c.p.variant]));
  KALDI_CALL(TpCopyFromMat, TP(0).CopyFromMat(M(1), k.t));
  KALDI_CALL(SpCopyFromVec, SP(0).CopyFromVec(kaldi::SubVector<Real>(V(1), 0, V(1).Dim())));
  KALDI_CALL(CopyFromPacked, V(0).CopyFromPacked(SP(1)));
  KALDI_CALL(SpSetZero, SP(0).SetZero());
  KALDI_CALL(SpSetUnit, SP(0).SetUnit());
  KALDI_CALL(SpScale, SP(0).Scale(k.alpha));
  KALDI_CALL(SpAddToDiag, SP(0).AddToDiag(k.alpha));
  KALDI_CALL(SpAddDiagVec, k.with_vector(1, [&](auto x) { SP(0).AddDiagVec(k.alpha, x.Vec()); }));
  KALDI_CALL(AddSp, SP(0).AddSp(k.alpha, SP(1)));
  KALDI_CALL(SpAddVec2, k.with_vector(1, [&](auto x) { SP(0).AddVec2(k.alpha, x.Vec()); }));
  KALDI_CALL(AddMat2, SP(0).AddMat2(k.alpha, M(1), k.t, k.beta));
  KALDI_CALL(AddMat2Vec, SP(0).AddMat2Vec(k.alpha, M(1), k.t, V(2), k.beta));
  KALDI_CALL(AddMat2Sp, SP(0).AddMat2Sp(k.alpha, M(1), k.t, SP(2), k.beta));
  KALDI_CALL(AddMatSp, M(0).AddMatSp(k.alpha, M(1), k.t, SP(2), k.beta));
  KALDI_CALL(AddSpMat, M(0).AddSpMat(k.alpha, SP(1), M(2), k.t, k.beta));
  KALDI_CALL(AddMatTp, M(0).AddMatTp(k.alpha, M(1), kNoTrans, TP(2), k.t, k.beta));
  KALDI_CALL(AddSpVec, V(0).AddSpVec(k.alpha, SP(1), V(2), k.beta));
  KALDI_CALL(AddTpVec, V(0).AddTpVec(k.alpha, TP(1), k.t, V(2), k.beta));
  KALDI_CALL(MulTp, V(0).MulTp(TP(1), k.t));
  KALDI_CALL(VecSpVec, c.scalar = VecSpVec(V(0), SP(1), V(2)));
  KALDI_CALL(SpTrace, c.scalar = SP(0).Trace());
  KALDI_CALL(TraceSpSp, c.scalar = TraceSpSp(SP(0), SP(1)));
  KALDI_CALL(TraceSpSpLower, c.scalar = TraceSpSpLower(SP(0), SP(1)));
  KALDI_CALL(TpMax, c.scalar = TP(0).Max());

  KALDI_CALL(SparseCopyToMat, k.sparse.CopyToMat(&M(0), k.t));
  KALDI_CALL(AddSmat, M(0).AddSmat(k.alpha, k.sparse, k.t));
  KALDI_CALL(AddSmatMat, M(0).AddSmatMat(k.alpha, k.sparse, k.t, M(2), k.beta));
  KALDI_CALL(AddMatSmat, M(0).AddMatSmat(k.alpha, M(1), k.sparse, k.t, k.beta));
  KALDI_CALL(TraceMatSmat, c.scalar = TraceMatSmat(M(0), k.sparse, k.t));
  KALDI_CALL(SparseSum, c.scalar = k.sparse.Sum());
  KALDI_CALL(SparseNorm, c.scalar = k.sparse.FrobeniusNorm());

  KALDI_CALL(Cholesky, TP(0).Cholesky(SP(1)));
  KALDI_CALL(SymInvertPosDef, k.m(0).SymInvertPosDef(); SP(0).CopyFromMat(M(0), kaldi::kTakeLower));
  KALDI_CALL(Invert, M(0).Invert());
  KALDI_CALL(InvertDouble, M(0).InvertDouble());
  KALDI_CALL(SpInvert, SP(0).Invert());
  KALDI_CALL(SpInvertDouble, SP(0).InvertDouble());
  KALDI_CALL(TpInvert, TP(0).Invert());
  KALDI_CALL(TpInvertDouble, TP(0).InvertDouble());
  KALDI_CALL(LogDet, Real sign; c.scalar = M(0).LogDet(&sign); c.second = sign);
  KALDI_CALL(LogPosDefDet, c.scalar = SP(0).LogPosDefDet());
  KALDI_CALL(IsPosDef, c.flag = SP(0).IsPosDef());
  KALDI_CALL(OrthogonalizeRows, M(0).OrthogonalizeRows());
  KALDI_CALL(RealFft, fft(V(0), false, c.p.variant == 0));
  KALDI_CALL(ComplexFft, fft(V(0), true, c.p.variant == 0));
  KALDI_CALL(RealFftPerRow, fft_per_row(M(0), false, c.p.variant == 0));
  KALDI_CALL(ComplexFftPerRow, fft_per_row(M(0), true, c.p.variant == 0));
  KALDI_CALL(ComputeDctMatrix, kaldi::Matrix<Real> basis(M(0).NumRows(), M(0).NumCols());
             ComputeDctMatrix(&basis); M(0).CopyFromMat(basis));

  KALDI_CALL(Eigenvalues, SP(0).Eig(&V(1)); sort_ascending(V(1)));
  KALDI_CALL(Eig, SP(0).Eig(&V(1), &M(2)));
  KALDI_CALL(SymPosSemiDefEig, kaldi::Matrix<Real> p(V(1).Dim(), V(1).Dim());
             SP(0).SymPosSemiDefEig(&V(1), &p); sort_ascending(V(1)));
  KALDI_CALL(SingularValues, M(0).Svd(&V(1)); kaldi::SortSvd<Real>(&V(1), nullptr));
  KALDI_CALL(Svd, M(0).Svd(&V(1), &M(2), &M(3)));
  KALDI_CALL(MaxAbsEig, c.scalar = SP(0).MaxAbsEig());
  KALDI_CALL(Cond, c.scalar = SP(0).Cond());
  KALDI_CALL(SpApplyPow, SP(0).ApplyPow(-0.5));
  KALDI_CALL(SpApplyFloor, c.whole = SP(0).ApplyFloor(Real(M_PI)));
  KALDI_CALL(LimitCond, SP(0).LimitCond(Real(M_E), true));
  KALDI_CALL(SolveQuadraticProblem,
             SolveQuadraticProblem(SP(1), V(2), kaldi::SolverOptions(), &V(0)));
  KALDI_CALL(LinearCgd, LinearCgd(kaldi::LinearCgdOptions(), SP(1), V(2), &V(0)));
  return nullptr;
}

template KaldiCall<float> kaldi_algebra_call_named<float>(const char *);
template KaldiCall<double> kaldi_algebra_call_named<double>(const char *);
