#!/usr/bin/env bash
# Usage: measure-targets.sh gpu|cpu FILE.csv
# Takes the measurements of docs/performance.md. Run it in the build folder; the CPU's need Kaldi.
set -euo pipefail
csv=$2
on_gpu() { "speed-tests/cu-$1-speed-test" --use-gpu=yes --cpu=false --csv="$csv" "${@:2}"; }
on_cpu() { OPENBLAS_NUM_THREADS=1 "speed-tests/cu-$1-speed-test" --use-gpu=no --csv="$csv" "${@:2}"; }

# softmax KIND SHAPES: padded, and then with one column fewer and unaligned.
softmax() {
  local operations=--operations=SoftMax$1,LogSoftMax$1 shapes narrower=()
  IFS=, read -ra shapes <<<"$2"
  for shape in "${shapes[@]}"; do narrower+=("${shape%x*}x$((${shape##*x} - 1))"); done
  on_gpu softmax "$operations" --types=float --sizes="$2" --peers=cuDNN
  on_gpu softmax "--operations=SoftMax$1" --types=float --sizes="$(IFS=, && echo "${narrower[*]}")" \
    --layout=unaligned --peers=none
}

if [[ $1 == cpu ]]; then
  speed-tests/cu-vector-speed-test --use-gpu=no --threads=1 --compare --sizes=16
  on_cpu sum --threads=1 --types=float,double --operations=Sum,VecVec,ApplySoftMax --sizes=16,1024,65536
  on_cpu matrix --threads=1 --types=float,double --operations=SoftMaxPerRow,AddDiagMatMat,AddMatMat \
    --transpositions=NN --sizes=16x16,1024x1024
  for threads in 1 2; do
    on_cpu matrix --threads=$threads --operations=SoftMaxPerRow,SoftMaxPerCol,Tanh --peers=none --sizes=4096x4096
    on_cpu graph --threads=$threads --run=FiveMaps
  done
  exit
fi

speed-tests/cu-vector-speed-test --use-gpu=yes --compare
on_gpu sum --types=float,double --operations=Sum,VecVec,ApplySoftMax --peers=CUB,cuBLAS \
  --sizes=16,1024,1048576,67108864
on_gpu diag-mat-mat --types=float,double --sizes=16,1024,8192
softmax PerRow 1024x1024,262144x64,65536x256,16384x1024,4096x4096,32768x4096,19200x6024,4096x32768,512x262144
softmax PerCol 262144x64,16384x1024,131072x1024
softmax AlongAxis 128x1024x1024
for job in PerRow:32768x4096 PerCol:32768x4096 AlongAxis:128x1024x1024; do
  on_gpu softmax "--operations=SoftMax${job%:*}" "--sizes=${job#*:}" --types=double,half,bfloat16 --peers=none
done
on_gpu gemm --types=all --modes=all --transpositions=all --sizes=4096
on_gpu gemm --types=half,half-float,bfloat16-float,int8-int32 --transpositions=all --sizes=4095 --layout=tight
on_gpu sp-matrix --operations=Cholesky,SymInvertPosDef,Invert,Eig --sizes=2048x2048
on_gpu graph
on_gpu matrix --sizes=8192x8192 --peers=none --seconds=0.01 --resume
