#!/usr/bin/env bash
# Makes this folder's outputs with Kaldi's programs, which must be on the PATH, and makes a model
# from each .config. The other models were made from the .xconfig files by Kaldi's
# xconfig_to_configs.py and nnet3-init, and trained for one step to give batch norm its statistics.
set -euo pipefail
cd "$(dirname "$0")"

# compute MODEL OPTION...: a chunk is a whole utterance, unless an option says otherwise.
compute() {
  nnet3-compute --use-gpu=no --frames-per-chunk=300 "${@:2}" "$1" ark:feats.ark "ark:${1%.*}.out.ark"
}
chain=--frame-subsampling-factor=3 ivectors=--ivectors=ark:ivectors.ark

for model in cnn-tdnn tdnn-lstm blstm lstm-unfused opgru attention; do compute $model.raw $chain $ivectors; done
compute online-ivectors.raw $chain --frames-per-chunk=21 --online-ivectors=ark:online-ivectors.ark \
  --online-ivector-period=10
compute priors.mdl $ivectors --use-priors=true --frames-per-chunk=50
compute fixed-scale.raw $ivectors --frames-per-chunk=50
compute sad-stats.raw $chain
nnet3-xvector-compute --use-gpu=no --min-chunk-size=25 --chunk-size=50 xvector.raw ark:feats.ark ark:xvector.out.ark

echo '[ 1 -2 0.5 0 ]' >bias.vec
for model in gru columns padding window; do
  # nnet3-init cannot draw the parameters of a ScaleAndOffsetComponent.
  nnet3-init --binary=false $model.config - |
    sed 's/<Scales>  \[ 1 1 1/<Scales> [ 2 0 -0.5/; s/^<Offsets>  \[ 0 0 0/<Offsets> [ 1 0 -1/' >$model.raw
done
rm bias.vec
compute gru.raw $chain
compute columns.raw
compute padding.raw $chain
compute window.raw $chain
