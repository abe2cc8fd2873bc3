#!/usr/bin/env bash
# Usage: time-nnet3.sh KALDI_PREFIX FOLDER
# Times the pipeline from audio to a chain model's scores on one core, by Kaldi's programs and by ours,
# which must be on the PATH. It makes speech and a TDNN-F of 18M weights in FOLDER, with espeak-ng
# and sox. Each line is a task, an implementation, and the best of three runs in microseconds.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) kaldi=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"
export PATH=$PATH:$kaldi/bin OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# layer NAME INPUT TYPE SETTINGS
layer() {
  echo "component name=$1 type=$3Component $4"
  echo "component-node name=$1 component=$1 input=$2"
}

relu_batchnorm() {
  layer "$1.relu" "$1.affine" RectifiedLinear dim=1536
  layer "$1.batchnorm" "$1.relu" BatchNorm dim=1536
}

# The form of LibriSpeech's tdnn_1d.
chain_config() {
  local below=t0.batchnorm i=0
  echo "input-node name=input dim=40"
  layer t0.affine 'Append(Offset(input, -1), input, Offset(input, 1))' NaturalGradientAffine 'input-dim=120 output-dim=1536'
  relu_batchnorm t0
  for stride in 1 1 1 0 3 3 3 3 3 3 3 3 3 3 3 3; do
    local name=t$((++i)) left=-$stride,0 right=0,$stride
    ((stride > 0)) || left=0 right=0
    layer $name.linear $below Tdnn "input-dim=1536 output-dim=160 use-bias=false time-offsets=$left"
    layer $name.affine $name.linear Tdnn "input-dim=160 output-dim=1536 time-offsets=$right"
    relu_batchnorm $name
    layer $name.noop "Sum(Scale(0.75, $below), $name.batchnorm)" NoOp dim=1536
    below=$name.noop
  done
  layer prefinal.l $below Linear 'input-dim=1536 output-dim=256'
  layer prefinal.affine prefinal.l NaturalGradientAffine 'input-dim=256 output-dim=1536'
  relu_batchnorm prefinal
  layer prefinal.linear prefinal.batchnorm Linear 'input-dim=1536 output-dim=256'
  layer output.affine prefinal.linear NaturalGradientAffine 'input-dim=256 output-dim=6024'
  echo "output-node name=output input=output.affine"
}

prepare() {
  espeak-ng --stdout "Kaldi's models run here with no Kaldi installed, whole or a few frames at a
    time, and they give the scores that they have always given, to four digits." | sox - -r 16000 speech.wav
  seq -f 'utterance%g speech.wav' 400 >wav.scp
  head -n 24 wav.scp | compute-mfcc-feats --num-mel-bins=40 --num-ceps=40 scp:- ark:feats.ark
  chain_config | nnet3-init - start.raw
  subset-feats --n=1 ark:feats.ark ark:- | feat-to-len ark:- ark,t:- |
    awk '{ printf "%s", $1; for (t = 0; t < $2; t++) printf " [ %d 1 ]", t; print "" }' |
    nnet3-get-egs --num-pdfs=6024 --left-context=40 --right-context=40 --num-frames=150 ark:feats.ark ark:- ark:- |
    nnet3-train --use-gpu=no 'nnet3-copy --learning-rate=1e-9 start.raw - |' ark:- final.raw
  c++ -O2 -std=c++17 -w -DHAVE_OPENBLAS -DOPENFST_VER=10804 -I"$kaldi"/include{/kaldi,} "$here/kaldi-looped.cc" -o kaldi-looped \
    -L"$kaldi/lib" -Wl,-rpath,"$kaldi/lib" -lkaldi-{nnet3,cudamatrix,util,matrix,base}
}

# measure TASK IMPLEMENTATION COMMAND...
measure() {
  local best=0 start took
  for _ in 1 2 3; do
    start=${EPOCHREALTIME/[.,]/}
    taskset -c 0 "${@:3}" ark:/dev/null 2>>log
    took=$((${EPOCHREALTIME/[.,]/} - start))
    ((best > 0 && best < took)) || best=$took
  done
  echo "$1 $2 $best"
}

[[ -x kaldi-looped ]] || prepare 2>log
for kind in fbank mfcc; do
  for dither in 0 1; do
    measure $kind-dither-$dither Kaldi compute-$kind-feats --dither=$dither scp:wav.scp
    measure $kind-dither-$dither cumatrix cu-compute-$kind-feats --dither=$dither scp:wav.scp
  done
done
chain=(--use-gpu=no --frame-subsampling-factor=3 final.raw ark:feats.ark)
measure chain-whole Kaldi nnet3-compute --frames-per-chunk=150 "${chain[@]}"
measure chain-streamed Kaldi ./kaldi-looped final.raw ark:feats.ark
for weights in float int8; do
  measure chain-whole $weights nnet3-forward --weights=$weights "${chain[@]}"
  measure chain-streamed $weights nnet3-forward --weights=$weights --chunk=21 "${chain[@]}"
done
