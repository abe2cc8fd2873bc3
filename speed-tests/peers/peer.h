// A peer is another implementation of the operations, such as cuBLAS or Kaldi. It serves as a
// baseline in the speed tests and as a cross-check in the tests, and works on a call's own
// operands.
#pragma once

#include "base/common.h"

CMX_BEGIN_C

#include "tests/cases/cases.h"

typedef enum { kHostOnly, kGpuOnly, kEitherDevice } peer_place;

typedef struct {
  const char *name;
  peer_place where;
  // Does the setup that should not be timed. Returns false if the peer does not support this call.
  bool (*prepare)(call *c, void **state);
  void (*run)(call *c, void *state);
  // The rest may be NULL.
  void (*release)(void *state);
  void (*collect)(call *c, void *state);  // after a run, copies the peer's results into the call
  bool (*works_in_float)(const call *c);  // even if the call's type is double
} peer;

static inline bool peer_runs_on(const peer *who, CuDevice d) {
  return who->where == kEitherDevice || (who->where == kHostOnly) == (d == kCuHost);
}

// Each exists only if configure found what it needs.
extern const peer kCudnnSoftmaxPeer, kCudnnConvolutionPeer, kCudnnAttentionPeer, kUnfusedPeer,
    kTextbookPeer, kCubPeer, kCublasPeer, kCurandPeer, kCufftPeer, kFftwPeer, kKaldiPeer,
    kOnednnPeer;

// The peers in this build, ending with NULL.
extern const peer *const kPeers[];

// Like call_reset_output, but without NaN in the output, because some peers would read it.
static inline void call_reset_for_peer(call *c) {
  call_reset_output(c);
  if (c->p.op->result == kInPlace || c->old.form.role != '\0') return;
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->form.role == '>') CuMatrix_Set(o->m, 99);
  }
}

// Kaldi's VecVecOne: creates a vector, sets it to ones, takes its VecVec with c->a, and frees it.
void kaldi_vec_vec_one(call *c, void *state);

// Kaldi's LinearResample, with ResampleWaveform's filter, on contiguous floats on the host.
void *kaldi_resampler_create(int64_t from, int64_t to, CuVector input);
void kaldi_resample(void *resampler, int64_t index);  // a timed_work's call
CuVector kaldi_resampled(void *resampler);            // a view of the last output
void kaldi_resampler_free(void *resampler);

// Describes a forward softmax as one along the middle axis of a contiguous array. The function
// returns false for any other call.
typedef struct {
  int64_t outer, length, inner;
  bool is_log;
  const void *in;
} softmax_array;

bool call_as_softmax_array(const call *c, softmax_array *array);

CMX_END_C
