// Lists the peers that this build has.
#include "config.h"
#include "speed-tests/peers/peer.h"

const peer *const kPeers[] = {
#ifdef CMX_HAVE_KALDI
    &kKaldiPeer,
#endif
#ifdef CMX_HAVE_ONEDNN
    &kOnednnPeer,
#endif
#ifdef CMX_HAVE_FFTW
    &kFftwPeer,
#endif
#ifdef CMX_HAVE_CUDNN
    &kCudnnSoftmaxPeer,
    &kCudnnConvolutionPeer,
    &kCudnnAttentionPeer,
#endif
#ifdef CMX_HAVE_CUDA
    &kUnfusedPeer,
    &kTextbookPeer,
    &kCubPeer,
    &kCublasPeer,
    &kCurandPeer,
    &kCufftPeer,
#endif
    NULL};

bool call_as_softmax_array(const call *c, softmax_array *array) {
  const operation *op = c->p.op;
  const CuMatrix a = c->a.m;
  array->is_log = op->reference == reference_log_softmax;
  if (!array->is_log && op->reference != reference_softmax) return false;
  array->length = problem_line_length(&c->p);
  array->inner = op->lines == kRows ? 1 : a.cols;
  array->outer = problem_lines(&c->p) / array->inner;
  array->in = op->result == kInPlace ? c->out.m.data : a.data;
  return a.stride == a.cols && c->out.m.stride == a.cols;
}
