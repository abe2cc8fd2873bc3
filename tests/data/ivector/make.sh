#!/usr/bin/env bash
# Makes this folder's outputs with Kaldi's programs, which must be on the PATH. The inputs are
# feats.mat, a tiny extractor, and the configs.
set -euo pipefail
cd "$(dirname "$0")"

# Utterances of one speaker. The last is long enough to wrap round a stream's buffers.
utterances() {
  printf '%s\n' 'a feats.mat[0:13]' 'b feats.mat' 'c feats.mat[20:20]' "d concat-feats $(echo feats.mat{,,,,}) - |"
}
only_b() { echo "scp,p:echo b $1.mat |"; }

apply-cmvn-online --cmn-window=40 --speaker-frames=20 --global-frames=10 --norm-vars \
  --spk2utt='ark:echo s a b |' global_cmvn.stats scp:<(utterances) "$(only_b cmvn-online)"
apply-cmvn-sliding --cmn-window=40 --min-cmn-window=10 --norm-vars scp:<(utterances) "$(only_b cmvn-sliding)"
apply-cmvn-sliding --cmn-window=40 --center scp:<(utterances) "$(only_b cmvn-centred)"
compute-vad --vad-energy-threshold=0 --vad-energy-mean-scale=1 --vad-frames-context=2 \
  scp:<(utterances) "$(only_b vad | sed s/scp/t,scp/)"

for name in usual other; do
  ivector-extract-online2 --config=$name.conf 'ark:echo s a b c d b |' scp:<(utterances) ark:$name.ark
done
