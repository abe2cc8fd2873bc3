#!/usr/bin/env bash
# Usage: make.sh KALDI_BIN
# Has Kaldi's programs make the files in this folder again, each in binary and as NAME.txt.
set -euo pipefail
PATH=$PATH:$1
cd "$(dirname "$0")"
pipeline=../files/pipeline
feats="ark:subset-feats --n=1 ark:$pipeline/1-mfcc.ark ark:- | select-feats 0-3 ark:- ark:- |"

{ echo '<Plda>' && cat ../plda/{mean.vec,transform.mat,psi.vec} && echo '</Plda> '; } |
  ivector-copy-plda - plda
ivector-copy-plda --binary=false plda plda.txt

{
  echo '<DiagGMM> <WEIGHTS>' && copy-vector --binary=false $pipeline/weights.vec -
  echo '<MEANS_INVVARS>' && copy-matrix --binary=false $pipeline/means_invvars.mat -
  echo '<INV_VARS>' && copy-matrix --binary=false $pipeline/inv_vars.mat - && echo '</DiagGMM> '
} | gmm-global-copy - final.dubm
gmm-global-copy --binary=false final.dubm final.dubm.txt

gmm-global-init-from-feats --num-gauss=3 --num-iters=4 "$feats" small.dubm
gmm-global-to-fgmm small.dubm - | ivector-extractor-init --ivector-dim=2 --use-weights=false - final.ie
ivector-extractor-copy --binary=false final.ie final.ie.txt
gmm-global-get-post --n=2 small.dubm "${feats} subsample-feats --n=40 ark:- ark:- |" ark:- |
  cat - <(echo 'silent [ ] [ 2 0.5 0 0.25 2 0.25 ]' | copy-post ark:- ark:-) >post.ark
copy-post ark:post.ark ark,t:post.ark.txt
rm small.dubm

echo 'a [ 1 2; 3 4 ]' | nnet3-get-egs --num-pdfs=3 --num-frames=2 ark:- 'ark:echo a [ 2 1 ] [ 0 1 ] |' ark:egs.ark

echo 'a [ 1.5 -2 3; 4 5 6e-3 ]' | copy-feats-to-htk --output-dir=. --output-ext=htk ark:-
