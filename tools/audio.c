// libsndfile must be able to seek, and cannot tell where an archive's entry ends. So a recording's
// bytes are first taken from the stream, and then decoded from memory.
#include "tools/audio.h"

#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#include "tools/program.h"

enum { kBlock = 1 << 16 };

// Returns the place for `size` more bytes.
static char *make_room(audio_bytes *b, size_t size) {
  if (b->size + size > b->room) {
    b->room = 2 * (b->size + size);
    b->data = realloc(b->data, b->room);  // NOLINT(bugprone-suspicious-realloc-usage)
    if (b->data == NULL) program_fail("there is no memory for the audio");
  }
  return b->data + b->size;
}

// Appends up to `size` bytes, and returns how many were missing. A header's size may be a lie, so
// memory is taken only as they arrive.
static size_t take(CuTokenReader *in, audio_bytes *b, size_t size) {
  for (size_t got = 1; size > 0 && got > 0; size -= got) {
    const size_t wanted = size < kBlock ? size : kBlock;
    CuTokenReader_ReadBytesUpTo(in, make_room(b, wanted), wanted, &got);
    b->size += got;
  }
  return size;
}

// ---- The extent of a recording ----

enum { kRiffHeader = 12, kChunkHeader = 8 };

static size_t size_at(const audio_bytes *b, size_t at) {
  uint32_t size;
  memcpy(&size, b->data + at, sizeof size);
  return size;
}

static void set_size(audio_bytes *b, size_t at) {
  memcpy(b->data + at, &(uint32_t){(uint32_t)(b->size - at - 4)}, 4);
}

static CuStatus take_wave(CuTokenReader *in, audio_bytes *b, bool in_archive) {
  // A program that writes to a pipe gives a length of 0, or a huge one, or for resampled audio an
  // estimate.
  enum { kHuge = 0x7fff0000, kEstimateError = 16 };
  size_t chunk = 0;
  for (size_t skipped = 0;; skipped = size_at(b, chunk + 4)) {
    if (take(in, b, skipped + skipped % 2 + kChunkHeader) > 0)
      return CuTokenReader_Refuse(in, "the WAV header is cut short");
    chunk = b->size - kChunkHeader;
    if (memcmp(b->data + chunk, "data", 4) == 0) break;
  }
  const size_t size = size_at(b, chunk + 4), whole = size_at(b, 4) + kChunkHeader;
  if (size >= kHuge || (size == 0 && whole <= b->size && !in_archive)) {
    if (in_archive) return CuTokenReader_Refuse(in, "a WAV in an archive must give its length");
    take(in, b, SIZE_MAX);
    if (b->size > UINT32_MAX) return CuTokenReader_Refuse(in, "a WAV cannot be over 4 GiB");
  } else {
    const size_t missing = take(in, b, size);
    if (missing > (in_archive ? 0 : kEstimateError))
      return CuTokenReader_Refuse(in, "the WAV is cut short by %zu bytes", missing);
  }
  set_size(b, chunk + 4);
  if (in_archive && whole > b->size) take(in, b, whole - b->size);
  set_size(b, 4);
  return kCuOk;
}

static CuStatus take_recording(CuTokenReader *in, audio_bytes *b, bool in_archive) {
  b->size = 0;
  if (take(in, b, kRiffHeader) == 0 && memcmp(b->data, "RIFF", 4) == 0)
    return take_wave(in, b, in_archive);
  if (b->size == 0) return CuTokenReader_Refuse(in, "there is no audio");
  if (in_archive) return CuTokenReader_Refuse(in, "audio in an archive must be WAV");
  take(in, b, SIZE_MAX);
  return kCuOk;
}

// ---- Decoding ----

static sf_count_t length_of(void *file) {
  const off_t at = ftello(file), end = (fseeko(file, 0, SEEK_END), ftello(file));
  fseeko(file, at, SEEK_SET);
  return end;
}

static sf_count_t tell(void *file) { return ftello(file); }

static sf_count_t seek(sf_count_t offset, int whence, void *file) {
  return fseeko(file, offset, whence) == 0 ? ftello(file) : -1;
}

static sf_count_t read_from(void *to, sf_count_t count, void *file) {
  return (sf_count_t)fread(to, 1, (size_t)count, file);
}

static CuStatus decode(CuTokenReader *in, audio *a, SNDFILE *sound, const SF_INFO *info) {
  const CuDtype t = (info->format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_16 ? kCuInt16 : kCuFloat;
  const size_t frame = (size_t)(info->channels * CuDtype_Size(t));
  const sf_count_t block = kBlock / info->channels + 1;
  int64_t frames = 0;
  for (sf_count_t got = 1; got > 0 && sf_error(sound) == SF_ERR_NO_ERROR; frames += got) {
    a->decoded.size = (size_t)frames * frame;
    void *to = make_room(&a->decoded, (size_t)block * frame);
    got = t == kCuInt16 ? sf_readf_short(sound, to, block) : sf_readf_float(sound, to, block);
  }
  if (sf_error(sound) != SF_ERR_NO_ERROR)
    return CuTokenReader_Refuse(in, "the audio is damaged: %s", sf_strerror(sound));
  if (frames < info->frames && info->frames != SF_COUNT_MAX)
    return CuTokenReader_Refuse(in, "the audio is cut short");
  a->rate = info->samplerate;
  a->samples = CuMatrix_Wrap(a->decoded.data, frames, info->channels, info->channels, t, kCuHost);
  return t == kCuInt16 ? kCuOk : CuMatrix_Scale(a->samples, 1 << 15);
}

CuStatus audio_read(CuTokenReader *in, void *recording) {
  audio *a = recording;
  CuStatus status = take_recording(in, &a->encoded, a->in_archive);
  if (status != kCuOk) return status;
  FILE *file = fmemopen(a->encoded.data, a->encoded.size, "r");
  if (file == NULL) program_fail("there is no memory for the audio");
  SF_INFO info = {0};
  SNDFILE *sound = sf_open_virtual(&(SF_VIRTUAL_IO){length_of, seek, read_from, NULL, tell},
                                   SFM_READ, &info, file);
  status = sound != NULL
               ? decode(in, a, sound, &info)
               : CuTokenReader_Refuse(in, "libsndfile cannot decode it: %s", sf_strerror(NULL));
  if (sound != NULL) sf_close(sound);
  fclose(file);
  return status;
}

void audio_free(audio *recording) {
  free(recording->encoded.data);
  free(recording->decoded.data);
}
