// Usage: resample WSPECIFIER
// Writes noise, and then what Kaldi's ResampleWaveform makes of it under keys such as 8000-16000.
#include "feat/resample.h"

#include "util/common-utils.h"

int main(int argc, char **argv) {
  if (argc != 2) return 1;
  kaldi::BaseFloatVectorWriter writer(argv[1]);
  kaldi::Vector<float> noise(500), resampled;
  noise.SetRandn();
  writer.Write("noise", noise);
  const int pairs[][2] = {{44100, 16000}, {48000, 16000}, {8000, 16000},
                          {11025, 16000}, {16000, 16000}, {44100, 16001}};
  for (const auto &[in, out] : pairs) {
    kaldi::ResampleWaveform(float(in), noise, float(out), &resampled);
    writer.Write(std::to_string(in) + "-" + std::to_string(out), resampled);
  }
}
