#!/usr/bin/env bash
# Usage: time-whisper.sh FOLDER AUDIO [GGML_MODEL...]
# Times greedy transcription of up to 30 s of English on one thread: the model in FOLDER in each
# weight format, and then whisper.cpp on each GGML_MODEL. cu-transcribe, cu-whisper-speed-test,
# whisper-cli and GNU time must be on the PATH. Each figure is the least of several runs.
set -euo pipefail
# shellcheck source=speed-tests/scripts/peers.sh
source "$(dirname "$0")/peers.sh"
export OMP_NUM_THREADS=1
folder=$1 audio=$2
shift 2

whole_program() { env time -f 'Whole: %e\nPeak: %M' "$@" 2>&1; }

run_ours() {
  cu-whisper-speed-test --use-gpu=no --runs=1 --weights="$1" "$folder" "$audio"
  whole_program cu-transcribe --use-gpu=no --weights="$1" "$folder" "$audio"
}

# whisper.cpp reports the features apart from the encoder, and the search apart from the decoder.
run_whisper_cpp() {
  whole_program whisper-cli --threads 1 --beam-size 1 --best-of 1 --language en --no-timestamps \
    --model "$1" "$audio" | awk '
    $3 == "time" { ms[$2] = $5; if ($2 == "decode") tokens = $8 }
    /^(Whole|Peak):/
    END { print "Load:", ms["load"]; print "Encoder:", ms["mel"] + ms["encode"]
      print "Token:", (ms["sample"] + ms["decode"]) / tokens }'
}

# The programs take turns, so that a busy moment does not spoil all the runs of one.
for _ in 1 2 3 4 5 6 7; do
  for weights in float half bfloat16 int8; do run_ours "$weights" | sed "s/^/$weights /"; done
  for model; do run_whisper_cpp "$model" | sed "s/^/${model##*/} /"; done
done | awk '
  !($1 in seen) { seen[$1]; names[++count] = $1 }
  !(($1, $2) in least) || $3 < least[$1, $2] { least[$1, $2] = $3 }
  END { print "weights load_ms encoder_ms token_ms whole_ms peak_mb"
    for (i = 1; i <= count; i++) { n = names[i]
      printf "%s %.0f %.0f %.1f %.0f %.0f\n", n, least[n, "Load:"], least[n, "Encoder:"],
        least[n, "Token:"], 1000 * least[n, "Whole:"], least[n, "Peak:"] * 1024 / 1e6 } }'
