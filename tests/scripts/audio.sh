#!/usr/bin/env bash
# Tests that the audio reader gives either all of a recording or an error. tests/data/audio/make.sh
# describes the files.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

data=$source_dir/tests/data/audio clip=$source_dir/tests/data/audio/clip.wav
error_status=255

needs_audio() { configured CMX_HAVE_SNDFILE || skip "there is no libsndfile"; }

# With --snip-edges=false, the last frame includes the last sample.
fbank() { cu-compute-fbank-feats --dither=0 --snip-edges=false --write-utt2dur=ark,t:seconds "$@"; }
features() { echo "clip $1" >wav.scp && fbank scp:wav.scp ark:-; }

# reads_as SOURCE FILE: the features and the length are the same.
reads_as() {
  succeeds features "$2"
  cat out seconds >wanted
  succeeds features "$1"
  cat out seconds | cmp - wanted || fail "$1 does not read as $2"
}

has_samples() {
  succeeds features "$1"
  equal "$1 $(awk '{ printf "%.0f", $2 * 16000 }' seconds)" "$1 $2"
}

# wave RIFF-SIZE DATA-SIZE [CHUNK]: the clip with those size fields, and CHUNK before its samples.
wave() {
  printf 'RIFF%b' "$1" && head -c 36 "$clip" | tail -c 28 && printf '%bdata%b' "${3-}" "$2"
  tail -c +45 "$clip"
}
riff_size='\244\14\0\0' data_size='\200\14\0\0' zero='\0\0\0\0' all_ones='\377\377\377\377'

id3v1() { printf 'TAG%-124s\377' Clip; }
id3v2() { printf 'ID3\3\0\0\0\0\0\4\377\373\220\0'; } # which holds what looks like an MP3 frame
ape() { printf 'APETAGEX\320\7\0\0\40\0\0\0\0\0\0\0\0\0\0%b\0\0\0\0\0\0\0\0' '\240' '\200'; }

test_every_lossless_format_reads_as_the_wav_does() {
  needs_audio
  for file in "$data"/{exact,piped}/*; do reads_as "$file" "$clip"; done
  reads_as "cat $data/piped/ffmpeg.flac |" "$clip"
}

test_lossy_formats_have_their_whole_length() {
  needs_audio
  while read -r name samples; do has_samples "$data/lossy/$name" "$samples"; done <"$data/lengths.txt"
  equal "$(wc -l <"$data/lengths.txt")" 6
}

test_wav_headers_that_kaldi_reads_are_read() {
  needs_audio
  wave "$riff_size" "$zero" >1.wav
  wave "$riff_size" "$all_ones" >2.wav
  wave "$zero" '\2\0\0\0' >3.wav
  wave "$all_ones" '\2\0\0\0' >4.wav
  wave "$zero" "$zero" >5.wav
  wave '\44\0\0\200' '\0\0\0\200' >arecord.wav
  wave '\44\0\0\0' "$data_size" >small-riff.wav
  wave '\246\14\0\0' '\202\14\0\0' >estimate.wav
  wave "$riff_size" "$data_size" 'LIST\3\0\0\0abc\0' >padded.wav
  wave "$riff_size" "$data_size" 'LIST\3\0\0\0abc' >unpadded.wav
  { cat "$clip" && printf 'LIST\40\0\0\0%-32b' '\377'; } >chunk-after.wav
  { cat "$clip" && head -c 500 /dev/zero && echo "A program's last words"; } >text-after.wav
  for file in *.wav; do reads_as "$file" "$clip"; done
}

test_tags_change_nothing() {
  needs_audio
  for file in "$data"/{exact,piped,lossy}/*; do
    { id3v2 && cat "$file" && ape && id3v1; } >tagged
    reads_as tagged "$file"
  done
  { cat "$data/lossy/xing.mp3" && printf '\0\0LYRICSBEGINLYR00001\351000020LYRICS200' && id3v1; } >tagged
  reads_as tagged "$data/lossy/xing.mp3"
}

test_joined_files_are_read_whole() {
  needs_audio
  { wave "$zero" "$zero" && tail -c +45 "$clip"; } >twice.wav
  for file in "$data"/{exact,piped}/*; do reads_as "cat $file $file |" twice.wav; done
  reads_as "cat $clip $data/exact/sox.flac |" twice.wav
  while read -r name samples; do
    { cat "$data/lossy/$name" && id3v1 && id3v2 && cat "$data/lossy/$name"; } >joined
    has_samples joined $((2 * samples))
  done <"$data/lengths.txt"
  refuses "different rates" features "cat $clip $data/clip-44100.wav |"
}

test_a_file_that_is_cut_or_has_a_hole_is_an_error() {
  needs_audio
  for file in "$data"/{exact/*,lossy/*,piped/*.flac}; do
    size=$(wc -c <"$file")
    for kept in 30 $((size - 101)); do
      head -c $kept "$file" >part
      refuses "key 'clip'" features part
    done
    refuses "key 'clip'" features "cat part $file |"
    tail -c 50 "$file" >>part
    refuses "key 'clip'" features part
  done
  head -c -500 "$data/exact/sox.sph" >part
  refuses "the SPHERE is cut short by 500 bytes" features part
  { head -c -20 "$data/lossy/vorbis.ogg" && printf %20s ""; } >damaged
  refuses "of the Ogg is damaged" features damaged
}

test_a_length_that_is_too_short_loses_nothing() {
  needs_audio
  wave "$riff_size" '\0\4\0\0' >short.wav
  refuses "2176 bytes after the audio" features short.wav
  sed 's/sample_count -i 1600/sample_count -i 1000/' "$data/exact/sox.sph" >short.sph
  refuses "1200 bytes after the audio" features short.sph
  { head -c 24 "$data/exact/sox.flac" && printf '\1\0' && tail -c +27 "$data/exact/sox.flac"; } >short.flac
  reads_as short.flac "$clip"
}

test_samples_that_cannot_be_right_are_named() {
  needs_audio
  refuses "NaN or infinite" features "$data/refused/nan.wav"
  refuses "NaN or infinite" features "$data/refused/infinity.wav"
  refuses "saved on another scale" features "$data/refused/loud-float.wav"
  refuses "on the scale of 16-bit" features "$data/refused/16-as-32.wav"
  succeeds features "$data/24-as-32.wav"
  holds err "clip: its 32-bit samples are very quiet"
}

test_other_formats_get_the_list_and_a_pipe() {
  needs_audio
  sed 's/sample_coding -s3 pcm/sample_coding -s26 pcm,embedded-shorten-v2.00/' "$data/exact/sox.sph" >shorten.sph
  for file in "$data"/refused/{aac.m4a,mp3.wav,two-streams.ogg} shorten.sph; do
    refuses "The formats that are read are WAV, FLAC, MP3" features "$file"
    holds err "'ffmpeg -i FILE -f wav - |' or 'sph2pipe -f wav FILE |'"
  done
  holds err "compressed, with shorten"
}

test_an_archives_entries_stay_apart() {
  needs_audio
  printf '%s\n' {a,b,c}" $clip" >wav.scp
  fbank scp:wav.scp ark:three
  { printf 'a ' && cat "$clip" && printf 'b ' && wave "$riff_size" "$zero" &&
    printf 'c ' && cat "$data/piped/ffmpeg.wav"; } >wav.ark
  succeeds fbank ark:wav.ark ark:-
  cmp out three
  reads_as wav.ark:2 "$clip"
  refuses "only the last WAV of an archive" fbank 'ark:cat wav.ark wav.ark |' ark:-
  refuses "cut short by 2 bytes" fbank 'ark:head -c 3244 wav.ark |' ark:-
}

run_tests
