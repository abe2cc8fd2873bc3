#!/usr/bin/env bash
# Tests plot_speed.py and time_pytorch.py.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"
export PYTHONDONTWRITEBYTECODE=1
unset CC CXX # PyTorch's compiler would take "ccache gcc" for one program's name

# Sets `python` to an interpreter that has the module.
needs_module() {
  for python in python3 /usr/bin/python3; do
    "$python" -c "import $1" 2>/dev/null && return
  done
  skip "Python has no $1"
}

plot() { "$python" "$source_dir/speed-tests/plot_speed.py" "$@"; }

time_softmax() {
  succeeds cu-softmax-speed-test --use-gpu=no --peers=none --operations=SoftMaxPerCol --sizes="$1" \
    --seconds=0.001 --csv=results.csv
}

# row SHAPE IMPLEMENTATION MICROSECONDS
row() { echo "SoftMaxPerRow,float,$1,,padded,warm,$2,gpu,\"\$\\oops\$ 9\",no,,21,$3,0,1,1,1,2,0.5"; }

test_plots_and_their_summary_follow_the_file() {
  needs_module matplotlib
  time_softmax 2x64
  { row 2x64 cumatrix 10 && row 2x64 rival 5 && row 4x64 cumatrix 7 && row 4x64 rival 80 &&
    row 4x64 cumatrix 10; } | sed 's/$/\r/' >>results.csv
  succeeds plot results.csv
  equal "$(cat out)" "rival: 2.00 x our time over 2 points; worst 0.50 x at SoftMaxPerRow 2x64"
  for picture in results-{ratio,bandwidth}; do
    holds "$picture.svg" "\$\\oops\$ 9: float"
    equal "$(head -c 4 "$picture.png" | tail -c 3)" PNG
  done
  succeeds plot results.csv --device=cpu --prefix=cpu
  holds cpu-bandwidth.svg SoftMaxPerCol
}

test_products_are_drawn_as_a_rate_against_size() {
  needs_module matplotlib
  succeeds cu-gemm-speed-test --use-gpu=no --operations=AddMatWeights --formats=float,half,int8 \
    --sizes=16,32,4x8x16 --seconds=0.001 --csv=results.csv
  succeeds plot results.csv
  for words in "AddMatWeights "{float,half,int8} TFLOPS "cumatrix, other shapes"; do
    holds results-rate.svg "$words"
  done
}

test_a_damaged_file_is_explained() {
  needs_module matplotlib
  time_softmax 2x64
  row 2x64 rival '"1,5"' >>results.csv
  refuses "line 3: median_us is '1,5'" plot results.csv
  tr , ';' <results.csv >semicolons.csv
  refuses "has other columns" plot semicolons.csv
}

test_pytorch_adds_its_rows_once() {
  needs_module torch
  time_softmax 8x64
  for _ in 1 2; do
    succeeds "$python" "$source_dir/speed-tests/time_pytorch.py" results.csv --cpu --seconds=0.001
    equal "$(tail -n +2 results.csv | cut -d, -f7 | xargs)" "cumatrix PyTorch PyTorch compiled"
  done
}

test_pytorch_times_each_network() {
  needs_module torch
  succeeds cu-transformer-speed-test --use-gpu=no --seconds=0.001 --csv=results.csv \
    --run=tiny-whisper-beams,tiny-whisper-clips,tiny-conformer-clips,tiny-llama-batch,tiny-llama-prompt
  succeeds "$python" "$source_dir/speed-tests/time_pytorch.py" results.csv --cpu --seconds=0.001
  equal "$(grep -c ,PyTorch, results.csv)" 20
}

run_tests
