#!/usr/bin/env bash
# Usage: time-plda.sh KALDI_BIN FOLDER [VECTORS [DIMENSION]]
# Has Kaldi train a PLDA model on random speakers in FOLDER. Then it times ivector-plda-scoring and
# plda-score, which must be on the PATH, on all pairs of VECTORS, and compares their scores.
set -euo pipefail
# shellcheck source=speed-tests/scripts/peers.sh
source "$(dirname "$0")/peers.sh"
PATH=$PATH:$1
report_blas plda-score ivector-plda-scoring
count=${3:-1000} dim=${4:-200}
mkdir -p "$2" && cd "$2"

# draw NAME SPEAKERS UTTERANCES: a speaker's vectors lie around the same centre in every table.
draw() {
  awk -v name="$1" -v speakers="$2" -v each="$3" -v dim="$dim" 'BEGIN { srand(1)
    for (i = 0; i < speakers * dim; i++) centre[i] = 4 * rand() * (1 + i % dim) / dim
    srand(length(name))
    for (s = 0; s < speakers; s++) for (u = 0; u < each; u++) { printf "%s%d-%d [", name, s, u
      for (d = 0; d < dim; d++) printf " %.5f", centre[s * dim + d] + rand() + rand()
      print " ]" } }' | copy-vector ark:- "ark:$1.ark" 2>>log
}

keys() { copy-vector "ark:$1.ark" ark,t:- 2>>log | cut -d ' ' -f 1; }

draw training $((3 * dim)) 4
draw enrol "$count" 1
draw test "$count" 1
keys training | awk -F - '$2 == 0 { printf "%s%s", (NR > 1 ? "\n" : ""), $1 } { printf " %s", $0 }
  END { print "" }' >speakers
ivector-compute-plda ark:speakers ark:training.ark plda 2>>log
awk 'NR == FNR { test[NR] = $0; n = NR; next } { for (i = 1; i <= n; i++) print $0, test[i] }' \
  <(keys test) <(keys enrol) >trials

TIMEFORMAT='ivector-plda-scoring: %R s'
time ivector-plda-scoring plda ark:enrol.ark ark:test.ark trials kaldi-scores 2>>log
TIMEFORMAT='plda-score: %R s'
time plda-score --binary=false plda ark:enrol.ark ark:test.ark scores
paste kaldi-scores <(tr -d '][' <scores | tr -s ' \n' '\n' | grep .) | awk '
  { error = ($3 - $4) ^ 2 / ($3 ^ 2 > 1 ? $3 ^ 2 : 1); if (error > worst) worst = error }
  END { printf "%d trials; the largest difference is %.1e of the score, or of 1\n", NR, sqrt(worst) }'
