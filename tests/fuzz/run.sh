#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [TARGET...]]
# Builds the parsers with clang's libFuzzer, ASan and UBSan in build/fuzz, and runs each target.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
seconds=${1:-300}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(binary npy text archive script tokens entries htk safetensors nnet3)

mkdir -p "$root/build/fuzz" && cd "$root/build/fuzz"
flags=(-O1 -g '-fsanitize=address,undefined,fuzzer-no-link' -fno-sanitize-recover=all)
[[ -f Makefile ]] || "$root/configure" --quiet --without-cuda --without-blas --without-lapack \
  --disable-shared CC=clang CFLAGS="${flags[*]}"
# The arithmetic kernels parse nothing, and with all those checks clang takes minutes over each.
# The rule comes on stdin, which make keeps if it has to restart after updating the Makefile.
make --silent --jobs="$(nproc)" -f Makefile -f - kernels CFLAGS='-O1 -fsanitize=address' \
  <<<"kernels: \$(simd_libraries)"
make --silent --jobs="$(nproc)" libcore.la speech/libspeech.la
clang "${flags[@]}" -fsanitize=fuzzer -D_GNU_SOURCE -I"$root" -I"$root/include" \
  "$root"/tests/fuzz/*.c speech/.libs/libspeech.a .libs/libcore.a -ljansson -o fuzzer

for target in "${targets[@]}"; do
  mkdir -p "corpus/$target"
  options=(-max_len=2048 -timeout=5 -malloc_limit_mb=64) seeds=("$root"/tests/data/{files,models,safetensors})
  # A small model can ask for 100000 frames of context, and the target runs it.
  [[ $target != nnet3 ]] || options=(-max_len=24000 -timeout=30) seeds=("$root/tests/data/nnet3")
  FUZZ_TARGET=$target ./fuzzer -max_total_time="$seconds" "${options[@]}" -verbosity=0 -print_final_stats=1 \
    "corpus/$target" "${seeds[@]}"
done
