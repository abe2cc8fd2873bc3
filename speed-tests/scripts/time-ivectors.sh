#!/usr/bin/env bash
# Usage: time-ivectors.sh KALDI_BIN FOLDER
# Has Kaldi train an extractor of the usual size in FOLDER, on speech from espeak-ng and sox. Then it
# times ivector-extract-online2 and online-ivectors, which must be on the PATH, on one thread. It
# prints each program's least CPU time of five runs, in seconds.
set -euo pipefail
docs=$(cd "$(dirname "$0")/../../docs" && pwd)
# shellcheck source=speed-tests/scripts/peers.sh
source "$(dirname "$0")/peers.sh"
PATH=$PATH:$1
report_blas online-ivectors ivector-extract-online2
mkdir -p "$2" && cd "$2"

# 100 speakers say 10 utterances each. They differ in voice, pitch, speed, channel and noise.
make_features() {
  local voices=(m{1..7} f{1..5}) n=0 s
  grep -ohE '[A-Za-z]+' "$docs"/*.md | xargs -n 10 | sed -n 1,1000p | while read -r words; do
    s=$((n / 10 + 100))
    espeak-ng -v "en+${voices[s % 12]}" -p $((20 + s * 7 % 60)) -s $((140 + s * 11 % 70)) --stdout "$words" |
      sox -R - -r 16000 "$s-$n.wav" gain -12 equalizer $((200 + s * 997 % 5000)) 1q $((s * 5 % 17 - 8)) \
        reverb $((s * 13 % 50)) dither -p $((8 + s % 5))
    echo "$s-$n $s-$n.wav"
    n=$((n + 1))
  done | sort >wav.scp
  awk '{ of[substr($1, 1, 3)] = of[substr($1, 1, 3)] " " $1 } END { for (s in of) print s of[s] }' wav.scp | sort >spk2utt
  compute-mfcc-feats --num-mel-bins=40 --num-ceps=40 --use-energy=false scp:wav.scp ark,scp:feats.ark,feats.scp
}

train() {
  local project='splice-feats --config=splice.conf ark:- ark:- | transform-feats final.mat ark:- ark:- |'
  printf '%s\n' --{left,right}-context=3 >splice.conf
  : >online_cmvn.conf
  compute-cmvn-stats ark:feats.ark global_cmvn.stats
  apply-cmvn-online global_cmvn.stats ark:feats.ark ark:normalised.ark
  splice-feats --config=splice.conf ark:normalised.ark ark:- |
    est-pca --dim=40 --normalize-mean --normalize-variance ark:- final.mat
  copy-feats "ark:cat normalised.ark | $project" ark:ubm-input.ark
  gmm-global-init-from-feats --num-gauss=512 --num-gauss-init=256 --num-iters=6 --num-frames=100000 \
    --min-gaussian-weight=0 ark:ubm-input.ark final.dubm
  gmm-global-get-post --n=5 --min-post=0.025 final.dubm ark:ubm-input.ark ark:- | scale-post ark:- 0.1 ark:post.ark
  ivector-extractor-init --ivector-dim=100 --use-weights=false 'gmm-global-to-fgmm final.dubm - |' final.ie
  for _ in 1 2 3 4 5; do
    ivector-extractor-acc-stats final.ie "ark:cat feats.ark | $project" ark:post.ark stats
    ivector-extractor-est --gaussian-min-count=10 final.ie stats final.ie
  done
  printf -- '--%s\n' splice-config=splice.conf cmvn-config=online_cmvn.conf lda-matrix=final.mat \
    global-cmvn-stats=global_cmvn.stats diag-ubm=final.dubm ivector-extractor=final.ie max-count=100 >ivector.conf
}

if [[ ! -f ivector.conf ]]; then
  make_features
  train
fi 2>log
feat-to-len ark:feats.ark ark,t:- 2>>log | awk '{ frames += $2 } END { print frames, "frames" }'

# cpu_time COMMAND...: prints the command's name, and its user and system time.
cpu_time() {
  local TIMEFORMAT="$1 %U %S"
  { time "$@" 2>>log; } 2>&1
}

for _ in 1 2 3 4 5; do
  cpu_time ivector-extract-online2 --config=ivector.conf ark:spk2utt scp:feats.scp ark:kaldi.ark
  cpu_time online-ivectors ivector.conf ark:spk2utt scp:feats.scp ark:ours.ark
done | awk '!($1 in least) || $2 + $3 < least[$1] { least[$1] = $2 + $3 } END { for (p in least) print p, least[p] }'
