// A replacement for Kaldi's compute-fbank-feats.
#include "tools/audio.h"
#include "tools/compute-feats.h"

static const char kUsage[] =
    "Computes mel filterbank features, as Kaldi's compute-fbank-feats does.\n"
    "It reads " AUDIO_FORMATS
    ".\n\n"
    "Usage: cu-compute-fbank-feats [options] <wav-rspecifier> <feats-wspecifier>\n"
    " e.g.: cu-compute-fbank-feats --config=conf/fbank.conf scp,p:wav.scp ark:feats.ark";

int main(int argc, char **argv) {
  return compute_feats_main("cu-compute-fbank-feats", kUsage, kCuFeaturesFbank, argc, argv);
}
