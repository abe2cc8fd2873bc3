#!/usr/bin/env bash
# Has sox, ffmpeg, lame and flac save 0.1 s of speech in many ways, to files and to pipes.
#
#   exact/    with all of clip.wav's bits, and a true length
#   piped/    the same, but without a true length
#   lossy/    compressed; lengths.txt has the clip's samples, or for MPEG those that ffmpeg decodes
#   refused/  what must not be read
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p exact piped lossy refused

sox ../speech/word.wav clip.wav trim 0.2 0.1
sox clip.wav -R -r 44100 clip-44100.wav
convert() { ffmpeg -v error -y -i "${source:-clip.wav}" -bitexact "$@"; }
raw_to() { sox clip.wav -t raw - | sox -V1 -t raw -r 16000 -e signed -b 16 -c 1 - -t "$1" - | cat; }

for type in aiff au caf flac sph w64; do sox clip.wav "exact/sox.$type"; done
sox clip.wav -B exact/rifx.wav
convert -rf64 always exact/rf64.wav
convert -c:a pcm_s24le exact/24.wav
convert -c:a pcm_f32le exact/float.wav
convert -write_id3v2 1 -metadata title=Clip exact/id3.aiff

for type in aiff au caf flac w64 wav; do convert -f $type - | cat >"piped/ffmpeg.$type"; done
for type in aiff sph w64 wav; do raw_to $type >"piped/sox.$type"; done
convert -f wav - | flac --totally-silent --no-padding --no-seektable -c - | cat >piped/flac.flac
convert -ac 2 -ar 44100 -f wav - | sox -V1 -t wav - -r 16000 -c 1 -t wav - | cat >converted.wav
{ head -c 44 converted.wav && tail -c +45 clip.wav; } >piped/ffmpeg-sox.wav
rm converted.wav

# A second of silence after the loud start makes the first frame a poor guide to the length.
sox clip.wav long.wav pad 0 1
lame --quiet -t -V 2 long.wav lossy/variable-rate.mp3
lame --quiet -V 2 clip.wav lossy/xing.mp3
lame --quiet -b 32 --id3v2-only --pad-id3v2-size 2000 --tt Clip -t clip.wav lossy/id3.mp3
convert -c:a libvorbis lossy/vorbis.ogg
convert -c:a libopus lossy/opus.ogg
convert -b:a 32k lossy/layer2.mp2
rm long.wav
printf '%s 1600\n' opus.ogg vorbis.ogg >lengths.txt
for file in lossy/*.mp?; do
  echo "${file#*/} $(($(source=$file convert -f s16le - | wc -c) / 2))"
done >>lengths.txt

convert refused/aac.m4a
convert -c:a libmp3lame refused/mp3.wav
convert -map 0 -map 0 -c:a libopus refused/two-streams.ogg

python3 - <<'PYTHON'
import struct
from pathlib import Path

clip = struct.unpack("<1600h", Path("clip.wav").read_bytes()[44:])


def save(path, code, bits, samples):
    fields = (3 if code == "f" else 1, 1, 16000, 64000, 4, bits, b"data", 6400)
    header = struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 6436, b"WAVEfmt ", 16, *fields)
    Path(path).write_bytes(header + struct.pack(f"<1600{code}", *samples))


save("exact/24-in-32-low.wav", "i", 24, [x << 8 for x in clip])
save("exact/24-in-32-low-unsigned.wav", "i", 24, [x << 8 & 0xFFFFFF for x in clip])
save("exact/24-in-32-high.wav", "i", 24, [x << 16 for x in clip])
save("exact/float-as-int16.wav", "f", 32, clip)
save("24-as-32.wav", "i", 32, [x << 8 for x in clip])
save("refused/16-as-32.wav", "i", 32, clip)
save("refused/loud-float.wav", "f", 32, [0.9 * x for x in clip])
save("refused/nan.wav", "f", 32, [x / 32768 for x in clip[1:]] + [float("nan")])
save("refused/infinity.wav", "f", 32, [float("inf")] + [x / 32768 for x in clip[1:]])
PYTHON
