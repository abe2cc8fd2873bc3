// The case table's dense operations, written with Kaldi's classes. The constants match those in the
// table.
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

// Kaldi's SetZeroAboveDiag is correct only for a square matrix.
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
  KALDI_CALL(Sum, c.scalar = V(1).Sum());
  KALDI_CALL(MatrixSum, c.scalar = M(1).Sum());
  KALDI_CALL(VecVec, c.scalar = VecVec(V(1), V(2)));
  KALDI_CALL(ApplySoftMax, V(0).ApplySoftMax());
  KALDI_CALL(ApplyLogSoftMax, V(0).ApplyLogSoftMax());
  KALDI_CALL(SoftMaxPerRow, M(0).SoftMaxPerRow(M(1)));
  KALDI_CALL(LogSoftMaxPerRow, M(0).LogSoftMaxPerRow(M(1)));
  KALDI_CALL(ApplySoftMaxPerRow, M(0).ApplySoftMaxPerRow());
  KALDI_CALL(ApplyLogSoftMaxPerRow, M(0).ApplyLogSoftMaxPerRow());
  KALDI_CALL(LogSumExp, c.scalar = V(1).Vec().LogSumExp());
  KALDI_CALL(MatrixLogSumExp, c.scalar = M(1).Mat().LogSumExp());
  KALDI_CALL(DiffSoftmaxPerRow, M(0).DiffSoftmaxPerRow(M(1), M(2)));
  KALDI_CALL(DiffLogSoftmaxPerRow, M(0).DiffLogSoftmaxPerRow(M(1), M(2)));
  KALDI_CALL(AddDiagMatMat,
             V(0).AddDiagMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));
  KALDI_CALL(AddMatMat,
             M(0).AddMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));
  KALDI_CALL(AddMatMatEx,
             M(0).AddMatMat(k.alpha, M(1), in_kaldi(c.ta), M(2), in_kaldi(c.tb), k.beta));

  KALDI_CALL(Set, V(0).Set(k.alpha));
  KALDI_CALL(MatrixSet, M(0).Set(k.alpha));
  KALDI_CALL(SetZero, V(0).SetZero());
  KALDI_CALL(MatrixSetZero, M(0).SetZero());
  KALDI_CALL(SetUnit, M(0).Mat().SetUnit());
  KALDI_CALL(SetZeroAboveDiag, zero_above_diagonal(M(0)));
  KALDI_CALL(Sequence, k.integers(0).Sequence(INT32_MAX - 9));
  KALDI_CALL(CopyFromVec, k.with_vector(1, [&](auto x) { V(0).Vec().CopyFromVec(x.Vec()); }));
  KALDI_CALL(CopyFromMat, M(0).CopyFromMat(M(1), k.t));
  KALDI_CALL(CopyLowerToUpper, M(0).CopyLowerToUpper());
  KALDI_CALL(CopyUpperToLower, M(0).CopyUpperToLower());
  KALDI_CALL(CopyRowFromMat, V(0).Vec().CopyRowFromMat(M(1).Mat(), M(1).NumRows() - 1));
  KALDI_CALL(CopyColFromMat, V(0).CopyColFromMat(M(1), M(1).NumCols() - 1));
  KALDI_CALL(CopyDiagFromMat, V(0).CopyDiagFromMat(k.as_owner(M(1))));
  KALDI_CALL(CopyRowFromVec, M(0).Mat().CopyRowFromVec(V(1).Vec(), 0));
  KALDI_CALL(CopyColFromVec, M(0).CopyColFromVec(V(1), 0));
  KALDI_CALL(CopyRowsFromMat, V(0).CopyRowsFromMat(M(1)));
  KALDI_CALL(CopyRowsFromVec, M(0).CopyRowsFromVec(V(1)));
  KALDI_CALL(CopyColsFromVec, M(0).CopyColsFromVec(V(1)));
  KALDI_CALL(RepeatRow, k.with_vector(1, [&](auto x) { M(0).Mat().CopyRowsFromVec(x.Vec()); }));
  KALDI_CALL(RepeatCol,
             k.with_vector(1, [&](auto x) { M(0).CopyColsFromVec(kaldi::CuVector<Real>(x)); }));

  KALDI_CALL(Add, V(0).Add(k.alpha));
  KALDI_CALL(IntegerAdd, k.integers(0).Add(-2000000000));
  KALDI_CALL(MatrixAdd, M(0).Add(k.alpha));
  KALDI_CALL(AddToDiag, M(0).AddToDiag(k.alpha));
  KALDI_CALL(Scale, V(0).Scale(k.alpha));
  KALDI_CALL(MatrixScale, M(0).Scale(k.alpha));
  KALDI_CALL(AddVec, k.with_vector(1, [&](auto x) { V(0).AddVec(k.alpha, x, k.beta); }));
  KALDI_CALL(AddMat, M(0).AddMat(k.alpha, M(1), k.t));
  KALDI_CALL(AddVec2, k.with_vector(1, [&](auto x) { V(0).Vec().AddVec2(k.alpha, x.Vec()); }));
  KALDI_CALL(AddVecVec, V(0).AddVecVec(k.alpha, V(1), V(2), k.beta));
  KALDI_CALL(AddMatMatElements, M(0).AddMatMatElements(k.alpha, M(1), M(2), k.beta));
  KALDI_CALL(AddVecDivVec, V(0).Vec().AddVecDivVec(k.alpha, V(1).Vec(), V(2).Vec(), k.beta));
  KALDI_CALL(SetMatMatDivMat, M(0).SetMatMatDivMat(M(1), M(2), M(3)));
  KALDI_CALL(MulElements, k.with_vector(1, [&](auto x) { V(0).Vec().MulElements(x.Vec()); }));
  KALDI_CALL(MatrixMulElements, M(0).MulElements(M(1)));
  KALDI_CALL(DivElements, k.with_vector(1, [&](auto x) { V(0).Vec().DivElements(x.Vec()); }));
  KALDI_CALL(MatrixDivElements, M(0).DivElements(M(1)));
  KALDI_CALL(InvertElements, V(0).InvertElements());
  KALDI_CALL(MatrixInvertElements, M(0).InvertElements());
  KALDI_CALL(Floor, V(0).Floor(V(1), 0.25));
  KALDI_CALL(MatrixFloor, M(0).Floor(M(1), 0));
  KALDI_CALL(ApplyFloor, V(0).ApplyFloor(0.25));
  KALDI_CALL(MatrixApplyFloor, M(0).ApplyFloor(0));
  KALDI_CALL(Ceiling, V(0).Ceiling(V(1), 0.25));
  KALDI_CALL(MatrixCeiling, M(0).Ceiling(M(1), 0.25));
  KALDI_CALL(ApplyCeiling, V(0).ApplyCeiling(0.25));
  KALDI_CALL(MatrixApplyCeiling, M(0).ApplyCeiling(0.25));
  KALDI_CALL(FloorWithCount, int n = 0; V(0).Floor(V(1), 0.5, &n); c.whole = n);
  KALDI_CALL(CeilingWithCount, int n = 0; V(0).Ceiling(V(1), 0.5, &n); c.whole = n);
  KALDI_CALL(ApplyFloorVec, c.whole = V(0).Vec().ApplyFloor(V(1).Vec()));
  KALDI_CALL(MaxElements, M(0).Max(M(1)));
  KALDI_CALL(MinElements, M(0).Min(M(1)));
  KALDI_CALL(EnsureNonzero, auto y = V(0); cu::EnsureNonzero(V(1), Real(0.75), &y));
  KALDI_CALL(MatrixEnsureNonzero, auto y = M(0); cu::EnsureNonzero(M(1), Real(0.25), &y));
  KALDI_CALL(Heaviside, M(0).Heaviside(M(1)));
  KALDI_CALL(ApplyHeaviside, M(0).ApplyHeaviside());
  KALDI_CALL(ReplaceValue, V(0).ReplaceValue(0, 7));
  KALDI_CALL(EqualElementMask, M(1).EqualElementMask(M(2), &k.mask));
  KALDI_CALL(Exp, M(0).Exp(M(1)));
  KALDI_CALL(ApplyExp, V(0).ApplyExp());
  KALDI_CALL(MatrixApplyExp, M(0).ApplyExp());
  KALDI_CALL(ExpLimited, M(0).ExpLimited(M(1), -0.5, 0.75));
  KALDI_CALL(ApplyExpLimited, M(0).ApplyExpLimited(-0.5, 0.75));
  KALDI_CALL(ExpSpecial, M(0).ExpSpecial(M(1)));
  KALDI_CALL(ApplyExpSpecial, M(0).ApplyExpSpecial());
  KALDI_CALL(Log, M(0).Log(M(1)));
  KALDI_CALL(ApplyLog, V(0).ApplyLog());
  KALDI_CALL(MatrixApplyLog, M(0).ApplyLog());
  KALDI_CALL(Pow, V(0).Pow(V(1), 1.5));
  KALDI_CALL(MatrixPow, M(0).Pow(M(1), PARAMETER));
  KALDI_CALL(ApplyPow, V(0).ApplyPow(2));
  KALDI_CALL(MatrixApplyPow, M(0).ApplyPow(3));
  KALDI_CALL(PowAbs, M(0).PowAbs(M(1), 0.75, c.p.variant));
  KALDI_CALL(ApplyPowAbs, M(0).ApplyPowAbs(0.75, true));
  KALDI_CALL(AddVecToRows, k.with_vector(1, [&](auto x) {
    M(0).AddVecToRows(k.alpha, kaldi::CuVector<Real>(x), k.beta);
  }));
  KALDI_CALL(AddVecToCols, k.with_vector(1, [&](auto x) {
    M(0).AddVecToCols(k.alpha, kaldi::CuVector<Real>(x), k.beta);
  }));
  KALDI_CALL(MulColsVec, M(0).MulColsVec(V(1)));
  KALDI_CALL(MulRowsVec, M(0).MulRowsVec(V(1)));
  KALDI_CALL(DivRowsVec, M(0).DivRowsVec(V(1)));
  KALDI_CALL(MulRowsGroupMat, M(0).MulRowsGroupMat(M(1)));
  KALDI_CALL(AddDiagVecMat, M(0).AddDiagVecMat(k.alpha, V(1), M(2), k.t, k.beta));
  KALDI_CALL(AddMatDiagVec, auto x = V(2); M(0).AddMatDiagVec(k.alpha, M(1), k.t, x, k.beta));
  KALDI_CALL(AddOuterProductPlusMinus, auto plus = M(0), minus = M(1);
             AddOuterProductPlusMinus(k.alpha, V(2).Vec(), V(3).Vec(), &plus.Mat(), &minus.Mat()));
  KALDI_CALL(AddMatBlocks, M(0).AddMatBlocks(k.alpha, M(1), k.t));
  KALDI_CALL(RepeatBlocks, c.p.variant
                               ? M(0).AddMatBlocks(k.alpha, kaldi::CuMatrix<Real>(M(1), kTrans))
                               : M(0).AddMatBlocks(k.alpha, M(1)));

  KALDI_CALL(SumLog, c.scalar = V(0).Vec().SumLog());
  KALDI_CALL(Trace, c.scalar = M(0).Trace());
  KALDI_CALL(Max, c.scalar = V(0).Max());
  KALDI_CALL(Min, c.scalar = V(0).Min());
  KALDI_CALL(MatrixMax, c.scalar = M(0).Max());
  KALDI_CALL(MatrixMin, c.scalar = M(0).Min());
  KALDI_CALL(IntegerMax, c.scalar = k.integers(0).Max());
  KALDI_CALL(IntegerMin, c.scalar = k.integers(0).Min());
  KALDI_CALL(Norm, c.scalar = V(0).Norm(PARAMETER));
  KALDI_CALL(FrobeniusNorm, c.scalar = M(0).FrobeniusNorm());
  KALDI_CALL(IsZero, c.flag = V(0).Vec().IsZero(0.96875));
  KALDI_CALL(MatrixIsZero, c.flag = M(0).Mat().IsZero(0.96875));
  KALDI_CALL(ApproxEqual, c.flag = V(0).ApproxEqual(V(1), 1.375));
  KALDI_CALL(MatrixApproxEqual, c.flag = M(0).ApproxEqual(M(1), 1.375));
  KALDI_CALL(IsUnit, c.flag = M(0).IsUnit(2));
  KALDI_CALL(IsDiagonal, c.flag = M(0).Mat().IsDiagonal(20));
  KALDI_CALL(IsSymmetric, c.flag = M(0).Mat().IsSymmetric(0.875));
  KALDI_CALL(AddRowSumMat, V(0).AddRowSumMat(k.alpha, M(1), k.beta));
  KALDI_CALL(AddColSumMat, V(0).AddColSumMat(k.alpha, M(1), k.beta));
  KALDI_CALL(MaxWithIndex, int i = 0; c.scalar = V(0).Vec().Max(&i); c.whole = i);
  KALDI_CALL(MinWithIndex, int i = 0; c.scalar = V(0).Vec().Min(&i); c.whole = i);
  KALDI_CALL(FindRowMaxId, M(1).FindRowMaxId(&k.ids));
  KALDI_CALL(AddDiagMat2, V(0).AddDiagMat2(k.alpha, M(1), k.t, k.beta));
  KALDI_CALL(TraceMatMat, c.scalar = TraceMatMat(M(0), M(1), k.t));
  KALDI_CALL(AddMatVec, V(0).AddMatVec(k.alpha, M(1), k.t, V(2), k.beta));
  KALDI_CALL(MatrixAddVecVec, M(0).AddVecVec(k.alpha, V(1), V(2)));
  KALDI_CALL(VecMatVec, c.scalar = VecMatVec(V(0), M(1), V(2)));
  KALDI_CALL(SymAddMat2, M(0).SymAddMat2(k.alpha, M(1), k.t, k.beta); M(0).CopyLowerToUpper());
  KALDI_CALL(AddMatMatMat, M(0).Mat().AddMatMatMat(k.alpha, M(1).Mat(), kNoTrans, M(2).Mat(),
                                                   kNoTrans, M(3).Mat(), kNoTrans, k.beta));
  KALDI_CALL(AddMatMatBatched, multiply_halves(k));

  KALDI_CALL(CopyRows, M(0).CopyRows(M(1), k.indexes));
  KALDI_CALL(AddRows, M(0).AddRows(k.alpha, M(1), k.indexes));
  KALDI_CALL(MulRows, M(0).MulRows(M(1), k.indexes));
  KALDI_CALL(Randomize, auto y = M(0); cu::Randomize(M(1), k.indexes, &y));
  KALDI_CALL(AddRowRanges, M(0).AddRowRanges(M(1), k.pairs));
  KALDI_CALL(Splice, auto y = M(0); cu::Splice(M(1), k.indexes, &y));
  KALDI_CALL(CopyRangeFromMatClamped, const int n = M(0).NumRows();
             M(0).CopyRangeFromMatClamped(M(1), -2, n - 2, 0, n * 15 / 16));
  KALDI_CALL(CopyToRows, copy_to_rows(k));
  KALDI_CALL(AddToRows, auto y = M(0); M(1).AddToRows(k.alpha, k.indexes, &y));
  KALDI_CALL(CopyCols, M(0).CopyCols(M(1), k.indexes));
  KALDI_CALL(Copy, auto y = M(0); cu::Copy(M(1), k.indexes, &y));
  KALDI_CALL(AddCols, M(0).AddCols(M(1), k.indexes));
  KALDI_CALL(SumColumnRanges, M(0).SumColumnRanges(M(1), k.pairs));
  KALDI_CALL(CopyElements, V(0).CopyElements(M(1), k.t, k.indexes));
  KALDI_CALL(Lookup, M(1).Lookup(k.pairs, V(0).Data()));
  KALDI_CALL(AddElements, M(0).AddElements(k.alpha, k.triples));
  KALDI_CALL(AddToElements, M(0).AddToElements(k.alpha, k.indexes));
  KALDI_CALL(DiffXent, M(0).DiffXent(k.indexes, &k.log_posteriors));
  KALDI_CALL(CompObjfAndDeriv, Real objective = 0, weight = 0;
             k.as_owner(M(0)).CompObjfAndDeriv(k.triples, k.as_owner(M(3)), &objective, &weight);
             c.scalar = objective, c.second = weight);

  KALDI_CALL(Sigmoid, M(0).Sigmoid(M(1)));
  KALDI_CALL(DiffSigmoid, M(0).DiffSigmoid(M(1), M(2)));
  KALDI_CALL(Tanh, M(0).Tanh(M(1)));
  KALDI_CALL(DiffTanh, M(0).DiffTanh(M(1), M(2)));
  KALDI_CALL(SoftHinge, M(0).SoftHinge(M(1)));
  KALDI_CALL(ParametricRelu, M(0).ParametricRelu(M(1), V(2), V(3)));
  KALDI_CALL(DiffParametricRelu, M(0).DiffParametricRelu(M(1), M(2), V(3), V(4)));
  KALDI_CALL(GroupPnorm, M(0).GroupPnorm(M(1), PARAMETER));
  KALDI_CALL(DiffGroupPnorm, M(0).DiffGroupPnorm(M(1), M(2), M(3), PARAMETER));
  KALDI_CALL(GroupMax, M(0).GroupMax(M(1)));
  KALDI_CALL(GroupMaxDeriv, M(0).GroupMaxDeriv(M(1), M(2)));
  KALDI_CALL(NormalizePerRow, auto y = M(0); cu::NormalizePerRow(M(1), Real(0.5), c.p.variant, &y));
  KALDI_CALL(DiffNormalizePerRow, auto y = M(0);
             cu::DiffNormalizePerRow(M(1), M(2), Real(0.5), c.p.variant, &y));
  KALDI_CALL(RegularizeL1, auto w = M(0), g = M(1);
             cu::RegularizeL1(&w, &g, Real(0.125), Real(0.5)));
  KALDI_CALL(ComputeLstmNonlinearity, auto y = M(0); cu::ComputeLstmNonlinearity(M(1), M(2), &y));
  KALDI_CALL(BackpropLstmNonlinearity, lstm_backward(k));

  KALDI_CALL(SetRandUniform, V(0).SetRandUniform());
  KALDI_CALL(MatrixSetRandUniform, M(0).SetRandUniform());
  KALDI_CALL(SetRandn, V(0).SetRandn());
  KALDI_CALL(MatrixSetRandn, M(0).SetRandn());
  KALDI_CALL(AddGaussNoise, k.generator.AddGaussNoise(&k.as_owner(M(0)), k.alpha));
  KALDI_CALL(BinarizeProbs, k.generator.BinarizeProbs(k.as_owner(M(1)), &k.as_owner(M(0))));
  KALDI_CALL(RandCategorical, c.whole = V(0).Vec().RandCategorical());
  return kaldi_algebra_call_named<Real>(name);
}

template KaldiCall<float> kaldi_call_named<float>(const char *);
template KaldiCall<double> kaldi_call_named<double>(const char *);
