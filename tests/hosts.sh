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

test_the_environment_sets_the_default_math_mode() {
  for setting in :1 full:1 tf32:2 half:3 Split:4; do
    CUMATRIX_MATH_MODE=${setting%:*} succeeds math-mode
    equal "$(cat out err)" "${setting#*:} 1 ${setting#*:}"
  done
  CUMATRIX_MATH_MODE=quick succeeds math-mode
  equal "$(cat out)" "1 1 1"
  holds err "CUMATRIX_MATH_MODE=quick is not"
}

# The loader reports each library that it looks for, so this can fail where there is no driver too.
test_a_program_on_the_cpu_loads_no_cuda_library() {
  local cuda='file=[^ ]*lib(cuda|cublas|cusolver|cusparse|curand|cudnn|nv)'
  LD_DEBUG=files succeeds start
  grep -q 'file=libc\.so' err || skip "this loader does not report what it loads"
  equal "$(grep -E "$cuda" err)" ""
  configured CMX_HAVE_CUDA || return 0
  LD_DEBUG=files succeeds exit-order optional
  grep -Eq "$cuda" err || fail "looking for a GPU showed no CUDA library either"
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
