#!/usr/bin/env bash
# Usage: make.sh KALDI_BIN
# Has espeak-ng, sox and Kaldi's programs make the audio, the models and the results in this folder,
# by the steps of Kaldi's recipes. The acoustic and x-vector models are those in ../speech.
set -euo pipefail
PATH=$PATH:$1
cd "$(dirname "$0")"
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

say() {
  espeak-ng -v "en+$1" -w "$tmp/said.wav" "$2"
  sox -R "$tmp/said.wav" -r 8000 "$3" gain -6 pad 0.2 trim 0 1.5 dither -p 12
}

mfcc() { compute-mfcc-feats --config=conf/mfcc.conf "$@"; }

say f2 'Good morning to you all' alice.wav
say m3 'Is anybody there today' bob.wav
for voice in f{1..5} m{1..7}; do
  echo "$voice" "$voice"-{1..4} >>"$tmp/spk2utt"
  for i in 1 2 3 4; do
    say "$voice" "$((i * 1237)) words" "$tmp/$voice-$i.wav"
    echo "$voice-$i $tmp/$voice-$i.wav" >>"$tmp/wav.scp"
    echo "$voice-$i $voice" >>"$tmp/utt2spk"
  done
done
mfcc "scp:$tmp/wav.scp" "ark:$tmp/training"

# ---- From audio to scores ----

mkdir -p ivector
compute-cmvn-stats "ark:$tmp/training" ivector/global_cmvn.stats
splice-feats --config=conf/splice.conf "ark:$tmp/training" "ark:$tmp/spliced"
est-pca --dim=5 --normalize-mean --normalize-variance "ark:$tmp/spliced" ivector/final.mat
transform-feats ivector/final.mat "ark:$tmp/spliced" "ark:$tmp/projected"
gmm-global-init-from-feats --num-gauss=6 --num-iters=5 "ark:$tmp/projected" ivector/final.dubm
gmm-global-get-post --n=5 ivector/final.dubm "ark:$tmp/projected" "ark:$tmp/post"
ivector-extractor-init --ivector-dim=4 --use-weights=false 'gmm-global-to-fgmm ivector/final.dubm - |' ivector/final.ie
ivector-extractor-acc-stats ivector/final.ie "ark:$tmp/projected" "ark:$tmp/post" "$tmp/stats"
ivector-extractor-est --gaussian-min-count=10 ivector/final.ie "$tmp/stats" ivector/final.ie

spk2utt='ark:printf "alice alice-1 alice-2\nbob bob-1\n" |'
extract-segments scp:wav.scp segments ark:- | mfcc ark:- ark:feats.ark
ivector-extract-online2 --config=conf/ivector_extractor.conf "$spk2utt" ark:feats.ark ark:ivectors.ark
apply-cmvn-online --config=conf/online_cmvn.conf --spk2utt="$spk2utt" ivector/global_cmvn.stats \
  ark:feats.ark "ark:$tmp/normalised"
echo '[ 1 2 3 4 5 6 7 8 ]' | nnet3-am-adjust-priors ../speech/chain.mdl - final.mdl

compute() { nnet3-compute --use-gpu=no --frame-subsampling-factor=3 "$@"; }
online=(--online-ivectors=ark:ivectors.ark --online-ivector-period=10)
compute "${online[@]}" --use-priors=true final.mdl ark:feats.ark ark,t:scores.txt
compute "${online[@]}" --frames-per-chunk=20 final.mdl "ark:$tmp/normalised" ark,t:scores-cmvn.txt

nnet3-init birnn.config birnn.raw
compute --frames-per-chunk=21 --extra-left-context=7 --extra-right-context=4 \
  --extra-left-context-initial=0 --extra-right-context-final=2 birnn.raw ark:feats.ark ark,t:birnn.txt

# ---- From audio to a PLDA score ----

xvectors() { nnet3-xvector-compute --use-gpu=no --min-chunk-size=25 --chunk-size=10000 "$@"; }
voiced() {
  compute-vad --config=conf/vad.conf "ark:$1" "ark:$tmp/vad"
  apply-cmvn-sliding --norm-vars=false --center=true --cmn-window=100 "ark:$1" ark:- |
    select-voiced-frames ark:- "ark:$tmp/vad" ark:-
}
centred() { echo "ark:ivector-subtract-global-mean mean.vec ark:$1 ark:- |"; }
reduced() { echo "$(centred "$1") transform-vec transform.mat ark:- ark:- | ivector-normalize-length ark:- ark:- |"; }

mfcc scp:wav.scp "ark:$tmp/test"
for set in training test; do voiced "$tmp/$set" | xvectors ../speech/xvector.raw ark:- "ark:$tmp/$set.vec"; done
ivector-mean "ark:$tmp/training.vec" mean.vec
ivector-compute-lda --total-covariance-factor=0.0 --dim=4 "$(centred "$tmp/training.vec")" "ark:$tmp/utt2spk" transform.mat
ivector-compute-plda "ark:$tmp/spk2utt" "$(reduced "$tmp/training.vec")" plda
printf '%s %s\n' alice alice alice bob bob alice bob bob |
  ivector-plda-scoring plda "$(reduced "$tmp/test.vec")" "$(reduced "$tmp/test.vec")" - plda-scores.txt

lengths() { echo "ark:awk -v lengths='$1' -f lengths.awk |"; }
xvectors ../speech/xvector.raw "$(lengths '20000 20 12 10010 1')" ark,t:xvectors.txt
xvectors --chunk-size=30 --min-chunk-size=11 --pad-input=false ../speech/xvector.raw "$(lengths '70 10 71')" \
  ark,t:xvectors-unpadded.txt
