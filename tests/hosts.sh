#!/usr/bin/env bash
# The library inside a host program, from its start to its exit.
# shellcheck source=tests/tap.sh
source "$(dirname "$0")/tap.sh"

quietly() {
  succeeds "$@"
  equal "$(cat out err)" ""
}

reloads() {
  [[ -f $build/.libs/libcumatrix.so ]] || skip "there is no shared library"
  quietly reload "$build/.libs/libcumatrix.so" "$1"
}

test_exit_is_clean_on_the_host() { quietly exit-order no; }
test_exit_is_clean_on_a_gpu() { needs_gpu; quietly exit-order yes; }
test_reloading_works_on_the_host() { reloads no; }
test_reloading_works_on_a_gpu() { needs_gpu; reloads yes; }
test_the_first_call_may_come_in_a_capture() { needs_gpu; quietly cuda-first capture; }
test_the_first_call_may_come_on_a_small_stack() { needs_gpu; quietly cuda-first stack; }
test_probing_leaves_each_context_as_it_was() { needs_gpu; quietly cuda-first probe; }
test_a_fork_after_the_hosts_own_cuda_is_named() { needs_gpu; quietly cuda-first fork; }

test_a_program_starts_in_under_10_ms() {
  [[ $(made_with CFLAGS) != *sanitize* ]] || skip "a sanitizer is slow to start"
  local program=$build/tests/hosts/start best=10000 start
  [[ ! -f $build/tests/hosts/.libs/start ]] || program=$build/tests/hosts/.libs/start
  for _ in {1..200}; do # the best of many, because the machine may be busy
    start=${EPOCHREALTIME//[.,]/}
    LD_LIBRARY_PATH=$build/.libs "$program"
    ((${EPOCHREALTIME//[.,]/} - start >= best)) || return 0
  done
  fail "it took over $best us each time"
}

test_without_a_visible_gpu_optional_takes_the_cpu_and_yes_says_why() {
  export CUDA_VISIBLE_DEVICES=
  quietly exit-order optional
  refuses CuDevice_SelectGpuId cu-vector-speed-test --use-gpu=yes
  grep -E 'no NVIDIA driver|CUDA_VISIBLE_DEVICES|no CUDA' err
}

# Together these settings leave the driver no code that it may use.
test_a_build_for_another_architecture_names_both() {
  needs_gpu
  export CUDA_FORCE_PTX_JIT=1 CUDA_DISABLE_PTX_JIT=1
  refuses "is sm_" cu-vector-speed-test --use-gpu=yes
  holds err "for sm_"
  succeeds cu-vector-speed-test --sizes=16 --seconds=0.001
  holds err "Running on the CPU"
}

run_tests
