#!/usr/bin/env bash
# Usage: time-copying.sh KALDI-BIN-FOLDER [MEGABYTES]
# Times cu-copy-matrix, which must be on PATH, against Kaldi's copy-feats: the best of five runs, in
# seconds. The archive repeats three utterances of 40 features a frame. Files go in $TMPDIR.
set -euo pipefail
# shellcheck source=speed-tests/scripts/peers.sh
source "$(dirname "$0")/peers.sh"
kaldi=${1:?give the folder that holds copy-feats}/copy-feats
entries=$((${2:-500} * 1000000 / 26300))
sample=$(cd "$(dirname "$0")/../.." && pwd)/tests/data/files/pipeline/5-transformed.ark
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

script_of() { awk -v n="$1" '{ at[NR % 3] = $2 } END { while (n--) print "utt" n, at[n % 3] }' three.scp; }

seconds() {
  local TIMEFORMAT=%R
  rm -f out
  { time "$@" 2>log; } 2>&1
}

compare() {
  for _ in 1 2 3 4 5; do
    echo "$(seconds cu-copy-matrix "${@:2}") $(seconds "$kaldi" "${@:2}")"
  done | awk -v title="$1" 'NR == 1 || $1 < ours { ours = $1 } NR == 1 || $2 < theirs { theirs = $2 }
    END { printf "%-20s %8.3f %8.3f %8.2f\n", title, ours, theirs, theirs / ours }'
}

cu-copy-matrix "ark:$sample" ark,scp:three,three.scp 2>log
script_of "$entries" | cu-copy-matrix scp:- ark,scp:binary,binary.scp 2>log
cu-copy-matrix --compress ark:binary ark:compressed 2>log
cu-copy-matrix ark:binary ark,t:text 2>log

printf '%-20s %8s %8s %8s\n' "" cumatrix Kaldi speed-up
compare "binary to binary" ark:binary ark:out
compare "through an scp" scp:binary.scp ark:out
compare "reading compressed" ark:compressed ark:/dev/null
compare "writing compressed" --compress=true ark:binary ark:out
compare "reading text" ark:text ark:/dev/null
compare "writing text" ark:binary ark,t:out

for count in "$entries" $((10 * entries)); do
  script_of "$count" | cu-copy-matrix scp:- ark:- 2>log |
    /usr/bin/time -f "peak memory for $count entries: %M kB" cu-copy-matrix --verbose=-1 \
      --print-args=false ark:- ark,scp:/dev/null,/dev/null
done
