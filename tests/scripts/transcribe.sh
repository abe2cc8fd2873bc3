#!/usr/bin/env bash
# Runs cu-transcribe as its users do, with tiny models.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

data=$source_dir/tests/data
word=$data/speech/word.wav wav2vec2=$data/wav2vec2 whisper=$data/whisper
spoken=$(cat "$wav2vec2/transcript.txt")
device=--use-gpu=no

needs_program() {
  configured CMX_HAVE_SNDFILE || skip "there is no libsndfile"
  configured CMX_HAVE_JANSSON || skip "there is no Jansson"
  command -v python3 >/dev/null || skip "there is no Python"
}

transcribe() { cu-transcribe "$device" --weights=float "$@"; }
to_full_disk() { transcribe "$@" >/dev/full; }
with_quota() { (trap '' XFSZ && ulimit -f 1 && transcribe "$@"); }

# field EXPRESSION: prints it for each line of `out`, which must be strict JSON and is named j.
field() {
  python3 -c 'import json, sys
for line in open("out", "rb"):
    j = json.loads(line.decode())
    sys.stdout.buffer.write(f"{eval(sys.argv[1])}\n".encode())' "$1"
}

# channels EXPRESSION: prints a stereo WAV, whose frames are that function of word.wav's sample x
# at time t.
channels() {
  python3 -c 'import array, sys, wave
samples, frame = array.array("h", wave.open(sys.argv[1]).readframes(-1)), eval("lambda t, x: " + sys.argv[2])
with wave.open(sys.stdout.buffer, "wb") as out:
    out.setparams((2, 2, 16000, 0, "NONE", ""))
    out.writeframes(array.array("h", [y for t, x in enumerate(samples) for y in frame(t, x)]))' "$word" "$1"
}

# tones CLIP: prints a WAV in the language of tests/data/whisper/make.py.
tones() {
  python3 -c 'import array, math, sys, wave
hertz = dict(zip(".abcdABCD", [0, 300, 500, 700, 900, 1500, 2000, 2600, 3300]))
with wave.open(sys.stdout.buffer, "wb") as out:
    out.setparams((1, 2, 16000, 0, "NONE", ""))
    out.writeframes(array.array("h", [round(8192 * math.sin(math.pi * t / 3200) * math.sin(math.pi * hertz[c] * t / 8000))
                                      for c in sys.argv[1] for t in range(3200)]))' "$1"
}

# spelling JSON: makes ./model, a wav2vec2 whose transcript of word.wav is that string. The letter E
# occurs once in the original.
spelling() {
  mkdir -p model && cp -f "$wav2vec2"/*.{json,safetensors} model && chmod u+w model/*
  python3 -c 'import json, sys
vocabulary = json.load(open("model/vocab.json"))
vocabulary[json.loads(sys.argv[1])] = vocabulary.pop("E")
json.dump(vocabulary, open("model/vocab.json", "w"))' "$1"
}

test_audio_comes_from_a_file_a_pipe_or_a_table() {
  needs_program
  for source in "$word" "${word%wav}flac" - "cat '$word' |"; do
    succeeds transcribe "$wav2vec2" "$source" < <(cat "$word")
    equal "$(cat out err)" "$spoken"
  done
  printf '%s\n' "one $word" "two cat '$word' |" >wav.scp
  { printf 'one ' && cat "$word" && printf 'two ' && cat "$word"; } >wav.ark
  for table in wav.scp scp:wav.scp ark:wav.ark; do
    succeeds transcribe "$wav2vec2" "$table"
    equal "$(cat out)" "one $spoken"$'\n'"two $spoken"
  done
  refuses "two" transcribe --allow-commands=false "$wav2vec2" wav.scp
  equal "$(cat out)" "one $spoken"
}

test_every_part_and_scale_of_a_recording_is_decoded_again() {
  needs_program
  succeeds transcribe "$wav2vec2" "$data/audio/clip.wav" && mv out wanted
  for file in "$data"/audio/exact/{24.wav,float-as-int16.wav,sox.caf}; do
    succeeds transcribe "$wav2vec2" "$file"
    cmp out wanted
  done

  # Ten copies of the samples are more than a block, and a length of zero means that it is unknown.
  { head -c 40 "$word" && printf '\0\0\0\0'; } >long.wav
  for _ in {1..10}; do tail -c +45 "$word" >>long.wav && cat "$word" >>joined.wav; done
  succeeds transcribe --output-format=json "$wav2vec2" long.wav joined.wav
  equal "$(field 'j["duration"], j["segments"][-1]["end"] > 4.4' | uniq)" "(4.5, True)"
  equal "$(field 'j["segments"]' | uniq | wc -l)" 1
}

test_a_file_is_never_taken_for_a_command_or_a_table() {
  needs_program
  for name in 'touch ran |' scp:x x.wav:12; do
    cp "$word" "$name"
    succeeds transcribe "$wav2vec2" "$name"
    equal "$(cat out)" "$spoken"
  done
  [[ ! -e ran ]] || fail "the name was run"
}

test_bad_recordings_do_not_lose_the_others() {
  needs_program
  cp "$word" good.wav && head -c 5000 "$word" >cut.wav && touch empty.wav empty.scp && mkdir folder
  refuses "cut short" transcribe "$wav2vec2" cut.wav good.wav missing.wav empty.wav folder empty.scp good.wav
  equal "$(cat out)" "good.wav: $spoken"$'\n'"good.wav: $spoken"
  for name in cut.wav missing.wav empty.wav folder empty.scp; do equal "$(grep -c "ERROR.*$name" err)" 1; done

  # These fill more than one batch.
  { printf '%s\n' "a cut.wav" "b cut.wav" "c false |" && seq -f '%g good.wav' 18 && echo broken; } >wav.scp
  refuses "'broken' has no location" transcribe "$wav2vec2" wav.scp
  equal "$(cat out)" "$(seq -f "%g $spoken" 18)"
  equal "$(grep -c ERROR err)" 4
}

# A model with NaN in its weights fails on every recording that is long enough to have a frame.
test_a_batch_that_fails_loses_only_its_bad_recordings() {
  needs_program
  cp "$wav2vec2"/*.json .
  { head -c -2000 "$wav2vec2/model.safetensors" && head -c 2000 /dev/zero | tr '\0' '\377'; } >model.safetensors
  { head -c 40 "$word" && printf '\6\0\0\0\1\0\2\0\3\0'; } >short.wav
  refuses "word.wav: CuSpeechModel_Transcribe: " transcribe . short.wav "$word" short.wav
  equal "$(cat out)" $'short.wav: \nshort.wav: '
}

test_channels_in_opposite_phase_do_not_cancel() {
  needs_program
  for frame in 'x, x' 'x, -x' 'x + 900, 900 - x' '0, x'; do
    channels "($frame)" >stereo.wav
    succeeds transcribe "$wav2vec2" stereo.wav
    equal "$(cat out)" "$spoken"
  done
}

test_text_stays_text_in_every_format() {
  needs_program
  spelling '"\n\n1 --> <i>{\\a}&amp; & \"é\"\r\u2028\u001b"'
  local before=${spoken%E*} after=${spoken#*E} joiner=$'\xe2\x81\xa0'
  local text="$before 1 --> <i>{\\a}&amp; & \"é\" $after"
  succeeds transcribe model "$word"
  equal "$(cat out)" "$text"
  succeeds transcribe --output-format=json model "$word"
  equal "$(field 'j["text"]') $(field 'j["segments"][0]["text"]')" "$text $text"
  succeeds transcribe --output-format=vtt model "$word"
  equal "$(sed 3d out)" $'WEBVTT\n\n'"$before 1 --&gt; &lt;i&gt;{\\a}&amp;amp; &amp; \"é\" $after"
  succeeds transcribe --output-format=srt model "$word"
  equal "$(sed 2d out)" $'1\n'"$before 1 -$joiner-> <${joiner}i>{$joiner\\${joiner}a}&${joiner}amp; & \"é\" $after"
}

test_odd_names_stay_valid() {
  needs_program
  local name=$'a "b"\\\n\xe9\xf0\x9f.wav' replaced=$'\xef\xbf\xbd'
  cp "$word" "$name"
  succeeds transcribe --output-format=json "$wav2vec2" "$name" "$word"
  equal "$(field 'j["name"]')" $'a "b"\\\n'"$replaced$replaced.wav"$'\n'"$word"
  succeeds transcribe "$wav2vec2" "$name" "$word"
  equal "$(head -n 1 out)" "a \"b\"\\ $replaced$replaced.wav: $spoken"
}

test_each_recording_can_have_its_own_file() {
  needs_program
  mkdir other && cp "$word" a.wav && cp "$word" other/a.flac && echo "b.1 a.wav" >wav.scp
  refuses "add --output-dir" transcribe --output-format=srt "$wav2vec2" wav.scp
  refuses "other/a.flac: text/a.txt is already" transcribe --output-dir=text "$wav2vec2" a.wav other/a.flac wav.scp - <"$word"
  equal "$(cat out)" ""
  equal "$(cd text && find . -type f | sort | xargs grep .)" "$(printf "./%s.txt:$spoken\n" a b.1 stdin)"
  refuses "cannot write to the folder a.wav" transcribe --output-dir=a.wav "$wav2vec2" a.wav
}

test_output_that_is_lost_is_an_error() {
  needs_program
  for format in txt srt json; do refuses "No space left" to_full_disk --output-format=$format "$wav2vec2" "$word"; done
  spelling "\"$(printf '%0250d' 0 | tr 0 '&')\""
  echo earlier >word.vtt
  refuses "cannot write ./word.vtt" with_quota --output-dir=. --output-format=vtt model "$word"
  equal "$(cat word.vtt && find . -name '*.part')" earlier
}

test_a_terminal_shows_progress() {
  needs_program
  python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' cu-transcribe "$device" --weights=float "$wav2vec2" "$word" </dev/null >out
  holds out "Transcribing: 100%"
  holds out $' \r'"$spoken"$'\r'
}

test_bad_options_are_refused() {
  needs_program
  refuses "Usage: cu-transcribe" transcribe "$wav2vec2"
  refuses "--output-format must be" transcribe --output-format=doc "$wav2vec2" "$word"
  refuses "--beam must not be" transcribe --beam=-1 "$wav2vec2" "$word"
  refuses "config.json" transcribe . "$word"
  refuses "translat" transcribe --translate "$wav2vec2" "$word" "$word"
  equal "$(grep -c ERROR err)" 1
}

test_whisper_detects_or_takes_a_language_and_translates() {
  needs_program
  tones .abc.da. >en.wav && tones DB..CAD. >de.wav && tones .... >silence.wav
  succeeds transcribe --output-format=json "$whisper" en.wav de.wav silence.wav
  equal "$(field 'j["language"], j["text"]')" "('en', 'abc da')"$'\n'"('de', 'DB CAD')"$'\n'"(None, '')"
  succeeds transcribe --language=de "$whisper" en.wav
  equal "$(cat out)" "ABC DA"
  succeeds transcribe --translate --beam=3 "$whisper" de.wav
  equal "$(cat out)" "db cad"
  refuses '"xx"' transcribe --language=xx "$whisper" en.wav
}

test_subtitles_have_whispers_times() {
  needs_program
  tones .abc.da. >en.wav && tones .... >silence.wav
  succeeds transcribe --output-format=srt "$whisper" en.wav
  printf '%s\n' 1 '00:00:00,200 --> 00:00:00,800' abc '' 2 '00:00:01,000 --> 00:00:01,400' da '' | cmp - out
  succeeds transcribe --output-format=vtt "$whisper" en.wav
  printf '%s\n' WEBVTT '' '00:00:00.200 --> 00:00:00.800' abc '' '00:00:01.000 --> 00:00:01.400' da '' | cmp - out
  succeeds transcribe --output-format=vtt "$whisper" silence.wav
  equal "$(cat out)" WEBVTT
}

test_transcripts_match_on_a_gpu() {
  needs_gpu
  device=--use-gpu=yes
  test_audio_comes_from_a_file_a_pipe_or_a_table
  test_whisper_detects_or_takes_a_language_and_translates
}

run_tests
