#!/usr/bin/env bash
# Tests the feature programs against Kaldi's results, which tests/data/speech/make.sh generates, and
# the wav2vec2 example.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

data=$source_dir/tests/data/speech tiny=$source_dir/tests/data/wav2vec2
device=--use-gpu=no

needs_audio() {
  configured CMX_HAVE_SNDFILE || skip "there is no libsndfile"
  error_status=255
}

mfcc() { cu-compute-mfcc-feats --dither=0 "$@"; }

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

test_features_and_wav2vec2_match_on_a_gpu() {
  needs_gpu
  device=--use-gpu=yes
  if has_wav2vec2; then test_wav2vec2_gives_the_logits_of_transformers; fi
  if configured CMX_HAVE_SNDFILE; then
    test_features_match_kaldis_across_the_options
    test_other_rates_give_kaldis_features_when_allowed
  fi
}

test_memory_stays_flat_over_ten_times_the_utterances() {
  needs_audio
  stays_flat "$data/word.wav" cu-compute-mfcc-feats
}

run_tests
