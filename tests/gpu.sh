#!/usr/bin/env bash
# Runs the checks that need a GPU. The output ends with "N passed, N failed, N skipped".
set -uo pipefail
shopt -s globstar

usage="Usage: tests/gpu.sh PART...
       tests/gpu.sh memcheck|racecheck cu-NAME-test [WORD...]
Run it in a folder that is configured with CUDA; it builds what it needs. The parts:
  check      make check, where a missing GPU is a failure
  memcheck   the kernels' tests under compute-sanitizer's memcheck
  racecheck  cases that reach each kernel with shared memory, under its racecheck
  random     COUNT random programs (5000), compared with the CPU
The second form takes one program's GPU cases whose titles hold all the words.
JOBS programs run at once (one for each core). Each sanitizer run may take LIMIT seconds (900).
Their output is kept in gpu-logs/."

srcdir=$(dirname "$0")/.. # where the tests find their data
export srcdir CUMATRIX_REQUIRE_GPU=1
jobs=${JOBS:-$(nproc)} limit=${LIMIT:-900}
passed=0 failed=0 skipped=0

fail() {
  echo "FAILED: $1"
  failed=$((failed + 1))
}

build() { make --silent --jobs="$jobs" "$@" >gpu-logs/build.log 2>&1 || ! cat gpu-logs/build.log; }

# count TAP-FILE...
count() {
  local ran
  ran=$(cat "$@" | grep '^ok ' | grep -vc '# SKIP')
  passed=$((passed + ran))
  skipped=$((skipped + $(cat "$@" | grep -c '^ok .*# SKIP')))
  failed=$((failed + $(cat "$@" | grep -c '^not ok ')))
  ((ran > 0)) || fail "no test ran"
}

# ---- What the sanitizers run. A line is a program and words of a title; slow lines come first. ----

# Prints a line for each GPU case of a program. With no GPU visible, the program lists them all as
# skipped.
each_case() {
  CUDA_VISIBLE_DEVICES='' CUMATRIX_REQUIRE_GPU=0 "tests/$1" '[gpu]' |
    sed -n "s/^ok [0-9]* - \([^ ]*\) .*/$1 \1/p" | grep . || echo "$1"
}

memcheck_cases() {
  printf 'cu-%s-test\n' algebra math vector matrix random-program file transcribe
  each_case cu-table-test
  each_case cu-nnet3-test
  each_case cu-softmax-test
  each_case cu-graph-test
  each_case cu-gemm-test
  each_case cu-layer-test
  each_case cu-speech-test
}

racecheck_cases() {
  cat <<CASES
cu-softmax-test rows_match_at_every_kernel_boundary [gpu]
cu-softmax-test rows_match_at_every_kernel_boundary generic
cu-softmax-test columns_match_at_every_kernel_boundary [gpu]
cu-softmax-test columns_match_at_every_kernel_boundary generic
cu-softmax-test very_long_lines_match [gpu]
cu-softmax-test each_layout_matches [gpu]
cu-random-program-test agree [gpu]
cu-graph-test run_of_small_calls
cu-matrix-test copies_cross_types [gpu]
cu-table-test large_elementwise
cu-table-test large_reduce
cu-table-test large_index
cu-table-test large_nnet
cu-table-test large_copy
cu-math-test transforms_match_at_each_power
cu-math-test lengths_with_small_factors [gpu]
cu-vector-test sums_match_at_every_kernel_boundary [gpu]
cu-vector-test long_sums
cu-vector-test diagonal_products_match_at_awkward_sizes [gpu]
cu-vector-test diagonal_products_match_when_long_or_many [gpu]
cu-math-test top_k_and_argmax
cu-math-test short_rows [gpu]
cu-math-test normalis
cu-math-test many_entries_with_one_target
cu-graph-test a_layer_becomes_one_node
cu-graph-test a_fused_run
cu-gemm-test transposed_across
cu-gemm-test split_mode_keeps_the_range
cu-layer-test a_block_takes
cu-layer-test a_cluster_takes
cu-layer-test a_16_bit_block
cu-layer-test layers_of_few_rows
cu-layer-test batches_match_in_each_plan
cu-speech-test decoding_matches_for_each [gpu]
cu-speech-test decoding_splits_the_keys [gpu]
cu-speech-test attention_matches_with_every
cu-speech-test attention_matches_with_few
cu-speech-test attention_matches_over_many
cu-speech-test decoding_matches_with_many
cu-speech-test a_bad_entry_of_key_rows
cu-speech-test convolutions_match_in_every
cu-speech-test convolutions_match_in_each
cu-softmax-test gradients_agree
cu-softmax-test the_log_sum
CASES
}

# sanitize_one TOOL PROGRAM WORD...: it succeeds only if the tool says that it found nothing.
sanitize_one() {
  local log status=0 options=(--report-api-errors no) start=$SECONDS
  log=gpu-logs/$(tr ' ' . <<<"$*" | tr -d '[]').log
  if [[ $1 == racecheck ]]; then
    # Checks only the library's kernels, except its plain elementwise loop. racecheck fails with an
    # internal error if an excluded kernel has a cluster barrier, or if any filter is set during an
    # int8 GEMM.
    options=(--kernel-name kns=cmx --kernel-name-exclude kns=elementwise_kernel)
    [[ $2 != cu-gemm-test ]] || options=()
  fi
  timeout --foreground --kill-after=5 "$limit" ./libtool execute compute-sanitizer --tool "$1" \
    --error-exitcode 1 "${options[@]}" "tests/$2" '[gpu' "${@:3}" >"$log" 2>&1 </dev/null || status=$?
  local clean='^=+ (ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards.*\(0 errors, 0 warnings\))$'
  if ((status == 0)) && grep -Eq "$clean" "$log" && grep -q '^ok ' "$log" &&
    ! grep '^=========' "$log" | grep -Ev -e "$clean" -e '^=+ COMPUTE-SANITIZER$' >/dev/null; then
    echo "clean in $((SECONDS - start)) s: ${*:2}"
  else
    printf '%s\n' "NOT CLEAN after $((SECONDS - start)) s, status $status: ${*:2} ($log)" \
      "$(grep -v '^ok ' "$log" | head -n 20)"
    return 1
  fi
}

# sanitize TOOL [PROGRAM WORD...]
sanitize() {
  PATH=$PATH:$(dirname "$(sed -n 's/^NVCC = //p' Makefile)")
  command -v compute-sanitizer >/dev/null || { fail "there is no compute-sanitizer" && return; }
  build check TESTS= || { fail "the build" && return; }
  rm -f "gpu-logs/$1".*
  export -f sanitize_one
  export limit
  if (($# > 1)); then echo "${*:2}"; else "$1_cases"; fi |
    xargs -L 1 -P "$jobs" bash -c 'sanitize_one "$@"' - "$1" || fail "$1"
  count "gpu-logs/$1".*
}

check() {
  rm -f tests/**/*.trs
  make --silent --jobs="$jobs" check >gpu-logs/check.log 2>&1 || fail "make check"
  grep -Ev '^(PASS|SKIP):' gpu-logs/check.log | tail -n 60
  sed -n 's/^:test-result: PASS/ok /p; s/^:test-result: SKIP/ok # SKIP/p
    s/^:test-result: \(FAIL\|XPASS\|ERROR\)/not ok /p' tests/**/*.trs >gpu-logs/check.tap
  count gpu-logs/check.tap
}

random() {
  build tests/cu-random-program-test || { fail "the build" && return; }
  local each=$(((${COUNT:-5000} + jobs - 1) / jobs))
  rm -f gpu-logs/random.*
  seq 0 "$each" $((each * (jobs - 1))) | CUMATRIX_RANDOM_PROGRAMS=$each xargs -P "$jobs" -I {} \
    sh -c 'CUMATRIX_FIRST_PROGRAM={} tests/cu-random-program-test >gpu-logs/random.{}.log 2>&1' ||
    fail "a random program"
  grep -h -A 1 '^not ok' gpu-logs/random.*
  count gpu-logs/random.*
}

part() {
  local start=$SECONDS
  echo "==== $1"
  if [[ $1 == ?*check ]]; then sanitize "$@"; else "$1"; fi
  echo "==== $1 took $((SECONDS - start)) s"
}

one_program='^(mem|race)check cu-' parts='^((check|memcheck|racecheck|random) )+$'
[[ ${1-} != --help ]] || { echo "$usage" && exit; }
[[ "$* " =~ $one_program|$parts ]] || { echo "$usage" >&2 && exit 1; }
if ! grep -qs '^#define CMX_HAVE_CUDA ' config.h; then
  echo "Run this in a folder that is configured with CUDA." >&2
  exit 1
fi

mkdir -p gpu-logs
if [[ $* =~ $one_program ]]; then
  part "$@"
else
  for name; do part "$name"; done
fi
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
