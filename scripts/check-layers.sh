#!/usr/bin/env bash
# Checks who may use whom (docs/architecture.md): in the #include lines, and in the calls between the
# objects of a finished build. It also checks who may allocate.
set -euo pipefail
build=$(cd "${1:?Usage: scripts/check-layers.sh BUILD-FOLDER}" && pwd)
cd "$(dirname "$0")/.."

# A folder may use itself and the lines above its own.
layers='base
matrix
cudamatrix/device
cudamatrix/operand cudamatrix/cuda
cudamatrix/primitives
cudamatrix/run
cudamatrix/ops
cudamatrix/graph
cudamatrix/algebra cudamatrix/features
util'

# These two print lines of "user used".
includes() {
  grep -rE --include='*.[ch]' --include='*.cu*' '^#include "[^"]*/' base matrix cudamatrix util |
    sed -n '/"cumatrix\//!s/:#include "\([^"]*\)".*/ \1/p'
}

# device/ holds the GPU back end's table of functions, and calls it only through that.
calls() {
  (cd "$build" && find base matrix cudamatrix util -name '*.o' -exec nm -APg {} +) |
    awk '{ sub(/\.o:$/, "", $1); sub(/\.libs\//, "", $1); sub(/[^\/]*_la-/, "", $1) }
      $3 == "U" { wanted[$1, $2] } $3 ~ /[BDRT]/ && $2 != "cmx_cuda_backend" { home[$2] = $1 }
      END { for (pair in wanted) { split(pair, p, SUBSEP); if (p[2] in home) print p[1], home[p[2]] } }'
}

called=$(calls | sort -u)
grep -q '^cudamatrix/ops/' <<<"$called" || { echo "The library is not built in $build." && exit 1; }

awk 'NR == FNR { for (i = 1; i <= NF; i++) level[$i] = NR; next }
  function folder(path) { match(path, "^(cudamatrix/)?[^/]*"); return substr(path, 1, RLENGTH) }
  { user = folder($1); used = folder($2) }
  !(user in level && used in level) || (user != used && level[used] >= level[user]) {
    print $1 " may not use " $2
    bad = 1
  }
  END { exit bad }' <(echo "$layers") <(includes) - <<<"$called"

# Only base/allocate.c and the pool may allocate, so that a failure always empties the pool.
allocators='malloc|calloc|realloc|reallocarray|aligned_alloc|posix_memalign|memalign|strn?dup|v?asprintf'
allocators+='|getline|getdelim|mmap|fopen|fdopen|popen|fmemopen|open_memstream|realpath|tsearch'
if grep -rnE --include='*.[ch]' --include='*.cu*' "\\b($allocators)\\(" base matrix cudamatrix util |
  grep -Ev '^base/(allocate|host-pool)\.c:'; then
  echo "These lines must allocate through base/allocate.h."
  exit 1
fi

# The separate libraries use only the public API, and no model uses another.
if grep -rnE --include='*.[ch]' '^#include "' mpi speech |
  grep -Ev '"(cumatrix/|speech/(layers/)?[^/]*")|^speech/([^/]*)/[^"]*"speech/\3/'; then
  echo "These lines include what their folder may not use."
  exit 1
fi
if grep -rnE --include='*.[ch]' "\\b($allocators)\\(" speech | grep -v '^speech/common\.c:'; then
  echo "These lines must allocate through speech_realloc."
  exit 1
fi

# tsort names the files of any cycle, and fails.
grep -E '^(cudamatrix|util)/' <<<"$called" | tsort >/dev/null
