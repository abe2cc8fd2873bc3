// Usage: kaldi-looped MODEL.raw FEATS-RSPECIFIER OUTPUT-WSPECIFIER
// Computes a chain model's scores with Kaldi's looped (streaming) code, 21 frames at a time.
// Kaldi's own programs use that code only within a decoder. time-nnet3.sh builds this program.
#include "nnet3/decodable-simple-looped.h"
#include "nnet3/nnet-utils.h"

int main(int argc, char **argv) {
  using namespace kaldi;
  if (argc != 4) return 1;
  nnet3::Nnet net;
  ReadKaldiObject(argv[1], &net);
  nnet3::SetBatchnormTestMode(true, &net);
  nnet3::SetDropoutTestMode(true, &net);
  nnet3::CollapseModel(nnet3::CollapseModelConfig(), &net);
  nnet3::NnetSimpleLoopedComputationOptions options;
  options.frame_subsampling_factor = 3, options.frames_per_chunk = 21, options.acoustic_scale = 1;
  const nnet3::DecodableNnetSimpleLoopedInfo info(options, &net);
  BaseFloatMatrixWriter writer(argv[3]);
  for (SequentialBaseFloatMatrixReader reader(argv[2]); !reader.Done(); reader.Next()) {
    nnet3::DecodableNnetSimpleLooped stream(info, reader.Value());
    Matrix<BaseFloat> scores(stream.NumFrames(), stream.OutputDim(), kUndefined);
    for (int t = 0; t < scores.NumRows(); t++) {
      SubVector<BaseFloat> row(scores, t);
      stream.GetOutputForFrame(t, &row);
    }
    writer.Write(reader.Key(), scores);
  }
}
