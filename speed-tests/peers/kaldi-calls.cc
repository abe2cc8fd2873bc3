// How each row of the case table is written in Kaldi. The constants are those in the rows.
#include <algorithm>
#include <cstring>

#include "speed-tests/peers/kaldi.h"

namespace {

namespace cu = kaldi::cu;
using kaldi::kNoTrans;
using kaldi::kTrans;

#define M(index) k.m(index)
#define V(index) k.v(index)
#define PARAMETER Real(problem_parameter(&c.p))

kaldi::MatrixTransposeType in_kaldi(CuTranspose t) { return t == kCuNoTrans ? kNoTrans : kTrans; }

// Kaldi's is right only for a square matrix.
template <class Real>
void zero_above_diagonal(kaldi::CuSubMatrix<Real> m) {
  const int side = std::min(m.NumRows(), m.NumCols());
  m.Range(0, side, 0, side).SetZeroAboveDiag();
  if (side < m.NumCols()) m.ColRange(side, m.NumCols() - side).SetZero();
}

template <class Real>
void multiply_halves(KaldiOperands<Real> &k) {
  const int half = M(0).NumRows() / 2;
  kaldi::CuSubMatrix<Real> parts[] = {M(0).RowRange(0, half), M(0).RowRange(half, half),
                                      M(1).RowRange(0, half), M(1).RowRange(half, half), M(2)};
  std::vector<kaldi::CuSubMatrix<Real> *> c = {parts, parts + 1}, a = {parts + 2, parts + 3},
                                          b = {parts + 4, parts + 4};
  AddMatMatBatched(k.alpha, c, a, kNoTrans, b, kNoTrans, k.beta);
}

template <class Real>
void copy_to_rows(KaldiOperands<Real> &k) {
  std::vector<Real *> rows(k.indexes.Dim());
  for (size_t i = 0; i < rows.size(); i++)
    rows[i] = k.indexes.Data()[i] < 0 ? nullptr : M(0).RowData(k.indexes.Data()[i]);
  M(1).CopyToRows(kaldi::CuSubArray<Real *>(rows.data(), int(rows.size())));
}

template <class Real>
void lstm_backward(KaldiOperands<Real> &k) {
  auto input_deriv = M(0), params_deriv = M(6), repairs = M(9);
  auto values = k.template m<double>(7), slopes = k.template m<double>(8);
  cu::BackpropLstmNonlinearity(M(1), M(2), M(3), k.template m<double>(4), V(5), 0.5, &input_deriv,
                               &params_deriv, &values, &slopes, &repairs);
}

}  // namespace

template <class Real>
KaldiCall<Real> kaldi_call_named(const char *name) {
  OFFER(Sum, c.scalar = V(1).Sum());
  OFFER(MatrixSum, c.scalar = M(1).Sum());
  OFFER(VecVec, c.scalar = VecVec(V(1), V(2)));
  OFFER(ApplySoftMax, V(0).ApplySoftMax());
  OFFER(ApplyLogSoftMax, V(0).ApplyLogSoftMax());
  OFFER(SoftMaxPerRow, M(0).SoftMaxPerRow(M(1)));
  OFFER(LogSoftMaxPerRow, M(0).LogSoftMaxPerRow(M(1)));
  OFFER(ApplySoftMaxPerRow, M(0).ApplySoftMaxPerRow());
  OFFER(ApplyLogSoftMaxPerRow, M(0).ApplyLogSoftMaxPerRow());
  OFFER(LogSumExp, c.scalar = V(1).Vec().LogSumExp());
  OFFER(MatrixLogSumExp, c.scalar = M(1).Mat().LogSumExp());
  OFFER(DiffSoftmaxPerRow, M(0).DiffSoftmaxPerRow(M(1), M(2)));
  OFFER(DiffLogSoftmaxPerRow, M(0).DiffLogSoftmaxPerRow(M(1), M(2)));
  OFFER(AddDiagMatMat,
        V(0).AddDiagMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));
  OFFER(AddMatMat, M(0).AddMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));
  OFFER(AddMatMatEx, M(0).AddMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));

  OFFER(Set, V(0).Set(k.alpha));
  OFFER(MatrixSet, M(0).Set(k.alpha));
  OFFER(SetZero, V(0).SetZero());
  OFFER(MatrixSetZero, M(0).SetZero());
  OFFER(SetUnit, M(0).Mat().SetUnit());
  OFFER(SetZeroAboveDiag, zero_above_diagonal(M(0)));
  OFFER(Sequence, k.integers(0).Sequence(INT32_MAX - 9));
  OFFER(CopyFromVec, k.with_vector(1, [&](auto x) { V(0).Vec().CopyFromVec(x.Vec()); }));
  OFFER(CopyFromMat, M(0).CopyFromMat(M(1), k.t));
  OFFER(CopyLowerToUpper, M(0).CopyLowerToUpper());
  OFFER(CopyUpperToLower, M(0).CopyUpperToLower());
  OFFER(CopyRowFromMat, V(0).Vec().CopyRowFromMat(M(1).Mat(), M(1).NumRows() - 1));
  OFFER(CopyColFromMat, V(0).CopyColFromMat(M(1), M(1).NumCols() - 1));
  OFFER(CopyDiagFromMat, V(0).CopyDiagFromMat(k.as_owner(M(1))));
  OFFER(CopyRowFromVec, M(0).Mat().CopyRowFromVec(V(1).Vec(), 0));
  OFFER(CopyColFromVec, M(0).CopyColFromVec(V(1), 0));
  OFFER(CopyRowsFromMat, V(0).CopyRowsFromMat(M(1)));
  OFFER(CopyRowsFromVec, M(0).CopyRowsFromVec(V(1)));
  OFFER(CopyColsFromVec, M(0).CopyColsFromVec(V(1)));
  OFFER(RepeatRow, k.with_vector(1, [&](auto x) { M(0).Mat().CopyRowsFromVec(x.Vec()); }));
  OFFER(RepeatCol,
        k.with_vector(1, [&](auto x) { M(0).CopyColsFromVec(kaldi::CuVector<Real>(x)); }));

  OFFER(Add, V(0).Add(k.alpha));
  OFFER(IntegerAdd, k.integers(0).Add(-2000000000));
  OFFER(MatrixAdd, M(0).Add(k.alpha));
  OFFER(AddToDiag, M(0).AddToDiag(k.alpha));
  OFFER(Scale, V(0).Scale(k.alpha));
  OFFER(MatrixScale, M(0).Scale(k.alpha));
  OFFER(AddVec, k.with_vector(1, [&](auto x) { V(0).AddVec(k.alpha, x, k.beta); }));
  OFFER(AddMat, M(0).AddMat(k.alpha, M(1), k.t));
  OFFER(AddVec2, k.with_vector(1, [&](auto x) { V(0).Vec().AddVec2(k.alpha, x.Vec()); }));
  OFFER(AddVecVec, V(0).AddVecVec(k.alpha, V(1), V(2), k.beta));
  OFFER(AddMatMatElements, M(0).AddMatMatElements(k.alpha, M(1), M(2), k.beta));
  OFFER(AddVecDivVec, V(0).Vec().AddVecDivVec(k.alpha, V(1).Vec(), V(2).Vec(), k.beta));
  OFFER(SetMatMatDivMat, M(0).SetMatMatDivMat(M(1), M(2), M(3)));
  OFFER(MulElements, k.with_vector(1, [&](auto x) { V(0).Vec().MulElements(x.Vec()); }));
  OFFER(MatrixMulElements, M(0).MulElements(M(1)));
  OFFER(DivElements, k.with_vector(1, [&](auto x) { V(0).Vec().DivElements(x.Vec()); }));
  OFFER(MatrixDivElements, M(0).DivElements(M(1)));
  OFFER(InvertElements, V(0).InvertElements());
  OFFER(MatrixInvertElements, M(0).InvertElements());
  OFFER(Floor, V(0).Floor(V(1), 0.25));
  OFFER(MatrixFloor, M(0).Floor(M(1), 0));
  OFFER(ApplyFloor, V(0).ApplyFloor(0.25));
  OFFER(MatrixApplyFloor, M(0).ApplyFloor(0));
  OFFER(Ceiling, V(0).Ceiling(V(1), 0.25));
  OFFER(MatrixCeiling, M(0).Ceiling(M(1), 0.25));
  OFFER(ApplyCeiling, V(0).ApplyCeiling(0.25));
  OFFER(MatrixApplyCeiling, M(0).ApplyCeiling(0.25));
  OFFER(FloorWithCount, int n = 0; V(0).Floor(V(1), 0.5, &n); c.whole = n);
  OFFER(CeilingWithCount, int n = 0; V(0).Ceiling(V(1), 0.5, &n); c.whole = n);
  OFFER(ApplyFloorVec, c.whole = V(0).Vec().ApplyFloor(V(1).Vec()));
  OFFER(MaxElements, M(0).Max(M(1)));
  OFFER(MinElements, M(0).Min(M(1)));
  OFFER(EnsureNonzero, auto y = V(0); cu::EnsureNonzero(V(1), Real(0.75), &y));
  OFFER(MatrixEnsureNonzero, auto y = M(0); cu::EnsureNonzero(M(1), Real(0.25), &y));
  OFFER(Heaviside, M(0).Heaviside(M(1)));
  OFFER(ApplyHeaviside, M(0).ApplyHeaviside());
  OFFER(ReplaceValue, V(0).ReplaceValue(0, 7));
  OFFER(EqualElementMask, M(1).EqualElementMask(M(2), &k.mask));
  OFFER(Exp, M(0).Exp(M(1)));
  OFFER(ApplyExp, V(0).ApplyExp());
  OFFER(MatrixApplyExp, M(0).ApplyExp());
  OFFER(ExpLimited, M(0).ExpLimited(M(1), -0.5, 0.75));
  OFFER(ApplyExpLimited, M(0).ApplyExpLimited(-0.5, 0.75));
  OFFER(ExpSpecial, M(0).ExpSpecial(M(1)));
  OFFER(ApplyExpSpecial, M(0).ApplyExpSpecial());
  OFFER(Log, M(0).Log(M(1)));
  OFFER(ApplyLog, V(0).ApplyLog());
  OFFER(MatrixApplyLog, M(0).ApplyLog());
  OFFER(Pow, V(0).Pow(V(1), 1.5));
  OFFER(MatrixPow, M(0).Pow(M(1), PARAMETER));
  OFFER(ApplyPow, V(0).ApplyPow(2));
  OFFER(MatrixApplyPow, M(0).ApplyPow(3));
  OFFER(PowAbs, M(0).PowAbs(M(1), 0.75, c.p.variant));
  OFFER(ApplyPowAbs, M(0).ApplyPowAbs(0.75, true));
  OFFER(AddVecToRows, k.with_vector(1, [&](auto x) {
    M(0).AddVecToRows(k.alpha, kaldi::CuVector<Real>(x), k.beta);
  }));
  OFFER(AddVecToCols, k.with_vector(1, [&](auto x) {
    M(0).AddVecToCols(k.alpha, kaldi::CuVector<Real>(x), k.beta);
  }));
  OFFER(MulColsVec, M(0).MulColsVec(V(1)));
  OFFER(MulRowsVec, M(0).MulRowsVec(V(1)));
  OFFER(DivRowsVec, M(0).DivRowsVec(V(1)));
  OFFER(MulRowsGroupMat, M(0).MulRowsGroupMat(M(1)));
  OFFER(AddDiagVecMat, M(0).AddDiagVecMat(k.alpha, V(1), M(2), k.t, k.beta));
  OFFER(AddMatDiagVec, auto x = V(2); M(0).AddMatDiagVec(k.alpha, M(1), k.t, x, k.beta));
  OFFER(AddOuterProductPlusMinus, auto plus = M(0), minus = M(1);
        AddOuterProductPlusMinus(k.alpha, V(2).Vec(), V(3).Vec(), &plus.Mat(), &minus.Mat()));
  OFFER(AddMatBlocks, M(0).AddMatBlocks(k.alpha, M(1), k.t));
  OFFER(RepeatBlocks, c.p.variant ? M(0).AddMatBlocks(k.alpha, kaldi::CuMatrix<Real>(M(1), kTrans))
                                  : M(0).AddMatBlocks(k.alpha, M(1)));

  OFFER(SumLog, c.scalar = V(0).Vec().SumLog());
  OFFER(Trace, c.scalar = M(0).Trace());
  OFFER(Max, c.scalar = V(0).Max());
  OFFER(Min, c.scalar = V(0).Min());
  OFFER(MatrixMax, c.scalar = M(0).Max());
  OFFER(MatrixMin, c.scalar = M(0).Min());
  OFFER(IntegerMax, c.scalar = k.integers(0).Max());
  OFFER(IntegerMin, c.scalar = k.integers(0).Min());
  OFFER(Norm, c.scalar = V(0).Norm(PARAMETER));
  OFFER(FrobeniusNorm, c.scalar = M(0).FrobeniusNorm());
  OFFER(IsZero, c.flag = V(0).Vec().IsZero(0.96875));
  OFFER(MatrixIsZero, c.flag = M(0).Mat().IsZero(0.96875));
  OFFER(ApproxEqual, c.flag = V(0).ApproxEqual(V(1), 1.375));
  OFFER(MatrixApproxEqual, c.flag = M(0).ApproxEqual(M(1), 1.375));
  OFFER(IsUnit, c.flag = M(0).NumRows() == M(0).NumCols() && M(0).IsUnit(2));
  OFFER(IsDiagonal, c.flag = M(0).Mat().IsDiagonal(20));
  OFFER(IsSymmetric, c.flag = M(0).Mat().IsSymmetric(0.875));
  OFFER(AddRowSumMat, V(0).AddRowSumMat(k.alpha, M(1), k.beta));
  OFFER(AddColSumMat, V(0).AddColSumMat(k.alpha, M(1), k.beta));
  OFFER(MaxWithIndex, int i = 0; c.scalar = V(0).Vec().Max(&i); c.whole = i);
  OFFER(MinWithIndex, int i = 0; c.scalar = V(0).Vec().Min(&i); c.whole = i);
  OFFER(FindRowMaxId, M(1).FindRowMaxId(&k.ids));
  OFFER(AddDiagMat2, V(0).AddDiagMat2(k.alpha, M(1), k.t, k.beta));
  OFFER(TraceMatMat, c.scalar = TraceMatMat(M(0), M(1), k.t));
  OFFER(AddMatVec, V(0).AddMatVec(k.alpha, M(1), k.t, V(2), k.beta));
  OFFER(MatrixAddVecVec, M(0).AddVecVec(k.alpha, V(1), V(2)));
  OFFER(VecMatVec, c.scalar = VecMatVec(V(0), M(1), V(2)));
  OFFER(SymAddMat2, M(0).SymAddMat2(k.alpha, M(1), k.t, k.beta); M(0).CopyLowerToUpper());
  OFFER(AddMatMatMat, M(0).Mat().AddMatMatMat(k.alpha, M(1).Mat(), kNoTrans, M(2).Mat(), kNoTrans,
                                              M(3).Mat(), kNoTrans, k.beta));
  OFFER(AddMatMatBatched, multiply_halves(k));

  OFFER(CopyRows, M(0).CopyRows(M(1), k.indexes));
  OFFER(AddRows, M(0).AddRows(k.alpha, M(1), k.indexes));
  OFFER(MulRows, M(0).MulRows(M(1), k.indexes));
  OFFER(Randomize, auto y = M(0); cu::Randomize(M(1), k.indexes, &y));
  OFFER(AddRowRanges, M(0).AddRowRanges(M(1), k.pairs));
  OFFER(Splice, auto y = M(0); cu::Splice(M(1), k.indexes, &y));
  OFFER(CopyRangeFromMatClamped, const int n = M(0).NumRows();
        M(0).CopyRangeFromMatClamped(M(1), -2, n - 2, 0, n * 15 / 16));
  OFFER(CopyToRows, copy_to_rows(k));
  OFFER(AddToRows, auto y = M(0); M(1).AddToRows(k.alpha, k.indexes, &y));
  OFFER(CopyCols, M(0).CopyCols(M(1), k.indexes));
  OFFER(Copy, auto y = M(0); cu::Copy(M(1), k.indexes, &y));
  OFFER(AddCols, M(0).AddCols(M(1), k.indexes));
  OFFER(SumColumnRanges, M(0).SumColumnRanges(M(1), k.pairs));
  OFFER(CopyElements, V(0).CopyElements(M(1), k.t, k.indexes));
  OFFER(Lookup, M(1).Lookup(k.pairs, V(0).Data()));
  OFFER(AddElements, M(0).AddElements(k.alpha, k.triples));
  OFFER(AddToElements, M(0).AddToElements(k.alpha, k.indexes));
  OFFER(DiffXent, M(0).DiffXent(k.indexes, &k.log_posteriors));
  OFFER(CompObjfAndDeriv, Real objective = 0, weight = 0;
        k.as_owner(M(0)).CompObjfAndDeriv(k.triples, k.as_owner(M(3)), &objective, &weight);
        c.scalar = objective, c.second = weight);

  OFFER(Sigmoid, M(0).Sigmoid(M(1)));
  OFFER(DiffSigmoid, M(0).DiffSigmoid(M(1), M(2)));
  OFFER(Tanh, M(0).Tanh(M(1)));
  OFFER(DiffTanh, M(0).DiffTanh(M(1), M(2)));
  OFFER(SoftHinge, M(0).SoftHinge(M(1)));
  OFFER(ParametricRelu, M(0).ParametricRelu(M(1), V(2), V(3)));
  OFFER(DiffParametricRelu, M(0).DiffParametricRelu(M(1), M(2), V(3), V(4)));
  OFFER(GroupPnorm, M(0).GroupPnorm(M(1), PARAMETER));
  OFFER(DiffGroupPnorm, M(0).DiffGroupPnorm(M(1), M(2), M(3), PARAMETER));
  OFFER(GroupMax, M(0).GroupMax(M(1)));
  OFFER(GroupMaxDeriv, M(0).GroupMaxDeriv(M(1), M(2)));
  OFFER(NormalizePerRow, auto y = M(0); cu::NormalizePerRow(M(1), Real(0.5), c.p.variant, &y));
  OFFER(DiffNormalizePerRow, auto y = M(0);
        cu::DiffNormalizePerRow(M(1), M(2), Real(0.5), c.p.variant, &y));
  OFFER(RegularizeL1, auto w = M(0), g = M(1); cu::RegularizeL1(&w, &g, Real(0.125), Real(0.5)));
  OFFER(ComputeLstmNonlinearity, auto y = M(0); cu::ComputeLstmNonlinearity(M(1), M(2), &y));
  OFFER(BackpropLstmNonlinearity, lstm_backward(k));

  OFFER(SetRandUniform, V(0).SetRandUniform());
  OFFER(MatrixSetRandUniform, M(0).SetRandUniform());
  OFFER(SetRandn, V(0).SetRandn());
  OFFER(MatrixSetRandn, M(0).SetRandn());
  OFFER(AddGaussNoise, k.generator.AddGaussNoise(&k.as_owner(M(0)), k.alpha));
  OFFER(BinarizeProbs, k.generator.BinarizeProbs(k.as_owner(M(1)), &k.as_owner(M(0))));
  OFFER(RandCategorical, c.whole = V(0).Vec().RandCategorical());
  return kaldi_algebra_call_named<Real>(name);
}

template KaldiCall<float> kaldi_call_named<float>(const char *);
template KaldiCall<double> kaldi_call_named<double>(const char *);
