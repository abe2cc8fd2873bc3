#!/usr/bin/env bash
# Runs the speed tests and tools as their users do.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

sum_test() { cu-sum-speed-test --use-gpu=no --types=float --peers=none --seconds=0.001 "$@"; }
csv_column() { tail -n +2 "$1" | cut -d, -f"$2" | xargs; }

test_the_vector_speed_test_logs_kaldis_lines() {
  succeeds cu-vector-speed-test --seconds=0.001
  equal "$(cat out)" "Tests succeeded."
  grep '^Running on the [CG]PU: ' err
  equal "$(sed -En 's/^For CuVector::(.*), for dim = (.*), speed was [0-9.]+ gigaflops\.$/\1\2/p' err | xargs)" \
    "$(echo {Softmax,Sum,VecVecOne,AddDiagMatMat}\<float\>{16,128,256,1024} \
      {Softmax,Sum,VecVecOne,AddDiagMatMat}\<double\>{16,128,256,1024})"
  equal "$(sed '1,/^Microseconds a call  *float /d' err | grep -Ec '^[A-Za-z]* +[0-9]+( +[0-9.]+){2,4}$')" 16
}

test_only_a_gpu_adds_the_deferred_speeds() {
  succeeds cu-vector-speed-test --use-gpu=no --sizes=16 --seconds=0.001
  if grep -i deferred err; then fail "the CPU has deferred figures"; fi
  needs_gpu
  succeeds cu-vector-speed-test --sizes=16 --seconds=0.001
  equal "$(grep -Ec '^    Deferred, speed was [0-9.]+ gigaflops\.$' err)" 8
  grep -E '^Microseconds a call +float +deferred +double +deferred$' err
}

test_compare_adds_the_gpus_limits() {
  needs_gpu
  succeeds cu-vector-speed-test --compare --sizes=16 --seconds=0.001
  holds err "launch and poll"
  equal "$(grep -c 'the limit is' err)" 8
}

test_the_start_test_gives_a_time_or_the_reason_for_none() {
  succeeds cu-start-speed-test --seconds=0.001
  grep -E '^Start to exit with --use-gpu=no: [0-9.]+ ms' out
  refuses "'maybe' is not yes, no" cu-start-speed-test --use-gpu=maybe
  refuses "--seconds must be" cu-start-speed-test --seconds=0
}

test_the_resampling_test_gives_times_for_each_pair_of_rates() {
  succeeds cu-resample-speed-test --seconds=0.0001
  equal "$(grep -Ec '^ +[0-9]+ +[0-9]+( +[0-9.]+){3} ' out)" 6
}

test_every_program_has_help_and_refuses_unknown_options() {
  for program in cu-device-info cu-{vector,softmax,sum,vecvec,gemm,diag-mat-mat,matrix,rand,fft,sp-matrix,sparse-matrix,graph,start,attention,conv1d,cliff}-speed-test; do
    succeeds "$program" --help
    holds out "Usage: $program"
    succeeds "$program" --version
    holds out "$program (cumatrix) 0."
    refuses "--colour" "$program" --colour=red
    refuses "unexpected argument" "$program" 16
  done
}

test_bad_values_are_refused() {
  refuses "'maybe' is not yes, no" cu-vector-speed-test --use-gpu=maybe
  for sizes in "" 0 -4 16,,32 1e3 16x 99999999999999999999; do
    refuses "is not a list" cu-vector-speed-test --sizes="$sizes"
  done
  refuses "--seconds must be" sum_test --seconds=0
  refuses "not one of: float double" sum_test --types=quad
  refuses "nothing to time" sum_test --sizes=4x4
  refuses "needs --csv" sum_test --resume
}

test_device_info_describes_the_build_and_the_cpu() {
  succeeds cu-device-info
  holds out "cumatrix 0."
  holds out baseline
}

rows_in_table() { cat "$source_dir"/tests/cases/{table.c,rows-*.h} | grep -c '^  \(X(\|{"\)'; }

test_every_operation_can_be_timed() {
  succeeds cu-softmax-speed-test --operations=all --types=all --modes=all --sizes=9,9x9,9x9x9 --seconds=0.0001
  equal "$(grep -c '<float> ' out)" "$(rows_in_table)"
  equal "$(grep WARNING err)" ""
}

test_the_cliff_search_repeats_its_problems_and_ranks_them() {
  local search=(cu-cliff-speed-test --use-gpu=no --peers=none --problems=40 --max-elements=4096 --seconds=0.0001)
  succeeds "${search[@]}" --csv=first.csv --seed=7 --list=5
  equal "$(grep -c 'x than the limit' out)" 5
  awk '/x than the limit/ { print $(NF - 4) }' out | sort --check --reverse --numeric-sort
  equal "$(grep -c ',deferred,' first.csv)" "$(grep -c ',cumatrix,' first.csv)"
  succeeds "${search[@]}" --csv=again.csv --seed=7
  succeeds "${search[@]}" --csv=other.csv --seed=8
  equal "$(csv_column again.csv 3)" "$(csv_column first.csv 3)"
  [[ $(csv_column other.csv 3) != "$(csv_column first.csv 3)" ]]
  refuses "--max-elements must be" cu-cliff-speed-test --max-elements=1
}

test_the_matrix_speed_tests_time_every_operation_at_one_size() {
  for kind in matrix sp-matrix sparse-matrix; do
    succeeds cu-$kind-speed-test --sizes=20x30 --seconds=0.0001 --peers=none
    cat out >>all
  done
  equal "$(grep -c '<float> ' all)" "$(rows_in_table)"
  succeeds cu-matrix-speed-test --operations=index,Tanh --sizes=20x30 --seconds=0.0001
  holds out "CopyRows<float>"
  holds out "Tanh<float>"
  succeeds cu-fft-speed-test --sizes=20x64 --seconds=0.0001
  succeeds cu-rand-speed-test --sizes=20x30 --seconds=0.0001
  holds out "MatrixSetRandn<double>"
}

# Each program checks its result before timing it, and on a GPU checks cuDNN's result too.
test_attention_and_convolution_are_timed() {
  succeeds cu-attention-speed-test --sizes=2x9x70x3x16 --types=float,half --seconds=0.0001 --csv=results.csv
  succeeds cu-conv1d-speed-test --sizes=50x16x32x3x2x2 --types=float --seconds=0.0001 --csv=results.csv
  equal "$(grep ,cumatrix,cpu, results.csv | cut -d, -f1-4 | xargs)" \
    "Attention,float,2x9x70,h3d16 Attention,half,2x9x70,h3d16 Conv1d,float,50x16x32,k3s2g2"
  refuses "must be 5 numbers" cu-attention-speed-test --sizes=2x9x70x3x16,2x9x70
  refuses "from 1 to 2^24" cu-attention-speed-test --sizes=2x9x70x3x16777217
  refuses "too few frames" cu-conv1d-speed-test --sizes=2x16x32x3x2x2
}

test_a_product_is_timed_as_its_options_say() {
  succeeds cu-gemm-speed-test --use-gpu=no --peers=none --m=5 --n=6 --k=70 --types=float,int8-int32 \
    --modes=full,split --transpositions=TN --seconds=0.001 --csv=results.csv
  equal "$(csv_column results.csv 2-4)" "float,5x6x70,TN float/split,5x6x70,TN int8-int32,5x6x70,TN"
  grep -E '^5x6x70 TN .* [0-9.]+e-0[78] ' out
  refuses "--m, --n and --k together" cu-gemm-speed-test --m=5
  refuses "not one of: full fp32 tf32 half split half-sums" cu-gemm-speed-test --modes=fast
}

test_rates_follow_from_the_time_and_the_counts() {
  succeeds sum_test --sizes=1000 --cold --csv=results.csv
  equal "$(csv_column results.csv 1-8)" "Sum,float,1000,,padded,cold,cumatrix,cpu"
  tail -n 1 results.csv | awk -F, '
    function near(a, b) { return a > 0.99 * b && a < 1.01 * b }
    { us = $(NF - 6)
      exit !($(NF - 7) >= 20 && near($(NF - 4), 1e6 / us) && near($(NF - 3), 1 / us) &&
             near($(NF - 2), 4.004 / us)) }'
}

test_results_are_appended_and_resumed() {
  succeeds sum_test --sizes=8 --csv=results.csv
  succeeds sum_test --sizes=8 --csv=results.csv
  succeeds sum_test --sizes=8,9 --csv=results.csv --resume
  equal "$(csv_column results.csv 3)" "8 8 9"
}

test_a_file_saved_by_a_spreadsheet_is_resumed() {
  succeeds sum_test --sizes=8 --csv=clean.csv
  { printf '\357\273\277' && sed 's/$/\r/; s/^Sum/"Sum"/' clean.csv; } | head -c -2 >saved.csv
  succeeds sum_test --sizes=8,9 --csv=saved.csv --resume
  equal "$(csv_column saved.csv 3)" "8 9"
}

test_an_interrupted_run_keeps_its_finished_rows() {
  touch results.csv
  cu-sum-speed-test --use-gpu=no --peers=none --sizes="$(seq -s, 400)" --csv=results.csv >out &
  while (($(wc -l <results.csv) < 3)) && kill -0 $!; do sleep 0.05; done
  kill -KILL $!
  wait
  equal "$(csv_column results.csv 3 | cut -d' ' -f1-2)" "1 2"
  equal "$(tail -c 1 results.csv)" ""
}

test_a_file_with_other_columns_is_refused_untouched() {
  printf 'name,time\nsum,1' >other.csv
  refuses "has other columns" sum_test --csv=other.csv
  equal "$(cat other.csv)" $'name,time\nsum,1'
  refuses "cannot open" sum_test --csv=missing/results.csv
}

run_tests
