#!/usr/bin/env bash
# Usage: time-nnet3.sh KALDI_PREFIX FOLDER
# Times the pipeline from audio to chain models' scores on one core, by Kaldi's programs and by ours,
# which must be on the PATH with cu-nnet3-speed-test. It makes speech and three models in FOLDER, with
# espeak-ng and sox. Each line is a task, an implementation, and the least CPU time of five runs in
# seconds, or a number of real-time streams.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) kaldi=$(cd "$1" && pwd)
# shellcheck source=speed-tests/scripts/peers.sh
source "$here/peers.sh"
PATH=$PATH:$kaldi/bin
report_blas nnet3-forward nnet3-compute
mkdir -p "$2" && cd "$2"

# layer NAME INPUT TYPE SETTINGS
layer() {
  echo "component name=$1 type=$3Component $4"
  echo "component-node name=$1 component=$1 input=$2"
}

# relu_batchnorm NAME DIM [BLOCK-DIM]
relu_batchnorm() {
  layer "$1.relu" "$1.affine" RectifiedLinear "dim=$2 block-dim=${3:-$2}"
  layer "$1.batchnorm" "$1.relu" BatchNorm "dim=$2 block-dim=${3:-$2}"
}

# Each of the next four functions adds a layer on top of $below, which has $dim columns.

# tdnn NAME DIM OFFSET...
tdnn() {
  local inputs
  inputs=$(printf ", Offset($below, %d)" "${@:3}")
  layer "$1.affine" "Append(${inputs:2})" NaturalGradientAffine "input-dim=$((dim * ($# - 2))) output-dim=$2"
  relu_batchnorm "$1" "$2"
  below=$1.batchnorm dim=$2
}

# tdnnf NAME BOTTLENECK STRIDE
tdnnf() {
  local left=-$3,0 right=0,$3 sum=$1.batchnorm
  (($3 > 0)) || left=0 right=0
  layer "$1.linear" "$below" Tdnn "input-dim=$dim output-dim=$2 use-bias=false time-offsets=$left"
  layer "$1.affine" "$1.linear" Tdnn "input-dim=$2 output-dim=1536 time-offsets=$right"
  relu_batchnorm "$1" 1536
  ((dim != 1536)) || sum="Sum(Scale(0.75, $below), $sum)"
  layer "$1.noop" "$sum" NoOp dim=1536
  below=$1.noop dim=1536
}

# convolution NAME HEIGHT-IN HEIGHT-OUT FILTERS
convolution() {
  layer "$1.affine" "$below" TimeHeightConvolution "height-in=$2 height-out=$3 height-subsample-out=$(($2 / $3))\
 num-filters-in=$((dim / $2)) num-filters-out=$4 time-offsets=-1,0,1 height-offsets=-1,0,1"
  below=$1.batchnorm dim=$(($3 * $4))
  relu_batchnorm "$1" $dim "$4"
}

# lstm NAME
lstm() {
  layer "$1.gates" "Append($below, IfDefined(Offset($1.r_trunc, -3)))" NaturalGradientAffine \
    "input-dim=$((dim + 256)) output-dim=4096"
  layer "$1.cells" "Append($1.gates, IfDefined(Offset($1.c_trunc, -3)))" LstmNonlinearity cell-dim=1024
  layer "$1.rp" "$1.m" NaturalGradientAffine 'input-dim=1024 output-dim=512'
  layer "$1.trunc" "Append($1.c, $1.r)" BackpropTruncation 'dim=1280 scale=0.85'
  printf "dim-range-node name=$1.%s input-node=$1.%s dim-offset=%d dim=%d\n" c cells 0 1024 m cells 1024 1024 \
    r rp 0 256 c_trunc trunc 0 1024 r_trunc trunc 1024 256
  below=$1.rp dim=512
}

output() {
  layer output.affine "$below" NaturalGradientAffine "input-dim=$dim output-dim=6024"
  echo "output-node name=output input=output.affine"
}

prefinal() {
  layer prefinal.l "$below" Linear 'input-dim=1536 output-dim=256'
  below=prefinal.l dim=256
  tdnn prefinal 1536 0
  layer prefinal.linear "$below" Linear 'input-dim=1536 output-dim=256'
  below=prefinal.linear dim=256
}

# The models have the forms of LibriSpeech's tdnn_1d, cnn_tdnn_1a and tdnn_lstm_1a, without i-vectors.
chain_config() {
  local i=0
  tdnn t0 1536 -1 0 1
  for stride in 1 1 1 0 3 3 3 3 3 3 3 3 3 3 3 3; do tdnnf t$((++i)) 160 $stride; done
  prefinal
}

cnn_config() {
  convolution c1 40 40 64 && convolution c2 40 40 64 && convolution c3 40 20 128
  convolution c4 20 20 128 && convolution c5 20 10 256 && convolution c6 10 10 256
  tdnnf t7 256 0
  for i in {8..18}; do tdnnf "t$i" 160 3; done
  prefinal
}

lstm_config() {
  tdnn t1 1024 -2 -1 0 1 2 && tdnn t2 1024 -1 0 1 && tdnn t3 1024 -1 0 1 && lstm l1
  for i in 2 3; do tdnn "a$i" 1024 -3 0 3 && tdnn "b$i" 1024 -3 0 3 && lstm "l$i"; done
}

# One step of training gives batch norm its statistics.
make_model() {
  local below=input dim=40
  { echo "input-node name=input dim=40" && "$1_config" && output; } | nnet3-init - start.raw
  subset-feats --n=1 ark:feats.ark ark:- | feat-to-len ark:- ark,t:- |
    awk '{ printf "%s", $1; for (t = 0; t < $2; t++) printf " [ %d 1 ]", t; print "" }' |
    nnet3-get-egs --num-pdfs=6024 --left-context=42 --right-context=42 --num-frames=150 ark:feats.ark ark:- ark:- |
    nnet3-train --use-gpu=no 'nnet3-copy --learning-rate=1e-9 start.raw - |' ark:- "$1.raw"
}

prepare() {
  espeak-ng --stdout "Kaldi's models run here with no Kaldi installed, whole or a few frames at a
    time, and they give the scores that they have always given, to four digits." | sox - -r 16000 speech.wav
  seq -f 'utterance%g speech.wav' 400 >wav.scp
  head -n 24 wav.scp | compute-mfcc-feats --num-mel-bins=40 --num-ceps=40 scp:- ark:feats.ark
  sox speech.wav short.wav trim 0 6
  seq -f 'utterance%g short.wav' 6 | compute-mfcc-feats --num-mel-bins=40 --num-ceps=40 scp:- ark:short.ark
  for model in chain cnn lstm; do make_model $model; done
  c++ -O2 -std=c++17 -w -DHAVE_OPENBLAS -DOPENFST_VER=10804 -I"$kaldi"/include{/kaldi,} "$here/kaldi-looped.cc" -o kaldi-looped \
    -L"$kaldi/lib" -Wl,-rpath,"$kaldi/lib" -lkaldi-{nnet3,cudamatrix,util,matrix,base}
}

# measure TASK IMPLEMENTATION COMMAND...
measure() {
  local TIMEFORMAT="$1 $2 %U %S"
  { time taskset -c 0 "${@:3}" ark:/dev/null 2>>log; } 2>&1
}

measure_all() {
  for kind in fbank mfcc; do
    for dither in 0 1; do
      measure $kind-dither-$dither Kaldi compute-$kind-feats --dither=$dither scp:wav.scp
      measure $kind-dither-$dither cumatrix cu-compute-$kind-feats --dither=$dither scp:wav.scp
    done
  done
  for task in chain-feats {chain,cnn,lstm}-short; do
    local arguments=(--use-gpu=no --frame-subsampling-factor=3 "${task%-*}.raw" "ark:${task#*-}.ark")
    # Kaldi needs no extra context for the LSTM if a chunk is the whole utterance.
    [[ $task == lstm-* ]] && chunk=600 || chunk=150
    measure "$task" Kaldi nnet3-compute --frames-per-chunk="$chunk" "${arguments[@]}"
    for weights in float int8; do measure "$task" $weights nnet3-forward --weights=$weights "${arguments[@]}"; done
  done
  measure chain-streamed Kaldi ./kaldi-looped chain.raw ark:feats.ark
  for weights in float int8; do
    measure chain-streamed $weights nnet3-forward --weights=$weights --chunk=21 --use-gpu=no \
      --frame-subsampling-factor=3 chain.raw ark:feats.ark
  done
}

[[ -x kaldi-looped ]] || prepare 2>log
for _ in 1 2 3 4 5; do measure_all; done |
  awk '!(($1, $2) in best) || $3 + $4 < best[$1, $2] { best[$1, $2] = $3 + $4 }
    END { for (key in best) print key, best[key] }' SUBSEP=' ' | sort
for weights in float int8; do
  for staggered in false true; do
    echo "chain-streams-staggered-$staggered $weights $(taskset -c 0 cu-nnet3-speed-test --use-gpu=no \
      --weights=$weights --staggered=$staggered chain.raw 2>>log | awk 'END { print $NF }')"
  done
done
