#!/usr/bin/env bash
# Tests the programs from audio to a model's scores, against Kaldi's results, which
# tests/data/speech/make.sh generates.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

data=$source_dir/tests/data/speech tiny=$source_dir/tests/data/wav2vec2
device=--use-gpu=no
ivectors=--ivectors=ark:$data/ivectors.txt

needs_audio() {
  configured CMX_HAVE_SNDFILE || skip "there is no libsndfile"
  error_status=255
}

# close TOLERANCE FILE FILE: the text tables have the same keys, and are within that relative Frobenius distance.
close() {
  paste <(tr -s ' \n' '\n' <"$2") <(tr -s ' \n' '\n' <"$3") | awk -v most="$1" '
    $1 ~ /^-?[0-9]/ && $2 ~ /^-?[0-9]/ { distance += ($1 - $2) ^ 2; size += $2 ^ 2; next }
    $1 != $2 { print "word " NR ": " $0; size = 0; exit }
    END { if (size > 0) print "distance " sqrt(distance / size); exit !(size > 0 && distance <= most ^ 2 * size) }' ||
    fail "$2 and $3 differ"
}

mfcc() { cu-compute-mfcc-feats --dither=0 "$@"; }
forward() { nnet3-forward "$device" "${@:2}" "$1" "ark:$data/feats-8.ark" ark,t:-; }

test_features_match_kaldis_across_the_options() {
  needs_audio
  local line=0
  while read -ra words; do
    succeeds "cu-compute-${words[0]}-feats" "$device" --dither=0 "${words[@]:1}" "ark:$data/segments.ark" ark,t:-
    cu-copy-matrix "ark:$data/feats-$((++line)).ark" ark,t:wanted
    close 1e-4 out wanted
  done <"$data/options.txt"
  equal $line 11
}

test_other_rates_give_kaldis_features_when_allowed() {
  needs_audio
  for rate in 8000 44100; do echo "word-$rate $data/word-$rate.wav"; done >wav.scp
  printf -- '--allow-downsample=true\n--allow-upsample=true\n' >fbank.conf
  succeeds cu-compute-fbank-feats "$device" --dither=0 --config=fbank.conf scp:wav.scp ark,t:-
  close 1e-4 out "$data/feats-resampled.txt"
}

test_another_rate_is_an_error_or_is_skipped_unless_allowed() {
  needs_audio
  printf '%s\n' "low $data/word-8000.wav" "high $data/word-44100.wav" "last $data/word.wav" >wav.scp
  refuses "low is at 8000 Hz, but --sample-frequency is 16000, and --allow-upsample is not set" \
    mfcc --allow-downsample scp:wav.scp ark:-
  refuses "--allow-downsample is not set" mfcc --allow-upsample scp,p,np:wav.scp ark:-
  { printf 'high ' && cat "$data/word-44100.wav" && printf 'last ' && cat "$data/word.wav"; } >wav.ark
  for table in scp,p:wav.scp p,ark:wav.ark; do
    succeeds mfcc $table ark,t:-
    holds err "Skipping high: it is at 44100 Hz"
    equal "$(grep -o '^[a-z]*' out)" last
  done
}

test_the_options_of_kaldis_scripts_work() {
  needs_audio
  cp "$data/word.wav" .
  printf 'a word.wav\nb word.wav\nc word.wav\n' >wav.scp
  printf 'a s1\nb s2\nc s3\n' >utt2spk
  printf 's1 0.875\ns2 1.125\n' >spk2warp
  printf -- '--use-energy=false # C0\n--allow-downsample=true\n' >mfcc.conf
  succeeds mfcc --write-utt2dur=ark,t:utt2dur --verbose=2 --config=mfcc.conf --vtln-map=ark:spk2warp \
    --utt2spk=ark:utt2spk scp,p:wav.scp ark,t:both
  holds err "Skipping c"
  holds err "Done 2 out of 3"
  agree 1e-6 utt2dur <(echo a 0.45 b 0.45)
  for pair in a:0.875 b:1.125; do
    mfcc --use-energy=false "--vtln-warp=${pair#*:}" "scp:echo ${pair%:*} word.wav |" ark,t:-
  done | cmp - both
  succeeds mfcc --output-format=htk 'scp:echo word word.wav |' ark:-
  cmp -n 17 out "$data/htk.ark"
  equal "$(wc -c <out)" "$(wc -c <"$data/htk.ark")"
  succeeds mfcc --frame-length=500 scp:wav.scp ark,t:-
  holds out "a  [ ]"
  error_status=1 refuses "shorter than --min-duration" mfcc --min-duration=1 scp:wav.scp ark:-
  error_status=1 refuses "no such --channel" mfcc --channel=1 scp:wav.scp ark:-
}

test_segments_give_the_features_of_kaldis_extract_segments() {
  needs_audio
  printf 'long word 0 -1\nshort word 0.2 0.31 0\r\none\tword 0.3 0.33\n' >segments
  { printf 'word ' && cat "$data/word.wav"; } >wav.ark
  mfcc "ark:$data/segments.ark" ark:wanted
  for table in "scp:echo word $data/word.flac |" ark:wav.ark 'ark:cat wav.ark |'; do
    succeeds mfcc --segments=segments --min-segment-length=0.01 "$table" ark:-
    cmp out wanted
  done
}

test_bad_segments_are_skipped_with_their_cause() {
  needs_audio
  while IFS=: read -r fields cause; do
    printf 'first word 0 0.2\nculprit %s\nlast word 0.3 0.9\n' "$fields" >segments
    succeeds mfcc --segments=segments "scp:echo word $data/word.wav |" ark,t:-
    grep "Skipping culprit: .*$cause" err
    holds err "Done 2 out of 3"
  done <<EOF
word 0:not of the form
word 0,1 0,3:not of the form
word 0 nan:not of the form
word 0.3 0.2:not before its end
word 0.3 0.35:--min-segment-length
word 0 1:ends after its recording
word 0 0.3 1:no such channel
other 0 0.3:not in the table
EOF
}

test_bad_audio_is_named_and_can_be_skipped() {
  needs_audio
  cp "$data"/word.* .
  head -c 5000 word.wav >cut.wav
  head -c 30 word.wav >header.wav
  head -c 3000 word.flac >cut.flac
  : >empty.wav
  for bad in cut.wav header.wav cut.flac empty.wav missing.wav "$data/options.txt"; do
    printf 'first word.wav\nculprit %s\nlast word.flac\n' "$bad" >wav.scp
    refuses culprit mfcc scp:wav.scp ark:-
    succeeds mfcc scp,p:wav.scp ark,t:-
    holds err culprit
    equal "$(grep -o '^[a-z]*' out | xargs)" "first last"
  done
  refuses "first is at 16000 Hz, but --sample-frequency is 8000" mfcc --sample-frequency=8000 scp:wav.scp ark:-
  refuses "num-ceps must be" mfcc --num-ceps=24 scp:wav.scp ark:-
  refuses "must be WAV" mfcc 'ark:printf "word "; cat word.flac |' ark:-
}

test_models_give_kaldis_outputs_whole_and_streamed() {
  for chunk in --chunk={0,1,7}; do
    for factor in 1 3; do
      for model in chain.mdl chain.txt; do
        succeeds forward "$data/$model" "$ivectors" "$chunk" --frame-subsampling-factor=$factor
        close 1e-4 out "$data/chain-$factor.txt"
      done
      succeeds forward "$data/tdnn.raw" "$chunk" --frame-subsampling-factor=$factor
      close 1e-4 out "$data/tdnn-$factor.txt"
    done
    succeeds forward "$data/xvector.raw" "$chunk" --xvector
    holds err "Skipping one"
    close 1e-4 out "$data/xvector.txt"
  done
}

test_lower_precision_weights_stay_close() {
  for pair in half:3e-3 bfloat16:3e-2 int8:5e-2; do
    succeeds forward "$data/chain.mdl" "$ivectors" "--weights=${pair%:*}"
    close "${pair#*:}" out "$data/chain-1.txt"
    if (close 1e-5 out "$data/chain-1.txt"); then fail "${pair%:*} was not used"; fi
  done
}

has_wav2vec2() { configured CMX_HAVE_SNDFILE && configured CMX_HAVE_JANSSON; }

test_wav2vec2_gives_the_logits_of_transformers() {
  has_wav2vec2 || skip "it needs libsndfile and Jansson"
  for pair in half:1e-2 bfloat16:1e-1 int8:1e-1 float:1e-4; do
    succeeds wav2vec2 "$device" "--weights=${pair%:*}" --logits=logits "$tiny" "$data/word.flac"
    close "${pair#*:}" logits "$tiny/logits.txt"
  done
  cmp out "$tiny/transcript.txt"
}

# The clip at 44.1 kHz differs from the one at 16 kHz only by what two resamplers do near 8 kHz.
test_wav2vec2_reads_pipes_and_other_rates() {
  has_wav2vec2 || skip "it needs libsndfile and Jansson"
  succeeds wav2vec2 --logits=wanted "$tiny" "$data/../audio/clip.wav"
  for type in flac wav; do
    succeeds wav2vec2 --logits=logits "$tiny" - < <(cat "$data/../audio/piped/ffmpeg.$type")
    cmp logits wanted
  done
  succeeds wav2vec2 --logits=logits "$tiny" "$data/../audio/clip-44100.wav"
  close 0.05 logits wanted
}

test_wav2vec2_names_what_it_cannot_take() {
  has_wav2vec2 || skip "it needs libsndfile and Jansson"
  cp "$tiny"/{vocab.json,model.safetensors} .
  refuses "cannot read ./config.json" wav2vec2 . "$data/word.wav"
  edited() { sed "$2" "$tiny/config.json" >config.json && refuses "$1" wav2vec2 . "$data/word.wav"; }
  edited 'add_adapter must be false' 's/"add_adapter": false/"add_adapter": true/'
  edited "no tensor 'wav2vec2.encoder.layers.2" 's/"num_hidden_layers": 2/"num_hidden_layers": 3/'
  edited intermediate_dense.weight 's/"intermediate_size": 24/"intermediate_size": 25/'
  head -c 5000 "$data/word.wav" >cut.wav
  refuses "the WAV is cut short" wav2vec2 "$tiny" cut.wav
  refuses "The formats that are read" wav2vec2 "$tiny" "$data/../audio/refused/aac.m4a"
  { head -c 40 "$data/word.wav" && printf '\6\0\0\0\1\0\2\0\3\0'; } >short.wav
  succeeds wav2vec2 "$tiny" short.wav
  equal "$(cat out)" ""
  if wav2vec2 "$tiny" "$data/word.wav" >/dev/full 2>err; then fail "the lost transcript was not an error"; fi
}

test_features_and_models_match_on_a_gpu() {
  needs_gpu
  device=--use-gpu=yes
  test_models_give_kaldis_outputs_whole_and_streamed
  test_lower_precision_weights_stay_close
  if has_wav2vec2; then test_wav2vec2_gives_the_logits_of_transformers; fi
  if configured CMX_HAVE_SNDFILE; then
    test_features_match_kaldis_across_the_options
    test_other_rates_give_kaldis_features_when_allowed
  fi
}

test_unsupported_parts_of_a_model_are_refused_by_name() {
  edited() { sed "$2" "$data/chain.txt" >model && refuses "$1" forward model "$ivectors"; }
  edited "<MaxpoolingComponent>, which is not supported" s/RectifiedLinear/Maxpooling/g
  edited "Failover is not supported" 's/input=Sum(/input=Failover(/'
  edited "ReplaceIndex is supported only for the i-vector" 's/input=lda$/input=ReplaceIndex(lda, t, 0)/'
  edited "is recurrent" 's/input=t1.affine$/input=t2.noop/'
  edited "no node named 'nothing'" 's/input=lda$/input=nothing/'
  edited "lda does not fit its input" 's/name=input dim=13/name=input dim=14/'
  head -c 9000 "$data/chain.mdl" >model
  refuses "model, byte 9000" forward model "$ivectors"
  refuses "see --ivectors" forward "$data/chain.mdl"
  refuses "has 23 features, but the model takes 13" nnet3-forward "$data/tdnn.raw" "ark:$data/feats-1.ark" ark:-
}

# peak COUNT ENTRY COMMAND...: prints the command's peak memory in kilobytes, on that many entries.
peak() {
  for ((i = 0; i < $1; i++)); do echo "utterance$i $2"; done >list.scp
  ASAN_OPTIONS=quarantine_size_mb=0 python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "${@:3}" scp:list.scp ark:/dev/null
}

stays_flat() {
  local few many
  few=$(peak 500 "$@") && many=$(peak 5000 "$@")
  ((many < few + 1024)) || fail "$2 grew from $few KB to $many KB"
}

test_memory_stays_flat_over_ten_times_the_utterances() {
  command -v python3 >/dev/null || skip "there is no Python"
  stays_flat "$data/feats-8.ark:5" nnet3-forward "$device" --chunk=20 "$data/tdnn.raw"
  if configured CMX_HAVE_SNDFILE; then stays_flat "$data/word.wav" cu-compute-mfcc-feats; fi
}

run_tests
