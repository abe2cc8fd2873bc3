// A replacement for Kaldi's compute-mfcc-feats.
#include "tools/audio.h"
#include "tools/compute-feats.h"

static const char kUsage[] =
    "Computes MFCC features, as Kaldi's compute-mfcc-feats does.\n"
    "It reads " AUDIO_FORMATS
    ".\n\n"
    "Usage: cu-compute-mfcc-feats [options] <wav-rspecifier> <feats-wspecifier>\n"
    " e.g.: cu-compute-mfcc-feats --config=conf/mfcc.conf scp,p:wav.scp ark:feats.ark";

int main(int argc, char **argv) {
  return compute_feats_main("cu-compute-mfcc-feats", kUsage, kCuFeaturesMfcc, argc, argv);
}
