// Decodes with Kaldi's search and our network, through a DecodableInterface. Features are passed in
// pieces, as they would arrive from a microphone, and the search follows each piece.
//
// Usage: kaldi-decode <final.mdl> <HCLG.fst> <feats-rspecifier> <ivectors-rspecifier>
// It prints the word ids of each utterance. The settings are those of a chain model.
#include <cumatrix/cumatrix.h>
#include <cumatrix/nnet3.h>

#include "decoder/faster-decoder.h"
#include "fstext/fstext-utils.h"
#include "fstext/kaldi-fst-io.h"
#include "hmm/transition-model.h"

class Nnet3Decodable : public kaldi::DecodableInterface {
 public:
  Nnet3Decodable(const CuNnet3Model *model, const kaldi::TransitionModel &transitions)
      : transitions_(transitions) {
    CuNnet3Stream_Create(&stream_, model, nullptr);
    CuMatrix_InitOn(&scores_, 0, 0, kCuFloat, kCuHost, kCuUndefined);
  }
  ~Nnet3Decodable() override {
    CuMatrix_Free(&scores_);
    CuNnet3Stream_Free(stream_);
  }

  // Only the newest scores are kept, so advance the decoder after each call.
  void Accept(CuMatrix features, CuVector ivector, bool is_last) {
    CuNnet3Piece piece{};
    piece.stream = stream_, piece.features = features, piece.ivector = ivector;
    piece.is_last = has_ended_ = is_last;
    CuMatrix output{};
    CuNnet3Stream_Advance(&piece, 1, &output);
    first_frame_ += scores_.rows;
    CuMatrix_Resize(&scores_, output.rows, output.cols, kCuUndefined);
    CuMatrix_CopyFromMat(scores_, output, kCuNoTrans);  // the model may be on a GPU
    CuMatrix_Free(&output);
  }

  float LogLikelihood(int32_t frame, int32_t transition_id) override {
    const int64_t row = frame - first_frame_, pdf = transitions_.TransitionIdToPdf(transition_id);
    return static_cast<const float *>(scores_.data)[row * scores_.stride + pdf];
  }
  int32_t NumFramesReady() const override { return first_frame_ + scores_.rows; }
  bool IsLastFrame(int32_t t) const override { return has_ended_ && t == NumFramesReady() - 1; }
  int32_t NumIndices() const override { return transitions_.NumTransitionIds(); }

 private:
  const kaldi::TransitionModel &transitions_;
  CuNnet3Stream *stream_;
  CuMatrix scores_;
  int64_t first_frame_ = 0;
  bool has_ended_ = false;
};

static std::vector<int32_t> Decode(kaldi::FasterDecoder &decoder, Nnet3Decodable &decodable,
                                   CuMatrix features, CuVector ivector) {
  constexpr int64_t kPieceFrames = 21;
  decoder.InitDecoding();
  for (int64_t t = 0; t < features.rows; t += kPieceFrames) {
    const int64_t frames = std::min(kPieceFrames, features.rows - t);
    decodable.Accept(CuMatrix_RowRange(features, t, frames), ivector, t + frames == features.rows);
    decoder.AdvanceDecoding(&decodable);
  }
  kaldi::Lattice path;
  std::vector<int32_t> words;
  if (decoder.GetBestPath(&path))
    fst::GetLinearSymbolSequence<kaldi::LatticeArc, int32_t>(path, nullptr, &words, nullptr);
  return words;
}

static void Fail(CuStatus, const char *message, void *) {
  std::cerr << "kaldi-decode: " << message << '\n';
  std::exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  if (argc != 5) Fail(kCuOk, "the arguments are: model graph features i-vectors", nullptr);
  CuError_SetHandler(Fail, nullptr);

  CuNnet3Model *model;
  CuNnet3ModelOptions options{};
  options.frame_subsampling_factor = 3, options.use_priors = true;
  CuNnet3Model_Open(&model, CuFile_Path(argv[1]), 0, &options);
  kaldi::TransitionModel transitions;
  kaldi::ReadKaldiObject(argv[1], &transitions);
  const std::unique_ptr<fst::StdFst> graph(fst::ReadFstKaldiGeneric(argv[2]));
  kaldi::FasterDecoder decoder(*graph, kaldi::FasterDecoderOptions());

  CuTableReader *reader;
  CuTableLookup *ivectors;
  CuTableReader_Open(&reader, argv[3], kCuFileAllowCommands);
  CuTableLookup_Open(&ivectors, argv[4], kCuFileAllowCommands);
  CuMatrix features{};
  CuVector ivector{};
  for (const char *key; CuTableReader_NextMatrix(reader, &key, &features), key != nullptr;) {
    CuTableLookup_FindVector(ivectors, key, &ivector, nullptr);
    Nnet3Decodable decodable(model, transitions);
    std::cout << key;
    for (const int32_t word : Decode(decoder, decodable, features, ivector))
      std::cout << ' ' << word;
    std::cout << '\n';
  }
  CuMatrix_Free(&features), CuVector_Free(&ivector);
  CuTableReader_Close(reader), CuTableLookup_Close(ivectors);
  CuNnet3Model_Close(model);
  return std::cout.flush() ? EXIT_SUCCESS : EXIT_FAILURE;
}
