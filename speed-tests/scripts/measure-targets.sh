#!/usr/bin/env bash
# Usage: measure-targets.sh gpu|layers|speech|skinny|cpu|weights|attention FILE.csv
#        measure-targets.sh files FILE.csv KALDI-BIN-FOLDER
# Adds the measurements of docs/performance.md to the file, and checks them against targets.csv.
# Run it in the build folder. cpu needs a build --with-kaldi --with-fftw, and weights one --with-onednn.
set -euo pipefail
case "${1-} $#" in
  "gpu 2" | "layers 2" | "speech 2" | "skinny 2" | "cpu 2" | "weights 2" | "attention 2" | "files 3") ;;
  *) sed -n '2,5s/^# //p' "$0" >&2 && exit 2 ;;
esac
here=$(cd "$(dirname "$0")" && pwd)
csv=$2
# shellcheck source=speed-tests/scripts/peers.sh
source "$(dirname "$0")/peers.sh"
export PYTHONDONTWRITEBYTECODE=1
on_gpu() { "speed-tests/cu-$1-speed-test" --use-gpu=yes --cpu=false --csv="$csv" "${@:2}"; }
on_cpu() { "speed-tests/cu-$1-speed-test" --use-gpu=no --csv="$csv" "${@:2}"; }

# softmax KIND SHAPES: padded, and then with one column fewer and unaligned.
softmax() {
  local operations=--operations=SoftMax$1,LogSoftMax$1 shapes narrower=()
  IFS=, read -ra shapes <<<"$2"
  for shape in "${shapes[@]}"; do narrower+=("${shape%x*}x$((${shape##*x} - 1))"); done
  on_gpu softmax "$operations" --types=float --sizes="$2" --peers=cuDNN
  on_gpu softmax "--operations=SoftMax$1" --types=float --sizes="$(IFS=, && echo "${narrower[*]}")" \
    --layout=unaligned --peers=none
}

# Adds rows for the programs that write no CSV, from lines of
# "OPERATION TYPE SHAPE IMPLEMENTATION MICROSECONDS" on stdin.
# add_rows LAYOUT SAMPLES DEVICE DEVICE-NAME
add_rows() {
  [[ -s $csv ]] || PYTHONPATH=$here python3 -c 'from speed_results import COLUMNS; print(*COLUMNS, sep=",")' >"$csv"
  while read -r operation type shape implementation microseconds; do
    echo "$operation,$type,$shape,,$1,warm,$implementation,$3,\"$4\",,,$2,$microseconds,nan,nan,nan,nan,nan,nan"
  done >>"$csv"
}

# vec_vec_one DEVICE OPTION...
vec_vec_one() {
  local report
  report=$(speed-tests/cu-vector-speed-test --compare "${@:2}" 2>&1) || { echo "$report" >&2 && exit 1; }
  echo "$report"
  awk -F '[<> ,]+' '/^For CuVector::VecVecOne/ { problem = "VecVecOne " $3 " " $7; getline
    print problem, "cumatrix", $2
    if (sub(/.*Kaldi on the CPU takes /, "")) print problem, "Kaldi", $1 }' <<<"$report" |
    add_rows padded 21 "$1" "$(sed -n 's/^Running on the ...: //p' <<<"$report")"
}

measure_files() {
  local report
  report=$(PATH=$PWD/tools:$PATH "$here/time-copying.sh" "$(cd "$1" && pwd)")
  echo "$report"
  awk 'NR > 1 && !/^peak/ { task = $1; for (i = 2; i <= NF - 3; i++) task = task "-" $i
    print task, "float 500 cumatrix", 1e6 * $(NF - 2); print task, "float 500 Kaldi", 1e6 * $(NF - 1) }' \
    <<<"$report" | add_rows tight 5 cpu "$(uname -m)"
}

measure_cpu() {
  report_blas speed-tests/cu-matrix-speed-test
  vec_vec_one cpu --use-gpu=no --threads=1 --sizes=16
  on_cpu sum --threads=1 --types=float,double --operations=Sum,VecVec,ApplySoftMax --sizes=16,1024,65536
  on_cpu matrix --threads=1 --types=float,double --operations=SoftMaxPerRow,AddDiagMatMat,AddMatMat \
    --transpositions=NN --sizes=16x16,1024x1024
  for threads in 1 2; do
    on_cpu matrix --threads=$threads --operations=SoftMaxPerRow,SoftMaxPerCol,Tanh --peers=none --sizes=4096x4096
    on_cpu graph --threads=$threads --run=FiveMaps
  done
  on_cpu fft --threads=1 --operations=RealFftPerRow --sizes=1000x512,100000x512,1x512,1x400,1x262144
  on_cpu matrix --threads=1 --types=float,double --sizes=1024x1024 --resume
}

measure_weights() {
  local few=1x1536x1536,7x1001x333,8x1536x320,17x160x3072,32x1536x320
  local many=37x515x1027,50x1536x320,50x6024x256,500x3072x768
  for cold in false true; do
    on_cpu gemm --threads=1 --operations=AddMatWeights --sizes=$few,$many --cold=$cold --seconds=0.2
  done
  on_cpu gemm --threads=2 --operations=AddMatWeights --sizes=$many --peers=none --seconds=0.2
  on_cpu gemm --threads=1 --operations=AddMatMat --types=float --transpositions=NN,NT --sizes=$few \
    --peers=none --seconds=0.2
}

# The KV caches of 32 sequences do not fit in the CPU's cache.
measure_attention() {
  on_cpu attention --threads=1 --types=float,half,bfloat16 --seconds=0.5 \
    --sizes=32x1x1500x8x64,32x5x1500x8x64,1x1x100x8x64,1x1500x1500x8x64
}

measure_speech() {
  on_gpu fft --operations=RealFftPerRow,RealFftPowerPerRow --sizes=1000x512,360000x512,360000x400,45000x4096 --seconds=0.02
  on_gpu matrix --operations=CopyFromMat,LayerNormPerRow,Gelu,Silu,Tanh,AddMat,AddVecToRows,MatrixScale \
    --types=float,half,bfloat16 --sizes=65536x768 --peers=none
  on_gpu attention --seconds=0.02
  on_gpu conv1d --seconds=0.02
  on_gpu graph --run=Fbank --seconds=0.05
  on_gpu graph --run=Wav2vec2 --seconds=0.1
}

measure_skinny() {
  local operations=MatrixSet,CopyFromMat,MatrixScale,Tanh,AddMat,AddVecToRows,SoftMaxPerRow,SoftMaxPerCol
  operations+=,MatrixSum,AddRowSumMat,AddColSumMat,FindRowMaxId,TopKPerRow,NormalizePerRow
  operations+=,LayerNormPerRow,CopyRows,CopyCols
  on_gpu matrix --operations=$operations --sizes=2800000x13,1600000x23,900000x40,450000x80 --peers=none
}

measure_layers() {
  local few=1x1536x1365,16x512x4096,37x2048x512,64x1536x320,64x8192x256,64x512x4096
  local speech=499x768x3072,8448x160x3072,8448x1536x320,6400x6024x256,8000x3072x768
  on_gpu gemm --operations=AddMatWeights --sizes=$few,$speech,128,256,512,1024,2048,4096 --seconds=0.02
  on_gpu gemm --operations=AddMatWeights --formats=float --sizes=1023,4095 --layout=unaligned \
    --peers=none --seconds=0.02
  on_gpu graph --run=Weights --seconds=0.05
  on_gpu graph --run=Lengths --seconds=0.2
  on_gpu graph --run=Layer --seconds=0.02
}

measure_gpu() {
  vec_vec_one gpu --use-gpu=yes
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
  on_gpu gemm --types=float,half,half-float,bfloat16-float,int8-int32 --transpositions=all --sizes=4095 --layout=tight
  on_gpu gemm --types=int8-int32 --transpositions=all --sizes=5001 --layout=tight --peers=none
  on_gpu sp-matrix --operations=Cholesky,SymInvertPosDef,Invert,Eig --sizes=2048x2048
  on_gpu sp-matrix --operations=Cholesky,SolvePosDef,Invert,Eig,Svd --sizes=16x16,64x64,256x256 --peers=none
  on_gpu graph
  on_gpu matrix --sizes=8192x8192 --peers=none --seconds=0.01 --resume
}

"measure_$1" "${3-}"
python3 "$here/check_targets.py" "$1" "$csv"
