// Kaldi's CPU build, called through its own CuVector and CuMatrix classes on the call's memory.
#include <climits>
#include <cstring>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cu-vector.h"
#include "speed-tests/peer.h"

namespace {

template <class Real>
struct Operands {
  using Matrix = kaldi::CuSubMatrix<Real>;
  using Vector = kaldi::CuSubVector<Real>;

  static Matrix matrix(const operand &o) {
    return Matrix(static_cast<Real *>(o.m.data), int(o.m.rows), int(o.m.cols), int(o.m.stride));
  }
  static Vector vector(const operand &o) {
    return Vector(static_cast<Real *>(o.v.data), int(o.v.dim));
  }
  static kaldi::MatrixTransposeType transposition(CuTranspose t) {
    return t == kCuTrans ? kaldi::kTrans : kaldi::kNoTrans;
  }

  explicit Operands(const call &c)
      : out(matrix(c.out)),
        a(matrix(c.a)),
        b(matrix(c.b)),
        out_v(vector(c.out)),
        a_v(vector(c.a)),
        b_v(vector(c.b)),
        ta(transposition(c.ta)),
        tb(transposition(c.tb)) {}

  Matrix out, a, b;
  Vector out_v, a_v, b_v;
  kaldi::MatrixTransposeType ta, tb;
};

struct Prepared {
  virtual ~Prepared() = default;
  virtual void run(call *c) = 0;
};

template <class Real, class Body>
struct Bound final : Prepared {
  Bound(const call &c, Body to_run) : operands(c), body(to_run) {}
  void run(call *c) override { body(operands, *c); }
  Operands<Real> operands;
  Body body;
};

template <class Real>
Prepared *bind(const call &bound) {
  using K = Operands<Real>;
  Prepared *found = nullptr;
  const auto offer = [&](const char *name, auto body) {
    if (strcmp(bound.p.op->name, name) == 0) found = new Bound<Real, decltype(body)>(bound, body);
  };
  offer("Sum", [](K &k, call &c) { c.scalar = k.a_v.Sum(); });
  offer("MatrixSum", [](K &k, call &c) { c.scalar = k.a.Sum(); });
  offer("VecVec", [](K &k, call &c) { c.scalar = kaldi::VecVec(k.a_v, k.b_v); });
  offer("ApplySoftMax", [](K &k, call &) { k.out_v.ApplySoftMax(); });
  offer("SoftMaxPerRow", [](K &k, call &) { k.out.SoftMaxPerRow(k.a); });
  offer("LogSoftMaxPerRow", [](K &k, call &) { k.out.LogSoftMaxPerRow(k.a); });
  offer("DiffSoftmaxPerRow", [](K &k, call &) { k.out.DiffSoftmaxPerRow(k.a, k.b); });
  offer("DiffLogSoftmaxPerRow", [](K &k, call &) { k.out.DiffLogSoftmaxPerRow(k.a, k.b); });
  offer("AddDiagMatMat",
        [](K &k, call &c) { k.out_v.AddDiagMatMat(c.p.alpha, k.a, k.ta, k.b, k.tb, c.p.beta); });
  for (const char *name : {"AddMatMat", "AddMatMatEx"})
    offer(name, [](K &k, call &c) { k.out.AddMatMat(c.p.alpha, k.a, k.ta, k.b, k.tb, c.p.beta); });
  return found;
}

bool prepare(call *c, void **state) {
  if (c->p.type->mode != kCuMathFull) return false;
  for (const operand *o : {&c->out, &c->a, &c->b}) {
    if (o->storage.dim > INT_MAX || o->v.stride > 1) return false;
  }
  *state = c->p.type->in == kCuFloat    ? bind<float>(*c)
           : c->p.type->in == kCuDouble ? bind<double>(*c)
                                        : nullptr;
  return *state != nullptr;
}

void run(call *c, void *state) { static_cast<Prepared *>(state)->run(c); }
void release(void *state) { delete static_cast<Prepared *>(state); }

template <class Real>
double dot_with_ones(const operand &a) {
  kaldi::CuVector<Real> ones(int(a.v.dim));
  ones.Set(1);
  return kaldi::VecVec(Operands<Real>::vector(a), ones);
}

}  // namespace

const peer kKaldiPeer = {"Kaldi", kHostOnly, prepare, run, release};

void kaldi_vec_vec_one(call *c, void *) {
  c->scalar = c->p.type->in == kCuFloat ? dot_with_ones<float>(c->a) : dot_with_ones<double>(c->a);
}
