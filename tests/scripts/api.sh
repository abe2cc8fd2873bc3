#!/usr/bin/env bash
# Checks the API against the record of what has been released. `api.sh --record` adds anything new
# to the record.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"
export LC_ALL=C

record=$source_dir/tests/data/released-api.txt
read -ra cc < <(made_with CC)
read -ra cxx < <(made_with CXX)

read_headers() { awk -v form="$1" -f "$source_dir/scripts/read-headers.awk" "$source_dir"/include/cumatrix/*.h; }

describe_api() {
  cat >layouts.c <<PROGRAM
#include <cumatrix/cumatrix.h>
#include <cumatrix/ivector.h>
#include <cumatrix/nnet3.h>
#include <cumatrix/speech.h>
#include <stddef.h>
#define SIZE(t) printf("%s: %zu bytes, aligned to %zu\n", #t, sizeof(t), _Alignof(t))
#define FIELD(t, f) printf("%s.%s: %zu bytes at %zu\n", #t, #f, sizeof(((t *)0)->f), offsetof(t, f))
#define CONSTANT(k) printf("%s = %d\n", #k, k)
int main(void) { $(read_headers layouts) }
PROGRAM
  "${cc[@]}" -I"$source_dir/include" layouts.c -o layouts
  { ./layouts && read_headers functions; } | sort
}

if [[ ${1-} == --record ]]; then
  scratch=$(mktemp -d) && cd "$scratch" && describe_api | sort -u -o "$record" - "$record"
  rm -rf "$scratch"
  exit
fi

test_nothing_released_has_changed_and_all_is_recorded() {
  [[ $(getconf LONG_BIT) == 64 ]] || skip "the record is of 64-bit layouts"
  describe_api >now
  comm -13 now "$record" >gone
  [[ ! -s gone ]] || fail "removed or changed: $(cat gone)"
  comm -23 now "$record" >new
  [[ ! -s new ]] || fail "not recorded; run tests/scripts/api.sh --record in the build folder: $(cat new)"
}

test_the_libraries_export_the_headers_functions_and_nothing_else() {
  [[ -f $build/.libs/libcumatrix.so ]] || skip "there is no shared library"
  read_headers functions | grep -v ^typedef >declared
  configured CMX_HAVE_MPI || sed -i /MPI_Comm/d declared
  configured CMX_HAVE_JANSSON || sed -i /^CuSpeech/d declared
  equal "$(comm -3 <(cut -d : -f 1 declared | sort) \
    <(nm --dynamic --defined-only "$build"/.libs/libcumatrix*.so | awk 'NF == 3 { print $3 }' | sort))" ""
  if readelf --dynamic "$build/.libs/libcumatrix.so" | grep -E 'NEEDED.*lib(cu|mpi)'; then
    fail "the core needs CUDA or MPI to start"
  fi
}

# compiles HEADER...: includes them in that order, with strict warnings, as C99 and as C++17.
compiles() {
  local flags
  read -ra flags <<<"$(made_with CPPFLAGS) $(made_with CUDA_CPPFLAGS) $(made_with MPI_CPPFLAGS)"
  flags+=(-DOMPI_SKIP_MPICXX -Wall -Wextra -Werror -pedantic -fsyntax-only -I"$source_dir/include")
  { printf '#include <%s>\n' "$@" && echo 'typedef int something;'; } >unit.c
  "${cc[@]}" -std=c99 "${flags[@]}" unit.c
  "${cxx[@]}" -std=c++17 "${flags[@]}" -x c++ unit.c
}

test_each_header_compiles_alone() {
  for header in "$source_dir"/include/cumatrix/*.h; do
    case ${header##*/} in
      mpi.h) configured CMX_HAVE_MPI || continue ;;
      dlpack.h) configured HAVE_DLPACK_DLPACK_H || continue ;;
    esac
    compiles "cumatrix/${header##*/}"
  done
}

test_the_headers_compile_together_with_cudas() {
  configured CMX_HAVE_CUDA || skip "this build has no CUDA"
  compiles cuda.h cublas_v2.h cumatrix/cumatrix.h
  compiles cumatrix/cumatrix.h cuda.h cublas_v2.h
}

test_the_headers_compile_together_with_kaldis() {
  configured CMX_HAVE_KALDI || skip "the build is not --with-kaldi"
  local flags
  read -ra flags < <(made_with KALDI_CPPFLAGS)
  printf '#include <%s>\n' cudamatrix/cu-matrix-lib.h cumatrix/cumatrix.h util/common-utils.h >both.cc
  echo 'CuMatrix ours; kaldi::CuMatrix<float> *theirs;' >>both.cc
  "${cxx[@]}" -std=c++17 -fsyntax-only "${flags[@]}" -I"$source_dir/include" both.cc
}

test_every_function_is_documented_in_the_reference() {
  read_headers reference >api.md
  for name in $(read_headers functions | grep -o '^Cu[A-Za-z0-9_]*'); do holds api.md "$name("; done
  equal "$(awk '/^```c$/ { if (bare) print name; name = ""; bare = 0; inside = 1; next }
    /^```$/ { inside = 0; bare = name != ""; next }
    inside && !/^(typedef| )/ && match($0, /Cu[A-Za-z0-9]+_[A-Za-z0-9]+\(/) { name = substr($0, RSTART, RLENGTH) }
    !inside && /^[^#]/ { bare = 0 }' api.md)" ""
}

run_tests
