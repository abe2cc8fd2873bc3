#!/usr/bin/env bash
# Tests the small examples, the graph programs, and the code that the docs show.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

test_the_first_program_runs() {
  succeeds first
  holds out "sums to 1.0000"
}

test_a_users_own_kernel_works_on_a_matrix() {
  needs_gpu
  succeeds own-kernel
  holds out "The sum is $((301 * 5050))"
}

from_python() {
  [[ -f $build/.libs/libcumatrix.so ]] || skip "there is no shared library"
  for python in python3 /usr/bin/python3 ""; do
    [[ -n $python ]] || skip "there is no Python with $1"
    if "$python" -c "import $1" 2>/dev/null; then break; fi
  done
  succeeds "$python" "$source_dir/examples/from_python.py" "$build/.libs/libcumatrix.so"
  holds out "$2 agrees"
}

test_python_works_on_numpys_memory() { from_python numpy NumPy; }
test_python_works_on_pytorchs_memory() { needs_gpu && from_python torch PyTorch; }

test_the_network_matches_double_as_a_graph() {
  succeeds tdnnf-forward --use-gpu=no --dot=network.dot
  holds out "148 nodes were fused into 35"
  holds network.dot '33 -> 34'
  refuses "--batch must be" tdnnf-forward --batch=0
}

test_the_network_matches_double_in_every_way_on_a_gpu() {
  needs_gpu
  for how in "--batch="{1,40}" --half="{true,false}" --weights="{true,false} --graph=false; do
    read -ra options <<<"$how"
    succeeds tdnnf-forward --use-gpu=yes "${options[@]}"
  done
}

test_the_graph_speed_test_reports_each_method() {
  for run in Layer Gmm Chain FiveMaps; do
    succeeds cu-graph-speed-test --run=$run --size=20 --seconds=0.001 --csv=times.csv
    holds out "CPU, optimised: "
    for way in eager recorded optimised; do grep -q "^$run,float,.*,$way,cpu," times.csv; done
  done
  succeeds cu-graph-speed-test --run=Lengths --size=90 --seconds=0.001 --csv=times.csv
  for way in first eager deferred; do grep -q "^Lengths,float,.*,$way,cpu," times.csv; done
  succeeds cu-graph-speed-test --run=Training --size=1 --seconds=0.001 --csv=times.csv
  grep -q "^Training,float,70x1536,.*,deferred,cpu," times.csv
  refuses "is not one of" cu-graph-speed-test --run=other
}

# The program fails unless a graph on a GPU, or deferred calls on the CPU, match ordinary calls.
test_the_transformer_speed_test_checks_each_network() {
  for run in tiny-{whisper-{beams,clips},conformer-clips,llama-{batch,prompt}}; do
    succeeds cu-transformer-speed-test --run="$run" --seconds=0.001 --csv=times.csv
    for format in float half bfloat16 int8; do grep -q "^$run,float,.*,$format,.*,cpu," times.csv; done
  done
  refuses "select none" cu-transformer-speed-test --run=other
}

test_the_nnet3_speed_test_counts_streams() {
  local models=$source_dir/tests/data/nnet3
  for model in tdnn-lstm sad-stats; do
    succeeds cu-nnet3-speed-test --staggered --frames=20 --calls=50 "$models/$model.raw"
    grep -q '^Real-time streams: [1-9]' out
  done
  refuses "cannot run in real time" cu-nnet3-speed-test "$models/blstm.raw"
}

# Each C block in the docs is either a whole translation unit, which is compiled here, or an excerpt
# of a file that the build compiles.
test_the_code_in_the_docs_is_compiled() {
  local cc built
  read -ra cc < <(made_with CC)
  awk '/^ *```/ { file = $0 ~ /```(c|cuda)$/ ? "block" ++count ".c" : ""; next } file { print >file }' \
    "$source_dir"/README.md "$source_dir"/docs/*.md
  built=$(find "$source_dir"/{examples,include,base,cudamatrix,matrix,tests/cases} \
    \( -name '*.[ch]' -o -name '*.cu' \) -exec cat {} + | tr -d ' \n\134')
  for block in block*.c; do
    if grep -q '#include' "$block"; then
      "${cc[@]}" -std=c99 -Wall -Wextra -Werror -fsyntax-only -I"$source_dir/include" "$block"
    else
      [[ $built == *"$(tr -d ' \n\134' <"$block")"* ]] || fail "no source has this: $(cat "$block")"
    fi
  done
}

run_tests
