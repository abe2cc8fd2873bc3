#!/usr/bin/env bash
# Tests the library inside a host program, from its start to its exit.
# shellcheck source=tests/scripts/tap.sh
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

# with_little_memory STATUS ARGUMENT...
with_little_memory() {
  [[ $(made_with CFLAGS) != *-fsanitize* ]] || skip "a sanitizer needs the whole address space"
  OPENBLAS_NUM_THREADS=1 succeeds confined "${@:2}"
  equal "$(cat out err)" "$1"
}

test_file_io_gets_memory_back_from_the_host_pool() {
  with_little_memory kCuOk read
  with_little_memory kCuOk write
}

test_openblas_gets_the_pools_memory_or_is_not_called() {
  configured CMX_HAVE_LAPACK || skip "this build has no LAPACK"
  [[ $(made_with BLAS_LIBS) == *openblas* ]] || skip "this build has no OpenBLAS"
  with_little_memory kCuOk invert
  with_little_memory kCuErrorOutOfMemory invert-without-pool
}

test_a_safetensors_header_takes_bounded_memory() {
  configured CMX_HAVE_JANSSON || skip "this build has no Jansson"
  local entry='{"a":{"dtype":"U8","data_offsets":[0,0],"shape":['
  with_little_memory kCuErrorFormat header '[' '{},' '{}]' 48
  with_little_memory kCuOk header "$entry"'0],"x":[' '{},' '{}]}}' 48
  with_little_memory kCuOk header "$entry" '1      ,' '0]}}' 48
  with_little_memory kCuOk header '{"__metadata__":{"k":"' text '"}}' 128
  with_little_memory kCuErrorOutOfMemory header '{"__metadata__":{"k":"' text '"}}' 48
}

# In a mount namespace of its own, the program sees these files in place of Linux's.
test_the_default_thread_count_follows_a_cgroups_quota() {
  unset OMP_NUM_THREADS
  (($(confined threads) > 1)) || skip "it needs two CPUs"
  echo 0::/ >cgroup
  echo "1 1 0:1 / $PWD rw - cgroup2 cgroup2 rw" >mountinfo
  echo "100000 100000" >cpu.max
  # shellcheck disable=SC2016
  local pretend='mount --bind cgroup /proc/$$/cgroup && mount --bind mountinfo /proc/$$/mountinfo'
  unshare -Urm sh -c "$pretend" 2>/dev/null || skip "there are no user namespaces"
  succeeds unshare -Urm sh -c "$pretend && exec confined threads"
  equal "$(cat out)" 1
}

# This covers the copies between devices, such as those of a small factorisation, without a GPU.
test_every_operation_survives_failed_allocations_on_a_fake_gpu() {
  CUMATRIX_FAKE_GPU=1 CUMATRIX_REQUIRE_GPU=1 succeeds "$build/tests/cu-survival-test" '[gpu]' operation_survives
  holds out "ok 2 - every_deferred_operation_survives"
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
