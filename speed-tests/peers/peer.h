// Other implementations of the case table's operations, which work on a call's own operands.
#pragma once

#include "base/common.h"

CMX_BEGIN_C

#include "tests/cases/cases.h"

typedef enum { kHostOnly, kGpuOnly, kEitherDevice } peer_place;

typedef struct {
  const char *name;
  peer_place where;
  // Readies whatever should not be timed. Returns false if the peer cannot do this call.
  bool (*prepare)(call *c, void **state);
  void (*run)(call *c, void *state);
  // The rest may be NULL.
  void (*release)(void *state);
  void (*collect)(call *c, void *state);  // moves results of its own into the call, after a run
  bool (*works_in_float)(const call *c);  // whatever the call's type
} peer;

// Each exists only if configure found what it needs.
extern const peer kCudnnSoftmaxPeer, kCudnnConvolutionPeer, kCudnnAttentionPeer, kUnfusedPeer,
    kTextbookPeer, kCubPeer, kCublasPeer, kCurandPeer, kCufftPeer, kFftwPeer, kKaldiPeer,
    kOnednnPeer;

// The ones in this build, ending with NULL.
extern const peer *const kPeers[];

// call_reset_output without the NaN, which some peers would read.
static inline void call_reset_for_peer(call *c) {
  call_reset_output(c);
  if (c->p.op->result == kInPlace || c->old.form.role != '\0') return;
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->form.role == '>') CuMatrix_Set(o->m, 99);
  }
}

// Kaldi's form of: create a vector, set it to ones, take its VecVec with c->a, free it.
void kaldi_vec_vec_one(call *c, void *state);

// Kaldi's LinearResample, with ResampleWaveform's filter, on contiguous floats on the host.
void *kaldi_resampler_create(int64_t from, int64_t to, CuVector input);
void kaldi_resample(void *resampler, int64_t index);  // a timed_work's call
CuVector kaldi_resampled(void *resampler);            // a view of the last output
void kaldi_resampler_free(void *resampler);

// A forward softmax as the middle axis of a tight array; false for any other call.
typedef struct {
  int64_t outer, length, inner;
  bool is_log;
  const void *in;
} softmax_array;

bool call_as_softmax_array(const call *c, softmax_array *array);

CMX_END_C
