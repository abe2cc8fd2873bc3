// Kaldi's resampler as a peer. Its filter is made once, outside the timing.
#include <algorithm>

#include "feat/resample.h"
#include "speed-tests/peers/peer.h"

namespace {

struct Resampler {
  kaldi::LinearResample filter;
  kaldi::SubVector<float> input;
  kaldi::Vector<float> output;
};

}  // namespace

void *kaldi_resampler_create(int64_t from, int64_t to, CuVector input) {
  return new Resampler{{int(from), int(to), float(0.495 * double(std::min(from, to))), 6},
                       {static_cast<float *>(input.data), int(input.dim)},
                       {}};
}

void kaldi_resample(void *resampler, int64_t) {
  Resampler &r = *static_cast<Resampler *>(resampler);
  r.filter.Resample(r.input, true, &r.output);
}

CuVector kaldi_resampled(void *resampler) {
  kaldi::Vector<float> &output = static_cast<Resampler *>(resampler)->output;
  return CuVector_Wrap(output.Data(), output.Dim(), 1, kCuFloat, kCuHost);
}

void kaldi_resampler_free(void *resampler) { delete static_cast<Resampler *>(resampler); }
