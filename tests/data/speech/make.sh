#!/usr/bin/env bash
# Usage: make.sh KALDI_BIN
# Has espeak-ng, sox and Kaldi's programs make the audio, the models and the results in this folder.
set -euo pipefail
PATH=$PATH:$1
cd "$(dirname "$0")"

espeak-ng --stdout 'speech' | sox - -R -r 16000 word.wav trim 0 0.45
sox word.wav word.flac
sox word.wav word.sph
printf 'long word 0 0.45\nshort word 0.2 0.31\none word 0.3 0.33\n' |
  extract-segments --min-segment-length=0.01 'scp:echo word word.wav |' - ark:segments.ark

line=0
while read -ra words; do
  "compute-${words[0]}-feats" --dither=0 "${words[@]:1}" ark:segments.ark "ark:feats-$((++line)).ark"
done <options.txt
compute-mfcc-feats --dither=0 --output-format=htk 'scp:echo word word.wav |' ark:htk.ark

c++ -std=c++17 -w -DHAVE_OPENBLAS -DOPENFST_VER=10804 -I"$1"/../include{/kaldi,} resample.cc -o resample \
  -L"$1/../lib" -Wl,-rpath,"$1/../lib" -lkaldi-{feat,util,matrix,base}
./resample ark:resampled.ark
rm resample
for rate in 8000 44100; do sox word.wav -R -r $rate "word-$rate.wav" trim 0.15 0.15; done
printf 'word-%s word-%s.wav\n' 8000{,} 44100{,} |
  compute-fbank-feats --dither=0 --allow-upsample --allow-downsample scp:- ark,t:feats-resampled.txt

feats=ark:feats-8.ark
printf '%s [ 0.5 -1 2 %s ]\n' long 0 one 1 short -1 >ivectors.txt

for model in chain tdnn xvector; do nnet3-init "$model.config" "$model.raw"; done
feat-to-len "$feats" ark,t:- | awk '{ printf "%s", $1; for (t = 0; t < $2; t++) printf " [ %d 1 ]", t % 8; print "" }' |
  nnet3-get-egs --num-pdfs=8 --left-context=6 --right-context=6 --num-frames=1 --online-ivector-period=100 \
    --online-ivectors='ark:copy-matrix ark:ivectors.txt ark:- |' "$feats" ark:- ark:- |
  nnet3-merge-egs --minibatch-size=1:16 ark:- ark:- | nnet3-train --use-gpu=no chain.raw ark:- chain.raw
echo '<Topology> <TopologyEntry> <ForPhones> 1 2 3 4 5 6 7 8 </ForPhones> <State> 0 <PdfClass> 0
  <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> </TopologyEntry> </Topology>' >topology
gmm-init-mono topology 1 /dev/null tree
nnet3-am-init tree topology chain.raw chain.mdl
nnet3-am-copy --binary=false chain.mdl chain.txt
rm topology tree chain.raw

compute() { nnet3-compute --use-gpu=no --frames-per-chunk="$1" "${@:3}" "$feats" "ark,t:$2"; }
compute 150 chain-1.txt --ivectors=ark:ivectors.txt chain.mdl
compute 150 chain-3.txt --ivectors=ark:ivectors.txt --frame-subsampling-factor=3 chain.mdl
compute 150 tdnn-1.txt tdnn.raw
compute 150 tdnn-3.txt --frame-subsampling-factor=3 tdnn.raw
nnet3-xvector-compute --use-gpu=no --min-chunk-size=5 --pad-input=false xvector.raw "$feats" ark,t:xvector.txt
