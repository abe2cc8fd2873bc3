// How the rows for symmetric, triangular and sparse matrices are written in Kaldi's host classes.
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

// Its float transform of 37037 points is 2e-4 from its own in double, so long ones are done in
// that.
template <class Real>
void fft(kaldi::VectorBase<Real> &v, bool is_complex, bool forward) {
  if (sizeof(Real) == sizeof(double) || v.Dim() <= 1 << 15)
    return is_complex ? kaldi::ComplexFft(&v, forward) : kaldi::RealFft(&v, forward);
  kaldi::Vector<double> wide(v);
  fft<double>(wide, is_complex, forward);
  v.CopyFromVec(wide);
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

  OFFER(CopyFromSp, M(0).CopyFromSp(SP(1)));
  OFFER(CopyFromTp, M(0).CopyFromTp(TP(1), k.t));
  OFFER(SpCopyFromSp, SP(0).CopyFromSp(SP(1)));
  OFFER(SpCopyFromMat, SP(0).CopyFromMat(M(1), kTaken[c.p.variant]));
  OFFER(TpCopyFromMat, TP(0).CopyFromMat(M(1), k.t));
  OFFER(SpCopyFromVec, SP(0).CopyFromVec(kaldi::SubVector<Real>(V(1), 0, V(1).Dim())));
  OFFER(CopyFromPacked, V(0).CopyFromPacked(SP(1)));
  OFFER(SpSetZero, SP(0).SetZero());
  OFFER(SpSetUnit, SP(0).SetUnit());
  OFFER(SpScale, SP(0).Scale(k.alpha));
  OFFER(SpAddToDiag, SP(0).AddToDiag(k.alpha));
  OFFER(SpAddDiagVec, k.with_vector(1, [&](auto x) { SP(0).AddDiagVec(k.alpha, x.Vec()); }));
  OFFER(AddSp, SP(0).AddSp(k.alpha, SP(1)));
  OFFER(SpAddVec2, k.with_vector(1, [&](auto x) { SP(0).AddVec2(k.alpha, x.Vec()); }));
  OFFER(AddMat2, SP(0).AddMat2(k.alpha, M(1), k.t, k.beta));
  OFFER(AddMat2Vec, SP(0).AddMat2Vec(k.alpha, M(1), k.t, V(2), k.beta));
  OFFER(AddMat2Sp, SP(0).AddMat2Sp(k.alpha, M(1), k.t, SP(2), k.beta));
  OFFER(AddMatSp, M(0).AddMatSp(k.alpha, M(1), k.t, SP(2), k.beta));
  OFFER(AddSpMat, M(0).AddSpMat(k.alpha, SP(1), M(2), k.t, k.beta));
  OFFER(AddMatTp, M(0).AddMatTp(k.alpha, M(1), kNoTrans, TP(2), k.t, k.beta));
  OFFER(AddSpVec, V(0).AddSpVec(k.alpha, SP(1), V(2), k.beta));
  OFFER(AddTpVec, V(0).AddTpVec(k.alpha, TP(1), k.t, V(2), k.beta));
  OFFER(MulTp, V(0).MulTp(TP(1), k.t));
  OFFER(VecSpVec, c.scalar = VecSpVec(V(0), SP(1), V(2)));
  OFFER(SpTrace, c.scalar = SP(0).Trace());
  OFFER(TraceSpSp, c.scalar = TraceSpSp(SP(0), SP(1)));
  OFFER(TraceSpSpLower, c.scalar = TraceSpSpLower(SP(0), SP(1)));
  OFFER(TpMax, c.scalar = TP(0).Max());

  OFFER(SparseCopyToMat, k.sparse.CopyToMat(&M(0), k.t));
  OFFER(AddSmat, M(0).AddSmat(k.alpha, k.sparse, k.t));
  OFFER(AddSmatMat, M(0).AddSmatMat(k.alpha, k.sparse, k.t, M(2), k.beta));
  OFFER(AddMatSmat, M(0).AddMatSmat(k.alpha, M(1), k.sparse, k.t, k.beta));
  OFFER(TraceMatSmat, c.scalar = TraceMatSmat(M(0), k.sparse, k.t));
  OFFER(SparseSum, c.scalar = k.sparse.Sum());
  OFFER(SparseNorm, c.scalar = k.sparse.FrobeniusNorm());

  OFFER(Cholesky, TP(0).Cholesky(SP(1)));
  OFFER(SymInvertPosDef, k.m(0).SymInvertPosDef(); SP(0).CopyFromMat(M(0), kaldi::kTakeLower));
  OFFER(Invert, M(0).Invert());
  OFFER(InvertDouble, M(0).InvertDouble());
  OFFER(SpInvert, SP(0).Invert());
  OFFER(SpInvertDouble, SP(0).InvertDouble());
  OFFER(TpInvert, TP(0).Invert());
  OFFER(TpInvertDouble, TP(0).InvertDouble());
  OFFER(LogDet, Real sign; c.scalar = M(0).LogDet(&sign); c.second = sign);
  OFFER(LogPosDefDet, c.scalar = SP(0).LogPosDefDet());
  OFFER(IsPosDef, c.flag = SP(0).IsPosDef());
  OFFER(OrthogonalizeRows, M(0).OrthogonalizeRows());
  OFFER(RealFft, fft(V(0), false, c.p.variant == 0));
  OFFER(ComplexFft, fft(V(0), true, c.p.variant == 0));
  OFFER(RealFftPerRow, fft_per_row(M(0), false, c.p.variant == 0));
  OFFER(ComplexFftPerRow, fft_per_row(M(0), true, c.p.variant == 0));
  OFFER(ComputeDctMatrix, kaldi::Matrix<Real> basis(M(0).NumRows(), M(0).NumCols());
        ComputeDctMatrix(&basis); M(0).CopyFromMat(basis));

  OFFER(Eigenvalues, SP(0).Eig(&V(1)); sort_ascending(V(1)));
  OFFER(Eig, SP(0).Eig(&V(1), &M(2)));
  OFFER(SymPosSemiDefEig, kaldi::Matrix<Real> p(V(1).Dim(), V(1).Dim());
        SP(0).SymPosSemiDefEig(&V(1), &p); sort_ascending(V(1)));
  OFFER(SingularValues, M(0).Svd(&V(1)); kaldi::SortSvd<Real>(&V(1), nullptr));
  OFFER(Svd, M(0).Svd(&V(1), &M(2), &M(3)));
  OFFER(MaxAbsEig, c.scalar = SP(0).MaxAbsEig());
  OFFER(Cond, c.scalar = SP(0).Cond());
  OFFER(SpApplyPow, SP(0).ApplyPow(-0.5));
  OFFER(SpApplyFloor, c.whole = SP(0).ApplyFloor(Real(M_PI)));
  OFFER(LimitCond, SP(0).LimitCond(Real(M_E), true));
  OFFER(SolveQuadraticProblem, SolveQuadraticProblem(SP(1), V(2), kaldi::SolverOptions(), &V(0)));
  OFFER(LinearCgd, LinearCgd(kaldi::LinearCgdOptions(), SP(1), V(2), &V(0)));
  return nullptr;
}

template KaldiCall<float> kaldi_algebra_call_named<float>(const char *);
template KaldiCall<double> kaldi_algebra_call_named<double>(const char *);
