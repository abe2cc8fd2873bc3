// A call's operands as Kaldi's classes. Matrices and vectors are views of the call's memory.
#pragma once

#include <vector>

#include "cudamatrix/cu-math.h"
#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cu-rand.h"
#include "cudamatrix/cu-vector.h"
#include "matrix/matrix-lib.h"
#include "speed-tests/peers/peer.h"

template <class Real>
struct KaldiOperands {
  explicit KaldiOperands(call &bound)
      : c(bound),
        alpha(Real(c.p.alpha)),
        beta(Real(c.p.beta)),
        t(c.p.variant != 0 ? kaldi::kTrans : kaldi::kNoTrans) {
    for (int k = 0; k < c.count; k++) read_indexes(k), read_structure(k);
  }

  template <class T = Real>
  kaldi::CuSubMatrix<T> m(int k) const {
    const CuMatrix &given = c.operands[k].m;
    return kaldi::CuSubMatrix<T>(static_cast<T *>(given.data), int(given.rows), int(given.cols),
                                 int(given.stride));
  }

  template <class T = Real>
  kaldi::CuSubVector<T> v(int k) const {
    return kaldi::CuSubVector<T>(static_cast<T *>(c.operands[k].v.data), int(c.operands[k].v.dim));
  }

  kaldi::CuSubArray<int32_t> integers(int k) const {
    return kaldi::CuSubArray<int32_t>(static_cast<int32_t *>(c.operands[k].v.data),
                                      int(c.operands[k].v.dim));
  }

  // Casts a view to the owning class, which some of Kaldi's functions require but never resize.
  static kaldi::CuMatrix<Real> &as_owner(kaldi::CuMatrixBase<Real> &&view) {
    return static_cast<kaldi::CuMatrix<Real> &>(view);
  }

  // Calls `body` with operand k as a vector of its own precision.
  template <class Body>
  void with_vector(int k, Body body) const {
    c.operands[k].v.dtype == kCuFloat ? body(v<float>(k)) : body(v<double>(k));
  }

  call &c;
  Real alpha, beta;
  kaldi::MatrixTransposeType t;
  kaldi::CuArray<int32_t> indexes;
  kaldi::CuArray<Int32Pair> pairs;
  std::vector<MatrixElement<Real>> triples;  // the pairs, with operand 2 as their weights
  kaldi::SpMatrix<Real> symmetric[kMaxOperands];
  kaldi::TpMatrix<Real> triangular[kMaxOperands];
  kaldi::SparseMatrix<Real> sparse;
  // Results that Kaldi sizes itself.
  kaldi::CuArray<int32_t> ids;
  kaldi::CuVector<Real> log_posteriors;
  kaldi::CuMatrix<Real> mask;
  kaldi::CuRand<Real> generator;

 private:
  void read_structure(int k) {
    const operand_form &f = c.operands[k].form;
    if (f.holds == kSparse) sparse = kaldi::SparseMatrix<Real>(m(k).Mat());
    if (f.holds == kSymmetric || f.holds == kPosDef) {
      symmetric[k].Resize(int(f.rows));
      if (f.role != '>') symmetric[k].CopyFromMat(m(k).Mat(), kaldi::kTakeLower);
    } else if (f.holds == kLower || f.holds == kFactor) {
      triangular[k].Resize(int(f.rows));
      if (f.role != '>') triangular[k].CopyFromMat(m(k).Mat());
    }
  }

  void read_indexes(int k) {
    const operand &o = c.operands[k];
    const int32_t *data = static_cast<const int32_t *>(o.m.data);
    if (o.form.holds <= kIntegers) return;
    if (o.form.vector) return indexes.CopyFromVec(std::vector<int32_t>(data, data + o.v.dim));
    std::vector<Int32Pair> list;
    for (int64_t i = 0; i < o.m.rows; i++) {
      list.push_back({data[i * o.m.stride], data[i * o.m.stride + 1]});
      if (k == 1) triples.push_back({list.back().first, list.back().second, v(2).Data()[i]});
    }
    pairs.CopyFromVec(list);
  }
};

template <class Real>
using KaldiCall = void (*)(KaldiOperands<Real> &);

// NULL if Kaldi lacks the operation.
template <class Real>
KaldiCall<Real> kaldi_call_named(const char *name);

template <class Real>
KaldiCall<Real> kaldi_algebra_call_named(const char *name);

// An entry in either function above: it returns a lambda with these statements if the name matches.
#define KALDI_CALL(operation, ...)    \
  if (strcmp(name, #operation) == 0)  \
  return [](KaldiOperands<Real> &k) { \
    [[maybe_unused]] call &c = k.c;   \
    __VA_ARGS__;                      \
  }
