// Kaldi's CPU build as a peer.
#include "speed-tests/peers/kaldi.h"

#include <climits>
#include <cstring>

namespace {

struct Prepared {
  virtual ~Prepared() = default;
  virtual void run() = 0;
  virtual void collect() = 0;
};

template <class Real>
struct Bound final : Prepared {
  Bound(call &c, KaldiCall<Real> to_run) : k(c), body(to_run) {}
  void run() override { body(k); }

  void collect() override {
    if (k.ids.Dim() > 0) k.integers(0).CopyFromArray(k.ids);
    if (k.log_posteriors.Dim() > 0) k.v(2).CopyFromVec(k.log_posteriors);
    if (k.mask.NumRows() > 0) k.m(0).CopyFromMat(k.mask);
    if (!operand_is_result(&k.c.out)) return;
    if (k.symmetric[0].NumRows() > 0) k.m(0).Mat().CopyFromSp(k.symmetric[0]);
    if (k.triangular[0].NumRows() > 0) k.m(0).Mat().CopyFromTp(k.triangular[0]);
  }

  KaldiOperands<Real> k;
  KaldiCall<Real> body;
};

template <class Real>
Prepared *bind(call &c) {
  const KaldiCall<Real> body = kaldi_call_named<Real>(c.p.op->name);
  return body != nullptr ? new Bound<Real>(c, body) : nullptr;
}

// Kaldi has no strided vectors, and refuses most empty operands. Its IsUnit needs a square matrix.
bool prepare(call *c, void **state) {
  if (c->p.type->mode != kCuMathFull) return false;
  if (strcmp(c->p.op->name, "IsUnit") == 0 && c->p.sizes[0] != c->p.sizes[1]) return false;
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->storage.dim > INT_MAX || o->v.stride > 1 || (o->form.role != '=' && o->storage.dim == 0))
      return false;
  }
  *state = c->p.type->in == kCuFloat    ? bind<float>(*c)
           : c->p.type->in == kCuDouble ? bind<double>(*c)
                                        : nullptr;
  return *state != nullptr;
}

void run(call *, void *state) { static_cast<Prepared *>(state)->run(); }
void collect(call *, void *state) { static_cast<Prepared *>(state)->collect(); }
void release(void *state) { delete static_cast<Prepared *>(state); }

bool works_in_float(const call *c) {
  for (const char *name : {"SetMatMatDivMat", "LogSumExp", "MatrixLogSumExp"}) {
    if (strcmp(c->p.op->name, name) == 0) return true;
  }
  return false;
}

template <class Real>
double dot_with_ones(const CuVector &v) {
  kaldi::CuVector<Real> ones(int(v.dim));
  ones.Set(1);
  return kaldi::VecVec(kaldi::CuSubVector<Real>(static_cast<Real *>(v.data), int(v.dim)), ones);
}

}  // namespace

const peer kKaldiPeer = {"Kaldi", kHostOnly, prepare, run, release, collect, works_in_float};

void kaldi_vec_vec_one(call *c, void *) {
  c->scalar =
      c->p.type->in == kCuFloat ? dot_with_ones<float>(c->a.v) : dot_with_ones<double>(c->a.v);
}
