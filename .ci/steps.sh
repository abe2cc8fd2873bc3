# shellcheck shell=bash
# What .ci/run and .ci/full share. They source it from the top folder.
source scripts/packages.sh
shopt -s globstar

root=$PWD
jobs=$(nproc)
passed=0 failed=0 skipped=0

if [[ -f config.status ]]; then
  echo "Run 'make distclean' first: this script builds under build/." >&2
  exit 1
fi
mkdir -p build

# ---- Steps and their counts ----

# step TITLE COMMAND...
step() {
  echo "==== $1 (at $SECONDS s)"
  if ("${@:2}"); then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAILED: $1"
  fi
}

# count_tests PASS-PATTERN SKIP-PATTERN FAIL-PATTERN FILE...
count_tests() {
  local results
  results=$(cat "${@:4}")
  passed=$((passed + $(grep -Ec "$1" <<<"$results")))
  skipped=$((skipped + $(grep -Ec "$2" <<<"$results")))
  failed=$((failed + $(grep -Ec "$3" <<<"$results")))
}

# check_step TITLE FOLDER COMMAND...: a step that runs `make check` in that folder.
check_step() {
  rm -f "$2"/tests/**/*.trs
  step "$1" "${@:3}"
  count_tests '^:test-result: '{PASS,SKIP,'(FAIL|XPASS|ERROR)'} "$2"/tests/**/*.trs
}

# cases_step TITLE FOLDER COMMAND...: a step that calls run_cases in that folder.
cases_step() {
  rm -f "$2/cases.log"
  step "$1" "${@:3}"
  count_tests '^ok [^#]*$' '^ok .*# SKIP' '^not ok ' "$2/cases.log"
}

finish() {
  echo "==== done (at $SECONDS s)"
  echo "$passed passed, $failed failed, $skipped skipped"
  ((failed == 0))
}

# ---- Building and testing ----

hide_passes() { grep -Ev '^(PASS|SKIP|ok )'; }

# configure_in FOLDER OPTION...: configures in the folder, which becomes the current one.
configure_in() { mkdir -p "$1" && cd "$1" && "$root/configure" --quiet --enable-werror "${@:2}"; }

# run_cases 'RUNNER' 'NAME [WORD...]'...: builds each tests/cu-NAME-test, and runs the cases whose
# titles hold the words.
run_cases() {
  local runner
  read -ra runner <<<"$1"
  printf '%s\n' "${@:2}" | sed 's|^[^ ]*|tests/cu-&-test|' >cases.txt
  cut -d ' ' -f 1 cases.txt | xargs make --silent --jobs="$jobs" >/dev/null &&
    srcdir=$root xargs -L 1 -P "$jobs" "${runner[@]}" <cases.txt | tee cases.log | hide_passes
}

# Some tests ask for more memory than there is.
export ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=die_after_fork=0

# configure_asan FOLDER 'CFLAGS' OPTION...: without a BLAS, the built-in product is tested.
configure_asan() {
  configure_in "$1" --without-cuda --disable-shared --without-blas "${@:3}" \
    CFLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all $2"
}

# ---- Linting ----

tracked() { git ls-files -z -- "$@"; }

# python_with PACKAGE...: makes build/python.
python_with() { python3 -m venv build/python && build/python/bin/pip install --quiet --no-compile "$@"; }

# check_tidy CONFIGURED-FOLDER PATTERN [CLANG-FLAG...]
# A file that this configuration does not compile, for want of CUDA or a peer, is left out.
check_tidy() {
  local cuda_flags left_out=()
  read -ra cuda_flags < <(sed -n 's/^\(CUDA\|MPI\|ONEDNN\)_CPPFLAGS =//p' "$1/Makefile" | xargs)
  grep -q '^#define CMX_HAVE_CUDA' "$1/config.h" || left_out+=(':!*cuda/*' ':!*cuda.c' ':!*cuda-*.c')
  grep -Eq '^#define CMX_HAVE_(CUDA|FFTW)' "$1/config.h" || left_out+=(':!*peers/fft.c')
  grep -q '^#define CMX_HAVE_CUDNN' "$1/config.h" || left_out+=(':!*cudnn*.c')
  grep -q '^#define CMX_HAVE_ONEDNN' "$1/config.h" || left_out+=(':!*onednn.c')
  tracked "$2" "${left_out[@]}" | xargs -0 -P "$jobs" -I{} clang-tidy --quiet {} -- -std=c11 \
    -D_GNU_SOURCE -DCMX_ISA=baseline -DCMX_REAL_BITS=32 -I"$1" -I. -Iinclude \
    -fno-caret-diagnostics "${cuda_flags[@]}" "${@:3}"
}
